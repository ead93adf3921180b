//! Measures a tool's own processes, without the browser that it has started.

use crate::support::process::{bpf_seconds, with_children};
use nix::{time::clock_getcpuclockid, unistd::Pid};
use procfs::process::Process;
use std::{collections::BTreeMap, ops::Add, thread, time::Duration};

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
    let (process, mut costs) = (Process::new(pid as i32).unwrap(), BTreeMap::new());
    loop {
        for part in with_children(pid) {
            update(costs.entry(part).or_default(), part, part == pid);
        }
        let stat = process.stat().unwrap();
        if stat.state == 'Z' && stat.num_threads == 1 {
            update(costs.entry(pid).or_default(), pid, true);
            return Cost {
                seconds: costs.values().map(|cost| cost.seconds).sum(),
                bpf_seconds: costs.values().filter_map(|cost| cost.bpf_seconds).reduce(f64::add),
                megabytes: costs.values().filter_map(|cost| cost.megabytes).reduce(f64::add),
            };
        }
        thread::sleep(INTERVAL);
    }
}

/// Of a tool's children, only renderprof's helper and launcher are part of the tool.
fn update(cost: &mut Cost, pid: u32, is_the_tool: bool) -> Option<()> {
    let process = Process::new(pid as i32).ok()?;
    process.stat().ok().filter(|it| is_the_tool || it.comm.starts_with("renderprof-"))?;
    // `stat` rounds two times down to 10 ms each, which is a tenth of a short run.
    let time = clock_getcpuclockid(Pid::from_raw(pid as i32)).ok()?.now().ok()?;
    cost.seconds = Duration::from(time).as_secs_f64();
    let peak = process.status().ok().and_then(|status| status.vmhwm);
    cost.megabytes = peak.map(|kibibytes| kibibytes as f64 * 1024.0 / 1e6).or(cost.megabytes);
    cost.bpf_seconds = Some(bpf_seconds(pid))
        .filter(|seconds| Some(*seconds) > cost.bpf_seconds.or(Some(0.0)))
        .or(cost.bpf_seconds);
    Some(())
}
