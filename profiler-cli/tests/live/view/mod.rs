//! The web view of real samples. The checks are Playwright's, in `tests/view`.

mod flawed;
mod operator;

use crate::{
    Recording,
    support::{browser, daemon::Daemon, renderprof, repository, succeed, text, web},
};
use renderprof_core::profile::{Chunk, ChunkBuilder};
use renderprof_daemon::{
    clock::Clock,
    history::{History, Limits, Recorder},
};
use std::{path::Path, process::Command, sync::Arc, time::Duration};
use tempfile::TempDir;

pub fn check(script: &str, variables: &[(&str, &str)]) {
    let mut node = Command::new("node");
    node.arg("--test-reporter=spec").arg(repository().join("profiler-cli/tests/view").join(script));
    let output = node
        .env("RENDERPROF", renderprof().get_program())
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}{}", text(&output.stdout), text(&output.stderr));
}

/// Repeats the chunks from 12 minutes ago, until they are more than the view takes as samples.
fn fill_history(folder: &Path, chunks: &[Chunk]) {
    let second = Duration::from_secs(1);
    let mut now = Clock::SYSTEM.wall_time().floor(second).minus(Duration::from_mins(12));
    let mut recorder = Recorder::new(
        Arc::new(History::open(folder, Limits::default(), Clock::SYSTEM).unwrap()),
        now,
    );
    let mut samples = 0;
    for chunk in chunks.iter().cycle().take(600) {
        let mut builder = ChunkBuilder::new(chunk.frames());
        let threads =
            Vec::from_iter(chunk.threads().iter().map(|thread| builder.thread(thread.clone())));
        for sample in chunk.samples() {
            let time = now.plus(sample.time.since(chunk.span.start.floor(second)));
            // Two halves, so that fewer seconds are needed.
            for _ in 0..2 {
                builder
                    .push(
                        time,
                        sample.duration_ns / 2,
                        threads[sample.thread_id.0 as usize],
                        sample.stack,
                    )
                    .unwrap();
            }
        }
        samples += 2 * chunk.samples().len();
        recorder.add(&builder.finish(now..now.plus(second), 0));
        now = now.plus(second);
        if samples > 350_000 {
            break;
        }
    }
    recorder.close(None);
}

fn record() -> Recording {
    // All else stays in the interpreter.
    let flags =
        [browser::BOTH, "--turbo-filter=light --maglev-filter=light --no-sparkplug"].join(" ");
    Recording::of(&["--duration", "6s"], |folder| {
        browser::with_flags(browser::SHELL, &flags, folder, &web::url("freeze.html"))
    })
}

#[test]
fn a_planted_freeze_is_found_in_a_file_and_in_a_daemons_history() {
    let recording = record();
    check("file.mjs", &[("RECORDING", recording.path.to_str().unwrap())]);

    let folder = TempDir::new().unwrap();
    fill_history(&folder.path().join("data/history"), &recording.chunks());
    let daemon = Daemon::start_in(folder, "", &[]);
    for action in ["start", "stop"] {
        succeed(&mut daemon.client(&["profile", action, "<b>deploy</b>"]));
    }
    check("daemon.mjs", &[("SERVER", &daemon.address)]);
}

#[test]
fn every_view_is_a_link_and_shows_its_filters() {
    check("links.mjs", &[("RECORDING", record().path.to_str().unwrap())]);
}

#[test]
fn firefox_shows_every_screen() {
    check("firefox.mjs", &[("RECORDING", record().path.to_str().unwrap())]);
}
