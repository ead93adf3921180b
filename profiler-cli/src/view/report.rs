//! The page and its data as one file.

use super::{contents::Detail, data::Data, page::PAGE, piped::copy_if_piped, start, sums::Adder};
use crate::output::file;
use base64::{prelude::BASE64_STANDARD, write::EncoderWriter};
use flate2::{Compression, write::GzEncoder};
use renderprof_core::{analysis::top::Grouping, profile::Process};
use renderprof_query::{Coverage, Source};
use std::{io::Write, path::Path};

/// A report of sums has an overview for so many of the user's own labels.
const MAX_LABELS: usize = 4;

/// `view` is the fragment of a URL, with which the report opens.
pub async fn write_report(source: &Source, view: &str, path: &Path) -> anyhow::Result<Coverage> {
    // It is read more than once.
    let (mut source, start) = (source.clone(), start::of_report(source, view));
    let _copy = copy_if_piped(&mut source)?;
    let mut data = Data::read(&source, None).await?;
    let (summary, span) = (&data.contents.summary, &data.contents.span);
    let (coverage, has_stalls) =
        (summary.coverage.clone(), data.contents.stalls.iter().flatten().next().is_some());
    if summary.totals.all.samples == 0 && !has_stalls {
        return Err(coverage.explain("there is nothing to export"));
    }
    if let Detail::Sums { threads, overview } = &data.contents.detail {
        let labels = start::own_label_keys(threads.iter()).into_iter().take(MAX_LABELS);
        let labels = labels
            .chain([Process::HOST_LABEL, Process::TYPE_LABEL])
            .map(|key| Grouping::Label(key.into()));
        let all = [Grouping::Function, Grouping::Task, Grouping::Category, Grouping::Page]
            .into_iter()
            .chain(labels);
        let mut adder = Adder::of(&source).await?;
        for by in all.filter(|by| *by != overview.by) {
            data.header["sums"]["rankings"][by.to_string()] =
                adder.rank(by.clone(), span).await?.to_json();
        }
    }
    data.header["start"] = start;
    let bytes = data.into_bytes();
    file::write(path, |output| {
        write!(output, r#"{PAGE}<script id="data" type="text/plain">"#)?;
        let mut packed = GzEncoder::new(
            EncoderWriter::new(&mut *output, &BASE64_STANDARD),
            Compression::default(),
        );
        packed.write_all(&bytes)?;
        writeln!(packed.finish()?.finish()?, "</script>")
    })?;
    Ok(coverage)
}
