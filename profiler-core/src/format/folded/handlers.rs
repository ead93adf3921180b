//! The folded stacks of `handlers`.

use crate::{
    format::label::marked_name,
    profile::{
        Chunk, Frame, FrameKind, Sample,
        handlers::{self, Bucket},
    },
};
use std::{collections::BTreeMap, io};

/// The frames that ran on behalf of each handler or bucket, with that as their root.
#[derive(Default)]
pub struct HandlerStacks {
    counts: BTreeMap<String, u64>,
}

impl HandlerStacks {
    pub fn add(&mut self, chunk: &Chunk, sample: &Sample<'_>, show_all: bool) {
        let (bucket, kept) = handlers::classify(chunk.stack(sample));
        if !show_all && !handlers::is_shown_by_default(bucket.name()) {
            return;
        }
        let mut line = match bucket {
            Bucket::Handler(name) => label(&Frame::named(FrameKind::Handler, name)),
            _ => bucket.name().to_owned(),
        };
        for frame in chunk.stack(sample).take(kept).rev() {
            line.push(';');
            line.push_str(&label(frame));
        }
        let samples = self.counts.entry(line).or_default();
        *samples = samples.saturating_add(sample.count);
    }

    pub fn write(&self, output: &mut impl io::Write) -> io::Result<()> {
        self.counts.iter().try_for_each(|(stack, count)| writeln!(output, "{stack} {count}"))
    }
}

fn label(frame: &Frame) -> String {
    let name = frame.display_name();
    let text = match frame.kind {
        FrameKind::Handler | FrameKind::Builtin | FrameKind::Stub => marked_name(frame),
        FrameKind::Javascript => format!("{name} {}", frame.location()),
        FrameKind::Native if frame.name.is_empty() => format!("{name} {}", frame.module),
        _ => name.to_owned(),
    };
    super::escape(&text)
}
