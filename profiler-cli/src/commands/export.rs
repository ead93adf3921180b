//! `renderprof export`

use crate::{
    failure,
    output::{self, formats::Format},
    source::SourceOptions,
    view,
};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// The format to write
    #[arg(long, ignore_case = true)]
    format: Format,
    /// Where to write it; - is standard output
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// Only the threads with this id or name [default for cpuprofile: the busiest main thread]
    #[arg(long, value_name = "TID|NAME")]
    thread: Option<String>,
    #[command(flatten)]
    source: SourceOptions,
}

pub async fn run(Arguments { format, output, thread, source }: Arguments) -> anyhow::Result<()> {
    let mut source = source.source()?;
    let coverage = if format == Format::Html {
        let unfit = |_| {
            let fix = "for html, --thread takes an id; the page can filter by name";
            failure::with_status(failure::WRONG_USAGE, fix)
        };
        let tid = thread.map(|tid| tid.parse()).transpose().map_err(unfit)?;
        source.selection.tid = tid.or(source.selection.tid);
        view::write_report(&source, "", &output).await?
    } else {
        let (profile, summary) =
            renderprof_query::export::profile(&source, format.shape(), thread.as_deref()).await?;
        output::formats::write(&profile, format, &output)?;
        summary.coverage
    };
    output::note_coverage(&coverage);
    Ok(())
}
