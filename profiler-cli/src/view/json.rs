//! The parts that several answers have. `profiler-cli/web/src/data.ts` has their types.

use crate::output::ranking;
use renderprof_core::{
    analysis::{
        Count,
        top::{Subject, Tally},
    },
    profile::{Frame, Process, Thread, UnixNs},
};
use renderprof_query::flaws::Flaw;
use serde_json::{Value, json};
use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
    ops::Range,
};

pub fn span(span: &Range<UnixNs>) -> [i64; 2] {
    [span.start.microseconds(), span.end.microseconds()]
}

pub fn count(count: Count) -> Value {
    json!({"samples": count.samples, "cpu": count.cpu_ns})
}

/// The page's URL names a function or an incident by it, in any range.
pub fn key(subject: impl Hash) -> String {
    format!("{:012x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(subject) >> 16)
}

pub fn function(subject: &Subject) -> Value {
    match subject {
        Subject::Code(frame) => json!({
            "key": key(subject),
            "name": frame.row_name(),
            "place": ranking::place(frame),
            "isScript": frame.kind.is_guest_code(),
            "isNameless": frame.is_unnamed_native(),
            "isCatchAll": frame.is_catch_all(),
        }),
        _ => {
            json!({"key": key(subject), "name": subject.name(&Tally::default()), "place": subject.meaning().unwrap_or_default()})
        }
    }
}

pub fn frame(frame: &Frame) -> Value {
    function(&Subject::Code(frame.function().into()))
}

pub fn labels(process: &Process) -> Value {
    let of_type = process.label(Process::TYPE_LABEL).map(|value| (Process::TYPE_LABEL, value));
    json!(Vec::from_iter(
        process.labels.iter().map(|(key, value)| (&**key, &**value)).chain(of_type)
    ))
}

pub fn thread(thread: &Thread) -> Value {
    let Thread { process, tid, name, .. } = thread;
    json!({"pid": process.pid, "process": process.title(), "tid": tid, "name": name, "page": thread.page_or_its_lack(), "labels": labels(process)})
}

pub fn flaw(flaw: &Flaw) -> Value {
    json!({"kind": flaw.kind, "span": span(&flaw.span), "samples": flaw.samples, "subject": flaw.subject, "explanation": flaw.explanation})
}
