//! The options that say where a command's samples come from, and which of them it wants.

mod remote;

use crate::{arguments, failure, sampling};
use indicatif::{ProgressBar, ProgressStyle};
use remote::RemoteOptions;
use renderprof_core::{
    analysis::Selection,
    profile::{Category, UnixNs},
    text::printable,
};
use renderprof_query::{Backend, Source, SymbolSources};
use std::{env, io::Read, path::PathBuf};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Source")]
pub struct SourceOptions {
    /// A .rprof, .cpuprofile, DevTools trace, Firefox profile, pprof, folded stacks or `perf script`
    /// text; - is standard input [default: the local daemon]
    #[arg(value_name = "FILE", conflicts_with_all = ["server", "servers", "clickhouse"])]
    pub file: Option<PathBuf>,
    /// Only samples from this time on: 5m, 03:12 or RFC 3339
    #[arg(long, value_name = "TIME", value_parser = arguments::time)]
    pub since: Option<UnixNs>,
    /// Only samples before this time
    #[arg(long, value_name = "TIME", value_parser = arguments::End::parse)]
    pub until: Option<arguments::End>,
    /// Only this process (repeatable)
    #[arg(long = "pid", value_name = "PID")]
    pub pids: Vec<u32>,
    /// Only this thread, by its id in `top --by thread`
    #[arg(long, value_name = "TID")]
    tid: Option<u32>,
    /// Only this page: an origin such as https://example.com, or a row of `top --by page`
    /// (repeatable)
    #[arg(long = "page", value_name = "ORIGIN", value_parser = arguments::page)]
    pub pages: Vec<String>,
    /// Only processes with this label, such as process_type=renderer (repeatable)
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = arguments::label)]
    pub labels: Vec<(String, String)>,
    /// Only this row of `top --by category`, such as layout. It needs stacks
    #[arg(long, value_name = "NAME", value_parser = arguments::category)]
    category: Option<Category>,
    /// Only this row of `top --by task`, such as timer. It needs stacks
    #[arg(long, value_name = "KIND")]
    task: Option<String>,
    /// Only the window of a daemon's named profile, or of a file's marker on that marker's thread
    #[arg(long, value_name = "NAME")]
    pub marker: Option<String>,
    /// A folder of source maps, to give minified functions their own names and places
    #[arg(long, value_name = "DIR")]
    pub source_maps: Option<PathBuf>,
    /// Name native code from a folder of symbol files, or from a debuginfod or Breakpad server (repeatable)
    #[arg(long, value_name = "DIR|URL")]
    symbols: Vec<String>,
    /// Keep the secrets in other tools' files, in older recordings and in ClickHouse
    #[arg(long)]
    no_redact: bool,
    #[command(flatten)]
    remote: RemoteOptions,
}

/// It shows only on a terminal.
fn with_progress_bar(name: &str, length: Option<u64>, download: Box<dyn Read>) -> Box<dyn Read> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes} of {total_bytes}");
    let bar = length.map_or_else(ProgressBar::no_length, ProgressBar::new);
    let bar = bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    Box::new(bar.with_message(format!("symbols of {}", printable(name))).wrap_read(download))
}

/// The name before each of its values.
pub fn option(name: &str, values: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    values.into_iter().flat_map(|value| [name.to_owned(), value.to_string()]).collect()
}

/// Of a URL, a password and a query may be secret. A path stays as it is.
fn without_secrets(place: &str) -> String {
    let Ok(mut url) = url::Url::parse(place) else { return place.to_owned() };
    // Only a URL that can't have a password refuses that.
    _ = url.set_password(None);
    url.set_query(None);
    url.into()
}

impl SourceOptions {
    pub fn source(&self) -> anyhow::Result<Source> {
        let wrong = |cause| failure::with_status(failure::WRONG_USAGE, cause);
        Ok(Source {
            selection: self.selection()?,
            backend: match &self.file {
                Some(path) => Backend::File(path.clone()),
                None => self.remote.backend().map_err(wrong)?,
            },
            marker: self.marker.clone(),
            source_maps: self.source_maps.clone(),
            symbols: (!self.symbols.is_empty()).then(|| SymbolSources {
                places: self.symbols.clone(),
                cache: env::var_os("RENDERPROF_CACHE_DIR")
                    .map(PathBuf::from)
                    .or_else(sampling::usual_cache),
                watcher: with_progress_bar,
            }),
            redactor: sampling::redactor(self.no_redact)?,
            needs_times: true,
        })
    }

    /// The options that name the source, but for its file, as another command would take them.
    pub fn words(&self) -> Vec<String> {
        let mut words = if self.file.is_some() { Vec::new() } else { self.remote.words() };
        words.extend(option("--source-maps", self.source_maps.as_ref().map(|it| it.display())));
        words.extend(option("--symbols", self.symbols.iter().map(|it| without_secrets(it))));
        words.extend(self.no_redact.then(|| "--no-redact".to_owned()));
        words
    }

    fn selection(&self) -> anyhow::Result<Selection> {
        let (since, until) = (self.since, self.until.map(|end| end.after(self.since)));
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
            tid: self.tid,
            category: self.category,
            task: self.task.clone(),
            pages: self.pages.clone(),
            labels: self.labels.clone(),
        })
    }
}
