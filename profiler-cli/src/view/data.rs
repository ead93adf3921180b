//! The data of the page, as bytes.

use super::{
    contents::{self, Contents, Detail},
    header, incidents,
};
use renderprof_core::analysis::top::Grouping;
use renderprof_query::Source;
use serde_json::Value;

pub struct Data {
    pub header: Value,
    pub contents: Contents,
}

impl Data {
    pub async fn read(source: &Source, split: Option<Grouping>) -> anyhow::Result<Self> {
        let processes = incidents::processes(source);
        let mut contents = contents::read(source, split).await?;
        let mut header = header::of(source, &mut contents);
        header["processes"] = processes.await;
        Ok(Self { header, contents })
    }

    /// A line of JSON, and then the columns if there are any.
    pub fn into_bytes(self) -> Vec<u8> {
        let mut bytes = format!("{}\n", self.header).into_bytes();
        if let Detail::Samples(columns) = self.contents.detail {
            columns.write(self.contents.span.start, &mut bytes);
        }
        bytes
    }
}
