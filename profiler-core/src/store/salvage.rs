//! Finds the rows of a recording that was cut short. SQLite reaches a table's rows through pages that
//! it moves to the end of the file as the table grows, so it may find none of them. This goes through
//! the pages that are left instead, as <https://sqlite.org/fileformat2.html> lays them out.

use super::{Error, RECORDING};
use rusqlite::{Connection, params_from_iter, types::Value};

const LEAF_OF_A_TABLE: u8 = 13;
const LEAF_HEADER_BYTES: usize = 8;
const MAX_COLUMNS: usize = 8;

struct Pages<'a> {
    file: &'a [u8],
    page_bytes: usize,
    /// Rows that share their bytes must not add up to more than the file.
    bytes_left: usize,
}

fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for _ in 0..8 {
        let byte = *bytes.split_off_first()?;
        number = number << 7 | u64::from(byte & 0x7f);
        if byte < 0x80 {
            return Some(number);
        }
    }
    Some(number << 8 | u64::from(*bytes.split_off_first()?))
}

/// The size of a page, if the header counts more pages than the file has.
pub fn page_bytes_if_cut(header: &[u8], file_bytes: u64) -> Option<usize> {
    let page_bytes = Some(big_endian(header.get(16..18)?)).filter(|bytes| *bytes >= 512)?;
    (big_endian(header.get(28..32)?) * page_bytes > file_bytes).then_some(page_bytes as usize)
}

/// A database in memory, with the frames and chunks that are whole.
pub fn rows_of(file: &[u8], page_bytes: usize) -> Result<Connection, Error> {
    let database = Connection::open_in_memory()?;
    RECORDING.set_up(&database)?;
    let mut pages = Pages { file, page_bytes, bytes_left: file.len() };
    for page in file.chunks_exact(page_bytes).filter(|page| page[0] == LEAF_OF_A_TABLE) {
        let cells =
            page[LEAF_HEADER_BYTES..].chunks_exact(2).take(big_endian(&page[3..5]) as usize);
        for row in cells.filter_map(|offset| pages.row(page.get(big_endian(offset) as usize..)?)) {
            let statement = match row.len() {
                2 => "INSERT OR IGNORE INTO frames VALUES (?, ?)",
                8 => "INSERT OR IGNORE INTO chunks VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                _ => continue,
            };
            database.prepare_cached(statement)?.execute(params_from_iter(row))?;
        }
    }
    Ok(database)
}

impl Pages<'_> {
    /// `None` if a part of it is missing, or it has a type that a recording's tables lack.
    fn row(&mut self, mut cell: &[u8]) -> Option<Vec<Value>> {
        let (length, key) = (varint(&mut cell)?, varint(&mut cell)?);
        let record = self.record(cell, length.try_into().ok()?)?;
        let (mut types, mut values) = record.split_at_checked(varint(&mut &*record)? as usize)?;
        varint(&mut types)?;
        let mut row = Vec::new();
        while let Some(code) = varint(&mut types).filter(|_| row.len() <= MAX_COLUMNS) {
            row.push(match code {
                // The key is stored apart.
                0 => Value::Integer(key as i64),
                1..=6 => {
                    let bytes = values.split_off(..[1, 2, 3, 4, 6, 8][code as usize - 1])?;
                    let unused_bits = 64 - 8 * bytes.len();
                    Value::Integer((big_endian(bytes) << unused_bits) as i64 >> unused_bits)
                }
                8 | 9 => Value::Integer(code as i64 - 8),
                12.. if code % 2 == 0 => {
                    Value::Blob(values.split_off(..(code as usize - 12) / 2)?.into())
                }
                _ => return None,
            });
        }
        Some(row)
    }

    /// Its start lies in the cell, and the rest in a chain of pages.
    fn record(&mut self, cell: &[u8], length: usize) -> Option<Vec<u8>> {
        let (most, least) = (self.page_bytes - 35, (self.page_bytes - 12) * 32 / 255 - 23);
        let in_cell = match length {
            _ if length <= most => length,
            _ => Some(least + (length - least) % (self.page_bytes - 4))
                .filter(|it| *it <= most)
                .unwrap_or(least),
        };
        let (mut part, mut link) = cell.split_at_checked(in_cell)?;
        let mut record = Vec::new();
        loop {
            self.bytes_left = self.bytes_left.checked_sub(part.len())?;
            record.extend(part);
            if record.len() >= length {
                return Some(record);
            }
            let number = (big_endian(link.get(..4)?) as usize).checked_sub(1)?;
            let page = self.file.chunks_exact(self.page_bytes).nth(number)?;
            (link, part) = page.split_at(4);
            part = &part[..part.len().min(length - record.len())];
        }
    }
}
