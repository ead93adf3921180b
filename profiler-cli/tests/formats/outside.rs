//! Other projects' files, with the values that were counted in them. See `docs/development.md`.

use crate::Desk;
use std::{env, os::unix::fs::symlink};

fn desk() -> Desk {
    let (desk, folder) = (Desk::new(), env::var_os("RENDERPROF_OUTSIDE_FILES"));
    symlink(folder.expect("RENDERPROF_OUTSIDE_FILES is not set"), desk.path("outside")).unwrap();
    desk
}

#[test]
#[ignore = "needs other projects' files"]
fn cpuprofiles() {
    for (file, samples, function, own) in [
        ("chrome65-simple", 29, "d", 28),
        ("node10-example", 29, "d", 28),
        ("hello", 150, "compileForInternalLoader", 40),
    ] {
        let rows = desk().own(&format!("outside/cpuprofile/{file}.cpuprofile"));
        assert_eq!((rows.values().sum(), rows[function]), (samples, own), "{file}");
    }
}

#[test]
#[ignore = "needs other projects' files"]
fn gecko_profiles() {
    let desk = desk();
    for file in ["gecko-1", "gecko-2"] {
        let samples = |marker| {
            desk.ask(&format!("top outside/gecko/{file}.json --marker {marker}"))["samples"].clone()
        };
        assert_eq!(["Reflow", "Rasterize", "MinorGC"].map(samples), [5, 2, 0]);
        assert_eq!(
            Vec::from_iter(
                desk.own(&format!("outside/gecko/{file}.json --by thread")).into_values()
            ),
            [7; 3]
        );
    }
    assert_eq!(desk.own("outside/gecko/firefox63-simple.json").values().sum::<u64>(), 39);
    // Its nine records are four pairs and an instant.
    desk.run("export outside/gecko/firefox63-simple.json --format firefox -o out");
    let profile: serde_json::Value = serde_json::from_str(&desk.text("out")).unwrap();
    assert_eq!(profile["threads"][0]["markers"]["length"], 5);
}

#[test]
#[ignore = "needs other projects' files"]
fn perf_script_text_is_not_taken_for_folded_stacks() {
    for (file, samples) in
        [("perf-js-stacks-01", 2), ("system-wide.linux-perf", 556), ("sourcepawn-jitdump", 1)]
    {
        assert_eq!(desk().ask(&format!("top outside/perf-script/{file}.txt"))["samples"], samples);
    }
}
