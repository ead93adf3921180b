//! Writes gzipped pprof, with a sample for each thread and stack.

use super::{
    Function, Label, Line, Location, Mapping, PAGE, PID, PROCESS_NAME, Pprof, Sample, THREAD_NAME,
    TID, ValueType,
};
use crate::{
    analysis::Count,
    format::{error::Error, label, strings::Strings},
    profile::{Frame, FrameKind, Process, Profile, StackId, Thread},
    text::counted,
};
use flate2::{Compression, write::GzEncoder};
use indexmap::{IndexMap, IndexSet};
use prost::Message;
use std::io::Write;

impl Strings {
    fn value_type(&mut self, kind: &str, unit: &str) -> ValueType {
        ValueType { kind: self.index(kind), unit: self.index(unit) }
    }

    fn labels(&mut self, Thread { process, tid, name, page }: &Thread) -> Vec<Label> {
        let own = [
            (PROCESS_NAME, &process.name),
            (Process::TYPE_LABEL, &process.process_type),
            (THREAD_NAME, name),
            (PAGE, page),
        ];
        let reserved = [PID, TID, PROCESS_NAME, THREAD_NAME, PAGE];
        let users = process.labels.iter().map(|(key, value)| (key.as_str(), value));
        let texts = own.into_iter().chain(users.filter(|(key, _)| !reserved.contains(key)));
        let mut labels = Vec::new();
        for (key, text) in texts.filter(|(_, text)| !text.is_empty()) {
            labels.push(Label { key: self.index(key), text: self.index(text), number: 0 });
        }
        for (key, number) in
            [(PID, process.pid), (TID, *tid)].into_iter().filter(|(_, number)| *number > 0)
        {
            labels.push(Label { key: self.index(key), text: 0, number: number.into() });
        }
        labels
    }

    fn function(&mut self, id: u64, frame: &Frame) -> Function {
        // pprof adds up functions by their names, and shortens one that equals its system name.
        let (name, system_name) = match (frame.kind, frame.name.is_empty()) {
            (FrameKind::Javascript, false) => (frame.name.clone(), label::label(frame)),
            (FrameKind::Javascript, true) => {
                (label::label(frame), format!(" {}", label::label(frame)))
            }
            _ => (label::label(frame), String::new()),
        };
        let [name, system_name, file] =
            [&name, &system_name, &frame.url].map(|text| self.index(text));
        Function { id, name, system_name, file, start_line: frame.line.into() }
    }
}

pub fn write(profile: &Profile, output: &mut impl Write) -> Result<(), Error> {
    let mut strings = Strings([String::new()].into());
    let mut counts: IndexMap<_, Count> = IndexMap::new();
    profile.samples().iter().for_each(|sample| {
        *counts.entry((sample.thread, sample.stack)).or_default() += sample.total()
    });
    // Stacks that are near each other in the tree share their roots, which packs well and reads quickly.
    counts.sort_unstable_by_key(|(thread, stack), _| (thread.0, stack.map(StackId::index)));
    let labels: Vec<_> = profile.threads().iter().map(|thread| strings.labels(thread)).collect();
    // A scraper needs the same types of an idle host as of a busy one.
    let is_timed = counts.is_empty() || counts.values().any(|count| count.cpu_ns > 0);

    // Messages that follow each other are read as one, so the samples need not be held at once.
    let mut output = std::io::BufWriter::new(GzEncoder::new(output, Compression::fast()));
    let types =
        [("samples", "count"), ("cpu", "nanoseconds")].into_iter().take(1 + usize::from(is_timed));
    let sample_types = types.map(|(kind, unit)| strings.value_type(kind, unit)).collect();
    output.write_all(&Pprof { sample_types, ..Pprof::default() }.encode_to_vec())?;
    for ((thread, stack), count) in counts {
        let values =
            [count.samples, count.cpu_ns].map(|value| value.try_into().unwrap_or(i64::MAX));
        let sample = Sample {
            locations: profile.frames_of(stack).map(|frame| 1 + u64::from(frame.0)).collect(),
            values: values[..=usize::from(is_timed)].to_vec(),
            labels: labels[thread.0 as usize].clone(),
        };
        output.write_all(&Pprof { samples: vec![sample], ..Pprof::default() }.encode_to_vec())?;
    }

    // pprof takes the first mapping for the program.
    let (mut functions, mut modules) = (IndexSet::new(), IndexSet::from([""]));
    let locations = (1..).zip(profile.frames()).map(|(id, frame)| {
        let position = frame.own_position();
        let (line, column) = position.map_or((frame.line, frame.column), |at| (at.line, at.column));
        let function = 1 + functions.insert_full(label::plain(frame)).0 as u64;
        let lines = vec![Line { function, line: line.into(), column: column.into() }];
        Location { id, mapping: 1 + modules.insert_full(frame.module.as_str()).0 as u64, lines }
    });
    let (locations, span) =
        (locations.collect(), profile.window.clone().unwrap_or_else(|| profile.span()));
    let losses = (profile.lost > 0).then(|| format!("lost: {}", counted(profile.lost, "sample")));
    let mapping = |(id, module): (u64, &str)| Mapping {
        id,
        file: strings.index(module),
        has_functions: true,
    };
    let rest = Pprof {
        locations,
        mappings: (1..).zip(modules).map(mapping).collect(),
        functions: (1..).zip(functions).map(|(id, frame)| strings.function(id, &frame)).collect(),
        time_nanos: span.start.0,
        duration_nanos: span.end.0.saturating_sub(span.start.0),
        period_type: is_timed.then(|| strings.value_type("cpu", "nanoseconds")),
        period: profile
            .samples()
            .first()
            .map_or(0, |sample| sample.duration_ns.try_into().unwrap_or(i64::MAX)),
        comments: losses.iter().chain(&profile.notes).map(|text| strings.index(text)).collect(),
        strings: strings.0.into_iter().map(String::into_bytes).collect(),
        ..Pprof::default()
    };
    output.write_all(&rest.encode_to_vec())?;
    output.into_inner().map_err(std::io::IntoInnerError::into_error)?.finish()?;
    Ok(())
}
