//! The page and its data as one file.

use super::{contents::Detail, data::Data, page::PAGE, piped::copy_if_piped, start, sums::Adder};
use crate::output::file;
use base64::{prelude::BASE64_STANDARD, write::EncoderWriter};
use flate2::{Compression, write::GzEncoder};
use renderprof_core::{analysis::top::Grouping, profile::Process};
use renderprof_query::{Coverage, Source};
use serde_json::Value;
use std::{io::Write, path::Path};

/// A report of sums has an overview for so many of the user's own labels.
const MAX_LABELS: usize = 4;

/// In every list of notes.
fn hide_places(json: &mut Value, source: &Source) {
    for (name, value) in json.as_object_mut().into_iter().flatten() {
        for note in value.as_array_mut().filter(|_| name == "notes").into_iter().flatten() {
            *note = source.without_places(note.as_str().unwrap_or_default()).into();
        }
        hide_places(value, source);
    }
}

/// `view` is the fragment of a URL, with which the report opens.
pub async fn write_report(source: &Source, view: &str, path: &Path) -> anyhow::Result<Coverage> {
    // It is read more than once.
    let (mut source, start) = (source.clone(), start::of_report(source, view));
    let _copy = copy_if_piped(&mut source)?;
    let mut fields = url::form_urlencoded::parse(view.trim_start_matches('#').as_bytes());
    let split =
        fields.find(|(name, _)| name == "split").and_then(|(_, by)| Grouping::parse_one(&by).ok());
    let mut data = Data::read(&source, split).await?;
    let (summary, span) = (&data.contents.summary, &data.contents.span);
    let (coverage, has_stalls) =
        (summary.coverage.clone(), data.contents.stalls.iter().flatten().next().is_some());
    if summary.totals.all.samples == 0 && !has_stalls {
        return Err(coverage.explain("there is nothing to export"));
    }
    if let Detail::Sums { threads, .. } = &data.contents.detail {
        let labels = start::own_label_keys(threads.iter()).into_iter().take(MAX_LABELS);
        let labels = labels
            .chain([Process::HOST_LABEL, Process::TYPE_LABEL])
            .map(|key| Grouping::Label(key.into()));
        let all = [Grouping::Function, Grouping::Task, Grouping::Category, Grouping::Page]
            .into_iter()
            .chain(labels)
            .chain([start::usual_split(threads.iter())]);
        let mut adder = Adder::of(&source).await?;
        for by in all {
            if !data.header["sums"]["rankings"][by.to_string()].is_null() {
                continue;
            }
            data.header["sums"]["rankings"][by.to_string()] =
                adder.rank(by.clone(), span).await?.to_json();
        }
    }
    hide_places(&mut data.header, &source);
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
