//! `renderprof diff`

mod sides;

use crate::{
    failure,
    output::{self, comparison, file, note},
    source::SourceOptions,
};
use anyhow::bail;
use renderprof_core::{
    analysis::{aligned, diff::Verdict, top::Grouping},
    format::{firefox, flame},
};
use renderprof_query::compare::{KeptSamples, Question, ReadSide};
use sides::Narrowing;
use std::{path::PathBuf, process::ExitCode};

const REGRESSED: u8 = 3;

#[derive(clap::Args)]
#[command(override_usage = "renderprof diff [OPTIONS] BEFORE AFTER
       renderprof diff [OPTIONS] [FILE] --before SEL --after SEL
       renderprof diff [OPTIONS] FOLDER --marker NAME")]
pub struct Arguments {
    /// The earlier part of one source, or a part of BEFORE: KEY=VALUE, TIME..TIME or a marker's name
    #[arg(long, value_name = "SEL", requires = "after")]
    before: Option<Narrowing>,
    /// The later part
    #[arg(long, value_name = "SEL", requires = "before")]
    after: Option<Narrowing>,
    /// What to compare: function, category, handler, page, or anything else that top ranks
    #[arg(long, value_name = "WHAT", default_value = "function", value_parser = Grouping::parse_one)]
    by: Grouping,
    /// Compare the CPU time of each job, where each value of this label is one
    #[arg(long, value_name = "label:KEY", value_parser = job_label)]
    per: Option<String>,
    /// Leave out the job that has this value of that label, such as one that hung. May be repeated
    #[arg(long, value_name = "VALUE", requires = "per")]
    except: Vec<String>,
    /// Compare CPU time for each second, as for ranges of different lengths
    #[arg(long, conflicts_with = "per")]
    rate: bool,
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
    source: SourceOptions,
    /// A second file to compare with FILE. Each may be a folder of runs
    #[arg(value_name = "AFTER", help_heading = "Source")]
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

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let parts = arguments.before.as_ref().zip(arguments.after.as_ref());
    let mut sides = sides::runs(&arguments.source, arguments.second.as_deref(), parts)?;
    for (runs, maps) in
        sides.iter_mut().zip([&arguments.before_source_maps, &arguments.after_source_maps])
    {
        runs.iter_mut().for_each(|run| run.source_maps = maps.clone().or(run.source_maps.take()));
    }
    let kept = match (&arguments.firefox, &arguments.svg) {
        (Some(_), _) => KeptSamples::OfMainThreads,
        (None, Some(_)) => KeptSamples::All,
        (None, None) => KeptSamples::None,
    };
    let answer = Question {
        by: arguments.by.clone(),
        per: arguments.per.clone(),
        except: arguments.except.clone(),
        as_rates: arguments.rate,
        kept,
    }
    .answer(sides)?;
    output::note_coverage(&answer.coverage);
    write_files(&arguments, &answer.sides)?;
    let printed = match arguments.json {
        true => output::print_json(&comparison::to_json(&answer)),
        false => comparison::print(&answer),
    };
    let Some(percent) = arguments.fail_above else {
        answer.refusal().into_iter().for_each(note);
        return Ok(printed.map(|()| ExitCode::SUCCESS)?);
    };
    // A closed pipe must not hide the verdict.
    match answer.verdict(percent / 100.0)? {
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

fn write_files(arguments: &Arguments, sides: &[ReadSide; 2]) -> anyhow::Result<()> {
    if let Some(path) = &arguments.firefox {
        let [Some(first), Some(second)] =
            sides.each_ref().map(|side| Some((&side.kept, side.window.as_ref()?.span.start)))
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
        let sides = sides
            .each_ref()
            .map(|read| (&read.kept, read.side.unit_count() as f64 * read.side.divisor));
        file::write(path, |output| flame::write_difference(sides, output))?;
    }
    Ok(())
}
