//! Follows a jitdump, as Linux's `tools/perf/Documentation/jitdump-specification.txt` defines it.

use super::{
    CodeMap, LoggedCode,
    growing_file::GrowingFile,
    line_table::{self, LineTable},
    stdio_buffer::StdioBuffer,
    u32_at, u64_at,
};
use crate::clock::{Clock, MonotonicNs};
use rustc_hash::FxHashMap;
use std::fs::File;

const MAGIC: u32 = 0x4a69_5444;
const FILE_HEADER_BYTES: usize = 40;
const RECORD_HEADER_BYTES: usize = 16;
const LOAD_FIELD_BYTES: usize = 56;
const MOVE_BYTES: usize = 64;
/// The times are processor cycles, which can't be compared with a sample's.
const FLAG_ARCH_TIMESTAMP: u64 = 1;

const LOAD: u32 = 0;
const MOVE: u32 = 1;
const DEBUG_INFO: u32 = 2;
/// Five are defined. Later ones are skipped by their length; anything higher is damage.
const RECORD_TYPES: u32 = 16;

/// V8's names are at most 4 KB.
const MAX_NAME_BYTES: usize = 16 << 10;
const MAX_RECORD_BYTES: usize = 256 << 20;
const MAX_PARSED_TABLE_BYTES: usize = 1 << 20;
const ALLOWANCE_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy)]
struct Header {
    pid: u32,
    has_times: bool,
}

/// What to do after looking at the next record.
enum NextMove {
    Skip(usize),
    /// The record is not written yet, or not yet due.
    Wait,
    Damaged,
}

pub struct Jitdump {
    file: GrowingFile,
    pub code: CodeMap,
    pub damaged: u64,
    pub line_tables: u64,
    header: Option<Header>,
    /// The address, position and size of a line table, which comes before its code.
    next_line_table: Option<(u64, (u64, u32))>,
    /// By position in the file.
    parsed_tables: FxHashMap<u64, LineTable>,
    parsed_table_bytes: usize,
    latest_record: MonotonicNs,
    lost_its_place: bool,
}

impl Jitdump {
    pub fn new(file: File, clock: Clock) -> Self {
        Self::with_writer(file, None, clock)
    }

    pub(super) fn with_writer(file: File, writer: Option<StdioBuffer>, clock: Clock) -> Self {
        Self {
            file: GrowingFile::new(file, writer, ALLOWANCE_BYTES, clock),
            code: CodeMap::default(),
            damaged: 0,
            line_tables: 0,
            header: None,
            next_line_table: None,
            parsed_tables: FxHashMap::default(),
            parsed_table_bytes: 0,
            latest_record: MonotonicNs(0),
            lost_its_place: false,
        }
    }

    pub fn size(&self) -> u64 {
        self.file.size()
    }

    /// How far it has been read.
    pub fn position(&self) -> u64 {
        self.file.position()
    }

    pub fn is_behind(&self) -> bool {
        self.file.is_behind()
    }

    /// V8 writes the file in blocks, so a record may exist long before it shows there. Only its
    /// buffer, or a later record, proves that none is missing.
    pub fn is_complete_at(&self, time: MonotonicNs) -> bool {
        self.latest_record >= time || self.file.knows_unflushed() && self.file.checked() >= time
    }

    /// Takes in the records up to `time`, and shows `on_load` the code whose range changed hands.
    pub fn advance(&mut self, time: MonotonicNs, on_load: &mut dyn FnMut(&LoggedCode)) {
        if time > self.file.checked() {
            self.file.extend_to(&self.file.look());
        }
        loop {
            let step = match self.header {
                _ if self.file.position() == 0 => self.file_header(),
                Some(header) if self.lost_its_place => self.find_next_load(header),
                Some(header) => self.record(header, time, on_load),
                None => None,
            };
            match step.unwrap_or(NextMove::Wait) {
                NextMove::Skip(length) => self.file.skip(length),
                NextMove::Wait => return,
                NextMove::Damaged => {
                    self.damaged += 1;
                    self.lost_its_place = true;
                    self.file.skip(1);
                }
            }
        }
    }

    /// The table at this position and size in the file. It is empty if it can't be read.
    pub fn line_table(&mut self, (position, size): (u64, u32), code_size: u64) -> &LineTable {
        if self.parsed_table_bytes > MAX_PARSED_TABLE_BYTES
            && !self.parsed_tables.contains_key(&position)
        {
            (self.parsed_tables, self.parsed_table_bytes) = Default::default();
        }
        self.parsed_tables.entry(position).or_insert_with(|| {
            let record = self.file.read_at(position, size as usize).unwrap_or_default();
            let table = LineTable::parse(&record, code_size).unwrap_or_default();
            self.parsed_table_bytes += table.bytes();
            table
        })
    }

    fn file_header(&mut self) -> Option<NextMove> {
        let bytes = self.file.peek(FILE_HEADER_BYTES);
        let (size, pid, flags) =
            (u32_at(bytes, 8)? as usize, u32_at(bytes, 20)?, u64_at(bytes, 32)?);
        if u32_at(bytes, 0)? != MAGIC || size < FILE_HEADER_BYTES {
            return Some(NextMove::Damaged);
        }
        self.header = Some(Header { pid, has_times: flags & FLAG_ARCH_TIMESTAMP == 0 });
        self.lost_its_place = false;
        Some(NextMove::Skip(size))
    }

    fn record(
        &mut self,
        header: Header,
        time: MonotonicNs,
        on_load: &mut dyn FnMut(&LoggedCode),
    ) -> Option<NextMove> {
        let (position, checked) = (self.file.position(), self.file.checked());
        let clock = self.file.clock.clone();
        let bytes = self.file.peek(MOVE_BYTES);
        let (kind, size) = (u32_at(bytes, 0)?, u32_at(bytes, 4)? as usize);
        if kind >= RECORD_TYPES || !(RECORD_HEADER_BYTES..=MAX_RECORD_BYTES).contains(&size) {
            return Some(NextMove::Damaged);
        }
        // A time in the future would hold up all later records.
        let stamp = MonotonicNs(u64_at(bytes, 8)?);
        let in_the_past = stamp <= checked || stamp <= clock.now();
        let (due, stamp) =
            if header.has_times && in_the_past { (stamp, stamp) } else { (time, checked) };
        self.latest_record = self.latest_record.max(due);
        if due > time {
            return Some(NextMove::Wait);
        }
        match kind {
            LOAD if size <= LOAD_FIELD_BYTES => return Some(NextMove::Damaged),
            LOAD => {
                let (start, code_size) = (u64_at(bytes, 32)?, u64_at(bytes, 40)?);
                let room = ((size - LOAD_FIELD_BYTES) as u64).saturating_sub(code_size) as usize;
                if room > MAX_NAME_BYTES {
                    return Some(NextMove::Damaged);
                }
                // The name is enough: the code after it may stay unwritten for a long time.
                let name = self
                    .file
                    .peek(LOAD_FIELD_BYTES + room)
                    .get(LOAD_FIELD_BYTES..LOAD_FIELD_BYTES + room)?;
                // It may hold NULs too, so only those at its end are its terminator and padding.
                let name = match name.iter().rev().take_while(|byte| **byte == 0).count() {
                    0 => return Some(NextMove::Damaged),
                    nuls => name[..room - nuls].into(),
                };
                let line_table =
                    self.next_line_table.take().filter(|(address, _)| *address == start);
                let code = LoggedCode {
                    start,
                    size: code_size,
                    name,
                    line_table: line_table.map(|(_, table)| table),
                };
                self.load(code, stamp, on_load);
            }
            MOVE if size < MOVE_BYTES => self.damaged += 1,
            MOVE => {
                let (old_start, start) = (u64_at(bytes, 32)?, u64_at(bytes, 40)?);
                if let Some(code) = self.code.remove(old_start, stamp) {
                    on_load(&code);
                    self.load(LoggedCode { start, ..code }, stamp, on_load);
                }
            }
            DEBUG_INFO if size >= line_table::HEADER_BYTES => {
                let table = (u64_at(bytes, 16)?, (position, size as u32));
                self.next_line_table = Some(table).filter(|_| size <= line_table::MAX_BYTES);
                self.line_tables += 1;
            }
            _ => {}
        }
        Some(NextMove::Skip(size))
    }

    fn load(&mut self, code: LoggedCode, time: MonotonicNs, on_load: &mut dyn FnMut(&LoggedCode)) {
        if code.is_plausible() {
            on_load(&code);
            self.code.insert(code, time);
        } else {
            self.damaged += 1;
        }
    }

    /// Looks for the shape of a load record: its type, the process's pid, and its address twice.
    fn find_next_load(&mut self, header: Header) -> Option<NextMove> {
        let bytes = self.file.peek(MAX_NAME_BYTES);
        let searchable = bytes.len().checked_sub(LOAD_FIELD_BYTES)?;
        let is_load = |start: &usize| {
            u32_at(bytes, *start) == Some(LOAD)
                && u32_at(bytes, start + 4).is_some_and(|size| size as usize > LOAD_FIELD_BYTES)
                && u64_at(bytes, start + 24) == u64_at(bytes, start + 32)
        };
        let pid = header.pid.to_le_bytes();
        let mut starts = memchr::memmem::find_iter(&bytes[RECORD_HEADER_BYTES..], &pid);
        let found = starts.find(|start| *start <= searchable && is_load(start));
        self.lost_its_place = found.is_none();
        Some(NextMove::Skip(found.unwrap_or(searchable + 1)))
    }
}
