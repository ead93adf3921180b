//! Rankings by two keys, beside those by one.
#![cfg(test)]

use proptest::{collection::vec, prelude::*};
use renderprof_core::{
    analysis::{
        Selection,
        rollup::RollupBuilder,
        top::{Grouping, Top},
    },
    profile::{Chunk, ChunkBuilder, Frame, FrameId, FrameKind, Process, Thread, UnixNs},
};
use std::{collections::BTreeMap, sync::Arc};

fn chunk(samples: &[(u32, Vec<u32>)]) -> Chunk {
    let frames = ["f", "g", "h"].map(|name| Arc::new(Frame::named(FrameKind::Javascript, name)));
    let mut builder = ChunkBuilder::new(&frames);
    for (job, stack) in samples {
        let labels = [("job".to_owned(), job.to_string())].into();
        let process = Process { labels, ..Process::default() }.into();
        let thread = builder.thread(Thread { process, ..Thread::default() });
        let stack = Vec::from_iter(stack.iter().copied().map(FrameId));
        builder.push(UnixNs(0), 10, thread, &stack).unwrap();
    }
    builder.finish(UnixNs(0)..UnixNs(1), 0)
}

fn rows(top: &Top) -> BTreeMap<String, [u64; 2]> {
    let rows = top.rows().into_iter();
    rows.map(|(subject, it)| (subject.name(it), [it.own.samples, it.total.samples])).collect()
}

proptest! {
    #[test]
    fn a_pair_counts_what_selecting_its_label_would(samples in vec((0..3_u32, vec(0..3_u32, 0..5)), 1..30)) {
        let (chunk, mut rollup) = (chunk(&samples), RollupBuilder::default());
        rollup.add(&chunk);
        for key in ["function", "category"] {
            let mut expected = BTreeMap::new();
            for job in ["0", "1", "2"] {
                let mut top = Top::new(key.parse().unwrap());
                top.add(&chunk, &Selection { labels: vec![("job".into(), job.into())], ..Selection::default() });
                expected.extend(rows(&top).into_iter().map(|(name, it)| (format!("{name}, {job}"), it)));
            }
            let mut tops = [(); 2].map(|()| Top::new(format!("{key},label:job").parse().unwrap()));
            tops[0].add(&chunk, &Selection::default());
            tops[1].add_rollup(&rollup.rollup(), &Selection::default());
            prop_assert_eq!(tops.each_ref().map(rows), [expected.clone(), expected]);
        }
    }
}

#[test]
fn keys_that_make_no_pair_are_refused() {
    for text in ["page,page", "function,line", "page,task,tier", "page,", "label:job,categry"] {
        assert!(text.parse::<Grouping>().is_err(), "{text}");
    }
}
