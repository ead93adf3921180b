//! renderprof beside perf, samply and V8's own profiler. Run it through `scripts/bench peers`. It
//! fails past its bounds.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a benchmark stops at the first surprise"
)]

mod meter;
mod run;
#[path = "../../tests/support/mod.rs"]
mod support;
mod tools;

use clap::Parser;
use run::{Outcome, Page};
use std::{process::ExitCode, time::Duration};
use tools::Tool;

#[derive(Parser)]
struct Options {
    #[arg(long, value_delimiter = ',', default_value = "typescript,renderers")]
    pages: Vec<Page>,
    #[arg(long, value_delimiter = ',', default_value = "99")]
    rates: Vec<u32>,
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "none,files,stock,perf-map,perf-jitdump,samply,v8"
    )]
    tools: Vec<Tool>,
    #[arg(long, default_value_t = 5)]
    rounds: usize,
    #[arg(long, default_value_t = 20)]
    seconds: u64,
    /// Cargo passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

/// The least, the median and the most.
fn spread(outcomes: &[Outcome], figure: impl Fn(&Outcome) -> Option<f64>) -> Option<[f64; 3]> {
    let mut figures = Vec::from_iter(outcomes.iter().filter_map(figure));
    figures.sort_by(f64::total_cmp);
    Some([*figures.first()?, figures[figures.len() / 2], *figures.last()?])
}

fn slowdown(outcomes: &[Outcome], unprofiled: &[Outcome]) -> Option<String> {
    let [[slowest, median, fastest], [its_slowest, its_median, its_fastest]] =
        [spread(outcomes, |run| run.pace)?, spread(unprofiled, |run| run.pace)?];
    let is_clear = fastest < its_slowest || slowest > its_fastest;
    let noise = if is_clear { "" } else { ", within noise" };
    Some(format!("{:+.0}%{noise}", 100.0 * (its_median / median - 1.0)))
}

fn print_row(tool: Tool, outcomes: &[Outcome], unprofiled: &[Outcome]) {
    let median = |digits: usize, figure: fn(&Outcome) -> Option<f64>| {
        spread(outcomes, figure).map(|[_, median, _]| format!("{median:.digits$}"))
    };
    let cells = [
        spread(outcomes, |run| Some(run.cost.seconds))
            .map(|[least, median, most]| format!("{median:.3} ({least:.3}–{most:.3})")),
        median(2, |run| run.cost.bpf_seconds),
        median(0, |run| run.cost.megabytes),
        median(2, |run| Some(run.output_megabytes)),
        median(1, |run| Some(run.seconds_to_answer)),
        median(1, |run| run.percent_named),
        slowdown(outcomes, unprofiled),
    ];
    println!("| {} | {} |", tool.title(), cells.map(|cell| cell.unwrap_or("–".into())).join(" | "));
}

/// The bounds compare times without the kernel's sampler, as that of the peers can't be seen.
fn is_within_bounds(page: Page, results: &[(Tool, Vec<Outcome>)]) -> bool {
    let median = |tool: Tool, figure: fn(&Outcome) -> f64| {
        Some(
            spread(&results.iter().find(|(known, _)| *known == tool)?.1, |run| Some(figure(run)))?
                [1],
        )
    };
    let (cpu, size) = (
        |tool| median(tool, |run| run.cost.seconds),
        |tool| median(tool, |run| run.output_megabytes),
    );
    let cheapest = [Tool::PerfMap, Tool::PerfJitdump, Tool::Samply]
        .into_iter()
        .filter_map(cpu)
        .reduce(f64::min);
    let [on_files, on_stock, of_size] = match page {
        Page::Typescript => [0.8, 1.3, 0.12],
        Page::Renderers => [1.55, 1.8, 0.2],
        _ => return true,
    };
    let ratios = [
        ("CPU on V8's files, of the cheapest peer's", cpu(Tool::Files).zip(cheapest), on_files),
        (
            "CPU on a stock browser, of the cheapest peer's",
            cpu(Tool::Stock).zip(cheapest),
            on_stock,
        ),
        ("size, of perf.data's", size(Tool::Files).zip(size(Tool::PerfMap)), of_size),
    ];
    let misses = ratios.into_iter().filter(|(what, figures, bound)| {
        figures.is_some_and(|(ours, theirs)| {
            println!("{what}: {:.2}, and the bound is {bound:.2}", ours / theirs);
            ours / theirs > *bound
        })
    });
    misses.count() == 0
}

fn main() -> ExitCode {
    let Options { pages, rates, tools, rounds, seconds, .. } = Options::parse();
    let (_statistics, length) =
        (aya::sys::enable_stats(aya::sys::Stats::RunTime).unwrap(), Duration::from_secs(seconds));
    // It fills the cache of builds, and the kernel's cache of files.
    run::once(Tool::Stock, Page::Typescript, 999, Duration::from_secs(4));
    let mut is_met = true;
    for (page, rate) in pages.iter().flat_map(|page| rates.iter().map(|rate| (*page, *rate))) {
        let mut results = Vec::from_iter(tools.iter().map(|tool| (*tool, Vec::new())));
        for _ in 0..rounds {
            results
                .iter_mut()
                .for_each(|(tool, outcomes)| outcomes.push(run::once(*tool, page, rate, length)));
        }
        println!(
            "\n| {page:?}, {rate} Hz | CPU s | BPF s | Peak MB | Output MB | Answer s | Named % | Slowdown |\n|---|---|---|---|---|---|---|---|"
        );
        let unprofiled = results
            .extract_if(.., |(tool, _)| *tool == Tool::None)
            .next()
            .map(|(_, runs)| runs)
            .unwrap_or_default();
        results.iter().for_each(|(tool, outcomes)| print_row(*tool, outcomes, &unprofiled));
        is_met &= is_within_bounds(page, &results);
    }
    ExitCode::from(u8::from(!is_met))
}
