//! Mends the two ways in which Chrome's JSON may break the standard, as the text is read.

use std::io::{self, Read};

const BLOCK_BYTES: u64 = 64 << 10;
/// `\uD83D\uDE00`
const PAIR_BYTES: usize = 12;
const ESCAPE_BYTES: usize = 6;

/// A script's text can be cut in the middle of a character, which becomes U+FFFD. And the format
/// of traces lets a list of events end without its bracket.
pub struct Mended<Input> {
    input: Input,
    block: Vec<u8>,
    /// How much of the block has been passed on, and how much is ready to be.
    given: usize,
    ready: usize,
    /// The first and the last byte that are not white space.
    ends: Option<(u8, u8)>,
    is_at_end: bool,
    /// The input has no more, and a bracket was added.
    pub has_closed_the_list: bool,
}

/// The UTF-16 unit that the text begins with, if that is spelled as an escape.
fn escaped_unit(text: &[u8]) -> Option<u16> {
    let digits = text.strip_prefix(br"\u")?.get(..4)?;
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

impl<Input: Read> Mended<Input> {
    pub fn new(input: Input) -> Self {
        let (block, given, ready, ends, is_at_end, has_closed_the_list) = Default::default();
        Self { input, block, given, ready, ends, is_at_end, has_closed_the_list }
    }

    fn next_block(&mut self) -> io::Result<()> {
        self.block.drain(..self.ready);
        (self.given, self.ready) = (0, 0);
        self.is_at_end = self.input.by_ref().take(BLOCK_BYTES).read_to_end(&mut self.block)? == 0;
        let text = self.block.trim_ascii();
        if let Some((first, last)) = text.first().zip(text.last()) {
            self.ends = Some((self.ends.map_or(*first, |(first, _)| first), *last));
        }
        if let (true, Some((b'[', last @ (b'}' | b',')))) = (self.is_at_end, self.ends) {
            self.block.extend(if last == b',' { &b"{}]"[..] } else { b"]" });
            self.has_closed_the_list = true;
        }
        self.ready = self.replace_half_characters();
        Ok(())
    }

    /// Returns how far it got. The block's last escape may go on in the next.
    fn replace_half_characters(&mut self) -> usize {
        let mut place = 0;
        while let Some(distance) = self.block.get(place..).and_then(|it| memchr::memchr(b'\\', it))
        {
            place += distance;
            let rest = &mut self.block[place..];
            if rest.len() < PAIR_BYTES && !self.is_at_end {
                return place;
            }
            let next = rest.get(ESCAPE_BYTES..).and_then(escaped_unit);
            place += match (escaped_unit(rest), next) {
                (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => PAIR_BYTES,
                (Some(0xd800..=0xdfff), _) => {
                    rest[..ESCAPE_BYTES].copy_from_slice(br"\ufffd");
                    ESCAPE_BYTES
                }
                _ => 2,
            };
        }
        self.block.len()
    }
}

impl<Input: Read> Read for Mended<Input> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.given == self.ready && !self.is_at_end {
            self.next_block()?;
        }
        let length = (&self.block[self.given..self.ready]).read(buffer)?;
        self.given += length;
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_string_reads_as_its_utf16_does_wherever_a_block_ends(
            units in vec(prop::sample::select(vec![0x5c_u16, 0x75, 0xd83d, 0xde00]), 0..8),
            before_the_end in 0..50_usize,
        ) {
            let spell = |unit: &u16| if *unit == 0x5c { r"\\".into() } else { format!(r"\u{unit:04x}") };
            let padding = " ".repeat(BLOCK_BYTES as usize - before_the_end);
            let json = format!("{padding}\"{}\"", String::from_iter(units.iter().map(spell)));
            let read: String = serde_json::from_reader(io::BufReader::new(Mended::new(json.as_bytes()))).unwrap();
            prop_assert_eq!(read, String::from_utf16_lossy(&units));
        }
    }
}
