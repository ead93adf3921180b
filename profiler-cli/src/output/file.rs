//! Writes a file whole or not at all.

use anyhow::Context;
use std::{
    fs::{self, File, Permissions},
    io::{self, BufWriter, Write},
    os::unix::fs::PermissionsExt,
    path::{self, Path},
};
use tempfile::NamedTempFile;

/// What a recording says has made it.
pub const WRITER: &str = concat!("renderprof ", env!("CARGO_PKG_VERSION"));

/// `make` fills a new file, which then takes the path's name. `-` is standard output, and gets a
/// copy, as does a pipe or a device.
pub fn make(
    path: &Path,
    make: impl FnOnce(&mut NamedTempFile) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let is_standard = path == Path::new("-");
    let write = || {
        if is_standard || fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
            let mut output: Box<dyn Write> =
                if is_standard { Box::new(io::stdout()) } else { Box::new(File::create(path)?) };
            let mut whole = NamedTempFile::new()?;
            make(&mut whole)?;
            io::copy(&mut whole.reopen()?, &mut output)?;
            return Ok(output.flush()?);
        }
        let path = fs::canonicalize(path).or_else(|_| path::absolute(path))?;
        let folder = path.parent().unwrap_or(&path);
        anyhow::ensure!(folder.is_dir(), "there is no folder {}", folder.display());
        let mut partial = tempfile::Builder::new()
            .prefix(".partial-")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder)?;
        make(&mut partial)?;
        partial.as_file().sync_all()?;
        partial.persist(&path)?;
        anyhow::Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

pub fn write<Failure: Into<anyhow::Error>>(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> Result<(), Failure>,
) -> anyhow::Result<()> {
    make(path, |file| {
        let mut output = BufWriter::with_capacity(1 << 16, file.as_file());
        write(&mut output).map_err(Into::into)?;
        Ok(output.flush()?)
    })
}
