//! The rows of `top` and `handlers`, as a table or as JSON.

use super::{
    cpu_time, percent,
    table::{self, Column},
};
use renderprof_core::{
    analysis::top::{Grouping, Subject, Tally},
    profile::{Frame, FrameKind},
};
use renderprof_query::Summary;
use serde::Serialize;
use std::{cmp::Reverse, collections::BTreeMap, io};

/// The field names are a stable interface.
#[derive(Serialize)]
pub struct Ranking {
    samples: u64,
    lost: u64,
    cpu_seconds: f64,
    unnamed_samples: u64,
    cut_samples: u64,
    rows: Vec<Row>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    gaps: Vec<serde_json::Value>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    damaged: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    widened: bool,
    #[serde(flatten)]
    partial: serde_json::Map<String, serde_json::Value>,
}

#[derive(Default, Serialize)]
struct Row {
    name: String,
    /// In a ranking by two keys, its name under each.
    #[serde(skip_serializing_if = "Option::is_none")]
    keys: Option<[String; 2]>,
    url: String,
    line: Option<u32>,
    column: Option<u32>,
    #[serde(rename = "self")]
    own: u64,
    total: u64,
    self_seconds: f64,
    total_seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    character_offset: Option<u32>,
    #[serde(skip_serializing_if = "String::is_empty")]
    hint: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<FrameKind>,
    #[serde(skip_serializing_if = "String::is_empty")]
    module: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    tiers: BTreeMap<&'static str, u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    process_type: Option<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    host: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    deoptimizations: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stands_for: Option<&'static str>,
    #[serde(skip)]
    place: String,
    #[serde(skip)]
    own_ns: u64,
}

impl Row {
    fn of((subject, tally): (&Subject, &Tally)) -> Self {
        let (own, total) = (tally.own, subject.total(tally));
        let (name, keys) = (subject.name(tally), subject.pair_of_names(tally));
        // Of two keys, the one that says most describes the row.
        let says = |key: &&Subject| match key {
            Subject::Code(_) => 3,
            Subject::Group(_) => u8::from(key.meaning().is_some()),
            _ => 2,
        };
        let subject = subject.keys().iter().max_by_key(says).unwrap_or(subject);
        let row = Self {
            name,
            keys,
            own: own.samples,
            total: total.samples,
            self_seconds: own.seconds(),
            total_seconds: total.seconds(),
            own_ns: own.cpu_ns,
            stands_for: subject.meaning(),
            place: subject.meaning().unwrap_or_default().to_owned(),
            host: tally
                .thread
                .as_ref()
                .map(|thread| thread.process.host().to_owned())
                .unwrap_or_default(),
            ..Self::default()
        };
        match (subject, tally.thread.as_ref().map(|thread| &thread.process)) {
            (Subject::NamelessPage { identity: (pid, _), .. }, _) => {
                Self { pid: Some(*pid), ..row }
            }
            (Subject::Code(frame), _) => Self {
                character_offset: frame.character_offset,
                hint: frame.hint.clone(),
                url: frame.url.clone(),
                line: Some(frame.line).filter(|line| *line > 0),
                column: Some(frame.column).filter(|column| *column > 0),
                kind: Some(frame.kind),
                module: frame.module.clone(),
                tiers: tally.tiers.iter().map(|(tier, samples)| (tier.word(), *samples)).collect(),
                place: place(frame),
                ..row
            },
            (Subject::Group(_), _) | (_, None) => row,
            (_, Some(process)) => {
                let process_type = Some(process.process_type.clone());
                let row = Self { pid: Some(process.pid), process_type, ..row };
                match subject {
                    Subject::Thread { tid, .. } => {
                        Self { tid: Some(*tid), place: process.title(), ..row }
                    }
                    _ => Self { module: process.name.clone(), place: process.name.clone(), ..row },
                }
            }
        }
    }

    /// For the columns of the first key and of the second.
    fn names(&self) -> [String; 2] {
        self.keys.clone().unwrap_or_else(|| [self.name.clone(), String::new()])
    }

    /// Such as `turbofan 80%, interpreted 20%`.
    fn tier_split(&self) -> String {
        let mut tiers: Vec<_> = self.tiers.iter().collect();
        tiers.retain(|(_, samples)| **samples > self.own / 200);
        tiers.sort_by_key(|(_, samples)| Reverse(**samples));
        match tiers[..] {
            [(tier, _)] => (*tier).to_owned(),
            _ => {
                let share = |(tier, samples): &(&&str, &u64)| {
                    format!("{tier} {:.0}%", 100.0 * **samples as f64 / self.own as f64)
                };
                tiers.iter().map(share).collect::<Vec<_>>().join(", ")
            }
        }
    }
}

/// Where a function lies, or what a row stands for that is no function.
pub fn place(frame: &Frame) -> String {
    match (frame.meaning(), &*frame.module) {
        (Some(meaning), "") => return meaning.to_owned(),
        (Some(meaning), module) => return format!("{module}: {meaning}"),
        (None, _) => {}
    }
    match frame.kind {
        FrameKind::Handler => "bytecode handler",
        FrameKind::Builtin => "builtin",
        FrameKind::Stub => "stub",
        FrameKind::Wasm if frame.url.is_empty() => "wasm",
        FrameKind::Kernel => "kernel",
        FrameKind::Native if !frame.hint.is_empty() => return format!("holds \"{}\"", frame.hint),
        FrameKind::Native => &frame.module,
        _ if frame.url.is_empty() && (frame.kind == FrameKind::Javascript || frame.line > 0) => {
            return format!("(no URL){}", frame.location());
        }
        _ => return frame.location().into_owned(),
    }
    .to_owned()
}

impl Ranking {
    pub fn new<'a>(
        Summary { totals, coverage, annotations, .. }: &Summary,
        rows: impl Iterator<Item = (&'a Subject, &'a Tally)>,
    ) -> Self {
        let deopts = annotations.deopts_by_function();
        let row = |(subject, tally): (&Subject, &Tally)| {
            let frame = subject.frame().filter(|_| !deopts.is_empty());
            let deopts = frame.and_then(|frame| deopts.get(&frame.function()));
            Row {
                deoptimizations: deopts.map(|deopts| super::deopts::to_json(deopts)),
                ..Row::of((subject, tally))
            }
        };
        Self {
            samples: totals.all.samples,
            lost: totals.lost,
            cpu_seconds: totals.all.seconds(),
            unnamed_samples: totals.unnamed,
            cut_samples: totals.cut,
            rows: rows.map(row).collect(),
            gaps: super::gaps_json(&coverage.gaps),
            damaged: coverage.is_damaged,
            widened: coverage.is_widened,
            partial: super::partial_json(coverage),
        }
    }

    /// Of the CPU time where that is known, as the rate may have changed.
    fn share(&self, samples: u64, seconds: f64) -> String {
        match self.cpu_seconds {
            0.0 => percent(samples, self.samples),
            all => format!("{:.1}%", 100.0 * seconds / all),
        }
    }

    pub fn print_top(&self, grouping: &Grouping) -> io::Result<()> {
        let title = |key: &Grouping| match key {
            Grouping::Function | Grouping::Line => "FUNCTION",
            Grouping::Frame => "FRAME",
            Grouping::Tier => "TIER",
            Grouping::Category => "CATEGORY",
            Grouping::Handler => "HANDLER",
            Grouping::Task => "TASK",
            Grouping::Page => "PAGE",
            Grouping::Process => "PROCESS",
            Grouping::Thread => "THREAD",
            Grouping::Label(_) | Grouping::Pair(_) => "LABEL",
        };
        let titles = [0, 1].map(|index| grouping.keys().get(index).map_or("", title));
        if !grouping.is_of_code() {
            return self.print_flat(titles);
        }
        use Column::{Location, Number, Text};
        let columns = [
            Number("SELF"),
            Number("TIME"),
            Number("TOTAL"),
            Text(titles[0]),
            Text(titles[1]),
            Location("WHERE"),
            Text("TIER"),
        ];
        let cells = |row: &Row| {
            let [first, second] = row.names();
            [
                self.share(row.own, row.self_seconds),
                cpu_time(row.own_ns),
                self.share(row.total, row.total_seconds),
                first,
                second,
                row.place.clone(),
                row.tier_split(),
            ]
        };
        table::print(columns, self.rows.iter().map(cells))
    }

    /// For rows that have no callers, and so no total of their own.
    fn print_flat(&self, titles: [&'static str; 2]) -> io::Result<()> {
        use Column::{Number, Text};
        let host = super::hosts_if_several(self.rows.iter().map(|row| row.host.as_str()));
        let cells = |row: &Row| {
            let [first, second] = row.names();
            [
                self.share(row.own, row.self_seconds),
                cpu_time(row.own_ns),
                row.own.to_string(),
                first,
                second,
                row.place.clone(),
                host(&row.host),
            ]
        };
        table::print(
            [
                Number("SHARE"),
                Number("TIME"),
                Number("SAMPLES"),
                Text(titles[0]),
                Text(titles[1]),
                Text("IN"),
                Text("HOST"),
            ],
            self.rows.iter().map(cells),
        )
    }
}
