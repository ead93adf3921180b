//! This build beside the baseline, which `RENDERPROF_BASELINE` names. Both profile the same browser at
//! the same time, so that they meet the same work and the same host. Their ratio varies less than their costs do.

use crate::{
    read,
    support::{
        browser, build::Build, daemon::Daemon, process::proportional_megabytes, renderprof,
        stock::Stock, web,
    },
};
use std::{env, process::Command, thread, time::Duration};
use tempfile::TempDir;

/// Each with the most CPU time, as a multiple of the baseline's, and the most megabytes.
const CASES: [(&str, Load, f64, f64); 4] = [
    ("debian", Load::TypeScript, 1.2, 40.0),
    ("debian", Load::FiftyRenderers, 1.5, 75.0),
    ("lambda-158", Load::TypeScript, 1.75, 40.0),
    ("lambda-158", Load::FiftyRenderers, 1.8, 70.0),
];
const ROUNDS: usize = 2;

#[derive(Clone, Copy, Debug)]
enum Load {
    TypeScript,
    FiftyRenderers,
}

impl Load {
    fn start(self, build: &Build) -> Stock {
        let mut browser = Stock::start(build, &browser::NO_BACKGROUND);
        match self {
            Self::TypeScript => _ = browser.open(&web::url("typescript.html")),
            Self::FiftyRenderers => {
                let tabs = browser.open_sites(50);
                browser.embed(&tabs, "parsers.html");
            }
        }
        browser
    }
}

struct Cost {
    /// Of the profiled time. It has both processes and BPF.
    percent: f64,
    megabytes: f64,
}

/// The costs of this build and of the baseline, in the load's second minute.
fn round(load: Load, build: &Build, is_baseline_first: bool) -> [Cost; 2] {
    let baseline = env::var_os("RENDERPROF_BASELINE").expect("run this through scripts/bench");
    let mut programs = [renderprof(), Command::new(baseline)];
    programs.rotate_left(is_baseline_first.into());
    let mut daemons = programs
        .map(|it| Daemon::start_program(it, TempDir::new().unwrap(), "", &["--cache-dir=cache"]));
    daemons.rotate_left(is_baseline_first.into());
    let _browser = load.start(build);
    let [start, end] = [(); 2].map(|()| {
        thread::sleep(Duration::from_mins(1));
        daemons.each_ref().map(read)
    });
    daemons.iter().for_each(|daemon| assert_eq!(daemon.ask(&["status"])["lost"], 0));
    [0, 1].map(|index| {
        let (start, end) = (start[index], end[index]);
        let [daemon, bpf] = [end.daemon - start.daemon, end.bpf - start.bpf]
            .map(|seconds| 100.0 * seconds / (end.profiled - start.profiled));
        let megabytes = proportional_megabytes(daemons[index].process.pid());
        print!("  {daemon:.3}% + {bpf:.3}% in BPF, {megabytes:.1} MB{}", [", beside", "\n"][index]);
        Cost { percent: daemon + bpf, megabytes }
    })
}

fn is_within_bounds((name, load, max_ratio, max_megabytes): (&str, Load, f64, f64)) -> bool {
    let build = &Build::named(name);
    let rounds = Vec::from_iter((0..ROUNDS).map(|number| round(load, build, number % 2 == 1)));
    let ratios = Vec::from_iter(rounds.iter().map(|[own, other]| own.percent / other.percent));
    let megabytes = rounds.iter().map(|[own, _]| own.megabytes).fold(0.0, f64::max);
    println!("{load:?} on {}: {ratios:.2?} times the CPU, at most {megabytes:.0} MB", build.name);
    ratios.iter().sum::<f64>() / ROUNDS as f64 <= max_ratio && megabytes <= max_megabytes
}

pub fn measure() -> bool {
    CASES.map(is_within_bounds) == [true; 4]
}
