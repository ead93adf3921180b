//! ClickHouse's RowBinary: numbers are little-endian, and a string or an array has its length
//! before it, in LEB128.

use std::io::{self, BufRead, BufReader, Read};

/// Far above any that renderprof writes.
const MAX_LENGTH: u64 = 16 << 20;

pub(super) trait Field {
    fn put(&self, row: &mut Vec<u8>);
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Field for $number {
            fn put(&self, row: &mut Vec<u8>) {
                row.extend(self.to_le_bytes());
            }
        }
    )*};
}
numbers!(u8, u16, u32, u64, i64);

impl Field for &str {
    fn put(&self, row: &mut Vec<u8>) {
        prost::encoding::encode_varint(self.len() as u64, row);
        row.extend(self.as_bytes());
    }
}

impl<Item: Field> Field for Vec<Item> {
    fn put(&self, row: &mut Vec<u8>) {
        prost::encoding::encode_varint(self.len() as u64, row);
        self.iter().for_each(|item| item.put(row));
    }
}

pub(super) fn put(row: &mut Vec<u8>, fields: &[&dyn Field]) {
    fields.iter().for_each(|field| field.put(row));
}

/// Rows, to be read field by field. The query casts each number to 64 bits.
pub struct RowReader(BufReader<Box<dyn Read>>);

impl RowReader {
    pub fn new(rows: impl Read + 'static) -> Self {
        Self(BufReader::with_capacity(1 << 16, Box::new(rows)))
    }

    pub fn has_row(&mut self) -> io::Result<bool> {
        Ok(!self.0.fill_buf()?.is_empty())
    }

    fn bytes<const COUNT: usize>(&mut self) -> io::Result<[u8; COUNT]> {
        let mut bytes = [0; COUNT];
        self.0.read_exact(&mut bytes).map(|()| bytes)
    }

    pub fn number(&mut self) -> io::Result<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    fn length(&mut self) -> io::Result<usize> {
        let mut length = 0;
        for shift in [0, 7, 14, 21] {
            let [byte] = self.bytes()?;
            length |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 && length <= MAX_LENGTH {
                return Ok(length as usize);
            }
        }
        Err(io::Error::other("a string or an array is longer than 16 Mi"))
    }

    pub fn text(&mut self) -> io::Result<String> {
        let mut bytes = vec![0; self.length()?];
        self.0.read_exact(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn array<Item>(
        &mut self,
        item: fn(&mut Self) -> io::Result<Item>,
    ) -> io::Result<Vec<Item>> {
        (0..self.length()?).map(|_| item(self)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_row_is_read_as_written_and_fails_if_it_is_cut(
            texts in vec(".{0,200}", 0..5),
            number: u64,
            cut in 1..9_usize,
        ) {
            let mut row = Vec::new();
            put(&mut row, &[&Vec::from_iter(texts.iter().map(String::as_str)), &number]);
            let read = |row: &[u8]| {
                let mut answer = RowReader::new(io::Cursor::new(row.to_vec()));
                io::Result::Ok((answer.array(RowReader::text)?, answer.number()?, answer.has_row()?))
            };
            prop_assert_eq!(read(&row).unwrap(), (texts, number, false));
            prop_assert!(read(&row[..row.len() - cut]).is_err());
        }
    }
}
