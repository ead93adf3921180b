//! A function's scope has two positions, between which its script's text reads like a function.

use super::{functions::SHARED_BYTES, outline, ranked};
use crate::names::heap::{
    failure::LayoutFailure,
    function::Function,
    layout::SourceLayout,
    object::{Object, fields},
    script::SCRIPT_BYTES,
    text::{HeapString, StringTable, Text},
};

const SCOPE_HEAD_BYTES: u32 = 40;
/// A script's text is among its first fields.
pub const SOURCE_BYTES: u32 = 24;

/// The best of those under which the functions have both the right places and the right names.
pub fn find(
    functions: &[Function<'_>],
    table: Option<StringTable>,
) -> Result<SourceLayout, LayoutFailure> {
    let mut fitting = best_fits(functions, table);
    let Some(likeliest) = fitting.first().copied() else {
        let first = functions.iter().find(|it| !it.is_top_level()).or(functions.first());
        let scope = first.and_then(|first| scopes(*first).map(|(_, scope)| scope).next());
        return Err(LayoutFailure::FunctionPositions {
            functions: functions.len(),
            shared: outline(first.map(|first| first.shared), SHARED_BYTES),
            script: outline(first.map(|first| first.script), SCRIPT_BYTES),
            scope: outline(scope, 2 * SCOPE_HEAD_BYTES),
        });
    };
    // Functions with no variables can't tell these apart, so the nearest fields go first.
    fitting.sort_by_key(|fit| (fit.start.is_none(), fit.locals - fit.local_count));
    fitting.into_iter().find(|layout| names_agree(layout, functions, table)).ok_or_else(|| {
        let scope = functions.first().and_then(|first| first.shared.field(likeliest.scope_info));
        LayoutFailure::FunctionNames {
            functions: functions.len(),
            scope: outline(scope, 2 * SCOPE_HEAD_BYTES),
        }
    })
}

pub fn holds(
    layout: &SourceLayout,
    functions: &[Function<'_>],
    table: Option<StringTable>,
) -> bool {
    let is_among = |fits: Vec<SourceLayout>| fits.is_empty() || fits.contains(layout);
    // Trying all layouts is slow, and another can only win on a function that this one misses.
    let is_unrivalled = |function: &Function<'_>| {
        let text = function.source_text(layout.source, table);
        text.is_some_and(|text| reads_like_its_own(*function, layout, &text))
            || fits(*function, table).is_empty()
    };
    layout.source < SOURCE_BYTES
        && layout.locals.max(layout.start.unwrap_or(0)) < SCOPE_HEAD_BYTES
        && (functions.iter().all(is_unrivalled) || is_among(best_fits(functions, table)))
        && names_agree(layout, functions, table)
}

/// Those that give the most functions a span that reads like one.
fn best_fits(functions: &[Function<'_>], table: Option<StringTable>) -> Vec<SourceLayout> {
    let ranked = ranked(functions.iter().flat_map(|function| fits(*function, table)));
    let most = ranked.first().map_or(0, |(_, votes)| *votes);
    ranked.into_iter().take_while(|(_, votes)| *votes == most).map(|(fit, _)| fit).collect()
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

/// The objects that may be its ScopeInfo, which starts with numbers, each with its field.
fn scopes<'a>(function: Function<'a>) -> impl Iterator<Item = (u32, Object<'a>)> {
    let objects =
        fields(SHARED_BYTES).filter_map(move |field| Some((field, function.shared.field(field)?)));
    objects.filter(|(_, scope)| {
        scope.instance_type().is_some()
            && HeapString::of(*scope).is_none()
            && scope.count(8).is_some()
    })
}

/// Each place for the positions, the number of variables and their list. Older versions of V8 have
/// the positions after that list.
fn scope_shapes() -> impl Iterator<Item = (Option<u32>, u32, u32)> {
    let starts = fields(SCOPE_HEAD_BYTES).map(Some).chain([None]);
    starts.flat_map(|start| {
        fields(start.unwrap_or(SCOPE_HEAD_BYTES)).flat_map(move |count| {
            let first = start.map_or(count + 4, |start| start + 8);
            (first..SCOPE_HEAD_BYTES).step_by(4).map(move |locals| (start, count, locals))
        })
    })
}

fn reads_like_its_own(function: Function<'_>, layout: &SourceLayout, text: &Text<'_>) -> bool {
    let Some(span) = function.span(layout) else { return false };
    let is_at =
        |position: u32, sign: u8| text.units(position..position + 1) == Some(vec![sign.into()]);
    match function.is_top_level() {
        true => span == (0..text.length) && !span.is_empty(),
        false => !span.is_empty() && is_at(span.start, b'(') && is_at(span.end - 1, b'}'),
    }
}

fn fits(function: Function<'_>, table: Option<StringTable>) -> Vec<SourceLayout> {
    let mut fits = Vec::new();
    for source in fields(SOURCE_BYTES) {
        let Some(text) = function.source_text(source, table) else { continue };
        for (scope_info, scope) in scopes(function) {
            let Some(scope_info_map) = scope.map() else { continue };
            let layouts = scope_shapes().map(|(start, local_count, locals)| SourceLayout {
                scope_info,
                scope_info_map,
                start,
                local_count,
                locals,
                source,
            });
            fits.extend(layouts.filter(|layout| reads_like_its_own(function, layout, &text)));
        }
    }
    fits
}
