//! The BPF sampler: on each perf tick, sends the running thread's stack to the daemon.
//!
//! A process is sampled until the daemon marks it as ignored, so a new renderer is covered
//! from its first instruction.
#![no_std]
#![no_main]
#![expect(unsafe_code, reason = "every BPF helper is a call into the kernel")]

mod arch;
mod heap;
mod inspect;
mod kernel;
mod library;
mod process;
mod symbol;
mod task;
mod walk;

use arch::Registers;
use aya_ebpf::{
    EbpfContext,
    bindings::{BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP, BPF_RB_RING_SIZE},
    helpers::{
        bpf_get_current_pid_tgid, bpf_get_current_task_btf, bpf_get_stack, bpf_task_pt_regs,
        generated,
    },
    macros::{map, perf_event, raw_tracepoint},
    maps::{Array, LruHashMap, PerCpuArray, RingBuf},
    programs::{PerfEventContext, RawTracePointContext},
};
use core::slice;
use process::{Process, SIGKILL, THREADS, Thread};
use renderprof_ebpf::{
    IGNORED, KernelField, MAX_KERNEL_FRAMES, MAX_WORDS, QUIET_NS, SampleHeader, SampleTrailer,
};

const TRAILER_WORDS: usize = size_of::<SampleTrailer>() / 8;
/// A bit for each signal up to SIGTERM that is a fault, or a request to end.
const SIGNALS_THAT_END: u32 = 0b1000_1011_1111_1110;

const _: () = assert!(size_of::<Scratch>() <= 32 << 10);

#[repr(C)]
struct Record {
    header: SampleHeader,
    words: [u64; MAX_WORDS + TRAILER_WORDS],
}

impl Record {
    /// The place for a value of plain integers that is to begin at this word.
    #[inline(always)]
    fn room<Value>(&mut self, index: u64) -> Option<&mut Value> {
        let index = walk::opaque(index as usize);
        let fits = index <= self.words.len() - size_of::<Value>() / 8;
        // SAFETY: it lies within the words, which are aligned, and any bytes fit it.
        fits.then(|| unsafe { &mut *self.words.as_mut_ptr().add(index).cast() })
    }
}

/// Working memory, too large for the 512-byte BPF stack. The kernel allows it 32 KiB.
#[repr(C)]
struct Scratch {
    record: Record,
    /// How many of the record's words are filled.
    words_used: u64,
    walk: walk::State,
    heap: heap::State,
    library: library::State,
    trailer: SampleTrailer,
    task_head: task::Head,
}

/// One for ticks, and one for signals, which a tick may interrupt.
#[map]
static SCRATCH: PerCpuArray<Scratch> = PerCpuArray::with_max_entries(2, 0);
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

/// Sends the stack of a thread that gets a signal which may end its process.
#[raw_tracepoint]
fn signal_delivered(context: RawTracePointContext) {
    note_signal(context.arg(0));
}

#[inline(always)]
fn user_registers() -> &'static Registers {
    // SAFETY: the kernel keeps the current task's user registers valid, even inside a syscall.
    unsafe { &*(bpf_task_pt_regs(bpf_get_current_task_btf()) as *const Registers) }
}

#[inline(always)]
fn begin_record(slot: u32) -> Option<&'static mut Scratch> {
    // SAFETY: the slot is this CPU's and this program's, and the kernel never nests a program in itself.
    let scratch = unsafe { &mut *SCRATCH.get_ptr_mut(slot)? };
    let (header, ids) = (&mut scratch.record.header, bpf_get_current_pid_tgid());
    (header.pid, header.tid, header.kernel_frames) = ((ids >> 32) as u32, ids as u32, 0);
    header.time_ns = process::now();
    // SAFETY: the buffer has the size passed with it.
    unsafe { generated::bpf_get_current_comm(header.thread_name.as_mut_ptr().cast(), 16) };
    scratch.trailer = SampleTrailer::default();
    Some(scratch)
}

#[inline(always)]
fn take_sample(context: &PerfEventContext) -> Option<()> {
    let pid = (bpf_get_current_pid_tgid() >> 32) as u32;
    // SAFETY: the value is copied at once, and a reused slot still holds some `u64`.
    if unsafe { VERDICTS.get(pid) } == Some(&IGNORED) {
        return None;
    }
    let registers = user_registers();
    if arch::is_of_a_kernel_thread(registers) {
        return None;
    }

    let scratch = begin_record(0)?;
    let Record { header, words } = &mut scratch.record;
    // SAFETY: the context outlives the program, and the buffer has the size passed with it.
    unsafe {
        if arch::was_in_the_kernel(&raw const (*context.ctx).regs) {
            let room = 8 * MAX_KERNEL_FRAMES as u32;
            let bytes = bpf_get_stack(context.as_ptr(), words.as_mut_ptr().cast(), room, 0);
            header.kernel_frames = (bytes.max(0) / 8) as u16;
        }
    }
    add_user_side(scratch, registers, process::find(pid).as_deref());

    let now = scratch.record.header.time_ns;
    // SAFETY: the slot is a plain integer. CPUs that race here at worst send a needless wake-up.
    let previous = unsafe { LATEST.get_ptr_mut(0)?.replace(now) };
    if !submit(scratch, heap::needs_prompt_reading(scratch) || now >= previous + QUIET_NS) {
        // SAFETY: the slot is this CPU's.
        unsafe { *OVERFLOWS.get_ptr_mut(0)? += 1 };
    }
    Some(())
}

#[inline(always)]
fn note_signal(signal: u32) -> Option<()> {
    if signal >= u32::BITS || SIGNALS_THAT_END >> signal & 1 == 0 {
        return None;
    }
    let process = process::find((bpf_get_current_pid_tgid() >> 32) as u32)?;
    process::is_due(signal, &mut process.last_delivered_ns).then_some(())?;
    let scratch = begin_record(1)?;
    scratch.trailer.signal = signal.into();
    add_user_side(scratch, user_registers(), Some(process));
    // Every thread of a process that ends gets SIGKILL.
    let header = &scratch.record.header;
    if signal != SIGKILL || header.pid == header.tid || header.heap.cage != 0 {
        submit(scratch, true);
    }
    Some(())
}

/// Completes a record that has its kernel frames.
#[inline(always)]
fn add_user_side(
    scratch: &mut Scratch,
    registers: &Registers,
    process: Option<&Process>,
) -> Option<()> {
    let ((ip, sp, bp), tid) = (arch::pointers(registers), scratch.record.header.tid);
    scratch.words_used = scratch.record.header.kernel_frames.into();
    heap::begin(scratch, registers);
    walk::user_leaf(scratch, registers).then_some(())?;
    let thread = process.and_then(|_| {
        THREADS.get_ptr_mut(tid).or_else(|| {
            THREADS.insert(tid, Thread::default(), 0).ok()?;
            THREADS.get_ptr_mut(tid)
        })
    });
    let Some((Process { layout, trial_end_ns, .. }, thread)) = process.zip(thread) else {
        walk::callers(scratch, bp);
        return None;
    };
    // SAFETY: a thread runs on one CPU at a time, and a reused slot still holds plain integers.
    let (thread, task) = (unsafe { &mut *thread }, kernel::current_task());
    scratch.trailer.thread_pointer = kernel::read(task, KernelField::ThreadPointer);
    scratch.trailer.counters = kernel::counters(task);
    task::read(scratch, &layout.tasks, &mut thread.last_task);

    let [own_start, own_end] = layout.own_code;
    let is_own = (own_start..own_end).contains(&ip);
    let is_in_a_library = ip >= layout.libraries_start && !is_own;
    let (first_frame, copy_end) = match is_in_a_library && !arch::LIBRARIES_KEEP_FRAME_POINTERS {
        true => library::find_chain(scratch, thread, sp, bp),
        false => (bp, 0),
    };
    walk::callers(scratch, first_frame);
    if is_own && scratch.record.header.user_frames > 2 {
        library::note_end(thread, scratch.walk.frame_pointer);
    }

    let place = scratch.words_used;
    scratch.words_used += TRAILER_WORDS as u64;
    scratch.trailer.first_frame = first_frame;
    if copy_end != 0 {
        scratch.trailer.copy_start = library::copy_stack(scratch, sp..copy_end, *trial_end_ns != 0);
    }
    *scratch.record.room(place)? = scratch.trailer;
    Some(())
}

/// Says whether the ring had room.
#[inline(always)]
fn submit(Scratch { record, words_used, .. }: &Scratch, is_urgent: bool) -> bool {
    let length = walk::opaque(size_of::<SampleHeader>() + 8 * *words_used as usize);
    if length > size_of::<Record>() {
        return false;
    }
    // SAFETY: `length` lies within the record, which has no padding.
    let bytes = unsafe { slice::from_raw_parts((&raw const *record).cast::<u8>(), length) };
    // The daemon drains on a timer, so a sample costs a wake-up only if that is too slow.
    let is_filling =
        SAMPLES.query(BPF_RB_AVAIL_DATA.into()) > SAMPLES.query(BPF_RB_RING_SIZE.into()) / 4;
    let wake_up = if is_filling || is_urgent { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP };
    SAMPLES.output::<[u8]>(bytes, wake_up.into()).is_ok()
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
