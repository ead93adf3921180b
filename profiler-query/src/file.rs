//! A file, or standard input, as a source.

use crate::{Coverage, Summary, marker};
use anyhow::bail;
use renderprof_core::{
    analysis::Selection,
    format::{
        self,
        import::{self, Contents},
        perf_script,
    },
    profile::{Chunk, FrameKind, Profile, Redactor},
    store,
    text::counted,
};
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
    /// It has no totals.
    pub summary: Summary,
    samples: Samples,
}

impl OpenFile {
    pub fn open(path: &Path, marker: Option<&str>, redactor: Redactor) -> anyhow::Result<Self> {
        let mut summary = Summary::default();
        let samples = Samples::open(path, redactor, &mut summary)?;
        let Summary { annotations, coverage, window, .. } = &mut summary;
        let found = marker.map(|name| marker::find(&annotations.markers, name, coverage));
        *window = found.transpose()?.cloned();
        Ok(Self { summary, samples })
    }

    /// The sink must still apply the selection.
    pub fn read(
        self,
        selection: &Selection,
        sink: &mut dyn FnMut(Chunk),
    ) -> anyhow::Result<Summary> {
        let Self { mut summary, samples } = self;
        summary.coverage.add_extent(&summary.annotations.extent, selection);
        match samples {
            Samples::Whole(profile) => profile.chunks(profile.frames(), sink),
            Samples::PerfScript(text, redactor) => {
                read_perf_script(text, &redactor, sink, &mut summary.coverage)?;
            }
            Samples::Recording(reader) => {
                let damage = reader.read(selection, &mut |chunk| {
                    sink(chunk);
                    ControlFlow::Continue(())
                })?;
                if damage != store::Damage::default() {
                    summary.coverage.note(format!("the recording is damaged: {damage}"));
                    summary.coverage.is_damaged = true;
                }
            }
        }
        Ok(summary)
    }
}

impl Samples {
    fn open(path: &Path, redactor: Redactor, summary: &mut Summary) -> anyhow::Result<Self> {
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
                    summary.annotations = std::mem::take(&mut profile.annotations);
                    summary.format_lacks_handlers =
                        profile.frames().iter().all(|it| it.kind != FrameKind::Handler);
                    return Ok(Self::Whole(profile));
                }
                Contents::PerfScript(text) => return Ok(Self::PerfScript(text, redactor)),
            }
        };
        // A recording of today's was redacted as it was made, unless its maker said otherwise.
        let recording = if recording.has_current_redaction() {
            recording
        } else {
            recording.redacting(redactor)
        };
        match recording.annotations() {
            Ok(annotations) => summary.annotations = annotations,
            Err(_) => summary
                .coverage
                .note("the recording is damaged: its markers and deoptimizations can't be read"),
        }
        Ok(Self::Recording(recording.into()))
    }
}

fn read_perf_script(
    text: impl BufRead,
    redactor: &Redactor,
    sink: &mut dyn FnMut(Chunk),
    coverage: &mut Coverage,
) -> Result<(), format::Error> {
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
        coverage.note(
            "perf skips the function above a frameless handler, so its time goes to that function's caller",
        );
    }
    if lacks_pids {
        coverage.note(
            "the text has the ids of threads alone; `perf script -F +pid` adds their processes",
        );
    }
    if damage.lines > 0 {
        let lines = counted(damage.lines, "damaged line");
        coverage.note(format!("skipped {lines}, the first at line {}", damage.first_line));
    }
    coverage.is_damaged |= damage.lines > 0;
    Ok(())
}
