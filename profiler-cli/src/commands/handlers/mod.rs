//! `renderprof handlers`

mod shown;

use crate::{
    arguments,
    output::{self, note, ranking::Ranking},
    source::SourceOptions,
};
use anyhow::bail;
use renderprof_core::analysis::{Totals, top::Grouping};
use renderprof_core::profile::handlers::{Bucket, is_shown_by_default};
use renderprof_core::text::percent;
use renderprof_query::{
    follow::{self, News},
    handlers::{self, Counts, Extra},
};
use serde::Serialize;
use shown::{Shown, Step};
use std::{
    cmp::Reverse,
    io::{self, Write},
    time::Duration,
};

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
    #[arg(long, conflicts_with_all = ["file", "clickhouse", "since", "until", "marker", "category", "task"])]
    follow: bool,
    /// How many handlers to show; 0 shows all
    #[arg(long, value_name = "N", default_value_t = 0, conflicts_with = "folded")]
    limit: usize,
    /// Print one JSON object, or with --follow one to a line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: SourceOptions,
}

#[derive(Serialize)]
struct Answer {
    #[serde(flatten)]
    ranking: Ranking,
    #[serde(skip_serializing_if = "Option::is_none")]
    steps: Option<Vec<Step>>,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let source = arguments.source.source()?;
    let shown =
        Shown { all_buckets: arguments.show_all, limit: arguments.limit, hosts: source.is_fleet() };
    if arguments.follow {
        let show = |news| match news {
            News::Counts(interval) if arguments.json => output::print_json(&shown.step(&interval)),
            News::Counts(interval) => shown.step(&interval).print(),
            News::Note(text) => {
                note(text);
                Ok(())
            }
        };
        return follow::handler_counts(&source, arguments.step, &show).await;
    }
    let extra = match arguments.step {
        Some(step) => Extra::Steps(step),
        None if arguments.folded => Extra::Stacks { also_outside_handlers: arguments.show_all },
        None => Extra::Nothing,
    };
    let (Counts { rows, steps, stacks }, mut summary) = handlers::count(&source, extra).await?;
    let mut rows: Vec<_> =
        rows.iter().map(|(subject, tally)| (subject.name(tally), (subject, tally))).collect();
    rows.sort_by(|(one, (_, its)), (other, (_, theirs))| {
        (Reverse(its.own), one).cmp(&(Reverse(theirs.own), other))
    });
    let shown_rows: Vec<_> = shown.rows(rows.iter().map(|(name, row)| (name, *row))).collect();
    let (is_empty, totals) = (shown_rows.is_empty(), summary.totals);
    let ranking = Ranking::new(&summary, shown_rows.into_iter().map(|(_, row)| row));
    let steps =
        arguments.step.map(|_| Vec::from_iter(steps.iter().map(|interval| shown.step(interval))));
    if arguments.json {
        output::print_json(&Answer { ranking, steps })?;
    } else if arguments.folded {
        let mut output = io::BufWriter::new(io::stdout().lock());
        stacks.write(&mut output)?;
        output.flush()?;
    } else {
        output::print(output::summary(&summary))?;
        match steps {
            Some(steps) => steps.iter().try_for_each(Step::print)?,
            None => ranking.print_top(&Grouping::Handler)?,
        }
    }

    summary.note_missing_names();
    output::note_coverage(&summary.coverage);
    if is_empty && totals.all.samples > 0 {
        let has = |bucket: Bucket<'_>| rows.iter().any(|(name, _)| name == bucket.name());
        let cause = match summary.format_lacks_handlers && has(Bucket::Jit) {
            true => {
                "this format has none, since the tool that made it does not see them; use `renderprof record`"
            }
            false => cause_of_no_handlers(&totals, has),
        };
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
        .map(|(name, samples)| format!("{name} {}", percent(samples, totals.all.samples)))
        .collect();
    if !shares.is_empty() {
        note(format!("hidden without --show-all: {}", shares.join(", ")));
    }
}
