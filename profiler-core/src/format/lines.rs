//! Reads text line by line, with a limit on a line's length.

use super::error::{Error, invalid};
use std::io::{BufRead, Read};

const MAX_LINE_BYTES: u64 = 16 << 20;

/// Each is trimmed, and comes with its number. Blank ones are left out.
pub fn for_each(
    mut input: impl BufRead,
    mut take: impl FnMut(u64, &str) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut bytes = Vec::new();
    for number in 1.. {
        bytes.clear();
        match input.by_ref().take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut bytes)? as u64 {
            0 => break,
            1..=MAX_LINE_BYTES => {}
            _ => return Err(invalid(format!("line {number} is longer than the limit of 16 MiB"))),
        }
        let line = String::from_utf8_lossy(bytes.trim_ascii());
        if line.contains('\r') {
            return Err(invalid(
                "its lines end in carriage returns alone; convert them to line feeds",
            ));
        } else if !line.is_empty() {
            take(number, &line)?;
        }
    }
    Ok(())
}
