//! Loads the BPF sampler, reads its ring buffer, and tells it about processes.

use super::Error;
use crate::{
    clock::MonotonicNs,
    event::{Batch, Event, FunctionId, FunctionRef, Identity, RawSample, SampledFunction},
};
use aya::{
    Ebpf, EbpfLoader,
    maps::{Array, HashMap, Map, MapData, MapError, PerCpuArray, RingBuf},
    programs::{PerfEvent, Program, ProgramError, RawTracePoint, RawTracePointRunOptions, TestRun},
};
use renderprof_ebpf::{
    ADDRESS_MASK, HAS_BYTECODE, HAS_FUNCTION, IGNORED, IS_IDENTIFIED, IdentityLayout,
    KERNEL_SYMBOL_BYTES, SampleHeader,
};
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
    symbol: Array<MapData, [u8; KERNEL_SYMBOL_BYTES]>,
}

impl Sampler {
    pub fn load(ring_bytes: u32, reads_heap: bool) -> Result<(Self, Filter), Error> {
        // The program reads no kernel structure whose layout varies, so it needs no relocation.
        let mut ebpf = EbpfLoader::new()
            .btf(None)
            .map_max_entries("SAMPLES", ring_bytes)
            .override_global("READS_HEAP", &u32::from(reads_heap), true)
            .load(renderprof_ebpf::object())
            .map_err(Error::load)?;

        let renew: &mut RawTracePoint = program(&mut ebpf, "renew")?;
        renew.load().map_err(Error::load)?;
        for tracepoint in ["sched_process_exec", "sched_process_exit"] {
            renew.attach(tracepoint).map_err(Error::load)?;
        }
        program::<&mut RawTracePoint>(&mut ebpf, "symbol")?.load().map_err(Error::load)?;
        program::<&mut PerfEvent>(&mut ebpf, "sample")?.load().map_err(Error::load)?;

        let (verdicts, layouts) =
            (take_map(&mut ebpf, "VERDICTS")?, take_map(&mut ebpf, "LAYOUTS")?);
        let filter = Filter { verdicts, layouts };
        let (ring, overflows) =
            (take_map(&mut ebpf, "SAMPLES")?, take_map(&mut ebpf, "OVERFLOWS")?);
        let symbol = take_map(&mut ebpf, "SYMBOL")?;
        Ok((Self { ebpf, ring, overflows, overflows_seen: 0, symbol }, filter))
    }

    /// The kernel's function at this address.
    pub fn kernel_symbol(&mut self, address: u64) -> Option<String> {
        let mut options = RawTracePointRunOptions::new();
        options.args[0] = address;
        program::<&mut RawTracePoint>(&mut self.ebpf, "symbol").ok()?.test_run(options).ok()?;
        let text = self.symbol.get(&0, 0).ok()?;
        let name = str::from_utf8(text.split(|byte| matches!(byte, 0 | b' ')).next()?).ok()?;
        // For lack of a name the kernel prints the address, which would give away its layout.
        (!name.starts_with("0x")).then(|| name.to_owned())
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
    /// The kernel goes on reporting a clock's first period after it is changed, so this takes it.
    pub fn drain(&mut self, batch: &mut Batch, max_bytes: usize, period_ns: u64) {
        let mut bytes = 0;
        while let Some(record) = self.ring.next() {
            bytes += record.len();
            if let Some(mut sample) = parse(&record) {
                sample.header.period_ns = period_ns;
                batch.events.push(Event::Sample(Box::new(sample)));
            }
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

fn program<'a, Typed: TryFrom<&'a mut Program, Error = ProgramError>>(
    ebpf: &'a mut Ebpf,
    name: &str,
) -> Result<Typed, Error> {
    ebpf.program_mut(name).ok_or_else(|| missing(name))?.try_into().map_err(Error::load)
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
    let (header, words) = record.split_at_checked(size_of::<SampleHeader>())?;
    // SAFETY: the slice is as long as the header, which is all integers and so fits any bytes.
    let header = unsafe { header.as_ptr().cast::<SampleHeader>().read_unaligned() };
    let mut words = words.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
    let user_frames = usize::from(header.user_frames);
    let mut addresses = Vec::with_capacity(usize::from(header.kernel_frames) + user_frames);
    addresses.extend(words.by_ref().take(header.kernel_frames.into()));
    let mut functions = Vec::with_capacity(words.len().saturating_sub(user_frames) / 2);
    for depth in 0..user_frames {
        let word = words.next()?;
        addresses.push(word & ADDRESS_MASK);
        if word & HAS_FUNCTION != 0 {
            let (low, high) = (words.next()?, words.next()?);
            let parts @ [shared, script, literal, _] =
                [low, low >> 32, high, high >> 32].map(|part| part as u32);
            let identity = match word & IS_IDENTIFIED {
                0 => Identity::Words(parts),
                _ => Identity::Known(FunctionRef { id: FunctionId { script, literal }, shared }),
            };
            functions.push(SampledFunction {
                depth,
                identity,
                has_bytecode: word & HAS_BYTECODE != 0,
            });
        }
    }
    Some(RawSample { header, addresses, functions })
}

/// What the kernel is told of processes: which are not to be sampled, and how to read the rest.
pub struct Filter {
    verdicts: HashMap<MapData, u32, u64>,
    layouts: HashMap<MapData, u32, [u32; size_of::<IdentityLayout>() / 4]>,
}

impl Filter {
    /// Acts on a sample taken at `time` in a process that is of no interest.
    pub fn ignore(&mut self, pid: u32, time: MonotonicNs) {
        // If the pid has since called exec or exited, the verdict is about an earlier life.
        let renewed = self.verdicts.get(&pid, 0).map(MonotonicNs);
        if !renewed.is_ok_and(|renewed| time < renewed.plus(TRIAL_PERIOD)) {
            // On failure the process is sampled again, which brings us back here.
            let _ = self.verdicts.insert(pid, IGNORED, 0);
        }
    }

    pub fn set_layout(&mut self, pid: u32, layout: IdentityLayout) {
        let IdentityLayout { shared, shared_map, script, literal_id, script_map, script_id } =
            layout;
        // On failure the sampler goes on without one.
        let _ = self.layouts.insert(
            pid,
            [shared, shared_map, script, literal_id, script_map, script_id],
            0,
        );
    }

    pub fn allow(&mut self, pid: u32) {
        // It fails when the pid is not listed, which is the goal.
        let _ = self.verdicts.remove(&pid);
    }
}
