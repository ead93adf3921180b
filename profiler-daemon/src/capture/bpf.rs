//! Loads the BPF sampler, reads its ring buffer, and tells it whom to ignore.

use super::Error;
use crate::{
    clock::MonotonicNs,
    event::{Batch, Event, RawSample},
};
use aya::{
    Ebpf, EbpfLoader,
    maps::{HashMap, Map, MapData, MapError, PerCpuArray, RingBuf},
    programs::{PerfEvent, RawTracePoint},
};
use renderprof_ebpf::{IGNORED, SampleHeader};
use std::{
    os::fd::{AsFd, BorrowedFd},
    time::Duration,
};

/// A program may load Chrome as a library some time after it starts.
const TRIAL_PERIOD: Duration = Duration::from_secs(1);

pub struct Sampler {
    ebpf: Ebpf,
    ring: RingBuf<MapData>,
    overflows: PerCpuArray<MapData, u64>,
    overflows_seen: u64,
}

impl Sampler {
    pub fn load(ring_bytes: u32) -> Result<(Self, Filter), Error> {
        // The program reads no kernel structure whose layout varies, so it needs no relocation.
        let mut ebpf = EbpfLoader::new()
            .btf(None)
            .map_max_entries("SAMPLES", ring_bytes)
            .load(renderprof_ebpf::object())
            .map_err(Error::load)?;

        let renew = ebpf.program_mut("renew").ok_or_else(|| missing("renew"))?;
        let renew: &mut RawTracePoint = renew.try_into().map_err(Error::load)?;
        renew.load().map_err(Error::load)?;
        for tracepoint in ["sched_process_exec", "sched_process_exit"] {
            renew.attach(tracepoint).map_err(Error::load)?;
        }
        let sample = ebpf.program_mut("sample").ok_or_else(|| missing("sample"))?;
        let sample: &mut PerfEvent = sample.try_into().map_err(Error::load)?;
        sample.load().map_err(Error::load)?;

        let filter = Filter(take_map(&mut ebpf, "VERDICTS")?);
        let (ring, overflows) =
            (take_map(&mut ebpf, "SAMPLES")?, take_map(&mut ebpf, "OVERFLOWS")?);
        Ok((Self { ebpf, ring, overflows, overflows_seen: 0 }, filter))
    }

    pub fn program(&self) -> Result<BorrowedFd<'_>, Error> {
        let program = self.ebpf.program("sample").ok_or_else(|| missing("sample"))?;
        Ok(program.fd().map_err(Error::load)?.as_fd())
    }

    /// The program sends a wake-up on this when the ring is a quarter full.
    pub fn ring(&self) -> BorrowedFd<'_> {
        self.ring.as_fd()
    }

    /// Reads at most `max_bytes`, as many CPUs can fill the ring as fast as one empties it.
    pub fn drain(&mut self, batch: &mut Batch, max_bytes: usize) {
        let mut bytes = 0;
        while let Some(record) = self.ring.next() {
            bytes += record.len();
            batch.events.extend(parse(&record).map(|sample| Event::Sample(Box::new(sample))));
            if bytes >= max_bytes {
                break;
            }
        }
        if let Ok(per_cpu) = self.overflows.get(&0, 0) {
            let overflows: u64 = per_cpu.iter().sum();
            batch.losses.ring_full += overflows - self.overflows_seen;
            self.overflows_seen = overflows;
        }
    }
}

fn take_map<Typed: TryFrom<Map, Error = MapError>>(
    ebpf: &mut Ebpf,
    name: &str,
) -> Result<Typed, Error> {
    ebpf.take_map(name).ok_or_else(|| missing(name))?.try_into().map_err(Error::load)
}

fn missing(name: &str) -> Error {
    Error::Load(format!("the object has no `{name}`"))
}

#[expect(unsafe_code, reason = "reads the kernel's record")]
fn parse(record: &[u8]) -> Option<RawSample> {
    let (header, addresses) = record.split_at_checked(size_of::<SampleHeader>())?;
    // SAFETY: the slice is as long as the header, which is all integers and so fits any bytes.
    let header = unsafe { header.as_ptr().cast::<SampleHeader>().read_unaligned() };
    let addresses = addresses.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
    Some(RawSample { header, addresses: addresses.collect() })
}

/// The kernel's list of processes that are not to be sampled.
pub struct Filter(HashMap<MapData, u32, u64>);

impl Filter {
    /// Acts on a sample taken at `time` in a process that is of no interest.
    pub fn ignore(&mut self, pid: u32, time: MonotonicNs) {
        // If the pid has since called exec or exited, the verdict is about an earlier life.
        let renewed = self.0.get(&pid, 0).map(MonotonicNs);
        if !renewed.is_ok_and(|renewed| time < renewed.plus(TRIAL_PERIOD)) {
            // On failure the process is sampled again, which brings us back here.
            let _ = self.0.insert(pid, IGNORED, 0);
        }
    }

    pub fn allow(&mut self, pid: u32) {
        // It fails when the pid is not listed, which is the goal.
        let _ = self.0.remove(&pid);
    }
}
