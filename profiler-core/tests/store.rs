//! The `.rprof` format.
#![cfg(test)]

use proptest::prelude::*;
use renderprof_core::{
    analysis::Selection,
    profile::{
        Category, Chunk, ChunkBuilder, Frame, FrameId, FrameKind, Measurement, Position, Process,
        SampleKind, Task, Thread, Tier, UnixNs,
    },
    store::{Damage, Error, Reader, Writer},
};
use std::{ops::ControlFlow, sync::Arc};

const SECOND: i64 = 1_000_000_000;

/// Each sample is a thread and a stack, of frames that no other second has.
fn chunk(second: i64, samples: &[(u32, Vec<u32>)], name_bytes: usize) -> Chunk {
    let frames: Vec<_> = (0..8)
        .map(|index| Frame {
            url: "https://a.test/\n".into(),
            redacted_hash: u64::MAX - index,
            tier: Some(Tier::Maglev),
            character_offset: (index % 2 == 0).then_some(0),
            inlined: index % 3 == 0,
            build_id: "0a1b".into(),
            address: index << 32,
            hint: "V8.Execute".into(),
            category: Some(Category::Layout),
            position: Some(Position { url: "b.js".into(), line: 3, column: 4 }),
            ..Frame::named(
                FrameKind::Javascript,
                &format!("f{second}-{index}{}", "x".repeat(name_bytes)),
            )
        })
        .map(Arc::new)
        .collect();
    let mut builder = ChunkBuilder::new(&frames);
    for (index, (tid, stack)) in samples.iter().enumerate() {
        let process = Arc::new(Process {
            pid: tid / 2,
            labels: [("a".into(), "b".into())].into(),
            ..Process::default()
        });
        let thread = builder.thread(Thread {
            process,
            tid: *tid,
            name: "main".into(),
            page: format!("https://{tid}.test"),
        });
        let stack: Vec<_> = stack.iter().copied().map(FrameId).collect();
        let task = Task { kind: "timer".into(), posted_from: "a.cc".into(), interface: "A".into() };
        let measurement = Measurement {
            kind: SampleKind::ALL[tid.saturating_sub(1) as usize],
            task: (index % 2 == 1).then(|| task.into()),
            task_id: (index as u64) << 40,
            category: (index % 3 == 1).then_some(Category::Paint),
            ..Measurement::running(
                UnixNs(second * SECOND + 1000 * index as i64),
                5 + (u64::from(*tid) << 40),
            )
        };
        builder.push_measured(measurement, thread, &stack).unwrap();
    }
    builder.finish(UnixNs(second * SECOND)..UnixNs((second + 1) * SECOND), 2)
}

fn contents(chunks: &[Chunk]) -> Vec<String> {
    let describe = |chunk: &Chunk| {
        let samples = chunk.samples_and_waits().map(|sample| {
            (sample.measurement, sample.thread, chunk.stack(&sample).collect::<Vec<_>>())
        });
        format!("{:?} {} {:?}", chunk.span, chunk.lost, samples.collect::<Vec<_>>())
    };
    chunks.iter().map(describe).collect()
}

fn write(chunks: &[Chunk]) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut writer = Writer::create(file.path()).unwrap();
    chunks.iter().for_each(|chunk| _ = writer.append(chunk).unwrap());
    writer.finish(&Default::default()).unwrap();
    std::fs::read(&file).unwrap()
}

fn read(file: &[u8]) -> Result<(Vec<Chunk>, Damage), Error> {
    read_from(&Reader::from_bytes(file)?)
}

fn read_from(reader: &Reader) -> Result<(Vec<Chunk>, Damage), Error> {
    let mut chunks = Vec::new();
    let damage = reader.read(&Selection::default(), &mut |chunk| {
        chunks.push(chunk);
        ControlFlow::Continue(())
    })?;
    Ok((chunks, damage))
}

fn example(seconds: i64) -> Vec<Chunk> {
    (0..seconds).map(|second| chunk(second, &[(1, vec![0, 1, 2]), (1, vec![3, 1, 2])], 0)).collect()
}

fn altered(sql: &str) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, write(&example(3))).unwrap();
    rusqlite::Connection::open(&file).unwrap().execute_batch(sql).unwrap();
    std::fs::read(&file).unwrap()
}

#[test]
fn frames_keep_their_names_after_the_writer_forgets_its_table() {
    let chunks: Vec<_> =
        (0..4).map(|second| chunk(second, &[(1, (0..8).collect())], 1 << 20)).collect();
    assert!(contents(&read(&write(&chunks)).unwrap().0) == contents(&chunks));
}

#[test]
fn a_newer_version_and_other_databases_are_refused() {
    assert!(matches!(
        read(&altered("PRAGMA user_version = 3")),
        Err(Error::Newer { found: 3, .. })
    ));
    assert!(matches!(read(&altered("PRAGMA application_id = 0")), Err(Error::Foreign)));
    let endless = "DROP TABLE frames; CREATE VIEW frames AS
        WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i FROM n) SELECT i AS first_id, i AS frames FROM n";
    assert!(read(&altered(endless)).is_err());
}

#[test]
fn a_damaged_chunk_counts_as_lost_and_the_rest_is_read() {
    let (chunks, damage) =
        read(&altered("UPDATE chunks SET stacks = x'00' WHERE sequence = 2")).unwrap();
    assert_eq!(damage, Damage { chunks: 1, ..Damage::default() });
    let counts: Vec<_> = chunks.iter().map(|chunk| (chunk.samples().len(), chunk.lost)).collect();
    assert_eq!(counts, [(2, 2), (0, 4), (2, 2)]);
}

#[test]
fn a_small_blob_of_very_many_frames_is_damage() {
    let blob = zstd::encode_all(format!("[{}{{}}]", "{},".repeat(100_000)).as_bytes(), 1).unwrap();
    let hex: String = blob.iter().map(|byte| format!("{byte:02x}")).collect();
    let (_, damage) = read(&altered(&format!("INSERT INTO frames VALUES (99, x'{hex}')"))).unwrap();
    assert_eq!(damage, Damage { frame_blobs: 1, ..Damage::default() });
}

#[test]
fn a_file_that_is_cut_short_gives_its_start_and_says_so() {
    let (written, file) = (example(200), write(&example(200)));
    let (chunks, damage) = read(&file[..file.len() / 2]).unwrap();
    assert!(damage.rest_unreadable);
    assert_eq!(contents(&chunks[..50]), contents(&written[..50]));
}

#[test]
fn wherever_a_file_is_cut_it_gives_the_seconds_before_the_cut() {
    let stack = |seed: u64| {
        (0..20).map(move |step| {
            (seed.pow(2).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (3 * step) & 7) as u32
        })
    };
    // Few and large seconds, and so many that the tables get a third level of pages.
    for (seconds, samples) in [(3, 750), (6, 500), (250, 40)] {
        let samples = Vec::from_iter((0..samples).map(|seed| (1, stack(seed).collect())));
        let written = Vec::from_iter((0..seconds).map(|second| chunk(second, &samples, 0)));
        let (whole, file) = (write(&written), tempfile::NamedTempFile::new().unwrap());
        let (first_bytes, expected) = (write(&[]).len(), contents(&written));
        for percent in (5..100).step_by(10) {
            std::fs::write(
                &file,
                &whole[..first_bytes + (whole.len() - first_bytes) * percent / 100],
            )
            .unwrap();
            let (chunks, damage) = read_from(&Reader::open(file.path()).unwrap()).unwrap();
            let intact =
                contents(&chunks).iter().zip(&expected).take_while(|(read, it)| read == it).count();
            let due = written.len() * percent / 100;
            assert!(
                damage.rest_unreadable && intact + 1 + due / 20 >= due,
                "{intact} of {seconds} at {percent}%"
            );
            assert!(intact > 0 || percent < 50, "none of {seconds} at {percent}%");
        }
    }
}

#[test]
fn a_finished_recording_has_only_real_rows() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, write(&example(3))).unwrap();
    let query =
        "SELECT group_concat(sequence) || ' ' || (SELECT min(first_id) FROM frames) FROM chunks";
    let rows = rusqlite::Connection::open(&file).unwrap().query_row(query, [], |row| row.get(0));
    assert_eq!(rows, Ok("1,2,3 0".to_owned()));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn what_is_written_is_read(samples in prop::collection::vec((0..4_u32, prop::collection::vec(0..3_u32, 0..6)), 0..20)) {
        let chunks = [chunk(-1, &samples, 0), chunk(7, &samples, 0), chunk(7, &samples, 0)];
        prop_assert_eq!(contents(&read(&write(&chunks)).unwrap().0), contents(&chunks));
    }

    #[test]
    fn a_changed_byte_never_invents_a_name(place: prop::sample::Index, byte: u8, cut_pages in 0..3_usize) {
        let mut file = write(&example(8));
        file.truncate(file.len() - 1024 * cut_pages);
        *place.get_mut(&mut file) = byte;
        for chunk in read(&file).map_or(Vec::new(), |(chunks, _)| chunks) {
            let real: Vec<_> = example(8).iter().flat_map(|chunk| chunk.frames().to_vec()).collect();
            prop_assert!(chunk.frames().iter().all(|frame| real.contains(frame) || frame.kind == FrameKind::Unknown));
        }
    }
}

#[test]
fn a_slice_packs_the_frames_of_several_seconds_together_and_a_follower_misses_none() {
    let folder = tempfile::TempDir::new().unwrap();
    let path = folder.path().join("slice");
    let mut writer = Writer::create_slice(&path, UnixNs(0)).unwrap();
    let (mut followed, mut damage) = (Vec::new(), Damage::default());
    for second in 0..60 {
        // Every other second has no new frame.
        writer.append(&chunk(second / 2, &[(1, (0..8).collect())], 0)).unwrap();
        if second % 5 != 0 {
            Reader::open_slice(&path).unwrap().more_frames(&mut followed, &mut damage).unwrap();
            assert_eq!(Some(&*followed), writer.frames());
        }
    }
    let whole = Reader::open_slice(&path).unwrap().frames(&mut damage).unwrap();
    assert_eq!((whole.len(), &whole, damage), (240, &followed, Damage::default()));
    let database = rusqlite::Connection::open(&path).unwrap();
    let blobs = database.query_row("SELECT count(*) FROM frames", [], |row| row.get::<_, u32>(0));
    assert_eq!(blobs.unwrap(), 4);
}
