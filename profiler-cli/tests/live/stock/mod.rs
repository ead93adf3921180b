//! A stock browser: sandboxed, not root's, with no flags, as Debian ships it.

mod brief;
mod capture;
pub mod names;
pub mod oracle;
mod pages;

use crate::{
    Recording,
    support::{process::Running, renderprof, stock::Stock},
};
use renderprof_core::profile::{Chunk, Frame, FrameKind};
use std::ffi::OsString;
use tempfile::TempDir;

/// The start of a command line for `record` into this folder, with an empty cache.
pub fn record_line(folder: &TempDir) -> Vec<OsString> {
    let (cache, file) = (folder.path().join("cache"), folder.path().join("test.rprof"));
    let program = renderprof().get_program().into();
    vec![program, "record".into(), "--cache-dir".into(), cache.into(), "-o".into(), file.into()]
}

impl Recording {
    /// Attaches to a browser that is running, for as long as `work` takes.
    pub fn during(browser: &mut Stock, options: &[&str], work: impl FnOnce(&mut Stock)) -> Self {
        Self::during_in(TempDir::new().unwrap(), browser, options, work)
    }

    pub fn during_in(
        folder: TempDir,
        browser: &mut Stock,
        options: &[&str],
        work: impl FnOnce(&mut Stock),
    ) -> Self {
        let mut command = renderprof();
        command.args(&record_line(&folder)[1..]).args(options);
        let mut record =
            Running::start(command.args(["--pid", &browser.process.pid().to_string()]));
        record.wait_for_log("recording");
        work(browser);
        record.interrupt();
        Self { path: folder.path().join("test.rprof"), log: record.log(), _folder: folder }
    }
}

/// The share of JavaScript frames that have their function's name, in percent, and their number.
pub fn named_frames<'a>(frames: impl Iterator<Item = &'a Frame>) -> (f64, u32) {
    let (mut named, mut all) = (0, 0);
    for frame in frames {
        named += u32::from(frame.kind == FrameKind::Javascript);
        all += u32::from(frame.kind == FrameKind::Javascript || frame.lacks_function_name());
    }
    (100.0 * f64::from(named) / f64::from(all), all)
}

/// The stacks of one page's main thread.
pub fn main_stacks<'a>(
    chunks: &'a [Chunk],
    origin: &'a str,
) -> impl Iterator<Item = Vec<&'a Frame>> {
    chunks.iter().flat_map(move |chunk| {
        let samples = chunk
            .samples()
            .filter(move |sample| sample.thread.page == origin && sample.thread.is_main());
        samples.map(|sample| chunk.stack(&sample).collect())
    })
}
