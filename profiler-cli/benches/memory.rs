//! The daemon's memory with many renderers, or through churn. Run it through
//! `scripts/bench renderers` or `scripts/bench soak`. It fails past its bounds.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a benchmark stops at the first surprise"
)]

#[path = "../tests/support/mod.rs"]
mod support;

use std::{
    env,
    process::ExitCode,
    thread,
    time::{Duration, Instant},
};
use support::{
    browser,
    build::Build,
    daemon::Daemon,
    process::{megabytes, peak_megabytes},
    stock::Stock,
    web,
};
use tempfile::TempDir;

const RENDERERS: usize = 50;
const MAX_MEGABYTES: f64 = 110.0;
const SOAK_MINUTES: usize = 30;
/// From the middle third of the soak to its last.
const MAX_GROWTH: f64 = 1.1;
const SWITCHES: [&str; 2] = ["--js-flags=--expose-gc", "--renderprof-label=bench=memory"];

/// The daemon profiles this browser alone.
fn start() -> (Daemon, Stock) {
    let daemon =
        Daemon::start_in(TempDir::new().unwrap(), "processes.only.bench = ['memory']", &[]);
    (daemon, Stock::start(&Build::installed(), &[&SWITCHES[..], &browser::NO_BACKGROUND].concat()))
}

fn many_renderers() -> bool {
    let (daemon, mut browser) = start();
    let tabs = browser.open_sites(RENDERERS);
    browser.embed(&tabs, "parsers.html");
    thread::sleep(Duration::from_secs(120));
    let (peak, pages) = (
        peak_megabytes(daemon.process.pid()),
        daemon.ask(&["top", "--by", "page", "--limit", "0"]),
    );
    let is_busy = |site: &usize| support::self_samples(&pages, &web::site(*site)) > 100;
    let busy = (1..=RENDERERS).filter(is_busy).count();
    println!(
        "{busy} busy renderers: {peak:.0} MB at the peak; of {} samples {} are unnamed and {} lost",
        pages["samples"], pages["unnamed_samples"], pages["lost"]
    );
    busy == RENDERERS && peak <= MAX_MEGABYTES
}

fn soak() -> bool {
    let (daemon, mut browser) = start();
    browser.open(&web::url("churn.html"));
    let mut jobs = 0;
    let minutes = [(); SOAK_MINUTES].map(|()| {
        let (started, mut most) = (Instant::now(), 0_f64);
        while started.elapsed() < Duration::from_secs(60) {
            jobs += 1;
            let site = web::site(2 + jobs % (usize::from(web::SITES) - 1));
            let tab = browser.open(&format!("{site}/brief.html"));
            browser.evaluate(&tab, "job(400)");
            browser.close(&tab);
            browser.events.clear();
            most = most.max(megabytes(daemon.process.pid()));
        }
        println!("{most:.1} MB after {jobs} renderers");
        most
    });
    let most = |third: &[f64]| third.iter().copied().fold(0.0, f64::max);
    let thirds: Vec<_> = minutes.chunks(SOAK_MINUTES / 3).map(most).collect();
    let status = daemon.ask(&["status"]);
    println!(
        "the most in each third: {thirds:.1?} MB; {} samples, {} lost",
        status["taken"], status["lost"]
    );
    status["taken"].as_u64() > Some(50_000)
        && thirds[2] <= MAX_GROWTH * thirds[1]
        && most(&minutes) <= MAX_MEGABYTES
}

fn main() -> ExitCode {
    let is_met = if env::args().any(|word| word == "soak") { soak() } else { many_renderers() };
    ExitCode::from(u8::from(!is_met))
}
