//! Stalls and processes for the page, with the figures that `stalls` and `processes` print.

use super::json;
use crate::commands::processes::ending;
use renderprof_core::{
    analysis::{processes::ProcessSummary, stalls::Stall, top::Subject},
    profile::UnixNs,
};
use renderprof_query::{Source, processes, threads};
use serde_json::{Value, json};
use std::{cmp::Reverse, thread};
use tokio::sync::oneshot;

const MAX_PROCESSES: usize = 2000;

pub fn stall(stall: &Stall, is_ongoing: bool, stack: Option<Vec<&Subject>>) -> Value {
    let Stall { span, thread, count, task, waits, .. } = stall;
    let times =
        [count.cpu_ns, waits.ready_ns(), waits.throttled_ns, waits.blocked_ns, waits.off_cpu_ns];
    let [cpu, waiting, throttled, blocked, off_cpu] = times;
    json!({
        "key": format!("stall-{}-{}", thread.process.pid, span.start.microseconds()),
        "span": json::span(span),
        "thread": json::thread(thread),
        "function": json::frame(&stall.function),
        "cause": stall.cause().ok(),
        "causeNote": stall.cause().err(),
        "share": stall.function_share(),
        "isOngoing": is_ongoing,
        "times": {"cpu": cpu, "waiting": waiting, "throttled": throttled, "blocked": blocked, "offCpu": off_cpu},
        "task": task.as_ref().map(|it| json!({"kind": it.kind, "postedFrom": it.posted_from, "interface": it.interface})),
        "stack": stack.map(|stack| Vec::from_iter(stack.into_iter().map(json::function))),
    })
}

fn process(summary: &ProcessSummary) -> Value {
    let ProcessSummary { process, waits, exit, .. } = summary;
    json!({
        "key": format!("process-{}", json::key((process.host(), process.identity()))),
        "pid": process.pid,
        "type": process.kind(),
        "start": (process.started_ns != 0).then(|| UnixNs(process.started_ns).microseconds()),
        "lastSeen": summary.last_seen.microseconds(),
        "pages": summary.pages,
        "labels": json::labels(process),
        "count": json::count(summary.count),
        "waiting": waits.ready_ns(),
        "throttled": waits.throttled_ns,
        "memory": Vec::from_iter(summary.memory.iter().map(|(time, bytes)| (time.microseconds(), bytes))),
        "peak": summary.peak_memory_bytes,
        "isLeftover": summary.is_leftover(),
        "exit": exit.as_ref().map(|exit| json!({
            "reason": exit.reason.word(),
            "text": ending(exit),
            "isDeath": exit.is_death(),
            "function": exit.function.as_ref().map(json::frame),
        })),
    })
}

async fn list_processes(source: &Source) -> anyhow::Result<Value> {
    let (mut all, mut summary) = processes::list(source).await?;
    if all.len() > MAX_PROCESSES {
        summary.coverage.note(format!(
            "only {MAX_PROCESSES} of {} processes are listed: those left behind, the latest deaths, and then the busiest",
            all.len()
        ));
        all.sort_by_key(|it| {
            Reverse((it.is_leftover(), it.has_died().then_some(it.last_seen), it.count))
        });
        all.truncate(MAX_PROCESSES);
    }
    let notes = Vec::from_iter(summary.coverage.notes);
    Ok(json!({"rows": Vec::from_iter(all.iter().map(process)), "notes": notes}))
}

/// They are read on a thread of their own, from now on. A failure costs only them.
pub fn processes(source: &Source) -> impl Future<Output = Value> + use<> {
    let (source, (reply, answer)) = (source.clone(), oneshot::channel());
    let list = move || {
        _ = reply.send(
            threads::runtime()
                .map_err(anyhow::Error::from)
                .and_then(|it| it.block_on(list_processes(&source))),
        )
    };
    let started: std::io::Result<thread::JoinHandle<()>> = threads::reader_thread().spawn(list);
    async {
        let outcome = async { started.map_err(anyhow::Error::from).map(|_| answer)?.await? }.await;
        outcome.unwrap_or_else(
            |cause| json!({"rows": [], "notes": [], "failure": format!("{cause:#}")}),
        )
    }
}
