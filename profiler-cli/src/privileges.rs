//! Hands this process's privileges to the helper.

use anyhow::Context;
use renderprof_daemon::{
    capture::Capture, clock::Clock, confinement, pipeline::Settings, profiler,
};
use renderprof_helper::{Child, Helper, Policy};
use std::{path::Path, sync::Arc};

/// The helper, from its start until the command ends.
pub struct RunningHelper {
    pub client: Arc<Helper>,
    _process: Child,
}

impl RunningHelper {
    /// It comes before any thread is started, and before any socket is opened.
    pub fn start(settings: &Settings, frees_v8_files: bool) -> anyhow::Result<Self> {
        profiler::allow_many_descriptors();
        let policy = Policy { admits: settings.policy.admission(&Clock::SYSTEM), frees_v8_files };
        let (client, process) = Helper::start(policy).context("cannot start the helper process")?;
        Ok(Self { client: Arc::new(client), _process: process })
    }

    /// Readies the sampler, and leaves this process with no capabilities and under seccomp. Besides its
    /// cache, it goes on using `history`.
    pub fn confine(
        &self,
        frequency: u32,
        settings: &mut Settings,
        history: Option<&Path>,
    ) -> anyhow::Result<Capture> {
        let capture = Capture::open(Arc::clone(&self.client), frequency, settings.reads_heap)?;
        let folders = [settings.cache.make_folder(), history];
        confinement::confine(&Vec::from_iter(folders.into_iter().flatten()))?;
        Ok(capture)
    }
}
