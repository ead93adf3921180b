//! The file being recorded. It takes its name only when it is finished, so that a failed run
//! leaves an earlier recording as it was.

use super::caller::Caller;
use anyhow::ensure;
use renderprof_core::store::Writer;
use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{self, Path, PathBuf},
};
use tempfile::NamedTempFile;

/// It is removed when this is dropped, unless it has been kept.
pub struct PartialFile {
    pub file: NamedTempFile,
    final_path: PathBuf,
}

impl PartialFile {
    pub fn create(path: &Path, caller: Option<&Caller>) -> anyhow::Result<Self> {
        ensure!(path != Path::new("-"), "a recording can't go to standard output");
        ensure!(
            fs::metadata(path).ok().is_none_or(|existing| existing.is_file()),
            "it is not a regular file"
        );
        let final_path = path::absolute(path)?;
        let folder = final_path.parent().unwrap_or(&final_path);
        ensure!(folder.is_dir(), "there is no folder {}", folder.display());
        let file = tempfile::Builder::new()
            .prefix("partial-")
            .suffix(".rprof")
            .permissions(fs::Permissions::from_mode(0o644))
            .tempfile_in(folder)?;
        caller.map(|caller| caller.give(file.path())).transpose()?;
        Ok(Self { file, final_path })
    }

    /// Gives it its name, and returns its size.
    pub fn finish(&self) -> anyhow::Result<u64> {
        self.file.as_file().sync_all()?;
        fs::rename(&self.file, &self.final_path)?;
        Ok(self.file.as_file().metadata()?.len())
    }
}

pub fn writer(partial: &Path, frequency: u32) -> anyhow::Result<Writer> {
    let mut writer = Writer::create(partial)?;
    writer.set_meta("writer", crate::output::file::WRITER)?;
    writer.set_meta("frequency_hz", &frequency.to_string())?;
    writer.set_meta("boot_id", fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim())?;
    Ok(writer)
}
