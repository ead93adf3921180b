//! `renderprof handlers`

mod steps;

use crate::{
    arguments,
    output::{
        self, note,
        ranking::{Ranking, Row},
    },
    source::Source,
};
use anyhow::bail;
use renderprof_core::{
    analysis::{
        Totals,
        handlers::{HandlerCounts, HandlerSeries, is_shown_by_default},
    },
    format::folded::HandlerStacks,
    profile::UnixNs,
};
use serde::Serialize;
use std::{
    io::{self, Write},
    time::Duration,
};
use steps::Step;

#[derive(clap::Args)]
pub struct Arguments {
    /// Also show the samples outside the interpreter's handlers: [jit], [misattributed],
    /// [compiler], [gc] and [other]
    #[arg(long)]
    show_all: bool,
    /// Print folded stacks for a flame graph, with the handlers as roots
    #[arg(long, conflicts_with_all = ["json", "step", "follow"])]
    folded: bool,
    /// Count each process apart, in steps of this length
    #[arg(long, value_name = "D", value_parser = arguments::duration)]
    step: Option<Duration>,
    /// Keep printing a daemon's counts as they come, by default for each second
    #[arg(long, conflicts_with_all = ["file", "since", "until"])]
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
        let limit = if self.limit == 0 { usize::MAX } else { self.limit };
        let rows = rows
            .into_iter()
            .filter(|(name, _)| self.show_all || is_shown_by_default(name.as_ref()));
        rows.map(|(name, count)| (name.as_ref().to_owned(), count)).take(limit)
    }
}

#[derive(Serialize)]
struct Answer {
    #[serde(flatten)]
    ranking: Ranking,
    #[serde(skip_serializing_if = "Option::is_none")]
    steps: Option<Vec<Step>>,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    if arguments.follow {
        return steps::follow(&arguments).await;
    }
    let mut counts = HandlerCounts::default();
    let mut stacks = HandlerStacks::default();
    let mut series = arguments.step.map(HandlerSeries::new);
    let totals = (arguments.source)
        .read(&mut |chunk, selection| {
            for sample in selection.samples(chunk) {
                counts.add(chunk, &sample);
                if arguments.folded {
                    stacks.add(chunk, &sample, arguments.show_all);
                }
            }
            if let Some(series) = &mut series {
                series.add(chunk, selection);
            }
        })
        .await?;

    let rows: Vec<_> =
        arguments.shown(counts.rows()).map(|(name, count)| Row::new(&name, count, count)).collect();
    let is_empty = rows.is_empty();
    let ranking = Ranking::new(&totals, rows);
    let intervals = series.map(|mut series| series.take_until(UnixNs(i64::MAX)));
    let steps = intervals
        .map(|intervals| intervals.iter().map(|interval| Step::of(interval, &arguments)).collect());
    if arguments.json {
        output::print_json(&Answer { ranking, steps })?;
    } else if arguments.folded {
        let mut output = io::BufWriter::new(io::stdout().lock());
        stacks.write(&mut output)?;
        output.flush()?;
    } else {
        output::print(output::summary(&totals))?;
        match steps {
            Some(steps) => steps.iter().try_for_each(Step::print)?,
            None => ranking.print_flat("HANDLER")?,
        }
    }

    if is_empty && totals.in_v8 == 0 && arguments.source.file.is_some() && totals.all.samples > 0 {
        bail!(
            "no sample has a V8 frame with a name, so there are no handlers to count; no \
             script ran, or it was in a program such as Node that needs V8's profiling flags"
        );
    }
    if !arguments.show_all && !arguments.json {
        note_hidden(&counts, &totals);
    }
    output::note_caveats(&totals);
    Ok(())
}

fn note_hidden(counts: &HandlerCounts, totals: &Totals) {
    let hidden = counts.rows().into_iter().filter(|(name, _)| !is_shown_by_default(name));
    let shares: Vec<_> = hidden
        .map(|(name, count)| {
            format!("{name} {}", output::percent(count.samples, totals.all.samples))
        })
        .collect();
    if !shares.is_empty() {
        note(format!("hidden without --show-all: {}", shares.join(", ")));
    }
}
