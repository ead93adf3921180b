//! One perf event on each CPU. It ticks the sampler, and reports forks, execs, mappings and exits.

use super::{Error, alarms::Alarms, clocks::Clocks};
use crate::{
    clock::MonotonicNs,
    event::{Batch, Change, Event},
    process::{FileId, Mapping},
};
use perf_event::{Builder, Clock, SampleFlag, Sampler, data::Record, events::Software};
use std::{
    collections::{BTreeMap, btree_map::Entry},
    io,
    os::fd::{AsRawFd, BorrowedFd, OwnedFd},
};

/// `PERF_RECORD_MISC_COMM_EXEC`: the name changed because of exec.
const COMM_FROM_EXEC: u16 = 1 << 13;

pub fn online_cpus() -> Result<Vec<u32>, Error> {
    aya::util::online_cpus().map_err(|(_, cause)| Error::CpuList(cause))
}

/// Whether the kernel denies this process even an event that only counts its own time.
pub fn is_refused() -> bool {
    let event = Builder::new(Software::CPU_CLOCK).build();
    event.is_err_and(|cause| cause.kind() == io::ErrorKind::PermissionDenied)
}

struct CpuEvent {
    event: Sampler,
    /// The clock's reading at the last check.
    count: u64,
}

#[derive(Default)]
pub struct CpuEvents {
    by_cpu: BTreeMap<u32, CpuEvent>,
}

impl CpuEvents {
    /// Returns how many events had to be opened.
    pub fn cover_online_cpus(
        &mut self,
        program: BorrowedFd<'_>,
        alarms: &Alarms,
        clocks: &mut Clocks,
    ) -> Result<u64, Error> {
        let online = online_cpus()?;
        // An event stays dead once its CPU has been offline, however briefly, as in a suspend.
        self.by_cpu.retain(|_, cpu| {
            cpu.event.read().is_ok_and(|count| count > std::mem::replace(&mut cpu.count, count))
        });
        // A start of Chrome writes some 15 KB. Small hosts get more, as bursts spread less.
        let buffer_bytes = if online.len() <= 16 { 256 << 10 } else { 64 << 10 };
        let mut opened = 0;
        for cpu in online {
            if let Entry::Vacant(entry) = self.by_cpu.entry(cpu) {
                let event =
                    open(cpu, clocks.period.as_nanos() as u64, buffer_bytes, program, alarms);
                let (event, copy) = event.map_err(|cause| Error::PerfEvent { cpu, cause })?;
                entry.insert(CpuEvent { event, count: 0 });
                clocks.add(cpu, copy);
                opened += 1;
            }
        }
        Ok(opened)
    }

    pub fn disable(&mut self) {
        for cpu in self.by_cpu.values_mut() {
            // An event that stays on is closed in a moment.
            let _ = cpu.event.disable();
        }
    }

    pub fn drain(&mut self, batch: &mut Batch) {
        for cpu in self.by_cpu.values_mut() {
            while let Some(record) = cpu.event.next_record() {
                let bytes = record.to_contiguous();
                // Each record ends in the one field that `open` asks for: its time.
                let time = bytes.last_chunk().map_or(0, |time| u64::from_ne_bytes(*time));
                match record.parse_record() {
                    Ok(parsed) => add(batch, MonotonicNs(time), record.misc(), parsed),
                    Err(_) => batch.lost_process_events += 1,
                }
            }
        }
    }
}

/// Also returns a copy of its descriptor.
#[expect(unsafe_code, reason = "perf-event2 gives out raw descriptors only")]
fn open(
    cpu: u32,
    period_ns: u64,
    buffer_bytes: usize,
    program: BorrowedFd<'_>,
    alarms: &Alarms,
) -> io::Result<(Sampler, OwnedFd)> {
    // The software clock, since virtual machines seldom have hardware counters.
    let mut event = Builder::new(Software::CPU_CLOCK)
        .any_pid()
        .one_cpu(cpu as usize)
        .sample_period(period_ns)
        .include_kernel()
        .exclude_idle(true)
        .clockid(Clock::MONOTONIC)
        .sample(SampleFlag::TIME)
        .sample_id_all(true)
        .wakeup_watermark(1)
        .task(true)
        .comm(true)
        .comm_exec(true)
        .mmap(true)
        .mmap2(true)
        .build()?
        .sampled(buffer_bytes)?;
    event.set_bpf(program.as_raw_fd())?;
    // SAFETY: `event` keeps the descriptor open during the call.
    let copy = unsafe { BorrowedFd::borrow_raw(event.as_raw_fd()) }.try_clone_to_owned()?;
    alarms.add(&copy)?;
    event.enable()?;
    Ok((event, copy))
}

fn add(batch: &mut Batch, time: MonotonicNs, misc: u16, record: Record<'_>) {
    let (pid, change) = match record {
        Record::Fork(fork) if fork.pid != fork.ppid => {
            (fork.pid, Change::Forked { parent: fork.ppid })
        }
        Record::Comm(comm) if misc & COMM_FROM_EXEC != 0 => (comm.pid, Change::Executed),
        Record::Exit(exit) if exit.pid == exit.tid => (exit.pid, Change::Exited),
        Record::Mmap2(map) => {
            let device = rustix::fs::makedev(map.maj().unwrap_or(0), map.min().unwrap_or(0));
            let file = FileId { device, inode: map.ino().unwrap_or(0) };
            let range = map.addr..map.addr.saturating_add(map.len);
            (map.pid, Change::Mapped(Box::new(Mapping::new(range, map.pgoff, file, &map.filename))))
        }
        Record::Lost(lost) => return batch.lost_process_events += lost.lost,
        Record::Throttle(_) => return batch.losses.throttled += 1,
        _ => return,
    };
    batch.events.push(Event::Process { time, pid, change });
}
