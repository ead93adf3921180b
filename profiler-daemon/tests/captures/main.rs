//! Replays a capture of each tested build through the whole pipeline. Needs no browser and no privileges.
#![cfg(test)]

mod capture;

use capture::Capture;
use prost::Message;
use renderprof_core::profile::{Category, FrameKind};
use std::{collections::BTreeSet, env, fs, path::Path, sync::Arc};

/// `builds.txt` lists those that are not Debian's.
fn tested_builds() -> BTreeSet<&'static str> {
    let listed = include_str!("../../../profiler-cli/tests/builds.txt")
        .lines()
        .filter(|it| !it.starts_with('#'));
    listed
        .filter_map(|line| line.split(' ').next())
        .chain(["debian", "debian-older", "debian-shell", "debian-shell-arm64"])
        .collect()
}

#[test]
fn each_build_gives_the_names_that_it_gave_live_and_v8s_places() {
    for build in tested_builds() {
        let path = |ending| {
            Path::new(env!("CARGO_MANIFEST_DIR"))
                .join(format!("tests/captures/builds/{build}.{ending}"))
        };
        let packed =
            fs::read(path("zst")).unwrap_or_else(|cause| panic!("no capture of {build}: {cause}"));
        let capture = Arc::new(Capture::decode(&*zstd::decode_all(&*packed).unwrap()).unwrap());
        let chunks = capture.replay();

        let samples = Vec::from_iter(
            chunks.iter().flat_map(|chunk| chunk.samples().map(move |it| (chunk, it))),
        );
        assert_eq!(
            samples.len(),
            capture.drains.iter().map(|it| it.records.len()).sum::<usize>(),
            "{build}"
        );
        let frames = || samples.iter().flat_map(|(chunk, sample)| chunk.stack(sample));
        let (named, unnamed) = (
            Vec::from_iter(frames().filter(|frame| frame.kind == FrameKind::Javascript)),
            frames().filter(|frame| frame.lacks_function_name()).count(),
        );
        let is_v8s = named.iter().filter(|it| {
            capture
                .v8s_functions
                .contains(&format!("{} {}:{}:{}", it.name, it.url, it.line, it.column))
        });
        let is_v8s = is_v8s.count();
        assert!(
            named.len() > 1000 && 100 * unnamed < named.len(),
            "{build}: {unnamed} of {}",
            named.len()
        );
        // V8's profiler samples too, and so misses a brief function now and then.
        assert!(100 * is_v8s >= 99 * named.len(), "{build}: {is_v8s} of {}", named.len());
        assert!(
            frames().any(|it| it.inlined) && frames().any(|it| it.kind == FrameKind::Handler),
            "{build}"
        );
        let mut of_scripts =
            samples.iter().filter(|(chunk, it)| chunk.category(it) == Category::Javascript);
        assert!(of_scripts.all(|(_, sample)| sample.thread.page == capture.origin), "{build}");

        if env::var_os("RENDERPROF_REWRITE_NAMES").is_some() {
            fs::write(path("txt"), capture::names(&chunks)).unwrap();
        }
        capture::assert_same_names(&chunks, &fs::read_to_string(path("txt")).unwrap(), build);
    }
}
