//! Identity, refused files, lost samples and the clock.

use crate::{
    host::{Host, PARENT, PID, UNNAMED, next_file_tick},
    records::append,
};
use renderprof_daemon::{
    capture::Backlog,
    clock::Clock,
    event::{Batch, Change, Event, Labelling},
    process::{FileId, LiveHost, Mapping, Policy, ProcDir, Scope, SharedHost},
};
use rustix::fs::{CWD, FileType, Mode, mknodat};
use std::{
    collections::BTreeSet,
    fs,
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, symlink},
    },
    process::{Command, Stdio},
    sync::Arc,
    time::Duration,
};

const LINE: &str = "1000 10 JS:*old a.js:1:1\n";

#[test]
fn exec_and_a_reused_pid_begin_a_life_with_no_old_names() {
    for change in [Change::Executed, Change::Forked { parent: PARENT }] {
        let mut host = Host::new();
        append(&host.map(PID), LINE);
        host.sample(0x1000);
        host.drain();
        next_file_tick();
        host.start(PID, change, Duration::ZERO);
        host.sample(0x1000);
        assert_eq!(host.leaf_names(), ["old", UNNAMED]);
        let threads = host.chunks.iter().flat_map(|chunk| chunk.threads());
        assert_eq!(
            threads.map(|thread| thread.process.identity()).collect::<BTreeSet<_>>().len(),
            2
        );
    }
}

#[test]
fn a_process_gets_an_earlier_ones_frame_only_from_the_same_file_by_the_same_name() {
    const START: u64 = 1 << 40;
    let (mut host, folder) = (Host::new(), tempfile::tempdir().unwrap());
    let path = |name: &str| folder.path().join(name);
    fs::write(path("a.so"), "").unwrap();
    fs::hard_link(path("a.so"), path("b.so")).unwrap();
    let steps = [("a.so", "old"), ("a.so", "old"), ("b.so", "old"), ("a.so", "new")];
    for (pid, (name, function)) in (PID + 1..).zip(steps) {
        fs::write(path("code.c"), format!("void {function}(void) {{}}")).unwrap();
        let options = ["-shared", "-nostdlib", "-Wl,-Ttext=0x1000", "code.c"];
        assert!(Command::new("cc").current_dir(&folder).args(options).status().unwrap().success());
        let code = fs::read(path("a.out")).unwrap();
        if code != fs::read(path(name)).unwrap() {
            next_file_tick();
            fs::write(path(name), code).unwrap();
        }
        let (file, path) = (path(name).metadata().unwrap(), path(name));
        let id = FileId { device: file.dev(), inode: file.ino() };
        let mapping = Mapping::new(START..START + 0x1000, 0x1000, id, path.as_os_str().as_bytes());
        host.start(pid, Change::Forked { parent: PARENT }, Duration::ZERO);
        let (time, change) = (host.now(), Change::Mapped(Box::new(mapping)));
        host.batch.events.push(Event::Process { time, pid, change });
        host.sample_at(host.now(), pid, &[START]);
        host.drain();
    }
    let stacks = host.finish();
    assert_eq!(Vec::from_iter(stacks.iter().map(|it| (&*it[0].module, &*it[0].name))), steps);
}

#[test]
fn a_command_line_that_is_being_rewritten_is_read_again() {
    for wiped in ["\0", "\0\0\0\0.", "\0\0\0\0-old --end\0"] {
        let mut host = Host::new();
        host.start(PID, Change::Forked { parent: PARENT }, Duration::ZERO);
        host.set_command_line(PID, wiped);
        host.drain();
        host.set_command_line(PID, "node --perf-basic-prof\0");
        host.drain();
        host.sample(0x1000);
        host.finish();
        assert_eq!(host.report.diagnoses[0].code, "no-files", "{wiped:?}");
    }
}

#[test]
fn a_map_that_is_not_the_processs_own_plain_file_is_refused_with_the_reason() {
    let make_fifo: fn(&Host) =
        |host| mknodat(CWD, host.map(PID), FileType::Fifo, Mode::RWXU, 0).unwrap();
    let make_symlink = |host: &Host| {
        append(&host.map(PID).with_file_name("target"), LINE);
        symlink("target", host.map(PID)).unwrap();
    };
    let make_foreign = |host: &Host| {
        append(&host.map(PID), LINE);
        host.edit_status(PID, "Uid:", "54321\t54321\t54321\t54321");
    };
    for (make, reason) in [
        (make_fifo, "not a regular file"),
        (make_symlink, "symbolic link"),
        (make_foreign, "belongs to user"),
    ] {
        let mut host = Host::new();
        make(&host);
        host.sample(0x1000);
        assert_eq!(host.leaf_names(), [UNNAMED]);
        let diagnosis = &host.report.diagnoses[0];
        assert!(diagnosis.message.contains(reason) && diagnosis.samples == 1, "{diagnosis:?}");
    }
}

#[test]
fn a_link_in_a_container_does_not_lead_out_of_it() {
    let mut host = Host::new();
    let outside = tempfile::TempDir::new().unwrap();
    append(&outside.path().join("perf-1.map"), LINE);
    let tmp = host.map(PID).parent().unwrap().to_owned();
    std::fs::remove_dir(&tmp).unwrap();
    symlink(outside.path(), tmp).unwrap();
    host.sample(0x1000);
    assert_eq!(host.leaf_names(), [UNNAMED]);
}

#[test]
fn a_full_backlog_counts_what_it_drops() {
    let mut host = Host::new();
    append(&host.map(PID), LINE);
    (0..1000).for_each(|_| host.sample(0x1000));
    let mut backlog = Backlog::new(10_000);
    backlog.add(std::mem::take(&mut host.batch));
    backlog.add(Batch::default());
    host.batch = backlog.take();

    let stored = host.finish().len() as u64;
    let counts = &host.report.samples;
    assert!(stored > 0 && stored < 100);
    assert_eq!((counts.taken, counts.lost_by_reason["backlog"]), (1000, 1000 - stored));
    assert_eq!(host.chunks.iter().map(|chunk| chunk.lost).sum::<u64>(), counts.lost);
}

#[test]
fn samples_lost_in_a_hold_up_count_in_its_seconds() {
    let mut host = Host::new();
    let start = host.now();
    for second in [0, 1, 2, 11, 12] {
        host.sample_at(start.plus(Duration::from_secs(second)), PID, &[0x1000]);
    }
    // Samples of a process that is not profiled don't end the silence.
    for fifth in 10..55 {
        host.sample_at(start.plus(Duration::from_millis(200 * fifth)), PARENT, &[0x1000]);
    }
    (host.skipped, host.batch.losses.ring_full) = (Duration::from_secs(12), 1001);
    host.finish();
    let lost = Vec::from_iter(host.chunks.iter().map(|chunk| chunk.lost));
    assert_eq!(lost, [0, 0, 101, 100, 100, 100, 100, 100, 100, 100, 100, 100, 0]);
}

#[test]
fn a_step_of_the_wall_clock_moves_new_samples_only() {
    let mut host = Host::new();
    host.sample(0x1000);
    host.drain();
    (host.skipped, host.wall_step_ns) = (Duration::from_secs(2), -3_600_000_000_000);
    host.sample(0x1000);
    host.finish();
    let times: Vec<_> =
        host.chunks.iter().flat_map(|chunk| chunk.samples().map(|sample| sample.time.0)).collect();
    assert_eq!((times[0] - times[1] + 500_000_000) / 1_000_000_000, 3598);
}

#[test]
fn a_straggler_from_the_last_job_does_not_give_it_the_next_jobs_second() {
    let mut host = Host::new();
    let start = host.now();
    let after = |milliseconds| start.plus(Duration::from_millis(milliseconds));
    for (time, job) in [(after(0), "a"), (after(1000), "b")] {
        let labels = [("job".to_owned(), job.to_owned())].into();
        let labelling = Labelling { labels, from_start: false, done: Box::new(|_| ()) };
        let change = Change::Labelled(Box::new(labelling));
        host.batch.events.push(Event::Process { time, pid: PID, change });
    }
    host.skipped = Duration::from_secs(2);
    host.drain();
    for time in [after(500), host.now()] {
        host.sample_at(time, PID, &[0x1000]);
    }
    host.finish();
    let samples = host.chunks.iter().flat_map(|chunk| chunk.samples());
    assert_eq!(Vec::from_iter(samples.map(|it| &it.thread.process.labels["job"])), ["a", "b"]);
}

#[test]
fn a_file_that_is_held_open_follows_its_process_and_ends_with_it() {
    let admits = Policy::of(Scope::Host).admission(&Clock::SYSTEM);
    let policy = renderprof_helper::Policy { admits, frees_v8_files: false };
    let helper = renderprof_helper::Helper::on_a_thread(policy, "/proc".into()).unwrap();
    let host: SharedHost = Arc::new(LiveHost::new(Arc::new(helper)));
    let own = ProcDir::new(&host, std::process::id());
    let tid = rustix::thread::gettid().as_raw_pid() as u32;
    let before = own.thread_state(tid).unwrap().sleeps;
    std::thread::sleep(Duration::from_millis(20));
    assert!(own.thread_state(tid).unwrap().sleeps > before);

    let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let of_child = ProcDir::new(&host, child.id());
    assert!(of_child.thread_state(child.id()).is_some());
    child.wait().unwrap();
    assert!(of_child.thread_state(child.id()).is_none());
}
