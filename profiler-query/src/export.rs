//! All the selected samples of a source at once, for a file of another tool.

use crate::{Backend, Source, Summary, flaws::FlawFinder};
use anyhow::{Context, bail};
use renderprof_core::{
    analysis::{Count, Selection, top::Grouping},
    profile::{Annotations, Chunk, Profile, Thread},
    text::{counted, percent},
};
use std::collections::BTreeMap;

/// What a format can hold.
#[derive(Clone, Copy)]
pub struct Shape {
    pub has_times: bool,
    pub has_one_thread: bool,
    pub max_depth: usize,
}

/// In order of time, with the markers of its time. `thread` is an id or a name.
pub async fn profile(
    source: &Source,
    shape: Shape,
    thread: Option<&str>,
) -> anyhow::Result<(Profile, Summary)> {
    let (mut profile, mut summary) =
        whole(&Source { needs_times: shape.has_times, ..source.clone() }).await?;
    note_expired_samples(source, &mut summary).await?;
    let Summary { totals, coverage, .. } = &mut summary;
    if totals.all.samples == 0 {
        return Err(coverage.explain("there is nothing to export"));
    }
    let is_wanted =
        |it: &Thread| thread.is_none_or(|wanted| wanted == it.name || wanted == it.tid.to_string());
    let Some(busiest) = busiest(&profile, is_wanted, thread.is_none()) else {
        bail!("no selected sample is of that thread; `renderprof top --by thread` lists them");
    };
    if shape.has_one_thread {
        let id = |thread: &Thread| (thread.process.identity(), thread.tid);
        profile = only(&profile, shape.max_depth, |it| id(it) == id(&busiest))?;
        let samples: u64 = profile.samples().iter().map(|sample| sample.count).sum();
        if samples < totals.all.samples {
            coverage.note(format!(
                "a .cpuprofile has one thread: {} {} of {}, with {} of the samples; --thread picks another",
                busiest.name,
                busiest.tid,
                busiest.process.title(),
                percent(samples, totals.all.samples)
            ));
        }
    } else if thread.is_some() || profile.deepest() > shape.max_depth {
        profile = only(&profile, shape.max_depth, is_wanted)?;
    }
    if totals.lost > 0 {
        coverage.note(format!("lost in this range: {}", counted(totals.lost, "sample")));
    }
    summary.note_cut_stacks();
    profile.notes = summary.coverage.notes.iter().map(|note| source.without_places(note)).collect();
    Ok((profile, summary))
}

/// `top` and the view still count the samples whose stacks a daemon has let go.
async fn note_expired_samples(source: &Source, summary: &mut Summary) -> anyhow::Result<()> {
    let is_of_daemons = matches!(source.backend, Backend::Daemons(_));
    if is_of_daemons && summary.coverage.starts_early && !source.selection.needs_stacks() {
        let mut same = source.clone();
        same.selection.until =
            same.selection.until.or(summary.coverage.held.as_ref().map(|it| it.end));
        let (_, sums) = same.remote().await?.top(&Grouping::Category, 1).await?;
        let [kept, all] = [summary.totals, sums.totals].map(|totals| totals.all.samples);
        if kept < all {
            summary.coverage.note(format!("the file has only {kept} of {all} samples, since the stacks of the rest have expired"));
        }
    }
    Ok(())
}

async fn whole(source: &Source) -> anyhow::Result<(Profile, Summary)> {
    let (mut profile, mut copied) = (Profile::default(), Ok(()));
    let mut flaws = FlawFinder::default();
    let mut copy = |chunk: &Chunk, selection: &Selection| {
        flaws.add_chunk(chunk, selection);
        copied = copied.and_then(|()| profile.add(chunk, selection.samples_and_waits(chunk)));
        profile.add_vitals(selection.vitals(chunk));
    };
    let mut summary = source.read(&mut copy).await?;
    copied.with_context(|| format!("cannot hold {} in memory: select less", source.name()))?;
    summary.coverage.notes.extend(flaws.notes_on_layers());
    profile.sort();
    let (mut selection, span) = (source.selection.clone(), profile.span());
    summary.window.iter().for_each(|window| selection.narrow_to(window));
    let held = summary.coverage.held.as_ref();
    let start = selection.since.max(held.map(|held| held.start)).unwrap_or(span.start);
    let end = selection.until.into_iter().chain(held.map(|held| held.end)).min();
    profile.window = Some(start..end.unwrap_or(span.end));
    let Summary { annotations: Annotations { extent, .. }, coverage, .. } = &mut summary;
    // Other tools' files don't say when they began and ended.
    let is_known = source.file().is_none() || extent.span.is_some();
    let asked = selection.since.unwrap_or(start)..selection.until.or(end).unwrap_or(span.end);
    (extent.span, extent.gaps) = (is_known.then_some(asked), coverage.gaps.clone());
    extent.is_partial = coverage.is_damaged || coverage.lacks_a_host();
    let times = if source.file().is_some() { selection.times() } else { span };
    (profile.annotations, profile.lost) =
        (std::mem::take(&mut summary.annotations), summary.totals.lost);
    let markers = &mut profile.annotations.markers;
    markers.retain(|marker| marker.span.start <= times.end && times.start <= marker.span.end);
    Ok((profile, summary))
}

/// A renderer's main thread comes before another process's.
fn busiest(
    profile: &Profile,
    is_wanted: impl Fn(&Thread) -> bool,
    prefers_main: bool,
) -> Option<Thread> {
    let mut threads = BTreeMap::new();
    for sample in profile.samples() {
        let thread = &profile.threads()[sample.thread.0 as usize];
        threads
            .entry((thread.process.identity(), thread.tid))
            .or_insert((thread, Count::default()))
            .1 += sample.total();
    }
    let rank = |(thread, count): &(&Thread, Count)| {
        (prefers_main.then(|| (thread.may_run_a_page(), thread.is_main())), *count)
    };
    threads
        .into_values()
        .filter(|(thread, ..)| is_wanted(thread))
        .max_by_key(rank)
        .map(|(thread, ..)| thread.clone())
}

/// The samples of some threads, with stacks of at most this depth.
fn only(
    profile: &Profile,
    depth: usize,
    keeps: impl Fn(&Thread) -> bool,
) -> anyhow::Result<Profile> {
    let (mut part, mut outcome) = (Profile::default(), Ok(()));
    (part.annotations, part.lost) = (profile.annotations.clone(), profile.lost);
    part.window = profile.window.clone();
    profile.chunks(profile.frames(), &mut |chunk| {
        let chunk = chunk.with_depth_at_most(depth);
        outcome = outcome.and_then(|()| {
            part.add(&chunk, chunk.samples_and_waits().filter(|it| keeps(it.thread)))
        });
        part.add_vitals(chunk.vitals().filter(|(thread, _)| keeps(thread)));
    });
    Ok(outcome.map(|()| part)?)
}
