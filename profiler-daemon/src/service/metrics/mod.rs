//! What `/metrics` tells, in Prometheus's text format. The names are a stable interface.

mod incidents;

use crate::fleet::ExportedLabels;
use incidents::Incidents;
use prometheus::{CounterVec, GaugeVec, Opts, Registry, TextEncoder};
use renderprof_core::{
    analysis::{Count, series::HandlerCounts},
    profile::{Category, Chunk},
};
use renderprof_proto::{GetStatusResponse, PushStatus};
use std::{collections::BTreeMap, time::Duration};

/// What is counted for `/metrics` alone.
pub struct Metrics {
    pub labels: ExportedLabels,
    /// By the values of the labels.
    categories: BTreeMap<Vec<String>, [Count; Category::ALL.len()]>,
    handlers: HandlerCounts,
    frames: u64,
    unnamed_frames: u64,
    incidents: Incidents,
}

struct Page(Registry);

impl Page {
    /// A name that ends in `_total` is a counter's.
    fn add<'a>(
        &self,
        (name, help): (&str, &str),
        keys: &[&str],
        rows: impl IntoIterator<Item = (Vec<&'a str>, f64)>,
    ) -> prometheus::Result<()> {
        let (options, mut rows) = (Opts::new(name, help).namespace("renderprof"), rows.into_iter());
        if name.ends_with("_total") {
            let family = CounterVec::new(options, keys)?;
            rows.try_for_each(|(labels, value)| {
                family.get_metric_with_label_values(&labels).map(|it| it.inc_by(value))
            })?;
            return self.0.register(Box::new(family));
        }
        let family = GaugeVec::new(options, keys)?;
        rows.try_for_each(|(labels, value)| {
            family.get_metric_with_label_values(&labels).map(|it| it.set(value))
        })?;
        self.0.register(Box::new(family))
    }
}

fn seconds(duration: Option<renderprof_proto::Duration>) -> f64 {
    duration
        .and_then(|duration| Duration::try_from(duration).ok())
        .unwrap_or_default()
        .as_secs_f64()
}

impl Metrics {
    pub fn new(labels: ExportedLabels) -> Self {
        let (categories, handlers, frames, unnamed_frames) = Default::default();
        Self { labels, categories, handlers, frames, unnamed_frames, incidents: Incidents::new() }
    }

    pub fn add(&mut self, chunk: &Chunk) {
        let mut threads = vec![[Count::default(); Category::ALL.len()]; chunk.threads().len()];
        let kinds = chunk.frames().iter().map(|frame| match frame.lacks_function_name() {
            true => [1, 1],
            false => [frame.kind.is_guest_code().into(), 0],
        });
        let kinds: Vec<[u64; 2]> = kinds.collect();
        for sample in chunk.samples() {
            threads[sample.thread_id.0 as usize][chunk.category(&sample) as usize].add(&sample);
            self.handlers.add(chunk.handler(&sample), Count::of(&sample));
            for [is_script, is_unnamed] in sample.stack.iter().map(|id| kinds[id.index()]) {
                self.frames += is_script;
                self.unnamed_frames += is_unnamed;
            }
        }
        for (thread, counts) in chunk.threads().iter().zip(threads) {
            let sums = self.categories.entry(self.labels.values(thread)).or_default();
            sums.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
        }
        self.incidents.add(chunk, &mut self.labels);
    }

    pub fn render(&self, status: &GetStatusResponse) -> prometheus::Result<String> {
        let page = Page(Registry::new());
        let categories = self.categories.iter().flat_map(|(values, counts)| {
            Category::ALL.into_iter().zip(counts).map(|(category, count)| {
                (
                    values.iter().map(String::as_str).chain([category.word()]).collect(),
                    count.seconds(),
                )
            })
        });
        let keys = Vec::from_iter(self.labels.keys().chain(["category"]));
        page.add(("cpu_seconds_total", "Profiled CPU time, by kind of work."), &keys, categories)?;
        self.incidents.render(&page, &self.labels)?;
        let handlers =
            self.handlers.rows().into_iter().map(|(name, count)| (vec![name], count.seconds()));
        page.add(
            ("handler_cpu_seconds_total", "Profiled CPU time, by bytecode handler."),
            &["handler"],
            handlers,
        )?;
        page.add(
            ("build_info", "The daemon's version."),
            &["version"],
            [(vec![&*status.version], 1.0)],
        )?;

        let (samples, history) = (
            status.samples.clone().unwrap_or_default(),
            status.history.clone().unwrap_or_default(),
        );
        let lost =
            samples.lost_by_reason.iter().map(|(reason, count)| (vec![&**reason], *count as f64));
        page.add(
            ("samples_lost_total", "Samples that were taken but not named."),
            &["reason"],
            lost,
        )?;
        for (name, help, value) in [
            ("samples_taken_total", "Samples that were taken.", samples.taken as f64),
            (
                "samples_unwritten_total",
                "Samples that history could not store.",
                history.unwritten_samples as f64,
            ),
            (
                "script_frames_total",
                "Frames of JavaScript and other generated code.",
                self.frames as f64,
            ),
            (
                "script_frames_named_total",
                "Those that have a name.",
                (self.frames - self.unnamed_frames) as f64,
            ),
            ("frequency_hertz", "The rate of sampling.", status.frequency_hz.into()),
            (
                "wanted_frequency_hertz",
                "That rate, but for the CPU budget.",
                status.wanted_frequency_hz.into(),
            ),
            ("history_bytes", "The size of history.", history.bytes as f64),
            (
                "daemon_cpu_seconds_total",
                "The daemon's own CPU time, without BPF.",
                seconds(status.cpu_time),
            ),
            ("daemon_resident_bytes", "The daemon's own memory.", status.resident_bytes as f64),
        ] {
            page.add((name, help), &[], [(Vec::new(), value)])?;
        }
        let of_pushes = |about, value: fn(&PushStatus) -> f64| {
            page.add(
                about,
                &["engine"],
                status.pushes.iter().map(|push| (vec![&*push.engine], value(push))),
            )
        };
        of_pushes(
            ("push_lag_seconds", "The age of the oldest second that is not sent."),
            |push| seconds(push.lag),
        )?;
        of_pushes(("push_samples_total", "Samples that the engine has taken."), |push| {
            push.pushed_samples as f64
        })?;
        of_pushes(("push_skipped_samples_total", "Samples that it will never get."), |push| {
            push.skipped_samples as f64
        })?;
        TextEncoder::new().encode_to_string(&page.0.gather())
    }
}
