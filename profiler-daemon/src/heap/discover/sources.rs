//! A function's scope has two positions, between which its script's text reads like a function.

use super::{functions::SHARED_BYTES, winner};
use crate::heap::{
    function::Function,
    layout::SourceLayout,
    object::{Object, fields},
    text::{HeapString, StringTable, Text},
};

const SCOPE_HEAD_BYTES: u32 = 40;
/// A script's text is among its first fields.
const SOURCE_BYTES: u32 = 24;
const MAX_NAME_UNITS: u32 = 64;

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
            let (name, start) = (function.name(layout, table)?, function.position(layout)?);
            let text = source(function.script, layout.source, table);
            let declared = text.and_then(|text| declared_name(&text, start));
            Some(declared.is_none_or(|declared| declared == name))
        };
        check() == Some(true)
    };
    !functions.is_empty() && 10 * functions.iter().filter(agrees).count() >= 9 * functions.len()
}

fn source<'a>(script: Object<'a>, field: u32, table: Option<StringTable>) -> Option<Text<'a>> {
    HeapString::of(script.field(field)?)?.text(table)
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

/// The name in `function name(`, if that is what ends at `start`.
fn declared_name(text: &Text<'_>, start: u32) -> Option<String> {
    let before =
        String::from_utf16_lossy(&text.units(start.saturating_sub(MAX_NAME_UNITS)..start)?);
    let (_, name) = before.rsplit_once("function ")?;
    let is_plain = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric());
    is_plain.then(|| name.to_owned())
}
