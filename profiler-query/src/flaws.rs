//! When an answer lacks what: its coverage as stretches of time, for a timeline.

use crate::{Source, Summary};
use renderprof_core::{
    analysis::{
        Count, Selection,
        series::{HandlerCounts, Interval},
    },
    profile::{Category, Chunk, Nameless, Owner, UnixNs, handlers::Bucket},
    text::{counted, percent},
};
use serde::Serialize;
use std::{ops::Range, time::Duration};

/// Stretches that lie no further apart are one.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A new process may take so long to be understood, and that is no failure.
const LEARNING: Duration = Duration::from_secs(3);
/// A few samples always lack a name.
const MOST_UNNAMED_PERCENT: u64 = 20;
/// A step of sums may be long, and is not marked whole for a moment.
const MOST_UNKNOWN_PERCENT: u64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FlawKind {
    Gap,
    Lost,
    Expired,
    Rounded,
    Host,
    Layer,
    Damaged,
}

pub struct Flaw {
    pub kind: FlawKind,
    pub span: Range<UnixNs>,
    /// Those that were lost.
    pub samples: u64,
    /// Which host or layer. It may be empty.
    pub subject: String,
    pub explanation: String,
}

/// In the order of [`FlawFinder::unread`], each with what its lack does to an answer.
const LAYERS: [(&str, &str); 5] = [
    ("handlers", "bytecode handlers and builtins have no names"),
    ("categories", "some time has the category unknown"),
    ("functions", "many functions have no names"),
    ("pages", "some time has no page"),
    ("tasks", "stalls go by CPU alone, and blocked ones are missed"),
];

/// A stretch in which a layer was not read, and how much of it has shown that.
struct Unread {
    span: Range<UnixNs>,
    seen: Duration,
}

/// Finds lost samples and failed layers in the samples or the sums of a source.
#[derive(Default)]
pub struct FlawFinder {
    losses: Vec<(Range<UnixNs>, u64)>,
    unread: [Vec<Unread>; LAYERS.len()],
}

impl FlawFinder {
    fn note(&mut self, span: &Range<UnixNs>, lost: u64, are_unread: [bool; LAYERS.len()]) {
        self.losses.extend((lost > 0).then(|| (span.clone(), lost)));
        let seen = span.end.since(span.start);
        let is_near = |last: &&mut Unread| {
            last.span.start <= span.start && span.start.since(last.span.end) <= LONGEST_PAUSE
        };
        for (all, _) in self.unread.iter_mut().zip(are_unread).filter(|(_, is_unread)| *is_unread) {
            match all.last_mut().filter(is_near) {
                Some(last) => {
                    (last.span.end, last.seen) =
                        (last.span.end.max(span.end), last.seen.saturating_add(seen))
                }
                None => all.push(Unread { span: span.clone(), seen }),
            }
        }
    }

    /// Each with its name and its effect. A source that is shorter than [`LEARNING`] has the length `whole`.
    fn failed_layers(
        &self,
        whole: Duration,
    ) -> impl Iterator<Item = (&'static str, &'static str, &Range<UnixNs>)> {
        let is_failure = move |it: &&Unread| {
            it.seen >= LEARNING.min(whole).max(it.span.end.since(it.span.start) / 2)
        };
        LAYERS.into_iter().zip(&self.unread).flat_map(move |((layer, effect), all)| {
            all.iter().filter(is_failure).map(move |it| (layer, effect, &it.span))
        })
    }

    /// For an answer that has no timeline, and no stalls.
    pub(crate) fn notes_on_layers(&self) -> impl Iterator<Item = String> {
        let failed = self.failed_layers(Duration::MAX).filter(|(layer, ..)| *layer != "tasks");
        failed.map(|(layer, effect, _)| {
            format!("at times the layer `{layer}` was not read, so {effect}")
        })
    }

    pub fn add_chunk(&mut self, chunk: &Chunk, selection: &Selection) {
        let may_be_unnamed = chunk.frames().iter().any(|frame| frame.lacks_function_name());
        let may_be_builtin = chunk.frames().iter().any(|frame| frame.may_be_builtin());
        let [mut all, mut unnamed, mut of_pages, mut with_tasks] = [0; 4];
        let [mut handlers, mut categories, mut pages] = [false; 3];
        for sample in selection.samples(chunk) {
            all += 1;
            handlers |= may_be_builtin && chunk.handler(&sample) == Bucket::Unknown.name();
            categories |= sample.category == Some(Category::Unknown);
            let lacks_function =
                || matches!(chunk.owner(&sample), Owner::Frame(_, it) if it.lacks_function_name());
            unnamed += u64::from(may_be_unnamed && lacks_function());
            // Other tools record neither pages nor tasks, nor when a process began.
            if sample.thread.process.started_ns != 0 && sample.thread.may_run_a_page() {
                pages |= Nameless::Unknown.is_reason_of(&sample.thread.page);
                (of_pages, with_tasks) =
                    (of_pages + 1, with_tasks + u64::from(sample.task.is_some()));
            }
        }
        let functions = 100 * unnamed > MOST_UNNAMED_PERCENT * all;
        let lost = if selection.overlaps(&chunk.span) { chunk.lost } else { 0 };
        self.note(
            &chunk.span,
            lost,
            [handlers, categories, functions, pages, of_pages > 0 && with_tasks == 0],
        );
    }

    pub fn add_interval(&mut self, Interval { span, counts, categories, lost, .. }: &Interval) {
        let has_much = |counts: &HandlerCounts, wanted: &str| {
            let (rows, samples) =
                (counts.rows(), |(_, count): &(&str, Count)| u128::from(count.samples));
            let own: u128 = rows.iter().filter(|(name, _)| *name == wanted).map(samples).sum();
            100 * own > u128::from(MOST_UNKNOWN_PERCENT) * rows.iter().map(samples).sum::<u128>()
        };
        let (handlers, categories) = (
            has_much(counts, Bucket::Unknown.name()),
            has_much(categories, Category::Unknown.word()),
        );
        self.note(span, *lost, [handlers, categories, false, false, false]);
    }

    /// All that the answer for `span` lacks. What can't be placed in time covers all of it.
    pub fn finish(mut self, source: &Source, span: &Range<UnixNs>, summary: &Summary) -> Vec<Flaw> {
        let (Summary { totals, coverage, .. }, mut flaws) = (summary, Vec::new());
        let mut add = |kind, span: &Range<UnixNs>, samples, subject: &str, explanation: &str| {
            let (span, subject, explanation) = (span.clone(), subject.into(), explanation.into());
            flaws.push(Flaw { kind, span, samples, subject, explanation });
        };
        let cause = match source.file() {
            Some(_) => "The recording does not cover this time.",
            None if source.is_fleet() => {
                "For at least one host, this time was not recorded, is no longer held, or has not arrived."
            }
            None => {
                "The daemon was not running or could not store, or this time is no longer held."
            }
        };
        coverage.gaps.iter().for_each(|gap| add(FlawKind::Gap, gap, 0, "", cause));
        let cause = "Only sums of whole minutes are left of this time.";
        coverage.expired.iter().for_each(|it| add(FlawKind::Expired, it, 0, "", cause));
        if coverage.is_widened {
            add(
                FlawKind::Rounded,
                span,
                0,
                "",
                "The sums are of all the minutes that the range touches.",
            );
        }
        if coverage.is_damaged && coverage.expired.is_empty() {
            add(FlawKind::Damaged, span, 0, "", "Some of the source could not be read.");
        }
        for host in coverage.missing_hosts.iter().flatten() {
            add(FlawKind::Host, span, 0, &host.server, &host.error);
        }
        let placed = self.losses.iter().fold(0, |sum: u64, (_, lost)| sum.saturating_add(*lost));
        self.losses.extend((totals.lost > placed).then(|| (span.clone(), totals.lost - placed)));
        for (span, lost) in &self.losses {
            add(FlawKind::Lost, span, *lost, "", "They may be of any process, and are in no sum.");
        }
        let mut lacks_functions = false;
        for (layer, effect, times) in self.failed_layers(span.end.since(span.start)) {
            let explanation = format!(
                "This layer was not read, so {effect}. `renderprof doctor` on the host says why."
            );
            add(FlawKind::Layer, times, 0, layer, &explanation);
            lacks_functions |= layer == "functions";
        }
        let is_unnamed = totals.unnamed.saturating_mul(100)
            > totals.all.samples.saturating_mul(MOST_UNNAMED_PERCENT);
        if is_unnamed && !lacks_functions {
            let (samples, share) =
                (counted(totals.unnamed, "sample"), percent(totals.unnamed, totals.all.samples));
            add(
                FlawKind::Layer,
                span,
                0,
                "functions",
                &format!("Of {samples} ({share}), the function or code is not known."),
            );
        }
        flaws
    }
}
