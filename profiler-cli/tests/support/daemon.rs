//! A daemon on a socket of its own.

use super::{json, process::Running, renderprof, self_samples, wait_for};
use renderprof_core::profile::Chunk;
use renderprof_proto::wire;
use renderprof_proto::{GetProfileRequest, profiler_service_client::ProfilerServiceClient};
use rustix::process::Signal;
use serde_json::Value;
use std::{fs, process::Command};
use tempfile::TempDir;
use tonic::transport::Channel;

pub struct Daemon {
    pub process: Running,
    /// `unix:PATH`
    pub address: String,
    /// It holds the socket, the config, and history under `data`.
    pub folder: TempDir,
    command: Command,
}

fn launch(command: &mut Command) -> Running {
    let mut process = Running::start(command);
    process.wait_for_log("listening on");
    process
}

impl Daemon {
    pub fn start(options: &[&str]) -> Self {
        Self::start_in(TempDir::new().unwrap(), "", options)
    }

    pub fn start_in(folder: TempDir, config: &str, options: &[&str]) -> Self {
        Self::start_program(
            renderprof(),
            folder,
            config,
            &[&["--label-socket=labels/api.sock"], options].concat(),
        )
    }

    pub fn start_program(
        mut program: Command,
        folder: TempDir,
        config: &str,
        options: &[&str],
    ) -> Self {
        let listen = format!("--listen=unix:{}/socket", folder.path().display());
        program.args(["daemon", "--config=config.toml", "--data-dir=data", &listen]).args(options);
        Self::run(program, folder, config)
    }

    /// The command must read `config.toml` and listen on `socket`, in its current folder.
    pub fn run(mut command: Command, folder: TempDir, config: &str) -> Self {
        fs::write(folder.path().join("config.toml"), config).unwrap();
        let address = format!("unix:{}/socket", folder.path().display());
        Self { process: launch(command.current_dir(&folder)), address, folder, command }
    }

    pub fn label_socket(&self) -> String {
        format!("unix:{}/labels/api.sock", self.folder.path().display())
    }

    pub fn stop(&mut self, signal: Signal) {
        self.process.signal(signal);
        let status = self.process.wait();
        assert!(status.success() || signal == Signal::KILL, "{}", self.process.log());
    }

    /// With the same history.
    pub fn start_again(&mut self) {
        self.process = launch(&mut self.command);
    }

    pub async fn connect(&self) -> ProfilerServiceClient<Channel> {
        ProfilerServiceClient::connect(self.address.clone()).await.unwrap()
    }

    pub fn client(&self, arguments: &[&str]) -> Command {
        let mut command = renderprof();
        command.args(arguments).args(["--server", &self.address]);
        command
    }

    pub fn ask(&self, arguments: &[&str]) -> Value {
        json(&mut self.client(arguments))
    }

    /// Returns once all that was sampled so far can be read.
    pub fn drain(&self) {
        self.ask(&["profile", "start", "drain"]);
        self.ask(&["profile", "stop", "drain"]);
    }

    /// The message of a command that must fail.
    #[track_caller]
    pub fn refusal(&self, arguments: &[&str]) -> String {
        let output = self.client(arguments).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        super::text(&output.stderr)
    }

    /// All that it holds.
    pub async fn chunks(&self) -> Vec<Chunk> {
        let mut client = self.connect().await;
        let mut messages =
            client.get_profile(GetProfileRequest::default()).await.unwrap().into_inner();
        let mut chunks = Vec::new();
        while let Some(message) = messages.message().await.unwrap() {
            chunks.push(wire::decode_chunk(message.chunk.unwrap()).unwrap());
        }
        chunks
    }

    /// Waits until the function has this many samples, and returns all of `top`.
    #[track_caller]
    pub fn wait_for_function(&self, name: &str, samples: u64) -> Value {
        wait_for(name, || {
            std::thread::sleep(std::time::Duration::from_millis(400));
            Some(self.ask(&["top", "--limit", "0"]))
                .filter(|top| self_samples(top, name) >= samples)
        })
    }

    /// The running process in which the function was sampled, as `status` lists it.
    #[track_caller]
    pub fn process_running(&self, function: &str) -> Value {
        wait_for(function, || {
            let processes = self.ask(&["status"])["processes"].as_array().unwrap().clone();
            processes
                .into_iter()
                .filter(|process| process["name_sources"] != Value::Array(vec![]))
                .find(|process| {
                    self_samples(
                        &self.ask(&["top", "--limit", "0", "--pid", &process["pid"].to_string()]),
                        function,
                    ) > 0
                })
        })
    }
}
