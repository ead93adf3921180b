//! A jitdump's debug record, which ties places in one piece of V8's code to source positions.

use super::{u32_at, u64_at};

pub const HEADER_BYTES: usize = 32;
pub const MAX_BYTES: usize = 8 << 20;
const ENTRY_FIELD_BYTES: usize = 16;
const MAX_URL_BYTES: usize = 4096;
/// V8 adds the size of the ELF header that `perf inject` would put before the code.
const ADDRESS_BIAS: u64 = 0x40;

struct Entry {
    offset: u32,
    line: u32,
    column: u32,
    /// An index into the table's URLs.
    url: u32,
}

#[derive(Default)]
pub struct LineTable {
    /// In order of offset.
    entries: Vec<Entry>,
    urls: Vec<String>,
}

impl LineTable {
    /// `None` if any part of the record is damaged, as some versions of Node leave it.
    pub fn parse(record: &[u8], code_size: u64) -> Option<Self> {
        let code_start = u64_at(record, 16)?.checked_add(ADDRESS_BIAS)?;
        let (mut table, mut rest) = (Self::default(), record.get(HEADER_BYTES..)?);
        // With its terminator. Nearly every entry repeats the URL of the one before.
        let mut url: &[u8] = &[];
        for _ in 0..u64_at(record, 24)? {
            let offset = u64_at(rest, 0)?
                .checked_sub(code_start)
                .filter(|offset| *offset <= code_size)? as u32;
            let (line, column) = (u32_at(rest, 8)?, u32_at(rest, 12)?);
            rest = rest.get(ENTRY_FIELD_BYTES..)?;
            // A lone 0xff says the same.
            let repeated =
                rest.strip_prefix(url).or(rest.strip_prefix(b"\xff\0")).filter(|_| !url.is_empty());
            rest = match repeated {
                Some(after) => after,
                None => {
                    let length = memchr::memchr(0, rest)?;
                    let text = if rest.starts_with(b"<unknown>\0") {
                        &[]
                    } else {
                        &rest[..length.min(MAX_URL_BYTES)]
                    };
                    table.urls.push(String::from_utf8_lossy(text).into_owned());
                    url = &rest[..=length];
                    &rest[length + 1..]
                }
            };
            table.entries.pop_if(|previous| previous.offset == offset);
            table.entries.push(Entry { offset, line, column, url: table.urls.len() as u32 - 1 });
        }
        (rest.len() < 8 && table.entries.is_sorted_by_key(|entry| entry.offset)).then_some(table)
    }

    /// The URL, line and column for the instruction at this offset.
    pub fn find(&self, offset: u64) -> Option<(&str, u32, u32)> {
        let before = self.entries.partition_point(|entry| u64::from(entry.offset) <= offset);
        let entry = self.entries[..before].last().filter(|entry| entry.line > 0)?;
        Some((&self.urls[entry.url as usize], entry.line, entry.column))
    }

    pub fn bytes(&self) -> usize {
        let urls: usize = self.urls.iter().map(|url| size_of::<String>() + url.len()).sum();
        size_of::<Self>() + self.entries.capacity() * size_of::<Entry>() + urls
    }
}
