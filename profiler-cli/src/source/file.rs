//! A file, or standard input, as a source.

use crate::output::note;
use anyhow::{Context, bail};
use renderprof_core::{
    analysis::Selection,
    format::perf_script,
    profile::{Chunk, FrameKind, Redactor},
    store,
};
use renderprof_daemon::key;
use std::{
    fs::File,
    io::{self, BufReader, Read},
    ops::ControlFlow,
    path::Path,
};

/// SQLite can't read from a pipe, so such a recording is held in memory.
const MAX_PIPED_BYTES: u64 = 1 << 30;

pub fn read(
    path: &Path,
    no_redact: bool,
    selection: &Selection,
    sink: &mut dyn FnMut(Chunk),
) -> anyhow::Result<()> {
    let is_piped = path == Path::new("-");
    let mut input: Box<dyn Read> =
        if is_piped { Box::new(io::stdin().lock()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    input.by_ref().take(store::MAGIC.len() as u64).read_to_end(&mut bytes)?;
    if bytes.starts_with(b"PERFILE2") {
        bail!("it is perf's own binary data; pipe `perf script` into `renderprof top -`");
    }
    if bytes.starts_with(b"DTiJ") || path.extension().is_some_and(|ending| ending == "map") {
        bail!("a perf map or jitdump holds names, not samples; use `renderprof record`");
    }
    if bytes != store::MAGIC {
        let redactor = if no_redact {
            Redactor::keep_everything()
        } else {
            Redactor::with_key(key::random()?)
        };
        let mut has_handlers = false;
        let mut inspect = |chunk: Chunk| {
            has_handlers |= chunk.frames().iter().any(|frame| frame.kind == FrameKind::Handler);
            sink(chunk);
        };
        let damage = perf_script::read(BufReader::new(bytes.chain(input)), &redactor, &mut inspect)
            .context("as it is not a .rprof recording, it was read as `perf script` text")?;
        if has_handlers {
            note(
                "perf skips the function above a frameless handler, so its time goes to that function's caller",
            );
        }
        if damage.lines > 0 {
            note(format!(
                "skipped {} damaged lines, the first at line {}",
                damage.lines, damage.first_line
            ));
        }
        return Ok(());
    }

    let reader = if !is_piped && path.is_file() {
        store::Reader::open(path)?
    } else if input.take(MAX_PIPED_BYTES).read_to_end(&mut bytes)? as u64 == MAX_PIPED_BYTES {
        bail!("a recording of over 1 GiB must be read from a file");
    } else {
        store::Reader::from_bytes(&bytes)?
    };
    let damage = reader.read(selection, &mut |chunk| {
        sink(chunk);
        ControlFlow::Continue(())
    })?;
    if damage != store::Damage::default() {
        note(format!("the recording is damaged: {damage}"));
    }
    Ok(())
}
