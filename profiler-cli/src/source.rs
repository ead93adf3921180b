//! Where a command's samples come from: a file, standard input or a daemon.

use crate::{arguments, client, failure, output::note};
use anyhow::{Context, bail};
use renderprof_core::{
    analysis::{Selection, Totals},
    format::perf_script,
    profile::{Chunk, FrameKind, Redactor, UnixNs},
    store,
};
use renderprof_daemon::{
    key,
    service::{Address, wire},
};
use renderprof_proto::{GetProfileRequest, GetStatusRequest};
use std::{
    fs::File,
    io::{self, BufReader, Read},
    ops::ControlFlow,
    path::{Path, PathBuf},
};

/// SQLite can't read from a pipe, so such a recording is held in memory.
const MAX_PIPED_BYTES: u64 = 1 << 30;

#[derive(clap::Args)]
#[command(next_help_heading = "Source")]
pub struct Source {
    /// A .rprof recording or `perf script` text; - is standard input [default: the local daemon]
    #[arg(value_name = "FILE", conflicts_with = "server")]
    pub file: Option<PathBuf>,
    /// A daemon's address: unix:PATH or HOST:PORT
    #[arg(long, value_name = "ADDR")]
    pub server: Option<Address>,
    /// Only samples from this time on: 5m, 03:12 or RFC 3339
    #[arg(long, value_name = "TIME", value_parser = arguments::time)]
    since: Option<UnixNs>,
    /// Only samples before this time
    #[arg(long, value_name = "TIME", value_parser = arguments::time)]
    until: Option<UnixNs>,
    /// Only this process (repeatable)
    #[arg(long = "pid", value_name = "PID")]
    pids: Vec<u32>,
    /// Only this page: an origin such as https://example.com, or a row of `top --by page`
    /// (repeatable)
    #[arg(long = "page", value_name = "ORIGIN", value_parser = arguments::page)]
    pages: Vec<String>,
    /// Only processes with this label, such as process_type=renderer (repeatable)
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = arguments::label)]
    labels: Vec<(String, String)>,
    /// Keep the secrets in the URLs and RegExps of `perf script` text
    #[arg(long)]
    no_redact: bool,
}

impl Source {
    pub fn selection(&self) -> anyhow::Result<Selection> {
        let Self { since, until, .. } = *self;
        if since.zip(until).is_some_and(|(since, until)| since > until) {
            return Err(failure::with_status(
                failure::WRONG_USAGE,
                "--since is later than --until",
            ));
        }
        let clashes = |(key, value): &&(String, String)| {
            self.labels.iter().any(|(other, theirs)| key == other && value != theirs)
        };
        if let Some((key, _)) = self.labels.iter().find(clashes) {
            return Err(failure::with_status(
                failure::WRONG_USAGE,
                format!("no process has two values of the label {key}"),
            ));
        }
        Ok(Selection {
            since,
            until,
            pids: self.pids.clone(),
            pages: self.pages.clone(),
            labels: self.labels.clone(),
        })
    }

    /// Shows each chunk to `sink`, which must apply the selection that comes with it.
    pub async fn read(&self, sink: &mut dyn FnMut(&Chunk, &Selection)) -> anyhow::Result<Totals> {
        let selection = self.selection()?;
        let mut totals = Totals::default();
        let mut add = |chunk: Chunk| {
            totals.add(&chunk, &selection);
            sink(&chunk, &selection);
        };
        match &self.file {
            Some(path) => {
                let name = if path == Path::new("-") { Path::new("standard input") } else { path };
                self.read_file(path, &selection, &mut add)
                    .with_context(|| format!("cannot read {}", name.display()))?;
            }
            None => self.read_daemon(&selection, &mut add).await?,
        }
        if totals.all.samples == 0 && selection != Selection::default() {
            note(
                "no samples match the selection: check its times, pids, pages and labels; a process that is blocked or idle has none",
            );
        } else if totals.all.samples == 0 && self.file.is_some() {
            bail!("the file holds no samples");
        } else if totals.all.samples == 0 {
            note("the daemon holds no samples: no Chrome process has used the CPU lately");
        }
        Ok(totals)
    }

    fn read_file(
        &self,
        path: &Path,
        selection: &Selection,
        sink: &mut dyn FnMut(Chunk),
    ) -> anyhow::Result<()> {
        let is_piped = path == Path::new("-");
        let mut input: Box<dyn Read> =
            if is_piped { Box::new(io::stdin().lock()) } else { Box::new(File::open(path)?) };
        let mut bytes = Vec::new();
        input.by_ref().take(store::MAGIC.len() as u64).read_to_end(&mut bytes)?;
        if bytes.starts_with(b"PERFILE2") {
            bail!("it is perf's own binary data; pipe `perf script` into `renderprof top -`");
        }
        if bytes.starts_with(b"DTiJ") || path.extension().is_some_and(|ending| ending == "map") {
            bail!("a perf map or jitdump holds names, not samples; use `renderprof record`");
        }
        if bytes != store::MAGIC {
            let redactor = if self.no_redact {
                Redactor::keep_everything()
            } else {
                Redactor::with_key(key::random()?)
            };
            let mut has_handlers = false;
            let mut inspect = |chunk: Chunk| {
                has_handlers |= chunk.frames().iter().any(|frame| frame.kind == FrameKind::Handler);
                sink(chunk);
            };
            let damage =
                perf_script::read(BufReader::new(bytes.chain(input)), &redactor, &mut inspect)
                    .context(
                        "as it is not a .rprof recording, it was read as `perf script` text",
                    )?;
            if has_handlers {
                note(
                    "perf skips the function above a frameless handler, so its time goes to that function's caller",
                );
            }
            if damage.lines > 0 {
                note(format!(
                    "skipped {} damaged lines, the first at line {}",
                    damage.lines, damage.first_line
                ));
            }
            return Ok(());
        }

        let reader = if !is_piped && path.is_file() {
            store::Reader::open(path)?
        } else if input.take(MAX_PIPED_BYTES).read_to_end(&mut bytes)? as u64 == MAX_PIPED_BYTES {
            bail!("a recording of over 1 GiB must be read from a file");
        } else {
            store::Reader::from_bytes(&bytes)?
        };
        let damage = reader.read(selection, &mut |chunk| {
            sink(chunk);
            ControlFlow::Continue(())
        })?;
        if damage != store::Damage::default() {
            note(format!("the recording is damaged: {damage}"));
        }
        Ok(())
    }

    async fn read_daemon(
        &self,
        selection: &Selection,
        sink: &mut dyn FnMut(Chunk),
    ) -> anyhow::Result<()> {
        let mut client = client::connect(&self.server.clone().unwrap_or_default()).await?;
        let request = GetProfileRequest {
            selector: client::selector(selection),
            start_time: selection.since.map(wire::timestamp),
            end_time: selection.until.map(wire::timestamp),
        };
        let mut messages =
            client.get_profile(request).await.map_err(client::call_failed)?.into_inner();
        while let Some(message) = messages.message().await.map_err(client::call_failed)? {
            sink(wire::decode_chunk(message.chunk.unwrap_or_default())?);
        }
        if let Some(since) = selection.since {
            let status = client
                .get_status(GetStatusRequest {})
                .await
                .map_err(client::call_failed)?
                .into_inner();
            if let Some(held) = status.held_since.map(wire::time).filter(|held| since < *held) {
                note(format!(
                    "the daemon holds no samples from before {}",
                    crate::output::local_time(held)
                ));
            }
        }
        Ok(())
    }
}
