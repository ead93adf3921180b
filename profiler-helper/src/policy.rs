//! Which processes the helper opens. It is settled before the daemon has read anything hostile.

use crate::{ProcessId, Refusal, process::Process};
use renderprof_ebpf::MIN_CHROME_CODE_BYTES;
use std::{
    collections::{HashMap, HashSet},
    fs::File,
    os::unix::fs::{FileExt, MetadataExt},
    path::Path,
    time::{Duration, Instant},
};

/// A thread name from Chromium's content layer, which every browser, headless shell, Electron
/// app and CEF library has, whatever it is called.
pub const CHROME_MARK: &[u8] = b"Chrome_ChildIOThread";

const MAX_LARGE_FILES: usize = 8;
/// Debug information may follow, but a build's constants lie well within this.
const MAX_SEARCHED_BYTES: u64 = 1 << 30;
/// Holes, and files that were only touched, cost their user nothing to make. So only this much of them
/// is searched for a user in a round, and nobody can keep the helper busy for free.
const MAX_WASTED_BYTES: u64 = 1 << 30;
const ROUND: Duration = Duration::from_secs(30);
const BLOCK_BYTES: usize = 64 << 10;
const MAX_GENERATIONS: usize = 256;
/// For each of the caches, which then start afresh.
const MAX_REMEMBERED: usize = 4096;

#[derive(Clone, Debug)]
pub struct Policy {
    pub admits: Admission,
    pub frees_v8_files: bool,
}

#[derive(Clone, Debug)]
pub enum Admission {
    /// Every process that has Chrome's code mapped, or whose executable has one of these file names.
    /// A process can pass itself off as either, but that exposes only itself.
    Chrome {
        also: Vec<String>,
    },
    Descendants {
        of: ProcessId,
        and_itself: bool,
    },
}

/// Applies an [`Admission`].
#[derive(Default)]
pub struct Gate {
    /// By its device and inode, a file's time of change and whether it had the mark then.
    marked_files: HashMap<(u64, u64), ((i64, i64), bool)>,
    /// By user, in this round.
    wasted_bytes: HashMap<u32, u64>,
    round_start: Option<Instant>,
    /// A process stays a descendant when its parent ends. Each is a pid with its start.
    descendants: HashSet<(u32, Duration)>,
    /// Each is a pid with its start, and its executable's device and inode.
    admitted: HashSet<(u32, Duration, u64, u64)>,
}

impl Gate {
    pub fn admit(
        &mut self,
        process: &Process,
        admission: &Admission,
        proc_root: &Path,
    ) -> Result<(), Refusal> {
        let is_admitted = match admission {
            Admission::Chrome { also } => {
                !also.is_empty() && process.executable_name().is_some_and(|it| also.contains(&it))
                    || self.is_chrome(process)?
            }
            Admission::Descendants { of, and_itself } => {
                (*and_itself || process.pid != of.pid) && self.descends(process, *of, proc_root)
            }
        };
        is_admitted.then_some(()).ok_or(Refusal::NotAdmitted)
    }

    /// For requests that come often. Reading a browser's maps takes a millisecond, so a process stays
    /// admitted to these for as long as it runs the same executable.
    pub fn admit_again(
        &mut self,
        process: &Process,
        admission: &Admission,
        proc_root: &Path,
    ) -> Result<(), Refusal> {
        let executable = std::fs::metadata(process.path("exe"))?;
        let key = (process.pid, process.started, executable.dev(), executable.ino());
        if !self.admitted.contains(&key) {
            self.admit(process, admission, proc_root)?;
            if self.admitted.len() >= MAX_REMEMBERED {
                self.admitted.clear();
            }
            self.admitted.insert(key);
        }
        Ok(())
    }

    fn is_chrome(&mut self, process: &Process) -> Result<bool, Refusal> {
        let large = process.mapped_files()?.filter(|code| {
            code.range.end.saturating_sub(code.range.start) >= MIN_CHROME_CODE_BYTES
        });
        let mut verdict = Ok(false);
        for file in large.take(MAX_LARGE_FILES).filter_map(|code| process.open_mapped(&code)) {
            match self.is_marked(&file, process) {
                Ok(true) => return Ok(true),
                Ok(false) => {}
                refused => verdict = refused,
            }
        }
        verdict
    }

    fn is_marked(&mut self, file: &File, process: &Process) -> Result<bool, Refusal> {
        let found = file.metadata()?;
        let (key, changed) = ((found.dev(), found.ino()), (found.ctime(), found.ctime_nsec()));
        let is_repeat = match self.marked_files.get(&key) {
            Some((time, is_marked)) if *time == changed => return Ok(*is_marked),
            known => known.is_some(),
        };
        if self.round_start.is_none_or(|start| start.elapsed() > ROUND) {
            (self.round_start, self.wasted_bytes) = (Some(Instant::now()), HashMap::new());
        }
        let wasted = self.wasted_bytes.entry(process.status()?.ruid).or_default();
        let is_marked = search(file, found.len(), is_repeat, wasted)?;
        if self.marked_files.len() >= MAX_REMEMBERED {
            self.marked_files.clear();
        }
        self.marked_files.insert(key, (changed, is_marked));
        Ok(is_marked)
    }

    fn descends(&mut self, process: &Process, root: ProcessId, proc_root: &Path) -> bool {
        let (mut line, mut parent) = (vec![(process.pid, process.started)], process.parent);
        while let Some(&(pid, started)) = line.last().filter(|_| line.len() <= MAX_GENERATIONS) {
            if pid == root.pid && started <= root.seen || self.descendants.contains(&(pid, started))
            {
                if self.descendants.len() >= MAX_REMEMBERED {
                    self.descendants.clear();
                }
                self.descendants.extend(line);
                return true;
            }
            // A parent is never younger than its child.
            let Ok(next) = Process::open(proc_root, ProcessId { pid: parent, seen: started })
            else {
                break;
            };
            line.push((next.pid, next.started));
            parent = next.parent;
        }
        false
    }
}

/// Whether the file has Chrome's mark.
fn search(file: &File, bytes: u64, is_repeat: bool, wasted: &mut u64) -> Result<bool, Refusal> {
    let hole = vec![0; BLOCK_BYTES + CHROME_MARK.len()];
    let mut block = hole.clone();
    for start in (0..bytes.min(MAX_SEARCHED_BYTES)).step_by(BLOCK_BYTES) {
        let length = file.read_at(&mut block, start).unwrap_or(0);
        if is_repeat || block == hole {
            *wasted += BLOCK_BYTES as u64;
            if *wasted > MAX_WASTED_BYTES {
                return Err(Refusal::TooOften);
            }
        }
        if memchr::memmem::find(&block[..length], CHROME_MARK).is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}
