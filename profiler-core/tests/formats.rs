//! The importers on damaged files, and V8's log.
#![cfg(test)]

use proptest::{prelude::*, sample::Index, test_runner::RngSeed};
use renderprof_core::{
    format::{
        cpuprofile,
        deopt_log::DeoptLog,
        firefox, flame, folded,
        import::{self, Contents},
        pprof,
    },
    profile::{Profile, Redactor},
};
use std::io::{Cursor, Read};

const GECKO: &str = r#"{"meta":{"interval":1,"startTime":5},"threads":[{"name":"GeckoMain","stringTable":["a (b:1:2)","m"],
"samples":{"schema":{"stack":0,"time":1},"data":[[0,1],[1,2],[null,9]]},"frameTable":{"schema":{"location":0},"data":[[0],[1]]},
"stackTable":{"schema":{"prefix":0,"frame":1},"data":[[null,0],[0,1]]},
"markers":{"schema":{"name":0,"time":1,"data":2},"data":[[1,1,{"interval":"start"}],[1,2,{"interval":"end"}]]}}]}"#;
const TRACE: &str = r#"[{"name":"ProfileChunk","pid":1,"id":1,"ts":5,"args":{"data":{"timeDeltas":[9e17,-1],"cpuProfile":
{"samples":[1,2],"nodes":[{"id":1,"callFrame":{"url":"a"}},{"id":2,"parent":1,"callFrame":{"lineNumber":4294967295}}]}}}}]"#;

fn read(bytes: Vec<u8>) -> Option<Profile> {
    match import::read(Box::new(Cursor::new(bytes)), &Redactor::with_key([1; 16])).ok()? {
        Contents::Whole(profile) => Some(*profile),
        _ => None,
    }
}

/// A format that refuses the profile gives an empty file.
fn export(profile: &Profile) -> Vec<Vec<u8>> {
    let writers = [cpuprofile::write, firefox::write, folded::write, pprof::write, flame::write];
    let mut files = writers.map(|write: fn(&Profile, &mut Vec<u8>) -> _| {
        let mut bytes = Vec::new();
        write(profile, &mut bytes).map(|()| bytes).unwrap_or_default()
    });
    let packed = std::mem::take(&mut files[3]);
    flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut files[3]).unwrap();
    files.into()
}

fn config() -> ProptestConfig {
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    ProptestConfig { cases: 20 * config.cases, ..config }
}

#[test]
fn no_damage_makes_an_importer_or_an_exporter_panic() {
    let mut files = export(&read(GECKO.into()).unwrap());
    files.splice(4.., [GECKO.into(), TRACE.into()]);
    assert!(
        files
            .iter()
            .all(|file| read(file.clone()).is_some_and(|profile| profile.samples().len() > 1))
    );
    let piece = prop::sample::select(vec![
        "", "0", "1", "9", "-", "e30", "99999", "null", ";", "é", "\0", "\x7f",
    ]);
    proptest!(config(), |(mut file in prop::sample::select(files), edits in prop::collection::vec((any::<Index>(), piece, 0..2_usize), 1..4))| {
        for (place, piece, removed) in edits {
            let place = place.index(file.len());
            file.splice(place..place + removed, piece.bytes());
        }
        if let Some(profile) = read(file) {
            let (mut samples, counts) = (0, profile.samples().iter().map(|sample| sample.count));
            profile.chunks(profile.frames(), &mut |chunk| samples += chunk.samples().map(|sample| sample.count).sum::<u64>());
            prop_assert_eq!(samples, counts.sum::<u64>());
            // Listing a million samples one by one would only be slow.
            if samples < 1000 {
                export(&profile);
            }
        }
    });
}

const LOG: &str = r"v8-version,15,6,75,113,0
code-creation,JS,12,1,0x5000,296,outer https://a.test/a.js?q=1\x2C2:2:15,0x100000040,+'
code-creation,JS,12,1,0x5000,296,gr\xf6\xdfe\u6f22 https://a.test/a.js?q=1\x2C2:9:1,0x200000040,*
code-creation,JS,10,1,0x7000,8,huge https://a.test/a.js:20:1,0x100000080,~
code-creation,JS,10,1,0x7100,8,t https://a.test/a.js:30:1,0x100000090,~
code-creation,JS,10,1,0x7200,8,t https://a.test/a.js:31:1,0x1000000a0,~
code-deopt,2,384,0x5000,0,29,deopt-eager,<https://a.test/b.js:50:30> inlined at <https://a.test/a.js?q=1\x2C2:3:10>,wrong map
code-deopt,2,384,0x5000,-1,29,deopt-eager,<https://a.test/a.js?q=1\x2C2:9:7>,not a Smi
code-deopt,2,384,0x5000,-1,29,deopt-eager,<https://a.test/a.js?q=1\x2C2:9:7>,exit from OSR'd inner loop
code-deopt,2,384,0x6000,-1,29,deopt-eager,<https://a.test/a.js:9:7>,wrong map
code-disable-optimization,huge,Function is too big to be optimized
code-disable-optimization,t,Optimization is always disabled";

#[test]
fn v8s_log_ties_each_event_to_one_function_or_to_none() {
    let mut log = DeoptLog::new(Redactor::with_key([1; 16]));
    assert!(LOG.lines().all(|line| log.add(line)) && !log.add("<html>, with a comma"));
    let found = log
        .deopts()
        .into_iter()
        .map(|it| format!("{} {}: {}", it.function.name, it.function.location(), it.summary()));
    let expected = [
        "outer https://a.test/a.js:2:15: wrong map",
        "größe漢 https://a.test/a.js:9:1: not a Smi",
        "huge https://a.test/a.js:20:1: not optimized: Function is too big to be optimized",
    ];
    assert_eq!((Vec::from_iter(found), log.unmatched), (expected.map(String::from).into(), 2));

    proptest!(config(), |(place: Index, piece in r"[\\xu,<>:é0-9]{0,4}")| {
        let mut text = LOG.to_owned();
        text.insert_str(place.index(LOG.len()), &piece);
        let mut log = DeoptLog::new(Redactor::keep_everything());
        text.lines().for_each(|line| _ = log.add(line));
        prop_assert!(log.deopts().len() <= 4);
    });
}
