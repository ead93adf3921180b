//! What is worked out from history.

use super::{
    decode_frame, decode_task, decode_thread, decode_waits, encode_frame, encode_task,
    encode_thread, encode_waits, time, timestamp,
};
use crate as proto;
use renderprof_core::{
    analysis::{
        Count, Totals,
        stalls::Stall,
        top::{Grouping, Subject, Tally},
    },
    profile::Tier,
};

pub fn encode_totals(totals: &Totals) -> proto::Totals {
    proto::Totals {
        samples: totals.all.samples,
        cpu_nanoseconds: totals.all.cpu_ns,
        lost_samples: totals.lost,
        v8_samples: totals.in_v8,
        unnamed_samples: totals.unnamed,
        cut_samples: totals.cut,
    }
}

pub fn decode_totals(totals: proto::Totals) -> Totals {
    Totals {
        all: Count { samples: totals.samples, cpu_ns: totals.cpu_nanoseconds },
        lost: totals.lost_samples,
        in_v8: totals.v8_samples,
        unnamed: totals.unnamed_samples,
        cut: totals.cut_samples,
    }
}

pub fn encode_row(subject: &Subject, tally: &Tally) -> proto::TopRow {
    let tiers = tally.tiers.iter().map(|(tier, samples)| (tier.word().to_owned(), *samples));
    proto::TopRow {
        name: subject.name(tally),
        self_samples: tally.own.samples,
        total_samples: subject.total(tally).samples,
        self_nanoseconds: tally.own.cpu_ns,
        total_nanoseconds: subject.total(tally).cpu_ns,
        frame: subject.frame().map(encode_frame),
        keys: subject.pair_of_names(tally).into_iter().flatten().collect(),
        thread: tally.thread.as_deref().map(encode_thread),
        tiers: tiers.collect(),
    }
}

pub fn decode_row(row: proto::TopRow, grouping: &Grouping) -> (Subject, Tally) {
    let tiers = Tier::ALL.into_iter().filter_map(|tier| Some((tier, *row.tiers.get(tier.word())?)));
    let tally = Tally {
        own: Count { samples: row.self_samples, cpu_ns: row.self_nanoseconds },
        total: Count { samples: row.total_samples, cpu_ns: row.total_nanoseconds },
        tiers: tiers.collect(),
        thread: row.thread.map(decode_thread).map(Box::new),
    };
    let code = row.frame.map(|frame| Subject::Code(decode_frame(frame).into()));
    let subject = |key: &Grouping, name: String| {
        let code = code.clone().filter(|_| key.is_of_code());
        code.or_else(|| Subject::of_thread(key, tally.thread.as_ref()?))
            .unwrap_or(Subject::Group(name))
    };
    let subject = match (grouping.keys(), <[String; 2]>::try_from(row.keys)) {
        ([first, second], Ok([one, other])) => {
            Subject::Pair([subject(first, one), subject(second, other)].into())
        }
        _ => subject(grouping, row.name),
    };
    (subject, tally)
}

pub fn encode_stall(stall: &Stall) -> proto::Stall {
    proto::Stall {
        start_time: Some(timestamp(stall.span.start)),
        end_time: Some(timestamp(stall.span.end)),
        thread: Some(encode_thread(&stall.thread)),
        samples: stall.count.samples,
        cpu_nanoseconds: stall.count.cpu_ns,
        function: Some(encode_frame(&stall.function)),
        function_samples: stall.function_samples,
        function_cpu_nanoseconds: stall.function_cpu_ns,
        function_wait_nanoseconds: stall.function_waits_ns,
        task: stall.task.as_ref().map(encode_task),
        waits: Some(encode_waits(stall.waits)),
        cause: stall.cause().unwrap_or_default().to_owned(),
        cause_note: stall.cause().err().unwrap_or_default().to_owned(),
    }
}

pub fn decode_stall(stall: proto::Stall) -> Stall {
    Stall {
        span: time(stall.start_time.unwrap_or_default())..time(stall.end_time.unwrap_or_default()),
        thread: decode_thread(stall.thread.unwrap_or_default()),
        count: Count { samples: stall.samples, cpu_ns: stall.cpu_nanoseconds },
        function: decode_frame(stall.function.unwrap_or_default()),
        function_cpu_ns: stall.function_cpu_nanoseconds,
        function_waits_ns: stall.function_wait_nanoseconds,
        task: stall.task.map(decode_task),
        waits: decode_waits(stall.waits.unwrap_or_default()),
        function_samples: stall.function_samples,
    }
}
