//! The file being recorded. It takes its name only when it is finished, so that a failed run
//! leaves an earlier recording as it was.

use super::caller::Caller;
use anyhow::ensure;
use renderprof_core::{
    profile::{Annotations, Chunk},
    store::Writer,
};
use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{self, Path, PathBuf},
};
use tempfile::NamedTempFile;

pub struct Recording {
    writer: Writer,
    partial: NamedTempFile,
    path: PathBuf,
}

impl Recording {
    pub fn create(path: &Path, frequency: u32, caller: Option<&Caller>) -> anyhow::Result<Self> {
        ensure!(path != Path::new("-"), "a recording can't go to standard output");
        ensure!(
            fs::metadata(path).ok().is_none_or(|existing| existing.is_file()),
            "it is not a regular file"
        );
        let path = path::absolute(path)?;
        let folder = path.parent().unwrap_or(&path);
        ensure!(folder.is_dir(), "there is no folder {}", folder.display());
        let partial = tempfile::Builder::new()
            .prefix("partial-")
            .suffix(".rprof")
            .permissions(fs::Permissions::from_mode(0o644))
            .tempfile_in(folder)?;
        let mut writer = Writer::create(partial.path())?;
        caller.map(|caller| caller.give(partial.path())).transpose()?;
        writer.set_meta("writer", crate::output::file::WRITER)?;
        writer.set_meta("frequency_hz", &frequency.to_string())?;
        writer
            .set_meta("boot_id", fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim())?;
        Ok(Self { writer, partial, path })
    }

    pub fn append(&mut self, chunk: &Chunk) -> anyhow::Result<()> {
        self.writer.append(chunk)?;
        Ok(())
    }

    /// Returns the file's size.
    pub fn finish(mut self, annotations: &Annotations) -> anyhow::Result<u64> {
        let annotated = self.writer.annotate(annotations);
        drop(self.writer);
        let (file, partial) = self.partial.keep()?;
        file.sync_all()?;
        fs::rename(partial, self.path)?;
        annotated?;
        Ok(file.metadata()?.len())
    }
}
