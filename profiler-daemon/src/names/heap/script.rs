//! A script's URL, and where its lines start. V8 keeps no table of lines unless a debugger asks.

use super::{
    declarations::{Declarations, MAX_DECLARATION_UNITS},
    layout::SourceLayout,
    object::{Object, fields},
    text::{HeapString, StringTable, Text},
};
use memchr::{memchr3_iter, memmem};
use renderprof_core::profile::Redactor;

pub const SCRIPT_BYTES: u32 = 96;
/// A `data:` URL can be far longer.
const MAX_URL_UNITS: u32 = 4096;
const MAX_SOURCE_UNITS: u32 = 64 << 20;
const BLOCK_UNITS: u32 = 32 << 10;
const MAX_URL_COMMENTS: usize = 8;
const MAX_LINES: usize = 1 << 20;
/// A line takes little time, but it is kept.
const LINE_COST: u64 = 64;
/// Stands for U+2028 and U+2029, which end a line in JavaScript.
const SEPARATOR: u8 = 0x80;

pub struct Script {
    /// Redacted, with the hash of what was removed.
    pub url: (String, u64),
    /// `None` if the text can't be read, or is over the limits.
    lines: Option<Lines>,
    /// `None` likewise, or if there are too many.
    pub declarations: Option<Declarations>,
}

struct Lines {
    /// Where each but the first starts.
    starts: Vec<u32>,
    /// Where in its document the script starts, from 0.
    first_line: u32,
    first_column: u32,
}

impl Script {
    pub fn read(
        script: Object<'_>,
        layout: &SourceLayout,
        table: Option<StringTable>,
        redactor: &Redactor,
    ) -> Option<Self> {
        let read = || Self::read_once(script, layout, table, redactor);
        script.cage.reader.while_unchanged(script.address(layout.source), read)
    }

    fn read_once(
        script: Object<'_>,
        layout: &SourceLayout,
        table: Option<StringTable>,
        redactor: &Redactor,
    ) -> Option<Self> {
        let source = HeapString::of(script.field(layout.source)?)?;
        let source = source.text(table).filter(|source| source.length <= MAX_SOURCE_UNITS);
        // A scan that ran out halfway would waste the allowance again in each round.
        let reader = script.cage.reader;
        let source = source.filter(|source| reader.can_afford(4 * u64::from(source.length)));
        let scan = source.as_ref().and_then(Scan::of);
        reader.spend(LINE_COST * scan.as_ref().map_or(0, |scan| scan.line_starts.len() as u64))?;
        let own_url = source
            .as_ref()
            .zip(scan.as_ref())
            .and_then(|(source, scan)| source_url(script, table, source, &scan.url_comments));
        let url = redactor.url(&own_url.or_else(|| name(script, layout, table))?);
        let (starts, declarations) = scan.map(|it| (it.line_starts, it.declarations)).unzip();
        let declarations = declarations.filter(|it| !it.is_full());
        let lines = starts.and_then(|starts| {
            let first_line = script.count(layout.source + 8)?;
            let first_column = script.count(layout.source + 12)?;
            Some(Lines { starts, first_line, first_column })
        });
        // The text may be readable next time.
        (!reader.ran_out()).then_some(Self { url, lines, declarations })
    }

    /// Both from 1.
    pub fn line_and_column(&self, position: u32) -> Option<(u32, u32)> {
        let Lines { starts, first_line, first_column } = self.lines.as_ref()?;
        let line = starts.partition_point(|start| *start <= position);
        let column = match starts[..line].last() {
            Some(start) => position - start,
            None => position.checked_add(*first_column)?,
        };
        Some((first_line + line as u32 + 1, column.checked_add(1)?))
    }

    pub fn has_lines(&self) -> bool {
        self.lines.is_some()
    }

    pub fn bytes(&self) -> usize {
        let lines = self.lines.as_ref().map_or(0, |lines| 4 * lines.starts.len());
        160 + self.url.0.len() + lines + self.declarations.as_ref().map_or(0, Declarations::bytes)
    }
}

/// The URL that it was loaded from: empty for `eval`.
pub fn name(
    script: Object<'_>,
    layout: &SourceLayout,
    table: Option<StringTable>,
) -> Option<String> {
    let field = layout.source + 4;
    script.cage.reader.while_unchanged(script.address(field), || {
        match HeapString::of(script.field(field)?) {
            Some(name) => name.text(table)?.start(MAX_URL_UNITS),
            None => Some(String::new()),
        }
    })
}

/// V8 keeps the value of a `sourceURL` comment in some field. The text tells which.
fn source_url(
    script: Object<'_>,
    table: Option<StringTable>,
    source: &Text<'_>,
    comments: &[u32],
) -> Option<String> {
    comments.iter().rev().find_map(|start| {
        let rest = source.units(*start..start + MAX_URL_UNITS)?;
        let value = String::from_utf16_lossy(&rest).split_whitespace().next()?.to_owned();
        let strings = fields(SCRIPT_BYTES).filter_map(|field| HeapString::of(script.field(field)?));
        let mut short = strings.filter(|string| string.length <= MAX_URL_UNITS);
        short.find_map(|string| {
            string.text(table)?.start(MAX_URL_UNITS).filter(|held| *held == value)
        })
    })
}

/// What one pass over a script's text finds.
#[derive(Default)]
struct Scan {
    line_starts: Vec<u32>,
    /// Where the last few values follow `sourceURL=`, be it in a comment or not.
    url_comments: Vec<u32>,
    declarations: Declarations,
}

/// Bytes can be searched far more quickly than units. Past ASCII, only the ends of lines matter.
pub fn as_ascii(unit: u16) -> u8 {
    let other = if unit | 1 == 0x2029 { SEPARATOR } else { 0 };
    if unit < 0x80 { unit as u8 } else { other }
}

impl Scan {
    fn of(source: &Text<'_>) -> Option<Self> {
        const MARKER: &[u8] = b"sourceURL=";
        let (mut scan, markers) = (Self::default(), memmem::Finder::new(MARKER));
        // Each block also has the end of the one before.
        for start in (0..source.length).step_by(BLOCK_UNITS as usize) {
            let first = start.saturating_sub(MAX_DECLARATION_UNITS);
            let block = source.converted(first..start + BLOCK_UNITS, as_ascii)?;
            scan.declarations.add(first, &block);
            let breaks = memchr3_iter(b'\n', b'\r', SEPARATOR, &block);
            for index in breaks.filter(|index| first + *index as u32 >= start) {
                let next = first + index as u32 + 1;
                match block[..=index].ends_with(b"\r\n") {
                    true => *scan.line_starts.last_mut()? = next,
                    false => scan.line_starts.push(next),
                }
            }
            let values = markers.find_iter(&block).map(|it| first + (it + MARKER.len()) as u32);
            scan.url_comments.extend(values.filter(|value| *value > start));
            scan.url_comments.drain(..scan.url_comments.len().saturating_sub(MAX_URL_COMMENTS));
            if scan.line_starts.len() > MAX_LINES {
                return None;
            }
        }
        scan.line_starts.shrink_to_fit();
        Some(scan)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        names::heap::{memory::MemoryReader, object::Cage},
        process::Memory,
    };
    use std::{cell::RefCell, rc::Rc};

    const MAP: u32 = 0x100;
    const SCRIPT: u32 = 0x400;
    const SOURCE: u32 = 4;
    const NAME: u32 = SOURCE + 4;
    const LAYOUT: SourceLayout = SourceLayout {
        scope_info: 0,
        scope_info_map: 0,
        start: None,
        local_count: 0,
        locals: 0,
        source: SOURCE,
    };

    #[derive(Clone)]
    struct Heap(Rc<RefCell<Vec<u8>>>);

    impl Memory for Heap {
        fn read_into(&self, address: u64, bytes: &mut [u8]) -> bool {
            let heap = self.0.borrow();
            let held = heap.get(address as usize..address as usize + bytes.len());
            held.map(|held| bytes.copy_from_slice(held)).is_some()
        }
    }

    impl Heap {
        fn put(&self, address: u32, bytes: &[u8]) {
            self.0.borrow_mut()[address as usize..][..bytes.len()].copy_from_slice(bytes);
        }

        fn put_string(&self, field: u32, address: u32, text: &str) {
            self.put(address, [MAP + 1, 0, text.len() as u32].map(u32::to_le_bytes).as_flattened());
            self.put(address + 12, text.as_bytes());
            self.put(SCRIPT + field, &(address + 1).to_le_bytes());
        }
    }

    fn scan_of(text: &str) -> Scan {
        let units = Vec::from_iter(text.encode_utf16());
        // Its map says that it is flat, with two bytes to a character.
        let heap = Heap(Rc::new(vec![0; 0x12000].into()));
        heap.put(0x1000, [MAP + 1, 0, units.len() as u32].map(u32::to_le_bytes).as_flattened());
        heap.put(0x100c, &Vec::from_iter(units.into_iter().flat_map(u16::to_le_bytes)));
        let reader = MemoryReader::new(Box::new(heap), crate::arch::HOST);
        let string = Cage { reader: &reader, base: 0 }.strong(0x1001).unwrap();
        Scan::of(&HeapString::of(string).unwrap().text(None).unwrap()).unwrap()
    }

    #[test]
    fn only_a_plain_declaration_contradicts_another_name_wherever_a_block_ends() {
        let longest = "n".repeat(55);
        let names =
            ["f", "parse2", &longest, "", "anonymous", "a_b", "é", &(longest.clone() + "n")];
        let tail = String::from_iter(names.map(|name| format!("function {name}(){{}}")));
        for padding in BLOCK_UNITS - 120..BLOCK_UNITS + 2 {
            let text = " ".repeat(padding as usize) + &tail;
            let (declarations, signs) = (scan_of(&text).declarations, (0..).zip(text.chars()));
            let positions = Vec::from_iter(signs.filter(|(_, it)| *it == '(').map(|(at, _)| at));
            assert!(!positions.iter().zip(names).any(|(at, it)| declarations.contradict(*at, it)));
            let checked = positions.iter().filter(|at| declarations.contradict(**at, "other"));
            assert!(checked.eq(&positions[..3]), "{padding}");
        }
    }

    #[test]
    fn line_ends_and_url_comments_are_found_once_wherever_a_block_ends() {
        let tail = "a\r\nb\rc\u{2028}\n\u{80}\u{10a}\u{2029}sourceURL=x\n";
        for padding in BLOCK_UNITS - 100..BLOCK_UNITS + 2 {
            let scan = scan_of(&(" ".repeat(padding as usize) + tail));
            assert_eq!(scan.line_starts, [3, 5, 7, 8, 11, 23].map(|it| padding + it));
            assert_eq!(scan.url_comments, [padding + 21]);
        }
    }

    #[test]
    fn a_script_keeps_all_of_its_declarations_or_none() {
        for (count, has_them) in [(65_535, true), (65_537, false)] {
            let heap = Heap(Rc::new(vec![0; 1 << 20].into()));
            // Flat, with a byte to a character.
            heap.put(MAP + 8, &[8]);
            heap.put_string(NAME, 0x800, "a.js");
            heap.put_string(SOURCE, 0x1000, &"function f(){}".repeat(count));
            let reader = MemoryReader::new(Box::new(heap), crate::arch::HOST);
            let script = Cage { reader: &reader, base: 0 }.strong(SCRIPT + 1).unwrap();
            let read = Script::read(script, &LAYOUT, None, &Redactor::keep_everything()).unwrap();
            let last = 14 * count as u32 - 4;
            assert_eq!(
                read.declarations.map(|it| it.contradict(last, "g")),
                has_them.then_some(true)
            );
        }
    }

    #[test]
    fn a_text_or_name_that_has_moved_is_read_from_its_new_place() {
        let (text, url) =
            ("x".repeat(3000) + "\nf()", "http://a.test/".to_owned() + &"a".repeat(2000));
        for (field, first_place, value) in [(SOURCE, 0x1000, &text), (NAME, 0x2000, &url)] {
            let heap = Heap(Rc::new(vec![0; 0x4000].into()));
            // Flat, with a byte to a character.
            heap.put(MAP + 8, &[8]);
            heap.put_string(SOURCE, 0x1000, &text);
            heap.put_string(NAME, 0x2000, &url);
            let reader = MemoryReader::new(Box::new(heap.clone()), crate::arch::HOST);
            let script = Cage { reader: &reader, base: 0 }.strong(SCRIPT + 1).unwrap();
            assert!(HeapString::of(script.field(field).unwrap()).is_some());

            heap.put_string(field, 0x3000, value);
            heap.put(first_place, &[b'\n'; 0x1000]);
            let read = Script::read(script, &LAYOUT, None, &Redactor::keep_everything()).unwrap();
            assert_eq!((read.line_and_column(3002), &read.url.0), (Some((2, 2)), &url));
        }
    }
}
