//! `renderprof export`

use super::view;
use crate::{
    failure,
    output::{self, file, note},
    source::{Reading, Source},
};
use anyhow::{anyhow, bail};
use renderprof_core::{
    analysis::Count,
    format::{cpuprofile, firefox, flame, folded, pprof},
    profile::{Profile, Thread},
    store::Writer,
    text::counted,
};
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For `go tool pprof`, Pyroscope and Parca; gzipped
    Pprof,
    /// For DevTools, VS Code and speedscope; one thread
    Cpuprofile,
    /// For the Firefox Profiler
    Firefox,
    /// For flame graph tools
    Folded,
    /// A flame graph
    Svg,
    /// The web view, as one file that needs no network
    Html,
    /// renderprof's own recording
    Rprof,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The format to write
    #[arg(long, ignore_case = true)]
    pub format: Format,
    /// Where to write it; - is standard output
    #[arg(long, short, value_name = "FILE")]
    pub output: PathBuf,
    /// Only the threads with this id or name [default for cpuprofile: the busiest main thread]
    #[arg(long, value_name = "TID|NAME")]
    pub thread: Option<String>,
    #[command(flatten)]
    pub source: Source,
}

pub async fn run(
    Arguments { format, output, thread, mut source }: Arguments,
) -> anyhow::Result<()> {
    if format == Format::Html {
        let unfit = |_| {
            failure::with_status(
                failure::WRONG_USAGE,
                "for html, --thread takes an id; the page can filter by name",
            )
        };
        source.tid = thread.map(|tid| tid.parse()).transpose().map_err(unfit)?.or(source.tid);
        return view::write_report(&source, &output).await;
    }
    source.needs_no_times = matches!(format, Format::Pprof | Format::Folded | Format::Svg);
    let (mut profile, Reading { totals, .. }) = source.whole().await?;
    if totals.all.samples == 0 {
        bail!("there is nothing to export");
    }
    let is_wanted = |it: &Thread| {
        thread.as_ref().is_none_or(|wanted| *wanted == it.name || *wanted == it.tid.to_string())
    };
    if !profile.threads().iter().any(is_wanted) {
        bail!("no selected sample is of that thread; `renderprof top --by thread` lists them");
    }
    if format == Format::Cpuprofile {
        let busiest = busiest(&profile, is_wanted, thread.is_none())
            .ok_or_else(|| anyhow!("there is nothing to export"))?;
        profile = only(&profile, usize::MAX, |it| {
            (it.process.identity(), it.tid) == (busiest.process.identity(), busiest.tid)
        })?;
        let samples: u64 = profile.ticks().iter().map(|tick| tick.count).sum();
        if samples < totals.all.samples {
            note(format!(
                "a .cpuprofile has one thread: {} {} of {}, with {} of the samples; --thread picks another",
                busiest.name,
                busiest.tid,
                busiest.process.title(),
                output::percent(samples, totals.all.samples)
            ));
        }
    } else if format == Format::Svg && profile.deepest() > flame::MAX_DEPTH {
        profile = only(&profile, flame::MAX_DEPTH, is_wanted)?;
    } else if thread.is_some() {
        profile = only(&profile, usize::MAX, is_wanted)?;
    }
    write(&profile, format, &output)?;
    if totals.lost > 0 {
        note(format!("lost in this range: {}", counted(totals.lost, "sample")));
    }
    output::note_cut_stacks(&totals);
    Ok(())
}

/// A renderer's main thread comes before another process's.
fn busiest(
    profile: &Profile,
    is_wanted: impl Fn(&Thread) -> bool,
    prefers_main: bool,
) -> Option<Thread> {
    let mut threads = BTreeMap::new();
    for tick in profile.ticks() {
        let thread = &profile.threads()[tick.thread.0 as usize];
        threads
            .entry((thread.process.identity(), thread.tid))
            .or_insert((thread, Count::default()))
            .1 += tick.total();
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
        outcome = outcome
            .and_then(|()| part.add(&chunk, chunk.samples().filter(|sample| keeps(sample.thread))));
    });
    Ok(outcome.map(|()| part)?)
}

fn write(profile: &Profile, format: Format, path: &Path) -> anyhow::Result<()> {
    match format {
        Format::Pprof => file::write(path, |output| pprof::write(profile, output)),
        Format::Cpuprofile => file::write(path, |output| cpuprofile::write(profile, output)),
        Format::Firefox => file::write(path, |output| firefox::write(profile, output)),
        Format::Folded => file::write(path, |output| folded::write(profile, output)),
        Format::Svg => file::write(path, |output| flame::write(profile, output)),
        Format::Html => bail!("a report is made from its source"),
        Format::Rprof => file::make(path, |file| {
            let (mut writer, mut outcome) = (Writer::create(file.path())?, Ok(0));
            writer.set_meta("writer", crate::NAME_AND_VERSION)?;
            writer.annotate(&profile.annotations)?;
            profile.chunks(profile.frames(), &mut |chunk| {
                if outcome.is_ok() {
                    outcome = writer.append(&chunk);
                }
            });
            Ok(outcome.map(drop)?)
        }),
    }
}
