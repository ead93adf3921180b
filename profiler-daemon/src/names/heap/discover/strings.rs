//! Through the right table, an external string leads to one of Blink's that has the same length.

use super::outline;
use crate::names::heap::{
    failure::LayoutFailure,
    layout::StringTableLayout,
    text::{HeapString, StringTable},
};

const STRING_BYTES: u32 = 20;

/// A script's text may be compressed, so one string is enough.
pub fn holds(layout: StringTableLayout, isolate: u64, strings: &[HeapString<'_>]) -> bool {
    strings.iter().any(|string| {
        let table = StringTable::of(string.object.cage.reader, isolate, layout);
        table.is_some_and(|table| string.external_characters(table).is_some())
    })
}

/// Several fields may lead to the one table, and any of them will do.
pub fn find(isolate: u64, strings: &[HeapString<'_>]) -> Result<StringTableLayout, LayoutFailure> {
    let score = |layout: &StringTableLayout| {
        strings.chunks(1).filter(|string| holds(*layout, isolate, string)).count()
    };
    let fitting = StringTableLayout::all().map(|layout| (score(&layout), layout));
    let best =
        fitting.filter(|(score, _)| *score > 0).min_by_key(|(score, _)| std::cmp::Reverse(*score));
    best.map(|(_, layout)| layout).ok_or_else(|| LayoutFailure::StringTable {
        strings: strings.len(),
        string: outline(strings.first().map(|string| string.object), STRING_BYTES),
    })
}
