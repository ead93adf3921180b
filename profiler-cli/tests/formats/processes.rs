//! The table of `processes`, from a file.

use crate::{
    Desk,
    support::{succeed, text},
};
use renderprof_core::{
    profile::{ChunkBuilder, Exit, ExitReason, Process, Thread, UnixNs, Vitals},
    store::Writer,
};
use std::sync::Arc;

#[test]
fn a_death_shows_its_job_and_says_why_it_has_no_function() {
    let desk = Desk::new();
    for (reason, has_note) in [(ExitReason::HeapLimit, true), (ExitReason::OutOfMemory, false)] {
        let mut process = Process { pid: 7, ..Process::default() };
        process.set_label("job".into(), "invoice".into());
        let mut builder = ChunkBuilder::new(&[]);
        let thread =
            builder.thread(Thread { process: Arc::new(process), tid: 7, ..Thread::default() });
        let exit = Some(Exit { reason, ..Exit::default() }.into());
        let vitals = Vitals { time: UnixNs(1), peak_memory_bytes: 1, exit, ..Vitals::default() };
        builder.push_vitals(thread, vitals).unwrap();
        let chunk = builder.finish(UnixNs(0)..UnixNs(2), 0);
        Writer::create(&desk.path(reason.word())).unwrap().append(&chunk).unwrap();

        let output = succeed(&mut desk.command(&format!("processes {}", reason.word())));
        let table = text(&output.stdout);
        let [header, row] = Vec::from_iter(table.lines())[..] else { panic!("{table}") };
        assert!(row[header.find("LABELS").unwrap()..].starts_with("job=invoice"), "{table}");
        assert_eq!(text(&output.stderr).contains("V8 gave up between scripts"), has_note);
    }
}
