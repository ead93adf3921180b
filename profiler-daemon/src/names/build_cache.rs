//! What was worked out for a build of Chrome, kept on disk for the next run. It can all be
//! worked out again, so a file that is missing or damaged is no error.

use serde::{Serialize, de::DeserializeOwned};
use std::{
    cmp::Reverse,
    fs::{self, File, Metadata},
    io::{self, BufWriter, Read, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
    sync::LazyLock,
};

/// Tells this executable from all others. Another may work out other values, so it starts afresh.
static READER: LazyLock<Option<String>> =
    LazyLock::new(|| fs::metadata("/proc/self/exe").ok().as_ref().map(file_identity));
const ENDING: &str = ".build.json";
/// A build has five.
const MAX_FILES: usize = 80;
const MAX_FILE_BYTES: u64 = 16 << 20;

/// Any file can claim a build id, so this also says which file it was.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BuildKey(String);

impl BuildKey {
    pub fn new(build_id: &str, file: &Metadata) -> Self {
        Self(format!("{build_id}-{}", file_identity(file)))
    }
}

fn file_identity(file: &Metadata) -> String {
    format!("{:x}-{:x}-{}.{}", file.dev(), file.ino(), file.ctime(), file.ctime_nsec())
}

#[derive(Clone, Debug, Default)]
pub struct BuildCache {
    /// Without one, nothing is kept.
    pub folder: Option<PathBuf>,
}

impl BuildCache {
    /// While the process still has the rights. Returns its path, which has no links in it from now on.
    pub fn make_folder(&mut self) -> Option<&Path> {
        let folder = self.folder.as_mut()?;
        // If it fails, the first file that is to be stored says so.
        let _ = fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder);
        *folder = fs::canonicalize(&folder).ok().filter(|folder| folder.is_dir())?;
        Some(folder)
    }

    fn path(&self, key: &BuildKey, part: &str) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(format!("{}.{part}-{}{ENDING}", key.0, READER.as_ref()?)))
    }

    pub fn load<Value: DeserializeOwned>(&self, key: &BuildKey, part: &str) -> Option<Value> {
        let path = self.path(key, part)?;
        // Another user's file could give any name to any code.
        let is_ours = |file: &Metadata| file.uid() == rustix::process::geteuid().as_raw();
        fs::symlink_metadata(&path).ok().filter(|file| file.is_file() && is_ours(file))?;
        let mut json = Vec::new();
        File::open(path).ok()?.take(MAX_FILE_BYTES).read_to_end(&mut json).ok()?;
        serde_json::from_slice(&json).ok()
    }

    pub fn store(&self, key: &BuildKey, part: &str, value: &impl Serialize) {
        let Some((folder, path)) = self.folder.as_ref().zip(self.path(key, part)) else { return };
        let write = || -> io::Result<()> {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            let file = tempfile::NamedTempFile::new_in(folder)?;
            let mut writer = BufWriter::new(file.as_file().try_clone()?);
            serde_json::to_writer(&mut writer, value)?;
            writer.flush()?;
            file.persist(path)?;

            let mut files: Vec<_> = fs::read_dir(folder)?.flatten().collect();
            files.retain(|file| file.file_name().to_string_lossy().ends_with(ENDING));
            files.sort_by_cached_key(|file| {
                Reverse(file.metadata().and_then(|file| file.modified()).ok())
            });
            files.iter().skip(MAX_FILES).try_for_each(|file| fs::remove_file(file.path()))
        };
        if let Err(error) = write() {
            let folder = folder.display();
            tracing::warn!(
                "cannot write to {folder} ({error}), so each start will be slower; --cache-dir chooses another folder"
            );
        }
    }
}
