//! Input that can be read only once.

use anyhow::Context;
use renderprof_query::Source;
use std::{fs::File, io, path::Path};
use tempfile::TempDir;

/// The page asks for a file again and again, and a pipe can be read only once.
pub fn copy_if_piped(source: &mut Source) -> anyhow::Result<Option<TempDir>> {
    let mut input: Box<dyn io::Read> = match source.file() {
        Some(path) if path == Path::new("-") => Box::new(io::stdin()),
        Some(path) if path.exists() && !path.is_file() && !path.is_dir() => {
            Box::new(File::open(path)?)
        }
        _ => return Ok(None),
    };
    let folder = TempDir::new()?;
    let copy = folder.path().join("piped input");
    io::copy(&mut input, &mut File::create(&copy)?).context("cannot keep a copy of the input")?;
    *source = source.with_file(copy);
    Ok(Some(folder))
}
