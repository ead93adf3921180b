//! Measures one process, without the browser that it has started.

use crate::support::process::bpf_seconds;
use procfs::process::Process;
use std::{thread, time::Duration};

const INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub seconds: f64,
    pub bpf_seconds: Option<f64>,
    pub megabytes: Option<f64>,
}

impl Cost {
    pub fn then(self, later: Self) -> Self {
        let megabytes = self.megabytes.into_iter().chain(later.megabytes).reduce(f64::max);
        Self { seconds: self.seconds + later.seconds, megabytes, ..self }
    }
}

/// Returns when the process has ended. Nobody may wait for it before.
pub fn watch(pid: u32) -> Cost {
    let (process, mut cost) = (Process::new(pid as i32).unwrap(), Cost::default());
    loop {
        let stat = process.stat().unwrap();
        if stat.state == 'Z' && stat.num_threads == 1 {
            let seconds = (stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64;
            return Cost { seconds, ..cost };
        }
        let peak = process.status().ok().and_then(|status| status.vmhwm);
        cost.megabytes = peak.map(|kibibytes| kibibytes as f64 * 1024.0 / 1e6).or(cost.megabytes);
        cost.bpf_seconds = Some(bpf_seconds(pid))
            .filter(|seconds| Some(*seconds) > cost.bpf_seconds.or(Some(0.0)))
            .or(cost.bpf_seconds);
        thread::sleep(INTERVAL);
    }
}
