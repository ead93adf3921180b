//! `renderprof diff`

mod report;
mod sides;

use crate::{
    failure,
    output::{self, file, note},
    source::Source,
};
use anyhow::bail;
use renderprof_core::{
    analysis::{
        aligned,
        diff::{Comparison, Verdict},
        top::Grouping,
    },
    format::{firefox, flame},
};
use sides::{Narrowing, Read};
use std::{path::PathBuf, process::ExitCode};

const REGRESSED: u8 = 3;

#[derive(clap::Args)]
#[command(override_usage = "renderprof diff [OPTIONS] BEFORE AFTER
       renderprof diff [OPTIONS] [FILE] --before SEL --after SEL
       renderprof diff [OPTIONS] FOLDER --marker NAME")]
pub struct Arguments {
    /// The earlier part of one source: KEY=VALUE, TIME..TIME or a marker's name
    #[arg(long, value_name = "SEL", requires = "after")]
    before: Option<Narrowing>,
    /// The later part
    #[arg(long, value_name = "SEL", requires = "before")]
    after: Option<Narrowing>,
    /// What to compare: function, category, handler, page, or anything else that top ranks
    #[arg(long, value_name = "WHAT", default_value = "function")]
    by: Grouping,
    /// Compare the CPU time of each job, where each value of this label is one
    #[arg(long, value_name = "label:KEY", value_parser = job_label)]
    per: Option<String>,
    /// Exit 3 if a row grew, beyond noise, by more than this share of BEFORE's CPU time, and 1 if that can't be told
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    fail_above: Option<f64>,
    /// Draw a flame graph: red has grown, and blue has shrunk
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Write both markers' windows, and the samples that only one has, for the Firefox Profiler
    #[arg(long, value_name = "FILE")]
    firefox: Option<PathBuf>,
    /// Source maps for BEFORE alone
    #[arg(long, value_name = "DIR")]
    before_source_maps: Option<PathBuf>,
    /// Source maps for AFTER alone
    #[arg(long, value_name = "DIR")]
    after_source_maps: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: Source,
    /// A second file to compare with FILE. Each may be a folder of runs
    #[arg(value_name = "AFTER", conflicts_with = "before", help_heading = "Source")]
    second: Option<PathBuf>,
}

fn job_label(text: &str) -> Result<String, &'static str> {
    let key = text.strip_prefix("label:").filter(|key| !key.is_empty());
    key.map(str::to_owned).ok_or("name the label that counts jobs, as in label:job")
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number
        .filter(|number: &f64| number.is_finite() && *number >= 0.0)
        .ok_or("a percentage is a number such as 5")
}

/// What `--json` prints for two sources.
pub fn as_json(sources: [Source; 2], by: Grouping) -> anyhow::Result<serde_json::Value> {
    let (before, after, per, fail_above, svg, firefox, second) = Default::default();
    let (before_source_maps, after_source_maps, source) = (None, None, sources[0].clone());
    let arguments = Arguments {
        before,
        after,
        by,
        per,
        fail_above,
        svg,
        firefox,
        before_source_maps,
        after_source_maps,
        json: true,
        source,
        second,
    };
    let sides = sides::read(sources.map(|source| vec![source]), &arguments)?;
    Ok(report::to_json(
        &Comparison::of(sides.each_ref().map(|read| &read.side)),
        &sides,
        &arguments,
    ))
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let sides = sides::read(sides::sources(&arguments)?, &arguments)?;
    let [before, after] = &sides;
    if (before.side.all.cpu_ns == 0) != (after.side.all.cpu_ns == 0) {
        note(
            "one side does not say how much CPU time its samples stand for, so samples are compared",
        );
    }
    let comparison = Comparison::of([&before.side, &after.side]);
    write_files(&arguments, &sides)?;
    let printed = report::print(&comparison, &sides, &arguments);
    let Some(percent) = arguments.fail_above else {
        return Ok(printed.map(|()| ExitCode::SUCCESS)?);
    };

    for (name, side) in ["before", "after"].into_iter().zip(&sides) {
        if side.absent.as_ref().is_some_and(|absent| !absent.is_empty()) {
            bail!("a partial answer gives no verdict: ask again when all hosts answer");
        } else if let Some(gaps) = output::gaps(&side.gaps) {
            bail!("no verdict: {name} has {gaps}; choose a range that was recorded whole");
        } else if side.is_damaged {
            bail!("no verdict: some of {name} is damaged, cut short or expired; record it again");
        } else if side.is_widened {
            bail!("no verdict: {name} was rounded outward; choose a range of whole minutes");
        }
    }
    // A closed pipe must not hide the verdict.
    match comparison.verdict(
        [&before.side, &after.side],
        [before.lost, after.lost],
        percent / 100.0,
    ) {
        Verdict::Pass => Ok(printed.map(|()| ExitCode::SUCCESS)?),
        Verdict::Unknown(doubt) => bail!("no verdict: {doubt}"),
        Verdict::Regression { name, share } => {
            let share = 100.0 * share;
            note(format!(
                "regression: {name} grew by {share:.1}% of the earlier total, and the limit is {percent}%"
            ));
            Ok(ExitCode::from(REGRESSED))
        }
    }
}

fn write_files(arguments: &Arguments, sides: &[Read; 2]) -> anyhow::Result<()> {
    if let Some(path) = &arguments.firefox {
        let [Some(first), Some(second)] =
            sides.each_ref().map(|side| Some((&side.profile, side.window.as_ref()?.span.start)))
        else {
            return Err(failure::with_status(
                failure::WRONG_USAGE,
                "--firefox needs one run a side, and a marker in each",
            ));
        };
        let profile = aligned::compare([first, second])?;
        file::write(path, |output| firefox::write(&profile, output))?;
    }
    if let Some(path) = &arguments.svg {
        let sides = sides.each_ref().map(|read| (&read.profile, read.side.unit_count() as f64));
        file::write(path, |output| flame::write_difference(sides, output))?;
    }
    Ok(())
}
