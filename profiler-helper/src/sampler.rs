//! Loads the BPF sampler and keeps its maps, so that the daemon needs no `bpf` call.

use crate::{FilterChange, Refusal, btf::Btf};
use aya::{
    Ebpf, EbpfLoader,
    maps::{Array, HashMap, Map, MapData, MapError, PerCpuArray},
    programs::{PerfEvent, Program, ProgramError, RawTracePoint, RawTracePointRunOptions, TestRun},
};
use memmap2::MmapOptions;
use perf_event::{Builder, Clock, SampleFlag, events::Software};
use renderprof_ebpf::{IGNORED, Inspection, KERNEL_SYMBOL_BYTES, KernelField};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::{
    fs::{self, File},
    io,
    os::fd::{AsFd, AsRawFd, FromRawFd, IntoRawFd},
};

/// Each CPU sets so many entries of an LRU map aside. A map with no room for that evicts while nearly empty.
const LRU_ENTRIES_HELD_BY_A_CPU: u32 = 128;
const LRU_MAPS: [(&str, u32); 5] = [
    ("LAYOUTS", 4096),
    ("NEWEST_SCRIPTS", 4096),
    ("PROCESSES", 4096),
    ("THREADS", 8192),
    ("VERDICTS", 16_384),
];
const KERNEL_TYPES: &str = "/sys/kernel/btf/vmlinux";
const MAX_RING_BYTES: u32 = 16 << 20;
/// A program may load Chrome as a library some time after it starts.
const TRIAL_PERIOD_NS: u64 = 1_000_000_000;
/// The daemon sets the real one before it enables the event.
const FIRST_PERIOD_NS: u64 = 1_000_000_000;
/// The end of the verifier's log has its verdict. It must fit in a message, even as JSON.
const MAX_ERROR_BYTES: usize = 4 << 10;
/// Each program, with the tracepoint that it is attached to. The helper runs the others itself.
const PROGRAMS: [(&str, Option<&str>); 8] = [
    ("forked", Some("sched_process_fork")),
    ("executed", Some("sched_process_exec")),
    ("exited", Some("sched_process_exit")),
    ("moved", Some("cgroup_attach_task")),
    ("signal_sent", Some("signal_generate")),
    ("signal_delivered", Some("signal_deliver")),
    ("inspect", None),
    ("symbol", None),
];

pub type InspectionWords = [u64; size_of::<Inspection>() / 8];

pub struct Sampler {
    ebpf: Ebpf,
    overflows: PerCpuArray<MapData, u64>,
    symbol: Array<MapData, [u8; KERNEL_SYMBOL_BYTES]>,
    verdicts: HashMap<MapData, u32, u64>,
    layouts: HashMap<MapData, u32, [u32; 6]>,
    /// A layout, and three words that are the sampler's own.
    processes: HashMap<MapData, u32, [u64; 7]>,
    inspection: Array<MapData, InspectionWords>,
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

/// A new loader parses all of the kernel's types, which takes longer than the rest of aya's work,
/// and which the sampler has no use for. It does without them if it can open no file. That limit
/// holds for the whole process, so this must be its only thread.
pub fn loader_without_kernel_types() -> io::Result<EbpfLoader<'static>> {
    let usual = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: Some(0), ..usual })?;
    let loader = EbpfLoader::new();
    setrlimit(Resource::Nofile, usual)?;
    Ok(loader)
}

impl Sampler {
    /// Also returns the ring buffer.
    pub fn load(
        loader: EbpfLoader<'static>,
        ring_bytes: u32,
        reads_heap: bool,
    ) -> Result<(Self, File), Refusal> {
        if ring_bytes > MAX_RING_BYTES {
            return Err(Refusal::TooLarge);
        }
        let cpus = aya::util::nr_cpus().map_err(|(_, cause)| cause)? as u32;
        let mut loader: EbpfLoader<'_> = loader;
        for (name, entries) in LRU_MAPS {
            loader.map_max_entries(name, entries + cpus * LRU_ENTRIES_HELD_BY_A_CPU);
        }
        // Rust has no CO-RE relocations, so the program is given the offsets that it needs.
        let mut ebpf = loader
            .btf(None)
            .map_max_entries("SAMPLES", ring_bytes)
            .override_global("READS_HEAP", &u32::from(reads_heap), true)
            .override_global(
                "USER_ADDRESS_MASK",
                &user_address_mask(),
                cfg!(target_arch = "aarch64"),
            )
            .override_global("KERNEL_OFFSETS", &kernel_offsets(), true)
            .load(renderprof_ebpf::object())
            .map_err(failed)?;
        for (name, tracepoint) in PROGRAMS {
            let program: &mut RawTracePoint = program(&mut ebpf, name)?;
            program.load().map_err(failed)?;
            tracepoint.map(|it| program.attach(it)).transpose().map_err(failed)?;
        }
        program::<&mut PerfEvent>(&mut ebpf, "sample")?.load().map_err(failed)?;
        return_free_memory();

        let Some(Map::RingBuf(ring)) = ebpf.map("SAMPLES") else { return Err(missing("SAMPLES")) };
        let ring = ring.fd().as_fd().try_clone_to_owned()?.into();
        let sampler = Self {
            overflows: take_map(&mut ebpf, "OVERFLOWS")?,
            symbol: take_map(&mut ebpf, "SYMBOL")?,
            verdicts: take_map(&mut ebpf, "VERDICTS")?,
            layouts: take_map(&mut ebpf, "LAYOUTS")?,
            processes: take_map(&mut ebpf, "PROCESSES")?,
            inspection: take_map(&mut ebpf, "INSPECTION")?,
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

    /// `None` takes the layout away.
    pub fn set_process_layout(
        &mut self,
        pid: u32,
        layout: Option<[u64; 4]>,
    ) -> Result<(), Refusal> {
        match layout {
            Some([a, b, c, d]) => self.processes.insert(pid, [a, b, c, d, 0, 0, 0], 0),
            None => self.processes.remove(&pid),
        }
        .map_err(failed)
    }

    fn run(&mut self, name: &str, arguments: [u64; 2]) -> Result<(), Refusal> {
        let mut options = RawTracePointRunOptions::new();
        options.args[..2].copy_from_slice(&arguments);
        program::<&mut RawTracePoint>(&mut self.ebpf, name)?
            .test_run(options)
            .map(drop)
            .map_err(failed)
    }

    pub fn inspect(&mut self, pid: u32, tid: u32) -> Result<InspectionWords, Refusal> {
        self.run("inspect", [pid.into(), tid.into()])?;
        self.inspection.get(&0, 0).map_err(failed)
    }

    pub fn name_kernel_address(&mut self, address: u64) -> Result<String, Refusal> {
        self.run("symbol", [address, 0])?;
        let text = self.symbol.get(&0, 0).map_err(failed)?;
        let name = text.split(|byte| matches!(byte, 0 | b' ')).next().unwrap_or_default();
        Ok(String::from_utf8_lossy(name).into_owned())
    }
}

/// The bits that a program's addresses use under this kernel: from 39 to 48 of them on arm64. The
/// kernel puts a program's name at the very top, on its first stack.
pub fn user_address_mask() -> u64 {
    u64::MAX >> rustix::param::linux_execfn().as_ptr().addr().leading_zeros()
}

/// Without BTF all are zero. The sampler then reports no tasks, waits or causes of death.
#[expect(unsafe_code, reason = "it maps the kernel's own memory")]
fn kernel_offsets() -> [u32; KernelField::PATHS.len()] {
    let offsets_in = |file: &[u8]| {
        let btf = Btf::parse(file);
        KernelField::PATHS.map(|path| btf.as_ref().and_then(|btf| btf.offset_of(path)).unwrap_or(0))
    };
    // SAFETY: the kernel never changes its types.
    let map = |file| unsafe { MmapOptions::new().map_copy_read_only(&file) };
    match File::open(KERNEL_TYPES).and_then(map) {
        Ok(mapped) => offsets_in(&mapped),
        // Before Linux 6.16 they can only be copied, with a call for each page.
        Err(_) => offsets_in(&fs::read(KERNEL_TYPES).unwrap_or_default()),
    }
}

/// Reading the kernel's types takes up to 6 MB, which glibc would keep for good.
#[expect(unsafe_code, reason = "std can't hand free pages back to the kernel")]
fn return_free_memory() {
    // SAFETY: it takes no pointer, and touches only memory that is free.
    unsafe { libc::malloc_trim(0) };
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
