//! A child process that does not outlive its test.

use super::{USUAL_PATIENCE, wait_for};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use std::{
    fs,
    io::{PipeReader, PipeWriter},
    os::unix::process::CommandExt,
    process::{Child, Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};
use tempfile::NamedTempFile;

pub struct Running {
    child: Child,
    log: NamedTempFile,
}

impl Running {
    /// Its standard output and error go to one log.
    pub fn start(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let file = || log.as_file().try_clone().unwrap();
        Self::spawn(command.stdin(Stdio::piped()).stdout(file()).stderr(file()), log)
    }

    /// Only its standard error goes to the log.
    pub fn start_piped(mut command: Command, input: PipeReader, output: PipeWriter) -> Self {
        let log = NamedTempFile::new().unwrap();
        Self::spawn(command.stdin(input).stdout(output).stderr(log.reopen().unwrap()), log)
    }

    fn spawn(command: &mut Command, log: NamedTempFile) -> Self {
        let child = command.process_group(0).spawn();
        Self { child: child.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}")), log }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        super::text(&fs::read(self.log.path()).unwrap())
    }

    #[track_caller]
    pub fn wait_for_log(&mut self, wanted: &str) {
        self.wait_for_log_within(wanted, USUAL_PATIENCE);
    }

    #[track_caller]
    pub fn wait_for_log_within(&mut self, wanted: &str, patience: Duration) {
        let deadline = Instant::now() + patience;
        loop {
            let ended = self.child.try_wait().unwrap().is_some();
            let log = self.log();
            if log.contains(wanted) {
                return;
            }
            assert!(!ended && Instant::now() < deadline, "it has not said {wanted:?}:\n{log}");
            thread::sleep(Duration::from_millis(100));
        }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_for("a process to end", || self.child.try_wait().unwrap())
    }

    #[track_caller]
    pub fn wait_after_closing_its_input(&mut self) -> ExitStatus {
        self.child.stdin = None;
        self.wait()
    }

    /// Stops it as its user would, and expects success.
    #[track_caller]
    pub fn interrupt(&mut self) {
        self.signal(Signal::INT);
        assert!(self.wait().success(), "{}", self.log());
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.wait();
        }
    }
}

/// A daemon and its helper, or `record` with its helper and its launcher.
pub fn with_children(pid: u32) -> Vec<u32> {
    let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
    [pid].into_iter().chain(children.split_whitespace().map(|it| it.parse().unwrap())).collect()
}

/// The CPU time of all of a process's threads, by the scheduler's own account.
pub fn cpu_seconds(pid: u32) -> f64 {
    cpu_seconds_of_threads(pid, "")
}

/// Of those whose names start so.
pub fn cpu_seconds_of_threads(pid: u32, name: &str) -> f64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten().filter(|thread| {
        fs::read_to_string(thread.path().join("comm")).is_ok_and(|own| own.starts_with(name))
    });
    let nanoseconds = threads.filter_map(|thread| {
        fs::read_to_string(thread.path().join("schedstat"))
            .ok()?
            .split(' ')
            .next()?
            .parse::<f64>()
            .ok()
    });
    nanoseconds.sum::<f64>() / 1e9
}

/// The time that its BPF programs have run, while the kernel kept such statistics.
pub fn bpf_seconds(pid: u32) -> f64 {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fdinfo")).into_iter().flatten().flatten();
    let nanoseconds = descriptors.filter_map(|descriptor| {
        let text = fs::read_to_string(descriptor.path()).ok()?;
        text.split_once("run_time_ns:")?.1.split_whitespace().next()?.parse::<f64>().ok()
    });
    nanoseconds.sum::<f64>() / 1e9
}

pub fn status(pid: u32) -> procfs::process::Status {
    procfs::process::Process::new(pid as i32).unwrap().status().unwrap()
}

/// The resident memory of a daemon and its helper. Pages that they share count twice.
pub fn megabytes(pid: u32) -> f64 {
    with_children(pid).into_iter().map(|pid| status(pid).vmrss.unwrap() as f64 * 1024.0 / 1e6).sum()
}

/// The same as PSS, in which a page counts only for its share.
pub fn proportional_megabytes(pid: u32) -> f64 {
    let bytes = with_children(pid).into_iter().map(|pid| {
        let sums = procfs::process::Process::new(pid as i32).unwrap().smaps_rollup().unwrap();
        sums.memory_map_rollup.0[0].extension.map["Pss"]
    });
    bytes.sum::<u64>() as f64 / 1e6
}

pub fn peak_megabytes(pid: u32) -> f64 {
    with_children(pid).into_iter().map(|pid| status(pid).vmhwm.unwrap() as f64 * 1024.0 / 1e6).sum()
}
