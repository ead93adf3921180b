//! This build beside the one that `RENDERPROF_OTHER` names. Both profile the same page at the same time,
//! so that they meet the same work and the same host.

use crate::{
    MEASURED, WARM_UP, read,
    support::{build::Build, daemon::Daemon, process::megabytes, renderprof, stock::Stock, web},
};
use std::{env, process::Command, thread};
use tempfile::TempDir;

const ROUNDS: usize = 4;
const MAX_EXTRA_MEGABYTES: f64 = 5.0;

/// For this build and then the other: the percent of the profiled time, BPF included, and the memory.
fn round(is_other_first: bool) -> [[f64; 2]; 2] {
    let other = Command::new(env::var_os("RENDERPROF_OTHER").expect("RENDERPROF_OTHER is not set"));
    let mut programs = [renderprof(), other];
    programs.rotate_left(is_other_first.into());
    let mut daemons = programs
        .map(|it| Daemon::start_program(it, TempDir::new().unwrap(), "", &["--cache-dir=cache"]));
    daemons.rotate_left(is_other_first.into());
    let mut browser = Stock::start(&Build::installed(), &[]);
    browser.open(&web::url("typescript.html"));
    // A whole minute, so that each makes one rollup.
    let [start, end] = [WARM_UP, WARM_UP + MEASURED].map(|time| {
        thread::sleep(time);
        daemons.each_ref().map(read)
    });
    [0, 1].map(|index| {
        let (start, end) = (start[index], end[index]);
        let cost = end.daemon + end.bpf - start.daemon - start.bpf;
        [100.0 * cost / (end.profiled - start.profiled), megabytes(daemons[index].process.pid())]
    })
}

pub fn measure() -> bool {
    let (mut ratio, mut extra_megabytes) = (0.0, 0.0);
    for number in 0..ROUNDS {
        let [[cost, memory], [others_cost, others_memory]] = round(number % 2 == 1);
        println!(
            "{cost:.3}% and {memory:.1} MB, beside {others_cost:.3}% and {others_memory:.1} MB"
        );
        ratio += cost / others_cost / ROUNDS as f64;
        extra_megabytes += (memory - others_memory) / ROUNDS as f64;
    }
    println!("On average it takes {ratio:.2} times the CPU, and {extra_megabytes:+.1} MB");
    ratio <= 1.0 && extra_megabytes <= MAX_EXTRA_MEGABYTES
}
