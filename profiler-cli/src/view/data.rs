//! The data of the page, as bytes and as a report.

use super::{
    contents::{self, Contents, Detail},
    header,
    page::PAGE,
};
use crate::output::file;
use base64::{prelude::BASE64_STANDARD, write::EncoderWriter};
use flate2::{Compression, write::GzEncoder};
use renderprof_query::{Coverage, Source, Summary};
use serde_json::json;
use std::{io::Write, path::Path};

/// A line of JSON, and then the columns if there are any. `sides` are all the sources that the page
/// can switch between.
pub async fn read(source: &Source, sides: &[Source]) -> anyhow::Result<(Vec<u8>, Summary)> {
    let mut contents = contents::read(source).await?;
    let mut header = header::of(&mut contents, contents::MAX_STALLS);
    let Contents { detail, span, summary, .. } = contents;
    let title = |side: &Source| match side.file().and_then(Path::file_name) {
        Some(name) if name != "-" => name.to_string_lossy().into_owned(),
        _ => side.name(),
    };
    header["sides"] = sides.iter().map(title).collect();
    header["grows"] = json!(source.file().is_none());
    header["notes"] = summary.coverage.notes.iter().cloned().collect();
    let mut bytes = format!("{header}\n").into_bytes();
    if let Detail::Samples(columns) = detail {
        columns.write(span.start, &mut bytes);
    }
    Ok((bytes, summary))
}

/// The page with the data in it.
pub async fn write_report(source: &Source, path: &Path) -> anyhow::Result<Coverage> {
    let (bytes, Summary { totals, coverage, .. }) =
        read(source, std::slice::from_ref(source)).await?;
    if totals.all.samples == 0 {
        return Err(coverage.explain("there is nothing to export"));
    }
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
