//! The folder that `--jitdump` has V8 write into. It is private, since the files hold all that is
//! redacted, and it is removed when it is dropped.

use super::{caller::Caller, processes::descendants};
use renderprof_daemon::process::thread_names_in;
use renderprof_helper::own_link;
use std::{
    fs::{self, DirBuilder, File, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};
use tempfile::TempDir;

const PRIVATE: u32 = 0o700;
/// A browser takes over ten times as long from its start to its first script.
const POLL_INTERVAL: Duration = Duration::from_millis(5);
const LONGEST_LAUNCH: Duration = Duration::from_secs(60);
const BROWSERS_THREAD: &str = "Chrome_IOThread";

pub struct V8Folder {
    folder: TempDir,
    /// Gives the folders that hold its copies. It stops when the sender is dropped.
    watcher: Option<(Sender<()>, JoinHandle<Vec<File>>)>,
}

impl V8Folder {
    pub fn create(caller: Option<&Caller>) -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        let folder =
            builder.prefix("renderprof-").permissions(Permissions::from_mode(PRIVATE)).tempdir()?;
        caller.map(|caller| caller.give(folder.path())).transpose()?;
        let (path, caller, (stop, stopped)) =
            (folder.path().to_owned(), caller.cloned(), mpsc::channel());
        let watcher = thread::Builder::new().name("v8-folder".into()).spawn(move || {
            caller.iter().for_each(Caller::use_files_as_theirs);
            copy_into_private_tmp(&path, &stopped)
        })?;
        Ok(Self { folder, watcher: Some((stop, watcher)) })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// A snap has a `/tmp` of its own, which exists only once it has started. V8 crashes if its folder
/// is not there.
fn copy_into_private_tmp(path: &Path, stopped: &Receiver<()>) -> Vec<File> {
    let (deadline, mut parents) = (Instant::now() + LONGEST_LAUNCH, Vec::new());
    while Instant::now() < deadline
        && stopped.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout)
    {
        for pid in descendants(std::process::id()) {
            let threads = thread_names_in(Path::new("/proc"), pid);
            let inside = PathBuf::from(format!("/proc/{pid}/root{}", path.display()));
            if !inside.exists()
                && DirBuilder::new().recursive(true).mode(PRIVATE).create(&inside).is_ok()
            {
                parents.extend(inside.parent().and_then(|parent| File::open(parent).ok()));
            }
            // A launcher has set up its mounts before the browser runs.
            if threads.iter().any(|name| name == BROWSERS_THREAD) {
                return parents;
            }
        }
    }
    parents
}

impl Drop for V8Folder {
    fn drop(&mut self) {
        let Some(((stop, watcher), name)) = self.watcher.take().zip(self.path().file_name()) else {
            return;
        };
        drop(stop);
        for parent in watcher.join().unwrap_or_default() {
            // It is gone already if its /tmp was.
            let _ = fs::remove_dir_all(own_link(&parent).join(name));
        }
    }
}
