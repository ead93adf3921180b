//! One perf event on each CPU. It ticks the sampler, and reports forks, execs, mappings and exits.

use super::{Error, alarms::Alarms, clocks::Clocks, cpu_event::CpuEvent};
use crate::{
    clock::MonotonicNs,
    event::{Batch, Change, Event},
    process::{FileId, Mapping},
};
use perf_event::{
    Builder,
    data::{
        Record,
        endian::Native,
        parse::{ParseConfig, Parser},
    },
    events::Software,
};
use renderprof_helper::{Helper, Refusal, Request, clock_event};
use std::{
    collections::{BTreeMap, btree_map::Entry},
    io,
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

pub struct CpuEvents {
    /// Each with its clock's reading at the last check.
    by_cpu: BTreeMap<u32, (CpuEvent, u64)>,
    format: ParseConfig<Native>,
}

impl CpuEvents {
    pub fn new() -> Self {
        Self { by_cpu: BTreeMap::new(), format: ParseConfig::from(*clock_event().attrs()) }
    }

    /// Returns how many events had to be opened. Those are not enabled yet.
    pub fn cover_online_cpus(
        &mut self,
        helper: &Helper,
        alarms: &Alarms,
        clocks: &mut Clocks,
    ) -> Result<u64, Error> {
        let online = online_cpus()?;
        // An event stays dead once its CPU has been offline, however briefly, as in a suspend.
        self.by_cpu.retain(|_, (event, last)| {
            event.count().is_ok_and(|count| count > std::mem::replace(last, count))
        });
        // A start of Chrome writes some 15 KB. Small hosts get more, as bursts spread less.
        let buffer_bytes = if online.len() <= 16 { 256 << 10 } else { 64 << 10 };
        let mut opened = 0;
        for cpu in online {
            let Entry::Vacant(entry) = self.by_cpu.entry(cpu) else { continue };
            let mut open = || {
                let refused = |cause: Refusal| io::Error::new(cause.kind(), cause);
                let ((), file) = helper.open(&Request::OpenClock { cpu }).map_err(refused)?;
                let event = CpuEvent::map(file, buffer_bytes)?;
                alarms.add(&event.file)?;
                clocks.add(cpu, event.file.try_clone()?).map(|()| event)
            };
            entry.insert((open().map_err(|cause| Error::PerfEvent { cpu, cause })?, 0));
            opened += 1;
        }
        Ok(opened)
    }

    pub fn enable(&self) -> Result<(), Error> {
        self.by_cpu.iter().try_for_each(|(&cpu, (event, _))| {
            event.enable().map_err(|cause| Error::PerfEvent { cpu, cause })
        })
    }

    pub fn disable(&self) {
        // An event that stays on is closed in a moment.
        self.by_cpu.values().for_each(|(event, _)| _ = event.disable());
    }

    pub fn drain(&mut self, batch: &mut Batch) {
        for (event, _) in self.by_cpu.values_mut() {
            let records = event.take_records();
            let mut rest = records.as_slice();
            while let Some((record, flags)) = next_record(&mut rest) {
                // Each record ends in the one field that the event asks for: its time.
                let time = record.last_chunk().map_or(0, |time| u64::from_ne_bytes(*time));
                match Parser::new(record, self.format.clone()).parse() {
                    Ok(parsed) => add(batch, MonotonicNs(time), flags, parsed),
                    Err(_) => batch.lost_process_events += 1,
                }
            }
        }
    }
}

/// Also returns its flags. A record's header has its type, its flags and its size.
fn next_record<'a>(records: &mut &'a [u8]) -> Option<(&'a [u8], u16)> {
    let [_, _, flags, size]: [u16; 4] = zerocopy::transmute!(*records.first_chunk::<8>()?);
    Some((records.split_off(..usize::from(size.max(8)))?, flags))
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
