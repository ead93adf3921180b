//! A process that does what takes the rights which `record` gives up: it starts and ends the command,
//! and makes and names the files. It reads nothing of what is profiled, and its orders have no arguments.

use super::{caller::Caller, processes, recording::PartialFile, v8_flags, v8_folder::V8Folder};
use crate::failure;
use anyhow::{Context, anyhow};
use renderprof_core::format::deopt_log;
use renderprof_helper::{Channel, Child};
use rustix::process::{WaitOptions, getpid, set_child_subreaper, wait};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::{
    ffi::OsString,
    io::{self, PipeReader, PipeWriter, Write},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::Command,
    thread,
};

pub struct Plan {
    pub output: PathBuf,
    /// Empty for a process that runs already.
    pub command: Vec<OsString>,
    pub adds_jitdump_flags: bool,
    /// The command's standard output, if V8 is to log there.
    pub deopt_log: Option<PipeWriter>,
}

#[derive(Serialize, Deserialize)]
enum Order {
    StartCommand,
    /// Gives the recording its name, and answers with its size.
    FinishFile,
    /// The command has ended by itself, so whatever it has left running stays.
    SpareDescendants,
}

/// An error has the status to exit with.
type Answer<Value> = Result<Value, (u8, String)>;

/// When this is dropped, the launcher ends the command and removes V8's files.
pub struct Launcher {
    pub process: Child,
    /// Where the recording is written until it is finished.
    pub partial_file: PathBuf,
    channel: Channel,
}

impl Launcher {
    /// The pipe gets one byte when the command ends: its status, as a shell would give it.
    pub fn start(plan: Plan) -> anyhow::Result<(Self, PipeReader)> {
        let (status, status_writer) = io::pipe()?;
        let (process, channel) =
            Child::fork(c"renderprof-run", |channel| match Prepared::of(plan, status_writer) {
                Ok(prepared) => prepared.serve(&channel),
                Err(error) => answer::<()>(&channel, Err((1, format!("{error:#}")))),
            })?;
        let partial_file = receive::<OsString>(&channel)?.into();
        Ok((Self { process, partial_file, channel }, status))
    }

    fn order<Value: DeserializeOwned>(&self, order: &Order) -> anyhow::Result<Value> {
        self.channel.send(order, None)?;
        receive(&self.channel)
    }

    pub fn start_command(&self) -> anyhow::Result<()> {
        self.order(&Order::StartCommand)
    }

    pub fn finish_file(&self) -> anyhow::Result<u64> {
        self.order(&Order::FinishFile)
    }

    pub fn spare_descendants(&self) -> anyhow::Result<()> {
        self.order(&Order::SpareDescendants)
    }
}

fn receive<Value: DeserializeOwned>(channel: &Channel) -> anyhow::Result<Value> {
    let (answer, _) = channel.receive::<Answer<Value>>()?;
    answer.map_err(|(status, message)| failure::with_status(status, message))
}

fn answer<Value: Serialize>(channel: &Channel, answer: Answer<Value>) {
    // If `record` has ended, the next order fails too.
    let _ = channel.send(&answer, None);
}

/// The launcher's own state.
struct Prepared {
    partial: PartialFile,
    /// Until it is started.
    command: Option<(Command, PipeWriter)>,
    _v8_folder: Option<V8Folder>,
}

impl Prepared {
    fn of(plan: Plan, status: PipeWriter) -> anyhow::Result<Self> {
        let caller = Caller::find()?;
        let partial = PartialFile::create(&plan.output, caller.as_ref())
            .with_context(|| format!("cannot write {}", plan.output.display()))?;
        let Some((program, arguments)) = plan.command.split_first() else {
            return Ok(Self { partial, command: None, _v8_folder: None });
        };
        let jitdump = plan.adds_jitdump_flags.then(|| v8_flags::for_jitdump(caller.as_ref()));
        let (jitdump_flags, v8_folder) = jitdump.transpose()?.unzip();
        let log_flags = plan.deopt_log.as_ref().map(|_| deopt_log::FLAGS);
        let flags = Vec::from_iter(jitdump_flags.as_deref().into_iter().chain(log_flags));
        let (mut command, mut arguments) = (Command::new(program), arguments.to_vec());
        if !flags.is_empty() {
            v8_flags::add(&mut arguments, &flags.join(" "));
        }
        command.args(plan.adds_jitdump_flags.then_some("--no-sandbox")).args(arguments);
        if let Some(log) = plan.deopt_log {
            command.stdout(log);
        }
        caller.iter().for_each(|caller| caller.impersonate(&mut command));
        unblock_signals(&mut command);
        // A process whose parent ends stays a descendant, which the helper admits.
        set_child_subreaper(Some(getpid()))
            .map_err(|cause| anyhow!("cannot adopt orphans: {cause}"))?;
        Ok(Self { partial, command: Some((command, status)), _v8_folder: v8_folder })
    }

    fn serve(mut self, channel: &Channel) {
        answer(channel, Ok(self.partial.file.path().as_os_str()));
        let mut spares_descendants = false;
        while let Ok((order, _)) = channel.receive() {
            match order {
                Order::StartCommand => answer(channel, self.start_command()),
                Order::FinishFile => answer(
                    channel,
                    self.partial.finish().map_err(|error| (1, format!("{error:#}"))),
                ),
                Order::SpareDescendants => {
                    spares_descendants = true;
                    answer(channel, Ok(()));
                }
            }
        }
        if !spares_descendants {
            processes::end_all(&processes::descendants(std::process::id()));
        }
    }

    fn start_command(&mut self) -> Answer<()> {
        if let Some((mut command, status)) = self.command.take() {
            let started = command.spawn().map(|child| child.id());
            let reaping =
                started.and_then(|pid| thread::Builder::new().spawn(move || reap(pid, status)));
            reaping.map_err(|cause| {
                let is_missing = cause.kind() == io::ErrorKind::NotFound;
                let status = if is_missing { failure::NOT_FOUND } else { failure::CANNOT_RUN };
                (status, format!("cannot run {}: {cause}", command.get_program().display()))
            })?;
        }
        // From now on it has samples, which stay even if `record` is killed.
        self.partial.file.disable_cleanup(true);
        Ok(())
    }
}

/// Orphans are reaped too.
fn reap(command: u32, mut status_pipe: PipeWriter) {
    while let Ok(Some((pid, status))) = rustix::io::retry_on_intr(|| wait(WaitOptions::empty())) {
        if pid.as_raw_pid() as u32 == command {
            let status = status.exit_status().or(status.terminating_signal().map(|it| 128 + it));
            // It fails only if `record` has ended.
            let _ = status_pipe.write_all(&[status.unwrap_or(1) as u8]);
        }
    }
}

#[expect(unsafe_code, reason = "std has no way to set a child's mask of signals")]
fn unblock_signals(command: &mut Command) {
    let signals = Child::stop_signals();
    // SAFETY: between fork and exec the closure only makes one system call.
    unsafe { command.pre_exec(move || Ok(signals.thread_unblock()?)) };
}
