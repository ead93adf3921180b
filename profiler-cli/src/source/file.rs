//! A file, or standard input, as a source.

use super::Reading;
use crate::output::{self, note};
use anyhow::bail;
use renderprof_core::{
    analysis::Selection,
    format::{
        self,
        import::{self, Contents},
        perf_script,
    },
    profile::{Annotations, Chunk, FrameKind, Profile, Redactor},
    store,
    text::counted,
};
use renderprof_daemon::service::wire;
use std::{
    fs::File,
    io::{self, BufRead, Read},
    ops::ControlFlow,
    path::Path,
};

enum Samples {
    Recording(Box<store::Reader>),
    Whole(Box<Profile>),
    PerfScript(Box<dyn BufRead>, Redactor),
}

/// Its markers are known before its samples are read.
pub struct OpenFile {
    pub annotations: Annotations,
    samples: Samples,
}

impl OpenFile {
    pub fn open(path: &Path, redactor: Redactor) -> anyhow::Result<Self> {
        let is_piped = path == Path::new("-");
        if path.is_dir() {
            bail!("it is a folder, and only `diff` reads those");
        }
        let mut input: Box<dyn Read> =
            if is_piped { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        let mut start = Vec::new();
        input.by_ref().take(store::MAGIC.len() as u64).read_to_end(&mut start)?;
        let recording = if start == store::MAGIC && !is_piped && path.is_file() {
            store::Reader::open(path)?
        } else if path.extension().is_some_and(|ending| ending == "map") && !start.starts_with(b"{")
        {
            bail!("a perf map holds names, not samples; use `renderprof record`");
        } else {
            match import::read(Box::new(io::Cursor::new(start).chain(input)), &redactor)? {
                // SQLite can't read from a pipe.
                Contents::Recording(bytes) => store::Reader::from_bytes(&bytes)?,
                Contents::Whole(mut profile) => {
                    let annotations = std::mem::take(&mut profile.annotations);
                    return Ok(Self { annotations, samples: Samples::Whole(profile) });
                }
                Contents::PerfScript(text) => {
                    return Ok(Self {
                        annotations: Annotations::default(),
                        samples: Samples::PerfScript(text, redactor),
                    });
                }
            }
        };
        // A recording of today's was redacted as it was made, unless its maker said otherwise.
        let recording = if recording.has_current_redaction() {
            recording
        } else {
            recording.redacting(redactor)
        };
        let annotations = recording.annotations().unwrap_or_else(|_| {
            note("the recording is damaged: its markers and deoptimizations can't be read");
            Annotations::default()
        });
        Ok(Self { annotations, samples: Samples::Recording(recording.into()) })
    }

    /// The sink must still apply the selection. The reading has no totals.
    pub fn read(
        self,
        selection: &Selection,
        sink: &mut dyn FnMut(Chunk),
    ) -> anyhow::Result<Reading> {
        let mut reading = Reading { annotations: self.annotations, ..Reading::default() };
        let extent = &reading.annotations.extent;
        let gaps = extent.gaps_between(selection.since, selection.until);
        reading.coverage.held = extent.span.as_ref().map(wire::encode_range);
        reading.coverage.gaps = gaps.iter().map(wire::encode_range).collect();
        reading.coverage.incomplete = extent.is_partial;
        output::note_gaps(&reading.coverage.gaps, note);
        if extent.is_partial {
            note("the file was exported from a source that was damaged, or lacked a host");
        } else if extent.may_be_cut_short {
            note("the trace has no closing bracket, so its end may be missing");
        }
        match self.samples {
            Samples::Whole(profile) => profile.chunks(profile.frames(), sink),
            Samples::PerfScript(text, redactor) => {
                reading.coverage.incomplete = read_perf_script(text, &redactor, sink)?.lines > 0;
            }
            Samples::Recording(reader) => {
                let damage = reader.read(selection, &mut |chunk| {
                    sink(chunk);
                    ControlFlow::Continue(())
                })?;
                if damage != store::Damage::default() {
                    note(format!("the recording is damaged: {damage}"));
                    reading.coverage.incomplete = true;
                }
            }
        }
        Ok(reading)
    }
}

fn read_perf_script(
    text: impl BufRead,
    redactor: &Redactor,
    sink: &mut dyn FnMut(Chunk),
) -> Result<perf_script::Damage, format::Error> {
    let (mut has_handlers, mut lacks_pids) = (false, false);
    let mut inspect = |chunk: Chunk| {
        has_handlers |= chunk.frames().iter().any(|frame| frame.kind == FrameKind::Handler);
        lacks_pids |= chunk.threads().iter().any(|it| it.process.pid == 0 && it.tid > 0);
        sink(chunk);
    };
    let damage = perf_script::read(text, redactor, &mut inspect).map_err(|cause| match cause {
        perf_script::Error::Read(cause) => format::Error::Io(cause),
        cause => format::Error::PerfScript(cause),
    })?;
    if has_handlers {
        note(
            "perf skips the function above a frameless handler, so its time goes to that function's caller",
        );
    }
    if lacks_pids {
        note("the text has the ids of threads alone; `perf script -F +pid` adds their processes");
    }
    if damage.lines > 0 {
        let lines = counted(damage.lines, "damaged line");
        note(format!("skipped {lines}, the first at line {}", damage.first_line));
    }
    Ok(damage)
}
