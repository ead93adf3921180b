//! Follows a perf map: a line of `START SIZE NAME`, in hex, for each piece of code.

use super::{
    CodeMap, LoggedCode,
    growing_file::{GrowingFile, Sighting},
};
use crate::clock::{Clock, MonotonicNs};
use std::{collections::VecDeque, fs::File, time::Duration};

/// V8's lines are at most 4 KB.
const MAX_LINE_BYTES: usize = 16 << 10;
const ALLOWANCE_BYTES: u64 = 8 << 20;
const MAX_SIGHTINGS: usize = 32;
/// File times come from a clock that ticks at least this often.
const FILE_TIME_STEP: Duration = Duration::from_millis(10);

pub struct PerfMap {
    file: GrowingFile,
    pub code: CodeMap,
    pub damaged: u64,
    /// Lines have no times. All those within the file's known size were written by this one.
    written_by: MonotonicNs,
    sightings: VecDeque<Sighting>,
    in_long_line: bool,
}

impl PerfMap {
    pub fn new(file: File, clock: Clock) -> Self {
        let file = GrowingFile::new(file, None, ALLOWANCE_BYTES, clock);
        Self {
            file,
            code: CodeMap::default(),
            damaged: 0,
            written_by: MonotonicNs(0),
            sightings: VecDeque::new(),
            in_long_line: false,
        }
    }

    pub fn size(&self) -> u64 {
        self.file.size()
    }

    /// Whether the file has been read as far as it went at `time`.
    pub fn is_complete_at(&self, time: MonotonicNs) -> bool {
        self.file.checked() >= time && !self.is_behind()
    }

    /// How far it has been read.
    pub fn position(&self) -> u64 {
        self.file.position()
    }

    pub fn is_behind(&self) -> bool {
        self.file.is_behind()
    }

    /// Notes how long the file is, which narrows down when its lines were written.
    pub fn note_size(&mut self) {
        if self.sightings.len() < MAX_SIGHTINGS {
            self.sightings.push_back(self.file.look());
        }
    }

    /// Takes in every line that may have been written by `time`, and shows each to `on_load`.
    pub fn advance(&mut self, time: MonotonicNs, on_load: &mut dyn FnMut(&LoggedCode)) {
        let mut is_current = false;
        while time > self.file.checked() && !is_current {
            self.read_lines(MonotonicNs::MAX, on_load);
            is_current = self.sightings.is_empty();
            let sighting = self.sightings.pop_front().unwrap_or_else(|| self.file.look());
            let clock = &self.file.clock;
            let by_file_time =
                clock.wall_offset().monotonic(sighting.modified).plus(FILE_TIME_STEP);
            let seen = sighting.time.plus(FILE_TIME_STEP).min(clock.now());
            self.written_by =
                if by_file_time < self.file.checked() { seen } else { by_file_time.min(seen) };
            self.file.extend_to(&sighting);
        }
        self.read_lines(time, on_load);
    }

    fn read_lines(&mut self, time: MonotonicNs, on_load: &mut dyn FnMut(&LoggedCode)) {
        // The file's own time is that of its last line.
        let last_line_is_due = time.plus(FILE_TIME_STEP) >= self.written_by;
        loop {
            let unread = self.file.unread();
            let text = self.file.peek(MAX_LINE_BYTES);
            let Some(length) = entry_length(text) else {
                // Unless it is too long, the rest of the line is still to be written.
                if text.len() < MAX_LINE_BYTES {
                    return;
                }
                // Truncating a file that V8 still writes leaves a hole, with good lines after it.
                let hole = text.iter().take_while(|byte| **byte == 0).count();
                self.in_long_line |= hole == 0;
                self.file.skip(if hole == 0 { MAX_LINE_BYTES } else { hole });
                continue;
            };
            if length as u64 == unread && !last_line_is_due {
                return;
            }
            let line = trim(&text[..length]);
            let is_tail = std::mem::take(&mut self.in_long_line);
            match parse(line).filter(|_| !is_tail) {
                Some(code) => {
                    on_load(&code);
                    self.code.insert(code, self.written_by);
                }
                None => self.damaged += u64::from(is_tail || !matches!(line, [] | [b'#', ..])),
            }
            self.file.skip(length);
        }
    }
}

fn trim(line: &[u8]) -> &[u8] {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    line[line.iter().take_while(|byte| **byte == 0).count()..].trim_ascii()
}

fn parse(line: &[u8]) -> Option<LoggedCode> {
    let (start, size, name) = fields(line)?;
    Some(LoggedCode { start, size, name: name.into(), line_table: None })
        .filter(LoggedCode::is_plausible)
}

fn fields(line: &[u8]) -> Option<(u64, u64, &[u8])> {
    let (start, rest) = hex_field(line)?;
    let (size, name) = hex_field(rest)?;
    Some((start, size, name))
}

fn hex_field(text: &[u8]) -> Option<(u64, &[u8])> {
    let (digits, rest) = text.split_at(text.iter().position(u8::is_ascii_whitespace)?);
    let digits = digits.strip_prefix(b"0x").or(digits.strip_prefix(b"0X")).unwrap_or(digits);
    Some((u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?, rest.trim_ascii_start()))
}

/// The length of the first entry, which is more than a line when a function's name holds
/// newlines. V8 ends a function's entry with its position, so one that lacks it goes on.
fn entry_length(text: &[u8]) -> Option<usize> {
    let first = memchr::memchr(b'\n', text)? + 1;
    let is_script = |line| {
        fields(line).is_some_and(|(_, _, name)| {
            [&b"JS:"[..], b"Script:", b"Eval:"].iter().any(|tag| name.starts_with(tag))
        })
    };
    let line = &text[..first];
    let is_wasm = || line.ends_with(b"-liftoff\n") || line.ends_with(b"-turbofan\n");
    if ends_in_position(line) || !is_script(line) || is_wasm() {
        return Some(first);
    }
    let mut length = first;
    for line in text[first..].split_inclusive(|byte| *byte == b'\n') {
        length += line.len();
        if is_script(line) {
            break;
        } else if ends_in_position(line) {
            return Some(length);
        }
    }
    Some(first)
}

/// Whether the line ends in `:LINE:COLUMN` and a newline.
fn ends_in_position(line: &[u8]) -> bool {
    let is_number = |part: &[u8]| !part.is_empty() && part.iter().all(u8::is_ascii_digit);
    let mut parts = line.trim_ascii_end().rsplitn(3, |byte| *byte == b':');
    line.ends_with(b"\n") && parts.by_ref().take(2).all(is_number) && parts.next().is_some()
}
