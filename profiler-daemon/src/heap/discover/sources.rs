//! A function's scope has two positions, between which its script's text reads like a function.

use super::{functions::SHARED_BYTES, winner};
use crate::heap::{
    function::Function,
    layout::SourceLayout,
    object::fields,
    text::{HeapString, StringTable},
};

const SCOPE_HEAD_BYTES: u32 = 40;
/// A script's text is among its first fields.
pub const SOURCE_BYTES: u32 = 24;

/// The offsets of the text and the scope, the scope's map, and the offset of the start.
type Fit = (u32, u32, u32, u32);

pub fn find(functions: &[Function<'_>], table: Option<StringTable>) -> Option<SourceLayout> {
    let (source, scope_info, scope_info_map, start) = best_fit(functions, table)?;
    let with_locals = |(local_count, locals)| SourceLayout {
        scope_info,
        scope_info_map,
        start,
        local_count,
        locals,
        source,
    };
    // Functions with no variables can't tell these apart, so the nearest fields go first.
    let counts = (4..start).step_by(4).rev();
    let lists = counts
        .flat_map(|count| (start + 8..SCOPE_HEAD_BYTES).step_by(4).map(move |list| (count, list)));
    lists.map(with_locals).find(|layout| names_agree(layout, functions, table))
}

pub fn holds(
    layout: &SourceLayout,
    functions: &[Function<'_>],
    table: Option<StringTable>,
) -> bool {
    let known = (layout.source, layout.scope_info, layout.scope_info_map, layout.start);
    layout.source < SOURCE_BYTES
        && layout.locals < SCOPE_HEAD_BYTES
        && best_fit(functions, table).is_none_or(|found| found == known)
        && names_agree(layout, functions, table)
}

fn best_fit(functions: &[Function<'_>], table: Option<StringTable>) -> Option<Fit> {
    winner(functions.iter().flat_map(|function| positions(*function, table)))
}

/// Nine in ten of the functions must have the name that their text gives them, if it gives one.
fn names_agree(
    layout: &SourceLayout,
    functions: &[Function<'_>],
    table: Option<StringTable>,
) -> bool {
    let agrees = |function: &&Function<'_>| {
        let check = || {
            // The script's name is followed by two numbers.
            function.script.field(layout.source + 4)?;
            function
                .script
                .count(layout.source + 8)
                .and(function.script.count(layout.source + 12))?;
            function.position(layout).and(function.name(layout, table))
        };
        check().is_some()
    };
    !functions.is_empty() && 10 * functions.iter().filter(agrees).count() >= 9 * functions.len()
}

fn positions(function: Function<'_>, table: Option<StringTable>) -> Vec<Fit> {
    let mut fits = Vec::new();
    for source_field in fields(SOURCE_BYTES) {
        let Some(string) = function.script.field(source_field).and_then(HeapString::of) else {
            continue;
        };
        let text = string.text(table);
        let is_at = |position: u32, sign: u8| {
            text.as_ref().and_then(|text| text.units(position..position + 1))
                == Some(vec![sign.into()])
        };
        for scope_field in fields(SHARED_BYTES) {
            let Some(scope) = function.shared.field(scope_field) else { continue };
            let spans_it = |field: &u32| match (scope.count(*field), scope.count(field + 4)) {
                (Some(start), Some(end)) if function.is_top_level() => {
                    (start, end) == (0, string.length) && end > 0
                }
                (Some(start), Some(end)) => {
                    start < end && is_at(start, b'(') && is_at(end - 1, b'}')
                }
                _ => false,
            };
            let starts = fields(SCOPE_HEAD_BYTES).filter(spans_it);
            fits.extend(
                starts.filter_map(|start| Some((source_field, scope_field, scope.map()?, start))),
            );
        }
    }
    fits
}
