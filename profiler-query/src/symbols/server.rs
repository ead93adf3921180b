//! A debuginfod or Breakpad server, and the cache of what it has sent.

use super::{Wanted, Watcher};
use crate::Coverage;
use renderprof_daemon::{
    fleet::{Credentials, Endpoint, Failure, parse_url},
    names::native::{SymbolFolder, Symbols, breakpad_id},
};
use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

const MAX_FILE_BYTES: u64 = 16 << 30;
/// A file that has not been used for so long leaves the cache.
const SHELF_LIFE: Duration = Duration::from_hours(7 * 24);

pub struct Server {
    endpoint: Endpoint,
    /// It has a folder for each build id.
    cache: PathBuf,
    watcher: Watcher,
    is_down: bool,
}

/// The id inside the file counts, whatever it was asked for by.
fn symbols_in(folder: &Path, wanted: &Wanted<'_>) -> Option<Symbols> {
    SymbolFolder::index(folder).ok()?.symbols_of_build(&wanted.id.1, wanted.base)
}

impl Server {
    pub fn new(url: &str, cache: Option<&Path>, watcher: Watcher) -> io::Result<Self> {
        let endpoint = Endpoint::new(parse_url(url)?, &Credentials::default())?;
        let no_cache = || io::Error::other("a server needs a cache: set RENDERPROF_CACHE_DIR");
        let cache = cache.ok_or_else(no_cache)?.join("symbols");
        fs::create_dir_all(&cache).map_err(|cause| {
            io::Error::other(format!("cannot make the cache {}: {cause}", cache.display()))
        })?;
        for entry in cache.read_dir()?.flatten() {
            let age = entry.metadata()?.modified()?.elapsed().unwrap_or_default();
            if age > SHELF_LIFE {
                // Another command may have been quicker.
                _ = fs::remove_dir_all(entry.path());
            }
        }
        Ok(Self { endpoint, cache, watcher, is_down: false })
    }

    pub fn symbols(&mut self, wanted: &Wanted<'_>, coverage: &mut Coverage) -> Option<Symbols> {
        let folder = self.cache.join(wanted.id.0);
        if let Some(cached) = symbols_in(&folder, wanted) {
            // A cache that can't be written to is still of use.
            _ = File::open(&folder).and_then(|folder| folder.set_modified(SystemTime::now()));
            return Some(cached);
        } else if self.is_down {
            return None;
        }
        let (name, module) = (self.endpoint.name().to_owned(), wanted.module);
        let fetched = self.fetch(wanted).inspect_err(|cause| {
            coverage
                .note(format!("the symbol server {name} failed, and was asked no more: {cause}"));
        });
        self.is_down = fetched.is_err();
        let download = fetched.ok()??;
        let Some(symbols) = symbols_in(download.path(), wanted) else {
            coverage.note(format!(
                "what {name} sent for {module} is not used: it is damaged, or of another build"
            ));
            return None;
        };
        // What is there is damaged, or as good as this. Either way the names are at hand.
        _ = fs::remove_dir_all(&folder);
        _ = fs::rename(download.path(), &folder);
        Some(symbols)
    }

    /// A folder with the file, if the server has one.
    fn fetch(&self, wanted: &Wanted<'_>) -> anyhow::Result<Option<tempfile::TempDir>> {
        let (module, id) = (wanted.module, breakpad_id(&wanted.id.1).breakpad().to_string());
        let answer = match self.endpoint.get(&["buildid", wanted.id.0, "debuginfo"])? {
            // debuginfod refuses this path with 503, though it is well.
            None => match self.endpoint.get(&[module, &id, &format!("{module}.sym")]) {
                Err(Failure::Refused(_)) => None,
                answer => answer?,
            },
            found => found,
        };
        let Some((body, length)) = answer else { return Ok(None) };
        anyhow::ensure!(length <= Some(MAX_FILE_BYTES), "its file for {module} is over 16 GiB");
        let folder = tempfile::tempdir_in(&self.cache)?;
        let mut body = (self.watcher)(module, length, Box::new(body)).take(MAX_FILE_BYTES + 1);
        let copied = io::copy(&mut body, &mut File::create(folder.path().join("symbols"))?)?;
        anyhow::ensure!(copied <= MAX_FILE_BYTES, "its file for {module} is over 16 GiB");
        Ok(Some(folder))
    }
}
