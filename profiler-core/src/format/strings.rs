//! The table of strings that a format refers to by index.

use indexmap::IndexSet;

#[derive(Default)]
pub struct Strings(pub IndexSet<String>);

impl Strings {
    pub fn index(&mut self, text: &str) -> u64 {
        self.0.get_index_of(text).unwrap_or_else(|| self.0.insert_full(text.to_owned()).0) as u64
    }
}
