//! Looks at one thread when the helper asks. Unlike `/proc`, it has the frame pointer, the thread
//! pointer and the time of the last run.

use crate::{arch, kernel};
use aya_ebpf::{
    helpers::{bpf_get_current_task_btf, bpf_loop, bpf_task_pt_regs},
    macros::{map, raw_tracepoint},
    maps::Array,
    programs::RawTracePointContext,
};
use core::ffi::c_void;
use renderprof_ebpf::{Inspection, KernelField};

/// The kernel's own limit on pids.
const MAX_TASKS: u32 = 1 << 22;
/// A browser may run under a few wrappers.
const GENERATIONS: u32 = 4;

#[map]
static INSPECTION: Array<Inspection> = Array::with_max_entries(1, 0);

/// A walk round one of the kernel's lists of tasks.
struct Search {
    start: u64,
    node: u64,
    /// Of the list's node in a task.
    offset: u64,
    tid: u32,
    found: u64,
}

#[inline(always)]
fn find(tid: u32, start: u64, list: KernelField) -> u64 {
    let mut search = Search { start, node: start, offset: kernel::offset(list), tid, found: 0 };
    // SAFETY: `next` has the callback's signature, and its argument outlives the loop.
    unsafe { bpf_loop(MAX_TASKS, next as *mut c_void, (&raw mut search).cast(), 0) };
    search.found
}

extern "C" fn next(_index: u64, search: &mut Search) -> u64 {
    let node = search.node;
    kernel::read_into(&mut search.node, node);
    let task = search.node.wrapping_sub(search.offset);
    if search.node == search.start || search.node == 0 {
        return 1;
    } else if kernel::read::<u32>(task, KernelField::Tid) == search.tid {
        search.found = task;
        return 1;
    }
    0
}

/// It is attached to nothing: the helper runs it, with a pid and a thread's id. The kernel holds the
/// RCU lock meanwhile, which keeps both lists safe to follow.
#[raw_tracepoint]
fn inspect(context: RawTracePointContext) {
    // SAFETY: only the helper's one thread runs this program.
    let Some(seen) = INSPECTION.get_ptr_mut(0).map(|slot| unsafe { &mut *slot }) else { return };
    let (pid, tid, own) = (context.arg::<u32>(0), context.arg::<u32>(1), kernel::current_task());
    let own_leader: u64 = kernel::read(own, KernelField::Leader);
    let processes = own_leader + kernel::offset(KernelField::NextProcess);
    let leader = find(pid, processes, KernelField::NextProcess);
    let threads =
        kernel::read::<u64>(leader, KernelField::Group) + kernel::offset(KernelField::FirstThread);
    let task = find(tid, threads, KernelField::NextThread);

    seen.tid = kernel::read(task, KernelField::Tid);
    seen.is_asleep = (kernel::read::<u32>(task, KernelField::State) != 0).into();
    // A child starts with its parent's count of execs, so whoever adopts it has a lower one.
    let mut child = leader;
    seen.orphans = 0;
    for generation in 0..GENERATIONS {
        let parent = kernel::read(child, KernelField::Parent);
        let at_fork: u64 = kernel::read(child, KernelField::ParentsExecs);
        seen.orphans |=
            u16::from(at_fork > kernel::read(parent, KernelField::OwnExecs)) << generation;
        child = parent;
    }
    seen.thread_pointer = kernel::read(task, KernelField::ThreadPointer);
    seen.counters = kernel::counters(task);
    // The scheduler has a clock of its own, on which the helper has only just got its CPU.
    let now: u64 = kernel::read(own, KernelField::LastArrival);
    seen.off_cpu_ns = now.saturating_sub(kernel::read(task, KernelField::LastArrival));

    // SAFETY: the helpers take the current task, and any bytes fit the registers. The verifier
    // allows sums with the address once it has passed through a map.
    let (own_registers, mut registers): (u64, arch::Registers) = unsafe {
        (&raw mut seen.ip).write_volatile(bpf_task_pt_regs(bpf_get_current_task_btf()) as u64);
        ((&raw const seen.ip).read_volatile(), core::mem::zeroed())
    };
    // They lie at the same place in every kernel stack.
    let place = own_registers.wrapping_sub(kernel::read(own, KernelField::KernelStack));
    let stack: u64 = kernel::read(task, KernelField::KernelStack);
    kernel::read_into(&mut registers, stack.wrapping_add(place));
    (seen.ip, seen.sp, seen.bp) = arch::pointers(&registers);
    seen.link = arch::link_register(&registers);
}
