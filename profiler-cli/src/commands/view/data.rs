//! Reads a source for the page: its samples or, if they are too many, sums of them.

use super::{PAGE, header, sums::Sums};
use crate::{
    output::{self, file, note},
    source::{Reading, Remote, Source, Stalls},
};
use anyhow::{anyhow, ensure};
use base64::{prelude::BASE64_STANDARD, write::EncoderWriter};
use flate2::{Compression, write::GzEncoder};
use renderprof_core::{
    analysis::{
        Selection,
        stalls::{self, Stall},
        top::Grouping,
    },
    format::columns::Columns,
    profile::{Chunk, UnixNs},
};
use renderprof_daemon::{clock, service::wire};
use serde_json::json;
use std::{io::Write, ops::Range, path::Path, sync::mpsc, thread, time::Duration};

/// A daemon sends so many in a second or two.
const MAX_REMOTE_SAMPLES: u64 = 300_000;
const MAX_STALLS: usize = 1000;
const QUEUED_CHUNKS: usize = 8;
const MICROSECOND: Duration = Duration::from_micros(1);

pub struct Data {
    /// A line of JSON, and then the columns if there are any.
    pub bytes: Vec<u8>,
    samples: u64,
    notes: Vec<String>,
}

pub enum Detail {
    Samples(Box<Columns>),
    Sums(Sums),
}

pub struct Contents {
    pub detail: Detail,
    pub span: Range<UnixNs>,
    pub stalls: Vec<Stall>,
    pub reading: Reading,
}

async fn read_samples(source: &Source) -> anyhow::Result<Contents> {
    // Building the tree takes as long as reading, so it has a thread of its own.
    let (chunks, queue) = mpsc::sync_channel::<(Chunk, Selection)>(QUEUED_CHUNKS);
    let builder = thread::Builder::new().spawn(|| {
        let mut columns = Columns::default();
        queue.into_iter().for_each(|(chunk, selection)| columns.add(&chunk, &selection));
        columns
    })?;
    let mut stalls = Stalls::new(source, stalls::USUAL_LENGTH);
    let (mut first, mut last) = (None::<UnixNs>, None);
    let mut add = |chunk: &Chunk, selection: &Selection| {
        let _ = chunks.send((chunk.clone(), selection.clone()));
        stalls.add(chunk);
        for sample in selection.samples(chunk) {
            first = Some(first.map_or(sample.time, |first| first.min(sample.time)));
            last = last.max(Some(sample.time));
        }
    };
    let reading = source.read(&mut add).await?;
    drop(chunks);
    let columns =
        builder.join().map_err(|_| anyhow!("the thread that builds the tree has died"))?;
    let span = first.unwrap_or_default()..last.unwrap_or_default().plus(MICROSECOND);
    let detail = match columns.is_full() {
        true => Detail::Sums(Sums::here(source, &span).await?),
        false => Detail::Samples(columns.into()),
    };
    Ok(Contents { detail, span, stalls: stalls.finish(source.selection()?, &reading), reading })
}

async fn read_remote(source: &Source) -> anyhow::Result<Contents> {
    let (mut remote, asked) = (source.remote().await?, source.selection()?);
    let (threads, mut reading) = remote.top(&Grouping::Thread, Sums::MAX_CHOICES).await?;
    let (mut stored_stalls, mut markers) = (None, Vec::new());
    if let Remote::Hosts(hosts) = &mut remote {
        stored_stalls = Some(hosts.stalls(stalls::USUAL_LENGTH, MAX_STALLS).await?.0);
        markers = hosts.markers().await?;
    }
    let marker = markers.iter().rfind(|marker| Some(&marker.name) == source.marker.as_ref());
    let mut times = Selection { until: asked.until.or(Some(clock::wall_time())), ..asked };
    marker.iter().for_each(|marker| times.narrow_to(marker));
    let held = reading.coverage.held.map(wire::decode_range).unwrap_or_default();
    let span = times.since.unwrap_or(held.start)..times.times().end;

    let has_stacks = reading.totals.all.samples <= MAX_REMOTE_SAMPLES && !reading.coverage.widened;
    let read = if has_stacks { Some(read_samples(source).await?) } else { None };
    // Rollups outlast stacks, and in ClickHouse they are of whole minutes.
    let lacks_stacks = |read: &Contents| {
        read.reading.coverage.starts_early
            && read.reading.totals.all.samples < reading.totals.all.samples
            || read.reading.totals.all.samples == 0 && reading.totals.all.samples > 0
    };
    let mut contents = match read.filter(|read| !lacks_stacks(read)) {
        Some(read) if read.reading.totals.all.samples == 0 => Contents { span, ..read },
        Some(read) if times.since.is_none() => read,
        Some(read) => Contents { span: span.start..span.end.max(read.span.end), ..read },
        None => {
            if source.source_maps.is_some() {
                note("source maps apply only to ranges that are short enough for a flame graph");
            }
            let detail =
                Detail::Sums(Sums::at_the_source(&mut remote, threads, &span, &mut reading).await?);
            reading.annotations.markers = markers;
            Contents { detail, span, stalls: Vec::new(), reading }
        }
    };
    contents.stalls = stored_stalls.unwrap_or(contents.stalls);
    Ok(contents)
}

/// `sides` are all the sources that the page can switch between.
pub async fn read(source: &Source, sides: &[Source]) -> anyhow::Result<Data> {
    let (read, notes) = output::collect_notes(async {
        let mut contents = match source.file {
            Some(_) => read_samples(source).await?,
            None => read_remote(source).await?,
        };
        output::note_caveats(&contents.reading.totals);
        let header = header::of(&mut contents, MAX_STALLS);
        anyhow::Ok((header, contents))
    })
    .await;
    let (mut header, Contents { detail, span, reading, .. }) = read?;
    let title = |side: &Source| match side.file.as_deref().and_then(Path::file_name) {
        Some(name) if name != "-" => name.to_string_lossy().into_owned(),
        _ => side.name(),
    };
    header["sides"] = sides.iter().map(title).collect();
    header["grows"] = json!(source.file.is_none());
    header["notes"] = json!(notes);
    let mut bytes = format!("{header}\n").into_bytes();
    if let Detail::Samples(columns) = detail {
        columns.write(span.start, &mut bytes);
    }
    Ok(Data { bytes, samples: reading.totals.all.samples, notes })
}

/// The page with the data in it.
pub async fn write_report(source: &Source, path: &Path) -> anyhow::Result<()> {
    let Data { bytes, samples, notes } = read(source, std::slice::from_ref(source)).await?;
    notes.iter().for_each(note);
    ensure!(samples > 0, "there is nothing to export");
    file::write(path, |output| {
        write!(output, r#"{PAGE}<script id="data" type="text/plain">"#)?;
        let mut packed = GzEncoder::new(
            EncoderWriter::new(&mut *output, &BASE64_STANDARD),
            Compression::default(),
        );
        packed.write_all(&bytes)?;
        writeln!(packed.finish()?.finish()?, "</script>")
    })
}
