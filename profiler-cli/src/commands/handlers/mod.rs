//! `renderprof handlers`

mod steps;

use crate::{
    arguments,
    output::{self, note, ranking::Ranking},
    source::{Reading, Rows, Source, Split},
};
use anyhow::bail;
use renderprof_core::{
    analysis::{
        Totals,
        handlers::{Bucket, is_shown_by_default},
        series::HandlerSeries,
        top::{Grouping, Top},
    },
    format::folded::HandlerStacks,
    profile::UnixNs,
};
use serde::Serialize;
use std::{
    cmp::Reverse,
    io::{self, Write},
    time::Duration,
};
use steps::Step;

#[derive(clap::Args)]
pub struct Arguments {
    /// Also show the samples outside the interpreter's handlers: [jit], [misattributed],
    /// [compiler], [gc], [other] and [unknown]
    #[arg(long)]
    show_all: bool,
    /// Print folded stacks for a flame graph, with the handlers as roots
    #[arg(long, conflicts_with_all = ["json", "step", "follow"])]
    folded: bool,
    /// Count each process apart, in steps of this length
    #[arg(long, value_name = "D", value_parser = arguments::duration)]
    step: Option<Duration>,
    /// Keep printing a daemon's counts as they come, by default for each second
    #[arg(long, conflicts_with_all = ["file", "clickhouse", "since", "until", "marker"])]
    follow: bool,
    /// How many handlers to show; 0 shows all
    #[arg(long, value_name = "N", default_value_t = 0, conflicts_with = "folded")]
    limit: usize,
    /// Print one JSON object, or with --follow one to a line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: Source,
}

impl Arguments {
    fn shown<Count>(
        &self,
        rows: impl IntoIterator<Item = (impl AsRef<str>, Count)>,
    ) -> impl Iterator<Item = (String, Count)> {
        let rows = rows
            .into_iter()
            .filter(|(name, _)| self.show_all || is_shown_by_default(name.as_ref()));
        rows.map(|(name, count)| (name.as_ref().to_owned(), count))
            .take(arguments::at_most(self.limit))
    }
}

#[derive(Serialize)]
struct Answer {
    #[serde(flatten)]
    ranking: Ranking,
    #[serde(skip_serializing_if = "Option::is_none")]
    steps: Option<Vec<Step>>,
}

#[derive(Default)]
struct Counted {
    rows: Rows,
    reading: Reading,
    stacks: HandlerStacks,
    steps: Vec<Step>,
}

async fn count_here(arguments: &Arguments) -> anyhow::Result<Counted> {
    let (mut top, mut stacks) = (Top::new(Grouping::Handler), HandlerStacks::default());
    let mut series = arguments.step.map(HandlerSeries::new);
    let reading = (arguments.source)
        .read(&mut |chunk, selection| {
            top.add(chunk, selection);
            for sample in selection.samples(chunk).take_while(|_| arguments.folded) {
                stacks.add(chunk, &sample, arguments.show_all);
            }
            series.iter_mut().for_each(|series| series.add(chunk, selection));
        })
        .await?;
    let intervals = series.into_iter().flat_map(|mut series| series.take_until(UnixNs(i64::MAX)));
    let steps = intervals.map(|interval| Step::of(&interval, arguments)).collect();
    Ok(Counted { rows: top.first_rows(usize::MAX), reading, stacks, steps })
}

async fn count_at_the_source(arguments: &Arguments) -> anyhow::Result<Counted> {
    let mut remote = arguments.source.remote().await?;
    let (rows, mut reading) = remote.top(&Grouping::Handler, 0).await?;
    arguments.source.note_if_empty(&reading)?;
    let mut steps = Vec::new();
    if let Some(step) = arguments.step {
        let intervals = remote.series(step, Split::Processes, &mut reading).await?;
        steps.extend(intervals.iter().map(|interval| Step::of(interval, arguments)));
    }
    Ok(Counted { rows, reading, steps, ..Counted::default() })
}

pub async fn run(mut arguments: Arguments) -> anyhow::Result<()> {
    arguments.source.needs_no_times = arguments.step.is_none();
    let Counted { rows, reading, stacks, steps } = match () {
        () if arguments.follow => return steps::follow(&arguments).await,
        () if arguments.folded || arguments.source.file.is_some() => count_here(&arguments).await?,
        () => count_at_the_source(&arguments).await?,
    };
    let mut rows: Vec<_> =
        rows.iter().map(|(subject, tally)| (subject.name(tally), (subject, tally))).collect();
    rows.sort_by(|(one, (_, its)), (other, (_, theirs))| {
        (Reverse(its.own), one).cmp(&(Reverse(theirs.own), other))
    });
    let shown: Vec<_> = arguments.shown(rows.iter().map(|(name, row)| (name, *row))).collect();
    let (is_empty, totals) = (shown.is_empty(), reading.totals);
    let ranking = Ranking::new(&reading, shown.into_iter().map(|(_, row)| row));
    let steps = arguments.step.map(|_| steps);
    if arguments.json {
        output::print_json(&Answer { ranking, steps })?;
    } else if arguments.folded {
        let mut output = io::BufWriter::new(io::stdout().lock());
        stacks.write(&mut output)?;
        output.flush()?;
    } else {
        output::print(output::summary(&reading))?;
        match steps {
            Some(steps) => steps.iter().try_for_each(Step::print)?,
            None => ranking.print_top(&Grouping::Handler)?,
        }
    }

    if is_empty && totals.all.samples > 0 {
        let has = |bucket: Bucket<'_>| rows.iter().any(|(name, _)| name == bucket.name());
        let cause = cause_of_no_handlers(&totals, has);
        if arguments.source.file.is_some() && (totals.in_v8 == 0 || has(Bucket::Unknown)) {
            bail!("there are no handlers to count: {cause}");
        }
        note(format!("there are no handlers to count: {cause}"));
    }
    if !arguments.show_all && !arguments.json {
        note_hidden(
            rows.iter().map(|(name, (_, tally))| (name.as_str(), tally.own.samples)),
            &totals,
        );
    }
    output::note_caveats(&totals);
    Ok(())
}

/// `has` says whether any sample is in a bucket.
fn cause_of_no_handlers(totals: &Totals, has: impl Fn(Bucket<'_>) -> bool) -> &'static str {
    match () {
        () if has(Bucket::Unknown) => {
            "V8's builtins were not found in this build of Chrome; `renderprof doctor` on its host \
             says which check failed"
        }
        () if has(Bucket::Misattributed) => {
            "functions were interpreted, but the source does not name their handlers, as with \
             --perf-basic-prof-only-functions"
        }
        () if has(Bucket::Jit) && totals.in_v8 == 0 => {
            "generated code ran, but no sample has a V8 frame with a name; a program such as Node \
             needs V8's profiling flags"
        }
        () if has(Bucket::Jit) => {
            "no sample is known to be in the interpreter: the scripts ran as compiled code, or \
             another tool that sees no handlers made the profile"
        }
        () => "no sample has a V8 frame with a name, or none that ran a script",
    }
}

fn note_hidden<'a>(rows: impl Iterator<Item = (&'a str, u64)>, totals: &Totals) {
    let hidden = rows.filter(|(name, _)| !is_shown_by_default(name));
    let shares: Vec<_> = hidden
        .map(|(name, samples)| format!("{name} {}", output::percent(samples, totals.all.samples)))
        .collect();
    if !shares.is_empty() {
        note(format!("hidden without --show-all: {}", shares.join(", ")));
    }
}
