//! A jitdump's debug record, which ties places in one piece of V8's code to source positions.

use super::jitdump::{u32_at, u64_at};

pub const HEADER_BYTES: usize = 32;
pub const MAX_BYTES: usize = 8 << 20;
const ENTRY_FIELD_BYTES: usize = 16;
/// V8 adds the size of the ELF header that `perf inject` would put before the code.
const ADDRESS_BIAS: u64 = 0x40;

/// The URL, line and column for the instruction at `offset`. `None` if any part of the record
/// is damaged, as some versions of Node leave it.
pub fn find(record: &[u8], code_size: u64, offset: u64) -> Option<(String, u32, u32)> {
    let code_start = u64_at(record, 16)?.checked_add(ADDRESS_BIAS)?;
    let mut rest = record.get(HEADER_BYTES..)?;
    let (mut url, mut found): (&[u8], _) = (&[], None);
    for _ in 0..u64_at(record, 24)? {
        let entry_offset =
            u64_at(rest, 0)?.checked_sub(code_start).filter(|at| *at <= code_size)?;
        let (line, column) = (u32_at(rest, 8)?, u32_at(rest, 12)?);
        let name = rest.get(ENTRY_FIELD_BYTES..)?;
        let length = memchr::memchr(0, name)?;
        // A lone 0xff repeats the previous name.
        if name[..length] != [0xff] {
            url = &name[..length];
        }
        if entry_offset <= offset {
            found = Some((url, line, column));
        }
        rest = &name[length + 1..];
    }
    let (url, line, column) = found.filter(|(_, line, _)| *line > 0 && rest.len() < 8)?;
    let url = if url == b"<unknown>" { &[] } else { &url[..url.len().min(4096)] };
    Some((String::from_utf8_lossy(url).into_owned(), line, column))
}
