//! A pipeline on a made-up `/proc`.

use renderprof_core::profile::{Chunk, Frame, Redactor};
use renderprof_daemon::{
    clock::{Clock, MonotonicNs, WallOffset},
    event::{Batch, Change, Event, LeafState, RawSample, SampleHeader},
    pipeline::{Pipeline, Report, Settings},
    process::{FileId, LiveHost, Mapping, Policy, Scope},
};
use renderprof_helper::Helper;
use std::{
    fs,
    os::{fd::AsRawFd, unix::fs::symlink},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};
use tempfile::TempDir;

pub const PARENT: u32 = 10;
/// Started by [`Host::new`], with generated code anywhere below 4 GiB.
pub const PID: u32 = 11;

pub struct Host {
    proc_root: TempDir,
    pub pipeline: Pipeline,
    pub batch: Batch,
    /// Added to the real clock, so that tests need not wait.
    pub skipped: Duration,
    /// Taken from it, since no file can be known up to a time in the future.
    pub rewound: Duration,
    pub wall_step_ns: i64,
    pub chunks: Vec<Chunk>,
    pub report: Report,
}

/// It says that the process started as the host booted.
fn write_stat(folder: &Path, parent: u32) {
    fs::write(folder.join("stat"), format!("1 (node) S {parent}{}", " 0".repeat(48))).unwrap();
}

impl Host {
    pub fn new() -> Self {
        let proc_root = TempDir::new().unwrap();
        let parent = proc_root.path().join(PARENT.to_string());
        fs::create_dir(&parent).unwrap();
        write_stat(&parent, 0);
        let policy = Policy::of(Scope::Descendants { parent: PARENT, all: true });
        let of_helper = renderprof_helper::Policy {
            admits: policy.admission(&Clock::SYSTEM),
            frees_v8_files: false,
        };
        let helper = Arc::new(Helper::on_a_thread(of_helper, proc_root.path().into()).unwrap());
        let settings = Settings {
            policy,
            running_labels: Vec::new(),
            redactor: Redactor::with_key([7; 16]),
            reads_heap: true,
            symbols: Default::default(),
            cache: Default::default(),
        };
        let host = LiveHost { helper, proc_root: proc_root.path().into() };
        let mut pipeline = Pipeline::new(settings, Arc::new(host));
        pipeline.scan();
        let (batch, skipped, rewound, wall_step_ns, chunks, report) = Default::default();
        let mut host =
            Self { proc_root, pipeline, batch, skipped, rewound, wall_step_ns, chunks, report };
        host.start(PID, Change::Forked { parent: PARENT }, Duration::from_secs(20));
        host
    }

    pub fn now(&self) -> MonotonicNs {
        Clock::SYSTEM.now().plus(self.skipped).minus(self.rewound)
    }

    /// Begins a life, `ago`. Each process sees itself as pid 1, with a `/tmp` of its own.
    pub fn start(&mut self, pid: u32, change: Change, ago: Duration) {
        let folder = self.folder(pid);
        fs::create_dir_all(folder.join("root/tmp")).unwrap();
        fs::create_dir_all(folder.join("fd")).unwrap();
        write_stat(&folder, PARENT);
        self.set_command_line(pid, "node\0--perf-basic-prof\0");
        self.edit_status(pid, "NSpid:", &format!("{pid}\t1"));
        let time = self.now().minus(ago);
        let code = Mapping::new(0x1000..1 << 32, 0, FileId { device: 0, inode: 0 }, b"//anon");
        for change in [change, Change::Mapped(Box::new(code))] {
            self.batch.events.push(Event::Process { time, pid, change });
        }
    }

    pub fn set_command_line(&self, pid: u32, line: &str) {
        fs::write(self.folder(pid).join("cmdline"), line).unwrap();
    }

    pub fn edit_status(&self, pid: u32, field: &str, value: &str) {
        let path = self.folder(pid).join("status");
        let status =
            fs::read_to_string(&path).or_else(|_| fs::read_to_string("/proc/self/status")).unwrap();
        let edit = |line: &str| {
            if line.starts_with(field) {
                format!("{field}\t{value}\n")
            } else {
                format!("{line}\n")
            }
        };
        fs::write(path, status.lines().map(edit).collect::<String>()).unwrap();
    }

    fn folder(&self, pid: u32) -> PathBuf {
        self.proc_root.path().join(pid.to_string())
    }

    pub fn map(&self, pid: u32) -> PathBuf {
        self.folder(pid).join("root/tmp/perf-1.map")
    }

    /// A jitdump that the process holds open, with its header written.
    pub fn open_dump(&self, pid: u32) -> PathBuf {
        let path = self.folder(pid).join("root/jit-1.dump");
        fs::write(&path, crate::records::header()).unwrap();
        symlink(&path, self.folder(pid).join("fd/7")).unwrap();
        let file = fs::File::options().append(true).open(&path).unwrap();
        let info = fs::read(format!("/proc/self/fdinfo/{}", file.as_raw_fd())).unwrap();
        fs::create_dir_all(self.folder(pid).join("fdinfo")).unwrap();
        fs::write(self.folder(pid).join("fdinfo/7"), info).unwrap();
        path
    }

    pub fn sample_at(
        &mut self,
        time: MonotonicNs,
        pid: u32,
        addresses: &[u64],
    ) -> &mut SampleHeader {
        let header = SampleHeader {
            time_ns: time.0,
            period_ns: 1000,
            pid,
            tid: pid,
            thread_name: *b"main\0\0\0\0\0\0\0\0\0\0\0\0",
            leaf: LeafState { sp: 0, bp: 0, stack_top: [0; 2], frame_marker: 0, code: [0; _] },
            heap: Default::default(),
            kernel_frames: 0,
            user_frames: addresses.len() as u16,
            cut: 0,
        };
        self.batch.events.push(Event::Sample(Box::new(RawSample::new(header, addresses.to_vec()))));
        let Some(Event::Sample(sample)) = self.batch.events.last_mut() else { unreachable!() };
        &mut sample.header
    }

    pub fn sample(&mut self, address: u64) {
        self.sample_at(self.now(), PID, &[address]);
    }

    /// Hands over the events so far.
    pub fn drain(&mut self) {
        let wall_offset = WallOffset(Clock::SYSTEM.wall_offset().0 + self.wall_step_ns);
        let batch = Batch { horizon: self.now(), wall_offset, ..std::mem::take(&mut self.batch) };
        let output = self.pipeline.feed(batch);
        self.chunks.extend(output.chunks.into_iter().filter(|chunk| !chunk.is_empty()));
        self.report = output.report.unwrap_or(self.report.clone());
    }

    /// Stops, and gives every sample's frames in order of time.
    pub fn finish(&mut self) -> Vec<Vec<Frame>> {
        self.batch.is_last = true;
        self.drain();
        let counts = &self.report.samples;
        assert_eq!(counts.taken, counts.stored + counts.lost);
        self.chunks
            .iter()
            .flat_map(|chunk| chunk.samples().map(|sample| chunk.stack(&sample).cloned().collect()))
            .collect()
    }

    pub fn leaf_names(&mut self) -> Vec<String> {
        self.finish().iter().map(|stack| stack[0].display_name().to_owned()).collect()
    }
}

pub const UNNAMED: &str = "[unnamed JIT code]";

/// Waits until the coarse clock of file times has surely moved on, then gives the time.
pub fn next_file_tick() -> MonotonicNs {
    std::thread::sleep(Duration::from_millis(25));
    Clock::SYSTEM.now()
}
