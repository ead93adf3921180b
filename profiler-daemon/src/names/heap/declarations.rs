//! The names that a script's text gives its functions, as in `function name(`. A name from the heap
//! must agree with them, or else the layout is wrong.

use memchr::memmem;
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;

const KEYWORD: &[u8] = b"function ";
/// With the keyword.
pub const MAX_DECLARATION_UNITS: u32 = 64;
/// In a script with so many, each function's own text is read instead.
const MAX_DECLARATIONS: usize = 1 << 16;

/// Where each name ends, in order, with a hash of it.
#[derive(Default)]
pub struct Declarations(Vec<(u32, u32)>);

fn hash(name: &[u8]) -> u32 {
    FxBuildHasher.hash_one(name) as u32
}

impl Declarations {
    /// Takes the text from the position `first` on. It may overlap what was added before.
    pub fn add(&mut self, first: u32, text: &[u8]) {
        for start in memmem::find_iter(text, KEYWORD).map(|index| index + KEYWORD.len()) {
            let mut rest =
                text[start..].iter().take(MAX_DECLARATION_UNITS as usize - KEYWORD.len() + 1);
            let Some(length) = rest.position(|byte| !byte.is_ascii_alphanumeric()) else {
                continue;
            };
            let (name, end) = (&text[start..start + length], first + (start + length) as u32);
            let is_new = self.0.last().is_none_or(|(last, _)| *last < end);
            // `new Function` writes "anonymous" into the text, but leaves the function nameless.
            if is_new && !matches!(name, b"" | b"anonymous") && !self.is_full() {
                self.0.push((end, hash(name)));
            }
        }
    }

    /// It may then lack some.
    pub fn is_full(&self) -> bool {
        self.0.len() >= MAX_DECLARATIONS
    }

    /// Whether the function that starts at this position is declared with another name.
    pub fn contradict(&self, position: u32, name: &str) -> bool {
        let found = self.0.binary_search_by_key(&position, |(end, _)| *end);
        found.is_ok_and(|index| self.0[index].1 != hash(name.as_bytes()))
    }

    pub fn bytes(&self) -> usize {
        8 * self.0.capacity()
    }
}
