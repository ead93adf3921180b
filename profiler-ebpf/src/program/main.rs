//! The BPF sampler: on each perf tick, sends the running thread's stack to the daemon.
//!
//! A process is sampled until the daemon marks it as ignored, so a new renderer is covered
//! from its first instruction.
#![no_std]
#![no_main]
#![expect(unsafe_code, reason = "every BPF helper is a call into the kernel")]

mod arch;
mod heap;
mod symbol;
mod walk;

use aya_ebpf::{
    EbpfContext,
    bindings::{
        BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP, BPF_RB_RING_SIZE, pt_regs,
    },
    helpers::{
        bpf_get_current_pid_tgid, bpf_get_current_task_btf, bpf_get_stack, bpf_ktime_get_ns,
        bpf_task_pt_regs, generated,
    },
    macros::{map, perf_event, raw_tracepoint},
    maps::{Array, LruHashMap, PerCpuArray, RingBuf},
    programs::{PerfEventContext, RawTracePointContext},
};
use core::slice;
use renderprof_ebpf::{IGNORED, MAX_KERNEL_FRAMES, MAX_WORDS, QUIET_NS, SampleHeader};

#[repr(C)]
struct Record {
    header: SampleHeader,
    words: [u64; MAX_WORDS],
}

/// Working memory, too large for the 512-byte BPF stack.
#[repr(C)]
struct Scratch {
    record: Record,
    /// How many of the record's words are filled.
    words_used: u64,
    walk: walk::State,
    heap: heap::State,
}

#[map]
static SCRATCH: PerCpuArray<Scratch> = PerCpuArray::with_max_entries(1, 0);
/// The loader sets the real size.
#[map]
static SAMPLES: RingBuf = RingBuf::with_byte_size(1 << 19, 0);
/// Counts the samples that found the ring buffer full.
#[map]
static OVERFLOWS: PerCpuArray<u64> = PerCpuArray::with_max_entries(1, 0);
/// The time of the latest sample.
#[map]
static LATEST: Array<u64> = Array::with_max_entries(1, 0);
/// By pid: see [`IGNORED`]. An evicted entry only costs a few needless samples.
#[map]
static VERDICTS: LruHashMap<u32, u64> = LruHashMap::with_max_entries(16_384, 0);

#[perf_event]
fn sample(context: PerfEventContext) -> u32 {
    take_sample(&context);
    // Zero keeps the kernel from writing a perf sample of its own.
    0
}

/// Attached to exec and exit: either one voids what the daemon said about this pid.
#[raw_tracepoint]
fn renew(_context: RawTracePointContext) -> u32 {
    let ids = bpf_get_current_pid_tgid();
    let pid = (ids >> 32) as u32;
    if pid == ids as u32 {
        // SAFETY: the helper takes no arguments.
        let now = unsafe { bpf_ktime_get_ns() };
        // Should this fail, the daemon lifts the verdict when it sees the process.
        let _ = VERDICTS.insert(pid, now, 0);
        heap::forget_process(pid);
    }
    0
}

#[inline(always)]
fn take_sample(context: &PerfEventContext) -> Option<()> {
    let ids = bpf_get_current_pid_tgid();
    let pid = (ids >> 32) as u32;
    // SAFETY: the value is copied at once, and a reused slot still holds some `u64`.
    if unsafe { VERDICTS.get(pid) } == Some(&IGNORED) {
        return None;
    }

    // SAFETY: the kernel keeps the current task's user registers valid, even inside a syscall.
    let registers = unsafe { &*(bpf_task_pt_regs(bpf_get_current_task_btf()) as *const pt_regs) };
    let is_kernel_thread = arch::is_of_a_kernel_thread(registers);
    if is_kernel_thread {
        return None;
    }

    // SAFETY: the slot is this CPU's, and the kernel never nests perf event programs.
    let scratch = unsafe { &mut *SCRATCH.get_ptr_mut(0)? };
    let Record { header, words } = &mut scratch.record;
    header.pid = pid;
    header.tid = ids as u32;
    // SAFETY: the context outlives the program, and each buffer has the size passed with it.
    // The read is volatile because the verifier only accepts a plain load of a context field.
    let kernel_bytes = unsafe {
        header.time_ns = bpf_ktime_get_ns();
        generated::bpf_get_current_comm(header.thread_name.as_mut_ptr().cast(), 16);
        let in_kernel = arch::was_in_the_kernel(&raw const (*context.ctx).regs);
        if in_kernel {
            let room = 8 * MAX_KERNEL_FRAMES as u32;
            bpf_get_stack(context.as_ptr(), words.as_mut_ptr().cast(), room, 0)
        } else {
            0
        }
    };
    header.kernel_frames = (kernel_bytes.max(0) / 8) as u16;

    scratch.words_used = header.kernel_frames.into();

    heap::begin(scratch, registers);
    walk::user_stack(scratch, registers);
    let now = scratch.record.header.time_ns;
    // SAFETY: the slot is a plain integer. CPUs that race here at worst send a needless wake-up.
    let previous = unsafe { LATEST.get_ptr_mut(0)?.replace(now) };
    submit(scratch, heap::needs_prompt_reading(scratch) || now >= previous + QUIET_NS)
}

#[inline(always)]
fn submit(Scratch { record, words_used, .. }: &Scratch, is_urgent: bool) -> Option<()> {
    let length = walk::opaque(size_of::<SampleHeader>() + 8 * *words_used as usize);
    if length > size_of::<Record>() {
        return None;
    }
    // SAFETY: `length` lies within the record, which has no padding.
    let bytes = unsafe { slice::from_raw_parts((&raw const *record).cast::<u8>(), length) };
    // The daemon drains on a timer, so a sample costs a wake-up only if that is too slow.
    let is_filling =
        SAMPLES.query(BPF_RB_AVAIL_DATA.into()) > SAMPLES.query(BPF_RB_RING_SIZE.into()) / 4;
    let wake_up = if is_filling || is_urgent { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP };
    if SAMPLES.output::<[u8]>(bytes, wake_up.into()).is_err() {
        // SAFETY: the slot is this CPU's.
        unsafe { *OVERFLOWS.get_ptr_mut(0)? += 1 };
    }
    Some(())
}

/// The kernel lends its stack and memory helpers only to GPL-compatible programs.
#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier would refuse the program if this could be reached.
    loop {}
}
