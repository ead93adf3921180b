//! A daemon on a socket of its own.

use super::{json, process::Running, renderprof, self_samples, wait_for};
use renderprof_core::profile::Chunk;
use renderprof_daemon::service::wire;
use renderprof_proto::{GetProfileRequest, profiler_service_client::ProfilerServiceClient};
use serde_json::Value;
use std::process::Command;
use tempfile::TempDir;

pub struct Daemon {
    pub process: Running,
    /// `unix:PATH`
    pub address: String,
    _folder: TempDir,
}

impl Daemon {
    pub fn start(options: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let address = format!("unix:{}/socket", folder.path().display());
        let mut process =
            Running::start(renderprof().args(["daemon", "--listen", &address]).args(options));
        process.wait_for_log("listening on");
        Self { process, address, _folder: folder }
    }

    pub fn client(&self, arguments: &[&str]) -> Command {
        let mut command = renderprof();
        command.args(arguments).args(["--server", &self.address]);
        command
    }

    pub fn ask(&self, arguments: &[&str]) -> Value {
        json(&mut self.client(arguments))
    }

    /// All that it holds.
    pub async fn chunks(&self) -> Vec<Chunk> {
        let mut client = ProfilerServiceClient::connect(self.address.clone()).await.unwrap();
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
