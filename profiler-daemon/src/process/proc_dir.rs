//! What the host says of one process.

use super::{
    CommandLine, Mapping, Mappings,
    host::{Memory, PublicFile, SharedHost},
};
use crate::clock::MonotonicNs;
use procfs::{
    FromRead,
    process::{Schedstat, Stat, Status},
};
use renderprof_core::profile::UnixNs;
use renderprof_helper::{ProcessId, Refusal};
use std::{
    fs::File,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

const MAX_LAUNCHERS: usize = 4;
/// One is of the process, and two of its main thread.
const MAX_HELD_FILES: usize = 3;

pub struct ThreadState {
    /// It runs, or waits for a CPU.
    pub is_runnable: bool,
    pub sleeps: u64,
}

/// `/proc/PID`.
#[derive(Clone)]
pub struct ProcDir {
    pub host: SharedHost,
    pub id: ProcessId,
    /// By their names.
    held: Arc<Mutex<Vec<(String, PublicFile)>>>,
    met_the_file_limit: Arc<AtomicBool>,
}

impl ProcDir {
    /// Whichever process has the pid now.
    pub fn new(host: &SharedHost, pid: u32) -> Self {
        Self::as_of(host, pid, host.clock().now())
    }

    /// The process that had the pid at that time. Nothing of a later one is ever opened through it.
    pub fn as_of(host: &SharedHost, pid: u32, time: MonotonicNs) -> Self {
        let id = ProcessId { pid, seen: host.clock().uptime_at(time) };
        let (held, met_the_file_limit) = Default::default();
        Self { host: Arc::clone(host), id, held, met_the_file_limit }
    }

    /// Whether its mappings or its memory could not be opened for lack of descriptors.
    pub fn has_met_the_file_limit(&self) -> bool {
        self.met_the_file_limit.load(Ordering::Relaxed)
    }

    fn note_refusal(&self, refusal: &Refusal) {
        self.met_the_file_limit.fetch_or(refusal.is_for_lack_of_descriptors(), Ordering::Relaxed);
    }

    /// A process's name need not be UTF-8.
    fn text(&self, name: &str) -> Option<String> {
        Some(String::from_utf8_lossy(&self.host.public_file(self.id.pid, name)?).into_owned())
    }

    /// For what is read of each renderer every second. Opening a file takes about as long as reading it.
    fn held_text(&self, name: &str) -> Option<String> {
        let mut held = self.held.lock().ok()?;
        if !held.iter().any(|(known, _)| known == name) {
            let file = self.host.open_public_file(self.id.pid, name)?;
            held.truncate(MAX_HELD_FILES - 1);
            held.insert(0, (name.to_owned(), file));
        }
        let (_, read) = held.iter_mut().find(|(known, _)| known == name)?;
        Some(String::from_utf8_lossy(&read()?).into_owned())
    }

    /// `None` if the process is gone, or only waits to be reaped.
    pub fn stat(&self) -> Option<Stat> {
        let stat = Stat::from_read(self.text("stat")?.as_bytes()).ok()?;
        (stat.state != 'Z' || stat.num_threads > 1).then_some(stat)
    }

    pub fn status(&self) -> Option<Status> {
        Status::from_read(self.text("status")?.as_bytes()).ok()
    }

    /// The pids of the shell scripts that wrap a browser, and then of the process that launched those.
    pub fn launchers(&self) -> Vec<u32> {
        let parent = |pid| Some(Self::new(&self.host, pid).stat()?.ppid as u32);
        let is_wrapper = |pid: &u32| {
            let line = Self::new(&self.host, *pid).text("cmdline").unwrap_or_default();
            let is_shell = line.split('\0').next().is_some_and(|program| program.ends_with("sh"));
            is_shell
                && ["\0--headless", "\0--user-data-dir", "\0--remote-debugging"]
                    .iter()
                    .any(|it| line.contains(it))
        };
        let line = std::iter::successors(parent(self.id.pid), |pid| {
            is_wrapper(pid).then(|| parent(*pid))?
        });
        line.take(MAX_LAUNCHERS).collect()
    }

    /// Parsing all of a [`Status`] takes longer than reading it.
    fn status_values<const COUNT: usize>(
        &self,
        file: &str,
        keys: [&str; COUNT],
    ) -> Option<[String; COUNT]> {
        let text = self.held_text(file)?;
        let value = |key| text.split_once(&format!("\n{key}:"))?.1.split_whitespace().next();
        let values = keys.into_iter().map(|key| value(key).map(str::to_owned));
        values.collect::<Option<Vec<_>>>()?.try_into().ok()
    }

    /// Its resident memory, and the most that it ever had.
    pub fn memory_bytes(&self) -> Option<[u64; 2]> {
        let kibibytes = self.status_values("status", ["VmRSS", "VmHWM"])?;
        let [now, peak] = kibibytes.map(|text| text.parse::<u64>().ok()?.checked_mul(1024));
        Some([now?, peak?])
    }

    pub fn thread_state(&self, tid: u32) -> Option<ThreadState> {
        let keys = ["State", "voluntary_ctxt_switches"];
        let [state, sleeps] = self.status_values(&format!("task/{tid}/status"), keys)?;
        Some(ThreadState { is_runnable: state == "R", sleeps: sleeps.parse().ok()? })
    }

    /// `None` if the kernel keeps no scheduler statistics.
    pub fn thread_schedstat(&self, tid: u32) -> Option<Schedstat> {
        Schedstat::from_read(self.held_text(&format!("task/{tid}/schedstat"))?.as_bytes()).ok()
    }

    pub fn thread_names(&self) -> Vec<String> {
        self.host.thread_names(self.id.pid)
    }

    /// A line for each hierarchy.
    pub fn control_groups(&self) -> String {
        self.text("cgroup").unwrap_or_default()
    }

    /// Rounded down to the kernel's tick.
    pub fn start_time(&self, stat: &Stat) -> UnixNs {
        let milliseconds = stat.starttime.saturating_mul(1000) / procfs::ticks_per_second();
        self.host.clock().boot_time().plus(Duration::from_millis(milliseconds))
    }

    /// The size of its executable's code.
    pub fn code_bytes(&self) -> u64 {
        let pages = self.text("statm").and_then(|text| text.split(' ').nth(3)?.parse::<u64>().ok());
        pages.unwrap_or(0).saturating_mul(procfs::page_size())
    }

    /// `None` if the process is gone, is in the middle of exec, or has wiped the line, as Chrome
    /// does just before it writes its title there.
    pub fn command_line(&self) -> Option<CommandLine> {
        let bytes = self.host.public_file(self.id.pid, "cmdline")?;
        (*bytes.first()? != 0).then(|| CommandLine::parse(&bytes))
    }

    /// With its executable's file name.
    pub fn mappings(&self) -> Result<(Mappings, Option<String>), Refusal> {
        let image = self.host.image(self.id).inspect_err(|refusal| self.note_refusal(refusal))?;
        let mut mappings = Mappings::default();
        image.mappings.into_iter().for_each(|mapping| mappings.insert(mapping));
        Ok((mappings, image.name))
    }

    pub fn memory(&self) -> Result<Box<dyn Memory>, Refusal> {
        self.host.memory(self.id).inspect_err(|refusal| self.note_refusal(refusal))
    }

    pub fn open_mapped(&self, mapping: &Mapping) -> Option<File> {
        self.host.mapped_file(self.id, mapping)
    }
}
