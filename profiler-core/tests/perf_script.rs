//! `perf script` text, and the analyses that run on it.
#![cfg(test)]

use proptest::prelude::*;
use renderprof_core::{
    analysis::{
        Selection,
        series::HandlerSeries,
        top::{Grouping, Subject, Top},
    },
    format::{
        folded::HandlerStacks,
        perf_script::{self, Error},
    },
    profile::{Chunk, FrameKind, Redactor, UnixNs},
};
use std::time::Duration;

fn try_read(text: &[u8]) -> Result<(Chunk, perf_script::Damage), Error> {
    let mut chunks = Vec::new();
    let damage =
        perf_script::read(text, &Redactor::with_key([7; 16]), &mut |chunk| chunks.push(chunk))?;
    Ok((chunks.remove(0), damage))
}

fn read(text: &str) -> Chunk {
    let (chunk, damage) = try_read(text.as_bytes()).unwrap();
    assert_eq!(damage.lines, 0);
    chunk
}

/// Each stack is leaf first, with `<` between its frames.
fn bare(stacks: &[&str]) -> Chunk {
    let lines = |stack: &&str| {
        stack.split(" < ").map(|symbol| format!("  1f {symbol}\n")).collect::<String>() + "\n"
    };
    read(&stacks.iter().map(lines).collect::<String>())
}

fn folded(chunk: &Chunk, show_all: bool) -> String {
    let (mut stacks, mut output) = (HandlerStacks::default(), Vec::new());
    chunk.samples().for_each(|sample| stacks.add(chunk, &sample, show_all));
    stacks.write(&mut output).unwrap();
    String::from_utf8(output).unwrap()
}

#[test]
fn the_first_match_from_the_leaf_decides_the_bucket() {
    let trampoline = "Builtin:InterpreterEntryTrampoline";
    for (stack, expected, by_default) in [
        ("f(int) < BytecodeHandler:Add < BytecodeHandler:Call", "BytecodeHandler:Add;f", true),
        (&format!("{trampoline} < BytecodeHandler:Call"), "[entry trampoline]", true),
        ("JS:~f a.js:1:1 < BytecodeHandler:Call", "[entry trampoline]", true),
        (&format!("a < b < {trampoline} < BytecodeHandler:Call"), "[misattributed];b;a", false),
        ("Builtin:Load < JS:~f a.js:1:1", "[misattributed];Builtin:Load", false),
        (
            "a < v8::internal::Parser::P() < Stub:CEntryStub < BytecodeHandler:Call",
            "[compiler];v8::internal::Parser::P;a",
            false,
        ),
        (
            "v8::internal::(anonymous namespace)::CompileX < Builtin:CEntry_R1",
            "[compiler];v8::internal::(anonymous namespace)::CompileX",
            false,
        ),
        (
            "a < Stub:CEntryStub < BytecodeHandler:Call",
            "BytecodeHandler:Call;Stub:CEntryStub;a",
            true,
        ),
        (
            "Builtin:Load < JS:^f a.js:1:1 < BytecodeHandler:Call",
            "[jit];f a.js:1:1;Builtin:Load",
            false,
        ),
        ("JS:w-0-liftoff < BytecodeHandler:Call", "[jit];w", false),
        (
            "v8::internal::Heap::CollectGarbage() < BytecodeHandler:Add",
            "[gc];v8::internal::Heap::CollectGarbage",
            false,
        ),
        ("v8::internal::Compiler::C < main", "[other];main;v8::internal::Compiler::C", false),
        ("a;b\x1b < BytecodeHandler:Add", r"BytecodeHandler:Add;a\u{3b}b\u{1b}", true),
    ] {
        let (chunk, line) = (bare(&[stack, stack]), format!("{expected} 2\n"));
        assert_eq!(folded(&chunk, true), line);
        assert_eq!(folded(&chunk, false), if by_default { &line } else { "" });
    }
}

fn top(chunk: &Chunk, grouping: Grouping) -> Vec<(String, u64, u64)> {
    let mut top = Top::new(grouping);
    top.add(chunk, &Selection::default());
    let name = |subject: &Subject| match subject {
        Subject::Code(frame) => frame.display_name().to_owned(),
        Subject::Group(name) => name.clone(),
        other => format!("{other:?}"),
    };
    top.rows()
        .into_iter()
        .map(|(subject, tally)| (name(subject), tally.own.samples, tally.total.samples))
        .collect()
}

#[test]
fn engine_code_counts_toward_the_nearest_function_above_it() {
    let chunk = bare(&[
        "memcpy < BytecodeHandler:Add < JS:~f a.js:1:1 < JS:*main a.js:9:1",
        "JS:*f a.js:1:1 < JS:+f a.js:1:1 < JS:*main a.js:9:1",
        "JS:^f a.js:1:1 < JS:*main a.js:9:1",
        "mark < v8::internal::Heap::CollectGarbage < JS:*main a.js:9:1",
        "BytecodeHandler:Add < Builtin:InterpreterEntryTrampoline < JS:*main a.js:9:1",
        "poll < start",
    ]);
    let expected = [
        ("f", 3, 3),
        ("[gc]", 1, 1),
        ("[interpreted function]", 1, 1),
        ("poll", 1, 1),
        ("main", 0, 5),
    ];
    assert_eq!(
        top(&chunk, Grouping::Function),
        expected.map(|(name, own, total)| (name.to_owned(), own, total))
    );
    let tiers = top(&chunk, Grouping::Tier);
    assert_eq!((&*tiers[0].0, tiers[0].1), ("interpreted", 2));
    assert_eq!(top(&chunk, Grouping::Frame).iter().filter(|(_, own, _)| *own == 1).count(), 6);
}

#[test]
fn scripts_that_differ_only_in_their_query_stay_apart() {
    let chunk = bare(&["JS:*t http://a/load?m=a:1:1", "JS:*t http://a/load?m=b:1:1"]);
    assert_eq!(top(&chunk, Grouping::Function).len(), 2);
}

#[test]
fn headers_are_read_in_each_of_perfs_shapes() {
    for (header, name, pid, tid, time, weight) in [
        ("chrome 12 [001] 5.25: 1001 cpu-clock:pppH: ", "chrome", 0, 12, 5_250_000_000, 1001),
        (
            "Pool: Worker 2 12/13 5.000000007: 99 cycles:u:",
            "Pool: Worker 2",
            12,
            13,
            5_000_000_007,
            0,
        ),
        ("cc1 12 cpu-clock:", "cc1", 0, 12, 0, 0),
        ("node 12 1001 task-clock:", "node", 0, 12, 0, 1001),
        (":-1 -1 [000] 1.5:", ":-1", 0, 0, 1_500_000_000, 0),
    ] {
        let chunk = read(&format!(
            "{header}\n\t1f f+0x1 (/lib/a b.so (deleted))\n\tffffffff81000000 k ([kernel.kallsyms])\n"
        ));
        let sample = chunk.samples().next().unwrap();
        let thread = sample.thread;
        assert_eq!(
            (&*thread.name, thread.process.pid, thread.tid, sample.time.0, sample.duration_ns),
            (name, pid, tid, time, weight)
        );
        let frames: Vec<_> =
            chunk.stack(&sample).map(|frame| (frame.kind, &*frame.name, &*frame.module)).collect();
        assert_eq!(frames, [(FrameKind::Native, "f", "a b.so"), (FrameKind::Kernel, "k", "")]);
    }
}

#[test]
fn samples_with_no_call_graph_take_one_line_each() {
    let chunk = read(
        "cc 1 1.0: 5 cpu-clock: 1f BytecodeHandler:Add (/a)\ncc 1 2.0: 5 cpu-clock: 2f BytecodeHandler:Sub+0x4 (/a)\n",
    );
    assert_eq!(folded(&chunk, false), "BytecodeHandler:Add 1\nBytecodeHandler:Sub 1\n");
}

#[test]
fn counts_are_kept_per_process_and_step() {
    let sample = |pid, time, handler| {
        format!("a {pid}/{pid} {time}: cpu-clock:\n 1f BytecodeHandler:{handler}\n\n")
    };
    let chunk = read(
        &[
            sample(1, "1.1", "Add"),
            sample(2, "1.2", "Add"),
            sample(1, "1.9", "Add"),
            sample(1, "2.0", "Sub"),
        ]
        .concat(),
    );
    let mut series = HandlerSeries::new(Duration::from_secs(1));
    series.add(&chunk, &Selection::default());
    let intervals = series.take_until(UnixNs(i64::MAX));
    let found: Vec<_> = (intervals.iter())
        .map(|interval| {
            (
                interval.span.start.0 / 1_000_000_000,
                interval.process.pid,
                interval.counts.rows()[0].0,
                interval.counts.rows()[0].1.samples,
            )
        })
        .collect();
    assert_eq!(found, [(1, 1, "Add", 2), (1, 2, "Add", 1), (2, 1, "Sub", 1)]);
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = read("1f a\n2f BytecodeHandler:Add\n\n1f b\n");
    let saved = read(
        "\u{feff}# made by perf\r\n\r\n\t1F a \r\n# a note\r\n0x2f\tBytecodeHandler:Add\r\n \r\n\r\n1f b",
    );
    assert_eq!(folded(&saved, true), folded(&clean, true));
}

#[test]
fn damage_is_counted_and_other_files_are_refused() {
    let (chunk, damage) = try_read(b"1f a\xff\nwhat?\n2f b\n").unwrap();
    assert_eq!(
        (folded(&chunk, true).as_str(), damage.lines, damage.first_line),
        ("[other];b;a\u{fffd} 1\n", 1, 2)
    );
    assert!(matches!(try_read(b"# only this\n"), Err(Error::Empty)));
    assert!(matches!(try_read(b"\n{\"nodes\": []}\n"), Err(Error::Foreign(2))));
    assert!(matches!(try_read(b"1f a\r2f b\r"), Err(Error::CarriageReturns)));
    assert!(matches!(try_read(&vec![b'x'; 2 << 20]), Err(Error::LongLine(1))));
    assert!(matches!(try_read("1f a\n".repeat(70_000).as_bytes()), Err(Error::Sample { .. })));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn no_function_name_changes_the_count_or_depth_of_samples(names in prop::collection::vec("[ -~é]{0,12}", 1..6)) {
        let frames: String = names.iter().map(|name| format!("\t1f JS:~{name} a.js:1:2+0x4 (/tmp/perf-1.map)\n")).collect();
        let chunk = read(&format!("a 1 1.0: cpu-clock:\n{frames}\n{frames}\n"));
        prop_assert_eq!(chunk.samples().map(|sample| sample.stack.len()).collect::<Vec<_>>(), [names.len(); 2]);
    }

    #[test]
    fn any_text_gives_samples_or_an_error(text in "([0-9a-f]{1,20}|[0-9.]{1,24}:|[ \n:()/é#\\[\\]-]|\\+0x|cpu-clock:){0,40}") {
        if let Ok((chunk, _)) = try_read(text.as_bytes()) {
            prop_assert!(chunk.samples().len() > 0);
        }
    }
}
