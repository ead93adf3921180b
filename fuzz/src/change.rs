//! A change to one word of captured memory. Memory that is made up whole would pass no first check.

pub struct Change(u64);

impl Change {
    pub fn all_in(bytes: &[u8]) -> impl Iterator<Item = Self> {
        bytes.as_chunks().0.iter().map(|change| Self(u64::from_le_bytes(*change)))
    }

    /// A list of changes after each first byte below `variants`.
    pub fn seeds(variants: u8) -> Vec<Vec<u8>> {
        let changes =
            (0..300_u64).flat_map(|n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15).to_le_bytes());
        (0..variants).map(|first| [first].into_iter().chain(changes.clone()).collect()).collect()
    }

    /// Picks one of so many words, and gives its new value: any, a near one, or another word's.
    pub fn apply(&self, words: usize, word_at: impl Fn(usize) -> u32) -> (usize, u32) {
        let (value, kind, index) =
            (self.0 as u32, self.0 >> 32 & 3, (self.0 >> 34) as usize % words);
        let new = match kind {
            0 => value,
            1 => word_at(index).wrapping_add_signed((value as i8).into()),
            2 => word_at(index) ^ 1 << (value % 32),
            _ => word_at(value as usize % words),
        };
        (index, new)
    }
}
