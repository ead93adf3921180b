//! What is said of functions that V8 deoptimized.

use super::table::{self, Column};
use renderprof_core::profile::Deopts;
use serde_json::{Value, json};
use std::{cmp::Reverse, io};

/// The field names are a stable interface.
pub fn to_json(deopts: &Deopts) -> Value {
    json!({
        "count": deopts.count(),
        "reasons": deopts.reasons,
        "keeps_reoptimizing": deopts.keeps_reoptimizing(),
        "optimization_disabled": Some(&deopts.disabled).filter(|reason| !reason.is_empty()),
    })
}

/// The functions that were deoptimized most, under a table of others.
pub fn print(deopts: &[Deopts], limit: usize) -> io::Result<()> {
    if deopts.is_empty() {
        return Ok(());
    }
    let mut deopts = Vec::from_iter(deopts);
    deopts.sort_by_key(|deopts| {
        Reverse((deopts.keeps_reoptimizing(), !deopts.disabled.is_empty(), deopts.count()))
    });
    let rows = deopts.into_iter().take(limit).map(|deopts| {
        let flag = if deopts.keeps_reoptimizing() { "keeps being reoptimized: " } else { "" };
        let Deopts { function, .. } = deopts;
        [
            deopts.count().to_string(),
            function.display_name().to_owned(),
            function.location().into_owned(),
            format!("{flag}{}", deopts.summary()),
        ]
    });
    super::print("")?;
    table::print(
        [
            Column::Number("DEOPTS"),
            Column::Text("FUNCTION"),
            Column::Location("WHERE"),
            Column::Text("WHY"),
        ],
        rows,
    )
}
