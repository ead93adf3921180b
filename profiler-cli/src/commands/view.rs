//! `renderprof view`

use crate::{
    output::{self, note},
    signals::StopSignals,
    source::SourceOptions,
    view::{self, Subjects, copy_if_piped},
};
use anyhow::Context;
use std::{
    io::{self, Write},
    net::{SocketAddr, ToSocketAddrs},
    path::PathBuf,
    process::Stdio,
};
use tempfile::NamedTempFile;
use tokio::{net::TcpListener, process::Command};

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to serve the page, on loopback [default: any free port]
    #[arg(long, value_name = "ADDR", value_parser = loopback)]
    http: Option<SocketAddr>,
    /// Only print the page's URL
    #[arg(long)]
    no_open: bool,
    #[command(flatten)]
    source: SourceOptions,
    /// A second file to compare with FILE
    #[arg(value_name = "AFTER", help_heading = "Source")]
    second: Option<PathBuf>,
}

fn loopback(text: &str) -> Result<SocketAddr, &'static str> {
    let address = text.to_socket_addrs().ok().and_then(|found| found.min());
    address.filter(|address| address.ip().is_loopback()).ok_or(
        "the view listens on loopback alone, as in 127.0.0.1:8000; reach it from elsewhere with `ssh -L`",
    )
}

/// Other users can read a browser's command line, so the token reaches it through a private file.
fn open_browser(url: &str) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::with_suffix(".html")?;
    write!(file, r#"<!doctype html><meta http-equiv="refresh" content="0; url={url}">"#)?;
    let mut command = Command::new("xdg-open");
    command.arg(file.path()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command.spawn().map(|_| file)
}

pub async fn run(Arguments { http, no_open, source, second }: Arguments) -> anyhow::Result<()> {
    let address = http.unwrap_or(([127, 0, 0, 1], 0).into());
    let listener =
        TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    let (words, source) = (source.words(), source.source()?);
    let second = second.map(|file| source.with_file(file));
    let mut sources = Vec::from_iter([source].into_iter().chain(second));
    let _copies = sources.iter_mut().map(copy_if_piped).collect::<anyhow::Result<Vec<_>>>()?;
    let subjects = Subjects::open(sources, words).await?;

    let mut signals = StopSignals::new()?;
    let (url, serving) = view::serve(listener, subjects)?;
    output::print(&url)?;
    let opened = (!no_open).then(|| open_browser(&url));
    if let Some(Err(cause)) = &opened {
        note(format!("cannot run xdg-open ({cause}), so open that URL yourself"));
    }
    note("serving until Ctrl-C");
    tokio::select! {
        outcome = serving => Ok(outcome?),
        () = signals.received() => Ok(()),
    }
}
