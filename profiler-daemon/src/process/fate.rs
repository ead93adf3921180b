//! Works out how a process ended, from the signals that it got and the kernel's status.

use crate::{clock::MonotonicNs, raw_sample::thread_name};
use libc::{
    SIGABRT, SIGBUS, SIGFPE, SIGHUP, SIGILL, SIGINT, SIGKILL, SIGQUIT, SIGSEGV, SIGSYS, SIGTERM,
    SIGTRAP,
};
use renderprof_core::profile::{Exit, ExitReason, Frame, Sender};
use renderprof_ebpf::Notice;
use std::time::Duration;

const FAULTS: [i32; 7] = [SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGSYS];
const REQUESTS_TO_END: [i32; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];
/// A crash handler may write its dump for so long. An earlier signal is no cause of the end.
const LONGEST_END: Duration = Duration::from_secs(30);
/// Crashpad's status when it can't end its process with the signal.
const FAILED_TO_RAISE: u32 = 191;
const MAX_SENT: usize = 8;

/// A thread as it got a signal.
#[derive(Clone, Debug, Default)]
pub struct LastLook {
    pub time: MonotonicNs,
    pub signal: i32,
    pub function: Option<Frame>,
    /// V8's handler of a failed allocation is on its stack.
    pub is_out_of_heap: bool,
    pub is_in_generated_code: bool,
}

impl LastLook {
    /// V8 goes on after such a fault, as when wasm reads out of bounds.
    fn may_have_been_handled(&self) -> bool {
        self.is_in_generated_code && self.signal == SIGSEGV
    }
}

#[derive(Default)]
pub struct Fate {
    /// The kernel's peak goes on across exec, so up to this it is not this life's.
    inherited_peak_pages: u64,
    /// The latest last, each with whether Chrome sent it.
    sent: Vec<(Notice, bool)>,
    /// The first signal of its end. A crash handler raises it again, or another.
    fault: Option<LastLook>,
    request: Option<LastLook>,
    /// That of a thread as the process was torn down.
    last_function: Option<Frame>,
    end: Option<Notice>,
    pub was_replaced: bool,
}

impl Fate {
    pub fn note(&mut self, notice: &Notice, is_from_chrome: bool) {
        match notice.kind {
            Notice::EXECUTED => self.inherited_peak_pages = notice.peak_pages,
            Notice::SIGNAL_SENT => {
                self.sent.drain(..self.sent.len().saturating_sub(MAX_SENT - 1));
                self.sent.push((*notice, is_from_chrome));
            }
            _ => {
                let end = self.end.get_or_insert(*notice);
                (end.peak_pages, end.kind) =
                    (end.peak_pages.max(notice.peak_pages), end.kind.max(notice.kind));
            }
        }
    }

    pub fn add_look(&mut self, look: LastLook, is_main_thread: bool) {
        let slot = match look.signal {
            SIGKILL if is_main_thread && look.function.is_some() => {
                return self.last_function = look.function;
            }
            SIGKILL => return self.last_function = self.last_function.take().or(look.function),
            signal if FAULTS.contains(&signal) => &mut self.fault,
            _ => &mut self.request,
        };
        // A trap that V8 handled says nothing of a later fault. One that is raised again has the same function.
        let gives_way = |first: &LastLook| {
            first.may_have_been_handled() && (look.signal != SIGSEGV || look.function.is_some())
                || look.time.since(first.time) > LONGEST_END
        };
        if slot.as_ref().is_none_or(gives_way) {
            *slot = Some(look);
        }
    }

    /// When its last thread ended, if the sampler has said so.
    pub fn end_time(&self) -> Option<MonotonicNs> {
        Some(MonotonicNs(self.end?.time_ns))
    }

    /// Zero if it is not known.
    pub fn peak_memory_bytes(&self) -> u64 {
        let pages =
            self.end.map(|end| end.peak_pages).filter(|pages| *pages > self.inherited_peak_pages);
        pages.unwrap_or(0).saturating_mul(procfs::page_size())
    }

    pub fn exit(&self) -> Exit {
        let Some(end) = self.end else {
            let reason = if self.was_replaced { ExitReason::Replaced } else { ExitReason::Unknown };
            return Exit { reason, ..Exit::default() };
        };
        let is_recent = |time| MonotonicNs(end.time_ns).since(time) <= LONGEST_END;
        let sent = |signal: i32| {
            let mut sent = self.sent.iter().filter(|(it, _)| is_recent(MonotonicNs(it.time_ns)));
            sent.find(|(it, _)| it.status as i32 == signal)
        };
        let wait_status = end.status as i32;
        let fatal = libc::WIFSIGNALED(wait_status).then(|| libc::WTERMSIG(wait_status));
        let status = fatal.is_none().then(|| libc::WEXITSTATUS(wait_status) as u32);
        // In a sandbox a process is the first of its pid namespace, and can't signal itself to death.
        // Its handlers exit with a status instead.
        let fault = self.fault.as_ref().filter(|fault| {
            let is_fatal = !fault.may_have_been_handled()
                || fatal == Some(SIGSEGV)
                || status == Some(FAILED_TO_RAISE);
            is_recent(fault.time) && status != Some(0) && is_fatal
        });
        let request = self
            .request
            .as_ref()
            .filter(|it| is_recent(it.time) && REQUESTS_TO_END.contains(&it.signal));
        let request =
            request.filter(|it| fatal.map_or(status != Some(0), |fatal| fatal == it.signal));

        let (reason, signal, look) = match (fault, request, fatal) {
            (Some(fault), ..) if fault.is_out_of_heap => {
                (ExitReason::HeapLimit, Some(fault.signal), Some(fault))
            }
            _ if end.kind == Notice::KILLED_FOR_MEMORY && fatal == Some(SIGKILL) => {
                (ExitReason::OutOfMemory, fatal, None)
            }
            (Some(look), ..) | (_, Some(look), _) => {
                (ExitReason::Signal, Some(look.signal), Some(look))
            }
            (.., Some(_)) => (ExitReason::Signal, fatal, None),
            (.., None) => (ExitReason::Exited, None, None),
        };
        let sender = signal.and_then(sent).filter(|_| reason == ExitReason::Signal);
        let is_own_fault =
            sender.is_none() && signal.is_some_and(|signal| FAULTS.contains(&signal));
        let function = look.and_then(|look| look.function.clone());
        Exit {
            reason: if reason == ExitReason::Signal && is_own_fault {
                ExitReason::Crashed
            } else {
                reason
            },
            status: status.filter(|_| signal.is_none()),
            signal: signal.map(|signal| signal as u32),
            sender: sender.map(|&(it, is_chrome)| Sender {
                pid: it.sender_pid,
                name: thread_name(&it.sender_name).into_owned(),
                is_chrome,
            }),
            function: function.or_else(|| self.last_function.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is an event, a second after the one before.
    fn told(events: &str) -> String {
        let mut fate = Fate::default();
        for (second, event) in (1..).zip(events.split(' ')) {
            let (time_ns, (what, number)) =
                (second * 1_000_000_000, event.split_once(':').unwrap());
            let notice =
                |kind, status| Notice { time_ns, kind, status, sender_pid: 7, ..Notice::default() };
            let number: u32 = number.parse().unwrap();
            let look = LastLook {
                time: MonotonicNs(time_ns),
                signal: number as i32,
                is_out_of_heap: what == "full",
                is_in_generated_code: what == "trapped",
                function: None,
            };
            match what {
                "sent" => fate.note(&notice(Notice::SIGNAL_SENT, number), false),
                "exit" => fate.note(&notice(Notice::ENDED, number << 8), false),
                "killed" => fate.note(&notice(Notice::ENDED, number), false),
                "victim" => fate.note(&notice(Notice::KILLED_FOR_MEMORY, number), false),
                _ => fate.add_look(look, true),
            }
        }
        let exit = fate.exit();
        let details = exit.signal_name().into_iter().chain(exit.status.map(|it| it.to_string()));
        details.fold(exit.reason.word().to_owned(), |text, detail| format!("{text} {detail}"))
    }

    #[test]
    fn the_first_cause_of_the_end_is_its_reason() {
        for (events, expected) in [
            ("got:9 exit:0", "exited 0"),
            ("exit:3", "exited 3"),
            ("sent:15 got:15 exit:0", "exited 0"),
            ("sent:15 got:15 exit:241", "signal SIGTERM"),
            ("sent:15 got:15 sent:9 killed:9", "signal SIGKILL"),
            ("sent:11 got:11 got:11 killed:11", "signal SIGSEGV"),
            ("got:11 killed:11", "crashed SIGSEGV"),
            ("got:5 got:4 exit:191", "crashed SIGTRAP"),
            ("got:5 sent:9 killed:9", "crashed SIGTRAP"),
            ("killed:31", "crashed SIGSYS"),
            ("full:5 got:4 killed:4", "heap-limit SIGTRAP"),
            ("sent:9 victim:9", "out-of-memory SIGKILL"),
            ("trapped:11 exit:0", "exited 0"),
            ("trapped:11 exit:1", "exited 1"),
            ("trapped:11 sent:9 killed:9", "signal SIGKILL"),
            ("trapped:11 full:5 killed:5", "heap-limit SIGTRAP"),
            ("trapped:11 got:11 killed:11", "crashed SIGSEGV"),
            ("got:15", "unknown"),
        ] {
            assert_eq!(told(events), expected, "{events}");
        }
    }
}
