//! Loads the BPF sampler and keeps its maps, so that the daemon needs no `bpf` call.

use crate::{FilterChange, Refusal};
use aya::{
    Ebpf, EbpfLoader,
    maps::{Array, HashMap, Map, MapData, MapError, PerCpuArray},
    programs::{PerfEvent, Program, ProgramError, RawTracePoint, RawTracePointRunOptions, TestRun},
};
use perf_event::{Builder, Clock, SampleFlag, events::Software};
use renderprof_ebpf::{IGNORED, KERNEL_SYMBOL_BYTES};
use std::{
    fs::File,
    os::fd::{AsFd, AsRawFd, FromRawFd, IntoRawFd},
};

const MAX_RING_BYTES: u32 = 16 << 20;
/// A program may load Chrome as a library some time after it starts.
const TRIAL_PERIOD_NS: u64 = 1_000_000_000;
/// The daemon sets the real one before it enables the event.
const FIRST_PERIOD_NS: u64 = 1_000_000_000;
/// The end of the verifier's log has its verdict. It must fit in a message, even as JSON.
const MAX_ERROR_BYTES: usize = 4 << 10;

pub struct Sampler {
    ebpf: Ebpf,
    overflows: PerCpuArray<MapData, u64>,
    symbol: Array<MapData, [u8; KERNEL_SYMBOL_BYTES]>,
    verdicts: HashMap<MapData, u32, u64>,
    layouts: HashMap<MapData, u32, [u32; 6]>,
}

/// It ticks the sampler, and reports forks, execs, mappings and exits. It is the software clock,
/// since virtual machines seldom have hardware counters.
pub fn clock_event() -> Builder<'static> {
    let mut event = Builder::new(Software::CPU_CLOCK);
    event.any_pid().sample_period(FIRST_PERIOD_NS).include_kernel().exclude_idle(true);
    event
        .clockid(Clock::MONOTONIC)
        .sample(SampleFlag::TIME)
        .sample_id_all(true)
        .wakeup_watermark(1);
    event.task(true).comm(true).comm_exec(true).mmap(true).mmap2(true);
    event
}

impl Sampler {
    /// Also returns the ring buffer.
    pub fn load(ring_bytes: u32, reads_heap: bool) -> Result<(Self, File), Refusal> {
        if ring_bytes > MAX_RING_BYTES {
            return Err(Refusal::TooLarge);
        }
        // The program reads no kernel structure whose layout varies, so it needs no relocation.
        let mut ebpf = EbpfLoader::new()
            .btf(None)
            .map_max_entries("SAMPLES", ring_bytes)
            .override_global("READS_HEAP", &u32::from(reads_heap), true)
            .load(renderprof_ebpf::object())
            .map_err(failed)?;
        let renew: &mut RawTracePoint = program(&mut ebpf, "renew")?;
        renew.load().map_err(failed)?;
        for tracepoint in ["sched_process_exec", "sched_process_exit"] {
            renew.attach(tracepoint).map_err(failed)?;
        }
        program::<&mut RawTracePoint>(&mut ebpf, "symbol")?.load().map_err(failed)?;
        program::<&mut PerfEvent>(&mut ebpf, "sample")?.load().map_err(failed)?;

        let Some(Map::RingBuf(ring)) = ebpf.map("SAMPLES") else { return Err(missing("SAMPLES")) };
        let ring = ring.fd().as_fd().try_clone_to_owned()?.into();
        let sampler = Self {
            overflows: take_map(&mut ebpf, "OVERFLOWS")?,
            symbol: take_map(&mut ebpf, "SYMBOL")?,
            verdicts: take_map(&mut ebpf, "VERDICTS")?,
            layouts: take_map(&mut ebpf, "LAYOUTS")?,
            ebpf,
        };
        Ok((sampler, ring))
    }

    #[expect(unsafe_code, reason = "perf-event2 gives out raw descriptors only")]
    pub fn open_clock(&self, cpu: u32) -> Result<File, Refusal> {
        let program = self.ebpf.program("sample").ok_or_else(|| missing("sample"))?;
        let mut event = clock_event().one_cpu(cpu.min(u16::MAX.into()) as usize).build()?;
        event.set_bpf(program.fd().map_err(failed)?.as_fd().as_raw_fd())?;
        // SAFETY: the event gives up its descriptor, which is open.
        Ok(unsafe { File::from_raw_fd(event.into_raw_fd()) })
    }

    /// A change that fails costs only a few needless samples, and the daemon then asks again.
    pub fn change_filter(&mut self, change: FilterChange) {
        match change {
            FilterChange::Ignore { pid, sample_ns } => {
                // If the pid has since called exec or exited, the verdict is about an earlier life.
                let renewed = self.verdicts.get(&pid, 0);
                if !renewed.is_ok_and(|renewed| sample_ns < renewed.saturating_add(TRIAL_PERIOD_NS))
                {
                    _ = self.verdicts.insert(pid, IGNORED, 0);
                }
            }
            FilterChange::Allow { pid } => _ = self.verdicts.remove(&pid),
            FilterChange::SetLayout { pid, layout } => _ = self.layouts.insert(pid, layout, 0),
        }
    }

    pub fn overflows(&self) -> Result<u64, Refusal> {
        Ok(self.overflows.get(&0, 0).map_err(failed)?.iter().sum())
    }

    pub fn name_kernel_address(&mut self, address: u64) -> Result<String, Refusal> {
        let mut options = RawTracePointRunOptions::new();
        options.args[0] = address;
        program::<&mut RawTracePoint>(&mut self.ebpf, "symbol")?
            .test_run(options)
            .map_err(failed)?;
        let text = self.symbol.get(&0, 0).map_err(failed)?;
        let name = text.split(|byte| matches!(byte, 0 | b' ')).next().unwrap_or_default();
        Ok(String::from_utf8_lossy(name).into_owned())
    }
}

fn program<'a, Typed: TryFrom<&'a mut Program, Error = ProgramError>>(
    ebpf: &'a mut Ebpf,
    name: &str,
) -> Result<Typed, Refusal> {
    ebpf.program_mut(name).ok_or_else(|| missing(name))?.try_into().map_err(failed)
}

fn take_map<Typed: TryFrom<Map, Error = MapError>>(
    ebpf: &mut Ebpf,
    name: &str,
) -> Result<Typed, Refusal> {
    ebpf.take_map(name).ok_or_else(|| missing(name))?.try_into().map_err(failed)
}

fn missing(name: &str) -> Refusal {
    Refusal::Sampler(format!("the object has no `{name}`"))
}

fn failed(error: impl std::error::Error) -> Refusal {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
    let text = Vec::from_iter(causes.map(ToString::to_string)).join(": ");
    let start = text.ceil_char_boundary(text.len().saturating_sub(MAX_ERROR_BYTES));
    Refusal::Sampler(text[start..].to_owned())
}
