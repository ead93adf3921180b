//! This build beside the one that `RENDERPROF_OTHER` names. Both profile the same browser at the same time,
//! so that they meet the same work and the same host.

use crate::{
    MEASURED, WARM_UP, read,
    support::{
        browser, build::Build, daemon::Daemon, process::megabytes, renderprof, stock::Stock, web,
    },
};
use std::{env, process::Command, thread, time::Duration};
use tempfile::TempDir;

const ROUNDS: usize = 4;
/// A whole minute, so that each daemon makes one rollup.
const SPAN: Duration = WARM_UP.saturating_add(MEASURED);
const MAX_EXTRA_MEGABYTES: f64 = 5.0;
const MAX_ADDED_POINTS: f64 = 0.05;

#[derive(Clone, Copy, Debug)]
enum Load {
    /// Its cost is a share of the profiled time.
    TypeScript,
    /// Their cost is a share of a core.
    FiftyIdleRenderers,
}

#[derive(Clone, Copy)]
struct Cost {
    /// Of both processes and BPF.
    percent: f64,
    megabytes: f64,
}

fn start(load: Load) -> Stock {
    match load {
        Load::TypeScript => {
            let mut browser = Stock::start(&Build::installed(), &[]);
            browser.open(&web::url("typescript.html"));
            browser
        }
        Load::FiftyIdleRenderers => {
            let mut browser = Stock::start(&Build::installed(), &browser::NO_BACKGROUND);
            browser.open_sites(50);
            browser
        }
    }
}

/// The costs of this build and then of the other.
fn round(load: Load, is_other_first: bool) -> [Cost; 2] {
    let other = Command::new(env::var_os("RENDERPROF_OTHER").expect("RENDERPROF_OTHER is not set"));
    let mut programs = [renderprof(), other];
    programs.rotate_left(is_other_first.into());
    let mut daemons = programs
        .map(|it| Daemon::start_program(it, TempDir::new().unwrap(), "", &["--cache-dir=cache"]));
    daemons.rotate_left(is_other_first.into());
    let _browser = start(load);
    let [start, end] = [WARM_UP, SPAN].map(|time| {
        thread::sleep(time);
        daemons.each_ref().map(read)
    });
    [0, 1].map(|index| {
        let (start, end) = (start[index], end[index]);
        let whole = match load {
            Load::TypeScript => end.profiled - start.profiled,
            Load::FiftyIdleRenderers => SPAN.as_secs_f64(),
        };
        let [daemon, bpf] =
            [end.daemon - start.daemon, end.bpf - start.bpf].map(|it| 100.0 * it / whole);
        let megabytes = megabytes(daemons[index].process.pid());
        print!("{daemon:.3}% + {bpf:.3}% in BPF, {megabytes:.1} MB{}", [", beside ", "\n"][index]);
        Cost { percent: daemon + bpf, megabytes }
    })
}

fn rounds(load: Load) -> Vec<[Cost; 2]> {
    (0..ROUNDS).map(|number| round(load, number % 2 == 1)).collect()
}

fn mean(rounds: &[[Cost; 2]], compare: impl Fn(Cost, Cost) -> f64) -> f64 {
    rounds.iter().map(|&[own, other]| compare(own, other)).sum::<f64>() / rounds.len() as f64
}

/// The other build is the last release.
pub fn measure() -> bool {
    let rounds = rounds(Load::TypeScript);
    let ratio = mean(&rounds, |own, other| own.percent / other.percent);
    let extra_megabytes = mean(&rounds, |own, other| own.megabytes - other.megabytes);
    println!("On average it takes {ratio:.2} times the CPU, and {extra_megabytes:+.1} MB");
    ratio <= 1.0 && extra_megabytes <= MAX_EXTRA_MEGABYTES
}

/// The other build lacks one feature of this one.
pub fn measure_added() -> bool {
    let added = [Load::TypeScript, Load::FiftyIdleRenderers].map(|load| {
        let points = mean(&rounds(load), |own, other| own.percent - other.percent);
        println!("{load:?}: on average it adds {points:+.3} points");
        points
    });
    added.iter().all(|&points| points <= MAX_ADDED_POINTS)
}
