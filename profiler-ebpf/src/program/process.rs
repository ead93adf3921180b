//! What is kept for each profiled process and thread, and the notices of how a process ends.

use crate::{SAMPLES, VERDICTS, heap, kernel};
use aya_ebpf::{
    bindings::BPF_RB_FORCE_WAKEUP,
    helpers::{bpf_get_current_pid_tgid, bpf_ktime_get_ns},
    macros::{map, raw_tracepoint},
    maps::LruHashMap,
    programs::RawTracePointContext,
};
use renderprof_ebpf::{KernelField, MIN_CHROME_CODE_BYTES, Notice, ProcessLayout};

pub const SIGKILL: u32 = 9;
/// A page can trap as often as it likes, and must not fill the ring that way.
const BETWEEN_SIGNALS_NS: u64 = 10_000_000;
/// The daemon has looked at a new process by then.
const TRIAL_NS: u64 = 2_000_000_000;
/// The kernel maps libraries at least this far above a program.
const LIBRARIES_DISTANCE: u64 = 1 << 40;
/// In place of a `siginfo`: the kernel sends the signal on its own account.
const FROM_THE_KERNEL: u64 = 1;
const SIGINFO_CODE_OFFSET: u64 = 8;
/// `SI_USER`, `SI_QUEUE` and `SI_TKILL`.
const CODES_OF_SENDERS: [i32; 3] = [0, -1, -6];

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Process {
    pub layout: ProcessLayout,
    last_sent_ns: u64,
    pub last_delivered_ns: u64,
    /// Not zero if the layout is a guess, for a program that may be Chrome and is not admitted yet.
    pub trial_end_ns: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Thread {
    /// The outermost frame pointer, and where the last walk ended.
    pub root: u64,
    pub last_end: u64,
    pub last_task: u64,
}

#[map]
static PROCESSES: LruHashMap<u32, Process> = LruHashMap::with_max_entries(4096, 0);
#[map]
pub static THREADS: LruHashMap<u32, Thread> = LruHashMap::with_max_entries(8192, 0);

#[inline(always)]
pub fn find(pid: u32) -> Option<&'static mut Process> {
    // SAFETY: a reused slot still holds plain integers, and a race at worst sends one record more.
    let process = unsafe { &mut *PROCESSES.get_ptr_mut(pid)? };
    (process.trial_end_ns == 0 || now() < process.trial_end_ns).then_some(process)
}

#[inline(always)]
pub fn now() -> u64 {
    // SAFETY: the helper takes no arguments.
    unsafe { bpf_ktime_get_ns() }
}

/// Whether a signal is to be reported, given when the process's last one was.
#[inline(always)]
pub fn is_due(signal: u32, last_ns: &mut u64) -> bool {
    let now = now();
    let is_due = signal == SIGKILL || now >= *last_ns + BETWEEN_SIGNALS_NS;
    *last_ns = if is_due { now } else { *last_ns };
    is_due
}

#[inline(always)]
fn send(notice: &Notice) {
    // A process whose end is missing is listed as such.
    let _ = SAMPLES.output::<Notice>(notice, BPF_RB_FORCE_WAKEUP.into());
}

#[inline(always)]
fn notice_of(kind: u32, pid: u32, group: u64) -> Notice {
    let peak_pages = kernel::read(group, KernelField::PeakPages);
    Notice { time_ns: now(), pid, kind, peak_pages, ..Notice::default() }
}

/// Removing an entry fails when there is none, which is the goal.
#[inline(always)]
fn forget_process(pid: u32) {
    let _ = PROCESSES.remove(pid);
    heap::forget_process(pid);
}

/// Exec or exit voids the daemon's verdict. Should this fail, the daemon lifts it when it sees the process.
#[inline(always)]
fn void_verdict(pid: u32) {
    let _ = VERDICTS.insert(pid, now(), 0);
}

#[raw_tracepoint]
fn forked(context: RawTracePointContext) {
    let parent = (bpf_get_current_pid_tgid() >> 32) as u32;
    let Some(process) = find(parent).copied() else { return };
    let child: u32 = kernel::read(context.arg(1), KernelField::Pid);
    if child != parent {
        // The daemon sends a layout too, only later.
        let _ = PROCESSES.insert(child, process, 0);
    }
}

#[raw_tracepoint]
fn executed(_context: RawTracePointContext) {
    let pid = (bpf_get_current_pid_tgid() >> 32) as u32;
    void_verdict(pid);
    forget_process(pid);
    let _ = THREADS.remove(pid);
    let task = kernel::current_task();
    let memory = kernel::read(task, KernelField::Memory);
    let (start, end): (u64, u64) =
        (kernel::read(memory, KernelField::CodeStart), kernel::read(memory, KernelField::CodeEnd));
    if end >= start + MIN_CHROME_CODE_BYTES {
        let layout = ProcessLayout {
            libraries_start: end + LIBRARIES_DISTANCE,
            own_code: [start, end],
            ..ProcessLayout::default()
        };
        let _ = PROCESSES.insert(
            pid,
            Process { layout, trial_end_ns: now() + TRIAL_NS, ..Process::default() },
            0,
        );
    }
    send(&notice_of(Notice::EXECUTED, pid, kernel::read(task, KernelField::Group)));
}

#[raw_tracepoint]
fn exited(_context: RawTracePointContext) {
    let (ids, task) = (bpf_get_current_pid_tgid(), kernel::current_task());
    let (pid, tid, group) =
        ((ids >> 32) as u32, ids as u32, kernel::read(task, KernelField::Group));
    let _ = THREADS.remove(tid);
    if pid == tid {
        void_verdict(pid);
    }
    if kernel::offset(KernelField::LiveThreads) == 0 {
        if pid == tid {
            forget_process(pid);
        }
    // Threads that end together may each see that none is left.
    } else if kernel::read::<u32>(group, KernelField::LiveThreads) == 0 {
        forget_process(pid);
        let is_victim = kernel::read::<u64>(group, KernelField::OomMemory) != 0;
        let kind = if is_victim { Notice::KILLED_FOR_MEMORY } else { Notice::ENDED };
        let status = kernel::read(task, KernelField::ExitCode);
        send(&Notice { status, ..notice_of(kind, pid, group) });
    }
}

#[raw_tracepoint]
fn moved(context: RawTracePointContext) {
    let pid = kernel::read(context.arg(2), KernelField::Pid);
    send(&Notice { time_ns: now(), pid, kind: Notice::MOVED, ..Notice::default() });
}

/// It runs in the sender.
#[raw_tracepoint]
fn signal_sent(context: RawTracePointContext) {
    let (signal, info, outcome) =
        (context.arg::<u32>(0), context.arg::<u64>(1), context.arg::<u32>(4));
    let pid: u32 = kernel::read(context.arg(2), KernelField::Pid);
    let sender_pid = (bpf_get_current_pid_tgid() >> 32) as u32;
    let Some(process) = find(pid) else { return };
    let mut code = 0;
    kernel::read_into(&mut code, info + SIGINFO_CODE_OFFSET);
    // A timer's signal comes from whichever process was interrupted.
    let has_sender = match info {
        FROM_THE_KERNEL => signal == SIGKILL,
        _ => CODES_OF_SENDERS.contains(&code),
    };
    if outcome == 0 && has_sender && sender_pid != pid && is_due(signal, &mut process.last_sent_ns)
    {
        let kind = Notice::SIGNAL_SENT;
        let sender_name = kernel::read(
            kernel::read(kernel::current_task(), KernelField::Leader),
            KernelField::Name,
        );
        let notice = Notice {
            time_ns: now(),
            pid,
            kind,
            status: signal,
            sender_pid,
            sender_name,
            peak_pages: 0,
        };
        send(&notice);
    }
}
