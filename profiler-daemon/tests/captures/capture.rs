//! A real renderer's samples, with all that naming them reads of its host. The live test
//! `builds::capture` writes these.

use prost::Message;
use renderprof_core::profile::{Chunk, FrameKind, Redactor};
use renderprof_daemon::{
    arch::{self, Arch},
    capture::parse_record,
    clock::{Clock, MonotonicNs, Reading, WallOffset},
    event::{Batch, Event},
    names::build_cache::{BuildCache, BuildKey},
    pipeline::{Pipeline, Settings},
    process::{FileId, Host, Image, Mapping, Memory, Policy, PublicFile, Scope},
};
use renderprof_ebpf::{Inspection, ProcessLayout};
use renderprof_helper::{PodNames, ProcessId, Refusal, V8File, V8FileKind};
use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::SystemTime,
};

pub const BLOCK_BYTES: u64 = 512;
/// The parts of the build's cache that stand for the executable's tables and code.
pub const CACHED_PARTS: [&str; 2] = ["tables", "functions"];

#[derive(Clone, Message)]
pub struct Capture {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(string, tag = "2")]
    pub origin: String,
    #[prost(int64, tag = "3")]
    pub wall_offset: i64,
    #[prost(message, repeated, tag = "4")]
    pub drains: Vec<Drain>,
    #[prost(btree_map = "string, bytes", tag = "5")]
    pub public_files: BTreeMap<String, Vec<u8>>,
    #[prost(string, repeated, tag = "6")]
    pub thread_names: Vec<String>,
    #[prost(message, repeated, tag = "7")]
    pub mappings: Vec<CapturedMapping>,
    /// Blocks, by their addresses.
    #[prost(btree_map = "uint64, bytes", tag = "8")]
    pub memory: BTreeMap<u64, Vec<u8>>,
    #[prost(btree_map = "uint64, string", tag = "9")]
    pub kernel_symbols: BTreeMap<u64, String>,
    #[prost(message, required, tag = "10")]
    pub executable: Executable,
    /// What V8's own profiler saw, each as `NAME URL:LINE:COLUMN`.
    #[prost(string, repeated, tag = "11")]
    pub v8s_functions: Vec<String>,
    #[prost(bool, tag = "12")]
    pub is_arm64: bool,
}

#[derive(Clone, Message)]
pub struct Drain {
    #[prost(uint64, tag = "1")]
    pub horizon: u64,
    /// As the sampler wrote them into its ring.
    #[prost(bytes = "vec", repeated, tag = "2")]
    pub records: Vec<Vec<u8>>,
}

#[derive(Clone, Message)]
pub struct CapturedMapping {
    #[prost(uint64, tag = "1")]
    pub start: u64,
    #[prost(uint64, tag = "2")]
    pub end: u64,
    #[prost(uint64, tag = "3")]
    pub offset: u64,
    #[prost(uint64, tag = "4")]
    pub inode: u64,
    #[prost(string, tag = "5")]
    pub file_name: String,
}

/// The file that holds Chromium is far too large to keep. This has the few parts of it that are read
/// once its tables are in the cache, and that cache.
#[derive(Clone, Message)]
pub struct Executable {
    #[prost(uint64, tag = "1")]
    pub inode: u64,
    #[prost(uint64, tag = "2")]
    pub bytes: u64,
    #[prost(string, tag = "3")]
    pub build_id: String,
    /// By their offsets.
    #[prost(btree_map = "uint64, bytes", tag = "4")]
    pub parts: BTreeMap<u64, Vec<u8>>,
    /// JSON, for each of [`CACHED_PARTS`].
    #[prost(string, repeated, tag = "5")]
    pub cached: Vec<String>,
}

/// The host as the capture has it, but with any memory and executable.
struct CapturedHost {
    capture: Arc<Capture>,
    clock: Clock,
    executable: File,
    memory: Box<dyn Fn() -> Box<dyn Memory> + Send + Sync>,
}

impl Host for CapturedHost {
    fn arch(&self) -> Arch {
        if self.capture.is_arm64 { arch::ARM64 } else { arch::X86_64 }
    }

    fn clock(&self) -> &Clock {
        &self.clock
    }

    fn pids(&self) -> Vec<u32> {
        vec![self.capture.pid]
    }

    fn open_public_file(&self, pid: u32, name: &str) -> Option<PublicFile> {
        let bytes =
            self.capture.public_files.get(name).filter(|_| pid == self.capture.pid)?.clone();
        Some(Box::new(move || Some(bytes.clone())))
    }

    fn thread_names(&self, _: u32) -> Vec<String> {
        self.capture.thread_names.clone()
    }

    fn thread_named(&self, _: u32, _: &str) -> Option<u32> {
        None
    }

    fn cgroup_file(&self, _: &Path) -> Option<String> {
        None
    }

    fn set_process_layout(&self, _: ProcessId, _: ProcessLayout) -> Result<(), Refusal> {
        Ok(())
    }

    fn inspect(&self, _: ProcessId, _: u32) -> Option<Inspection> {
        None
    }

    fn own_cgroup(&self, _: &Path, _: usize) -> Option<PathBuf> {
        None
    }

    fn pod_names(&self, _: ProcessId) -> Option<PodNames> {
        None
    }

    fn user_name(&self, _: u32) -> Option<String> {
        None
    }

    fn pid_namespace(&self, _: u32) -> Option<u64> {
        None
    }

    fn kernel_symbols(&self, addresses: &[u64]) -> Vec<String> {
        let symbol =
            |address| self.capture.kernel_symbols.get(address).cloned().unwrap_or_default();
        addresses.iter().map(symbol).collect()
    }

    fn image(&self, _: ProcessId) -> Result<Image, Refusal> {
        let mappings = self.capture.mappings.iter().map(|it| {
            Mapping::new(
                it.start..it.end,
                it.offset,
                FileId { device: 0, inode: it.inode },
                it.file_name.as_bytes(),
            )
        });
        Ok(Image { name: None, mappings: mappings.collect() })
    }

    fn memory(&self, _: ProcessId) -> Result<Box<dyn Memory>, Refusal> {
        Ok((self.memory)())
    }

    fn mapped_file(&self, _: ProcessId, mapping: &Mapping) -> Option<File> {
        (mapping.file_id()?.inode == self.capture.executable.inode)
            .then(|| self.executable.try_clone().unwrap())
    }

    fn v8_file(
        &self,
        _: ProcessId,
        _: V8FileKind,
        _: SystemTime,
        _: bool,
    ) -> Option<(V8File, Option<File>)> {
        None
    }

    fn free_v8_file(&self, _: u64, _: u64) -> Result<(), Refusal> {
        Err(Refusal::UnknownTicket)
    }

    fn release_v8_file(&self, _: u64, _: Option<SystemTime>) -> Result<(), Refusal> {
        Err(Refusal::UnknownTicket)
    }
}

struct CapturedMemory(Arc<Capture>);

impl Memory for CapturedMemory {
    fn read_into(&self, address: u64, bytes: &mut [u8]) -> bool {
        let (offset, end) = (address % BLOCK_BYTES, address.saturating_add(bytes.len() as u64));
        let blocks = (address - offset..end).step_by(BLOCK_BYTES as usize);
        let blocks: Option<Vec<_>> =
            blocks.map(|start| self.0.memory.get(&start).map(Vec::as_slice)).collect();
        let all = blocks.unwrap_or_default().concat();
        all.get(offset as usize..offset as usize + bytes.len())
            .map(|part| bytes.copy_from_slice(part))
            .is_some()
    }
}

impl Capture {
    /// Through the whole pipeline, which knows no layout at first.
    pub fn replay(self: &Arc<Self>) -> Vec<Chunk> {
        let (folder, executable) = (tempfile::tempdir().unwrap(), tempfile::tempfile().unwrap());
        executable.set_len(self.executable.bytes).unwrap();
        self.executable
            .parts
            .iter()
            .for_each(|(offset, part)| executable.write_all_at(part, *offset).unwrap());
        let key = BuildKey::new(&self.executable.build_id, &executable.metadata().unwrap());
        for (part, json) in CACHED_PARTS.iter().zip(&self.executable.cached) {
            let cache = BuildCache { folder: Some(folder.path().into()) };
            cache.store(&key, part, &serde_json::from_str::<serde_json::Value>(json).unwrap());
        }
        let capture = Arc::clone(self);
        self.replay_on(executable, folder.path(), move || {
            Box::new(CapturedMemory(Arc::clone(&capture)))
        })
    }

    pub fn replay_on(
        self: &Arc<Self>,
        executable: File,
        cache: &Path,
        memory: impl Fn() -> Box<dyn Memory> + Send + Sync + 'static,
    ) -> Vec<Chunk> {
        let wall_offset = WallOffset(self.wall_offset);
        let reading =
            Arc::new(Mutex::new(Reading { now: MonotonicNs(self.drains[0].horizon), wall_offset }));
        let clock = Clock::set_by_hand(Arc::clone(&reading));
        let host =
            CapturedHost { capture: Arc::clone(self), clock, executable, memory: Box::new(memory) };
        let settings = Settings {
            policy: Policy::of(Scope::Host),
            running_labels: Vec::new(),
            redactor: Redactor::with_key([7; 16]),
            reads_heap: true,
            symbols: Default::default(),
            cache: BuildCache { folder: Some(cache.into()) },
        };
        let (mut pipeline, mut chunks) = (Pipeline::new(settings, Arc::new(host)), Vec::new());
        pipeline.scan();
        for (index, Drain { horizon, records }) in self.drains.iter().enumerate() {
            let (horizon, is_last) = (MonotonicNs(*horizon), index + 1 == self.drains.len());
            reading.lock().unwrap().now = horizon;
            let events =
                records.iter().map(|record| Event::Sample(parse_record(record).unwrap().into()));
            let batch = Batch {
                events: events.collect(),
                horizon,
                wall_offset,
                is_last,
                ..Batch::default()
            };
            chunks.extend(pipeline.feed(batch).chunks);
        }
        chunks
    }
}

/// A line for each name, with the samples that have it.
pub fn names(chunks: &[Chunk]) -> String {
    let mut counts = BTreeMap::<_, u32>::new();
    for (chunk, sample) in
        chunks.iter().flat_map(|chunk| chunk.samples().map(move |it| (chunk, it)))
    {
        let frames = chunk.stack(&sample).filter(|it| it.kind != FrameKind::Kernel).map(|frame| {
            let (tier, place) =
                (frame.tier.map_or("", |tier| tier.word()), frame.url.rsplit('/').next().unwrap());
            let place = if frame.line > 0 {
                format!("{place}:{}:{}", frame.line, frame.column)
            } else {
                String::new()
            };
            let inlined = if frame.inlined { "inlined" } else { "" };
            format!("{:?} {} {place} {tier} {inlined}", frame.kind, frame.row_name())
        });
        let charges = [
            format!("category {}", chunk.category(&sample).word()),
            format!("handler {}", chunk.handler(&sample)),
            format!("page {}", sample.thread.page),
        ];
        for name in BTreeSet::from_iter(frames.chain(charges)) {
            *counts.entry(Vec::from_iter(name.split_whitespace()).join(" ")).or_default() += 1;
        }
    }
    counts.iter().map(|(name, samples)| format!("{name}\t{samples}\n")).collect()
}

pub fn assert_same_names(chunks: &[Chunk], expected: &str, build: &str) {
    let names = names(chunks);
    let [now, before] = [&names, expected].map(|text| BTreeSet::from_iter(text.lines()));
    let [new, gone] = [now.difference(&before), before.difference(&now)].map(Vec::from_iter);
    assert!(now == before, "{build} has gained {new:#?} and lost {gone:#?}");
}
