//! The importers, and what the commands then do with the samples.

use renderprof_core::{
    analysis::{
        Selection,
        processes::ProcessList,
        stalls::StallFinder,
        top::{Grouping, Top},
    },
    format::{
        columns::Columns,
        cpuprofile, firefox, flame, folded,
        import::{self, Contents},
        otlp, perf_script, pprof,
    },
    profile::{Chunk, Profile, Redactor},
};
use std::{
    io::{self, Cursor},
    time::Duration,
};

const TRACE: &[u8] = include_bytes!("../seeds/trace/events.json");
/// Some formats list samples one by one, which for more would only be slow.
const MAX_EXPORTED_SAMPLES: u64 = 1000;

fn read(bytes: &[u8], sink: &mut dyn FnMut(Chunk)) {
    let redactor = Redactor::with_key([1; 16]);
    match import::read(Box::new(Cursor::new(bytes.to_vec())), &redactor) {
        Ok(Contents::Whole(profile)) => profile.chunks(profile.frames(), sink),
        Ok(Contents::PerfScript(text)) => _ = perf_script::read(text, &redactor, sink),
        Ok(Contents::Recording(_)) | Err(_) => {}
    }
}

pub fn import(bytes: &[u8]) {
    analyse(|sink| read(bytes, sink));
}

pub fn analyse(source: impl FnOnce(&mut dyn FnMut(Chunk))) {
    let (mut profile, mut columns, all) =
        (Profile::default(), Columns::default(), Selection::default());
    let mut tops =
        [Grouping::Function, Grouping::Line, Grouping::Category, Grouping::Task].map(Top::new);
    let (mut stalls, mut samples) = (StallFinder::new(Duration::from_millis(1)), 0);
    let mut processes = ProcessList::new(&all);
    source(&mut |chunk| {
        samples += chunk.samples().map(|sample| sample.count).sum::<u64>();
        tops.iter_mut().for_each(|top| top.add(&chunk, &all));
        stalls.add(&chunk);
        processes.add(&chunk, true);
        columns.add(&chunk, &all);
        _ = profile.add(&chunk, chunk.samples());
    });
    stalls.open().for_each(|stall| _ = stall.cause());
    processes.finish(profile.span().end, |_| false);
    for top in &tops {
        assert_eq!(top.rows().iter().map(|(_, tally)| tally.own.samples).sum::<u64>(), samples);
    }
    if samples < MAX_EXPORTED_SAMPLES {
        profile.sort();
        columns.write(profile.span().start, &mut Vec::new());
        for write in [
            cpuprofile::write,
            firefox::write,
            folded::write,
            pprof::write,
            otlp::write,
            flame::write,
        ] {
            _ = write(&profile, &mut Vec::new());
        }
    }
}

fn example() -> Profile {
    let mut profile = Profile::default();
    read(TRACE, &mut |chunk| profile.add(&chunk, chunk.samples()).unwrap());
    profile
}

pub fn processed_firefox() -> Vec<Vec<u8>> {
    let mut bytes = Vec::new();
    firefox::write(&example(), &mut bytes).unwrap();
    vec![bytes]
}

pub fn pprof() -> Vec<Vec<u8>> {
    let (mut packed, mut plain) = (Vec::new(), Vec::new());
    pprof::write(&example(), &mut packed).unwrap();
    io::copy(&mut flate2::read::GzDecoder::new(&packed[..]), &mut plain).unwrap();
    vec![packed, plain]
}
