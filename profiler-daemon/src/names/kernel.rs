//! The kernel's functions. The kernel names each when asked, so `/proc/kallsyms` is never read.

use crate::process::SharedHost;
use rangemap::RangeMap;
use std::{ops::Range, rc::Rc};

/// Several times what a busy host's renderers reach.
const MAX_FUNCTIONS: usize = 8192;

pub struct KernelNames {
    host: SharedHost,
    /// Asking wakes the helper, and a function is met at many addresses.
    known: RangeMap<u64, Rc<str>>,
}

impl KernelNames {
    pub fn new(host: SharedHost) -> Self {
        Self { host, known: RangeMap::new() }
    }

    /// Asks for all new functions at once, since a stack that has one often has many.
    pub fn learn(&mut self, addresses: impl IntoIterator<Item = u64>) {
        if self.known.len() >= MAX_FUNCTIONS {
            self.known.clear();
        }
        let new = Vec::from_iter(addresses.into_iter().filter(|it| !self.known.contains_key(it)));
        for (symbol, address) in self.host.kernel_symbols(&new).iter().zip(new) {
            self.known.extend(parse(symbol, address).map(|(name, range)| (range, name.into())));
        }
    }

    pub fn function_at(&mut self, address: u64) -> Option<Rc<str>> {
        self.learn([address]);
        self.known.get(&address).cloned()
    }
}

/// For lack of a name the kernel prints the bare address, which must not be stored: it would give
/// away the kernel's layout.
fn parse(symbol: &str, address: u64) -> Option<(&str, Range<u64>)> {
    let (name, place) = symbol.split_once("+0x")?;
    let (offset, size) = place.split_once("/0x")?;
    let start = address.checked_sub(u64::from_str_radix(offset, 16).ok()?)?;
    let range = start..start.checked_add(u64::from_str_radix(size, 16).ok()?)?;
    range.contains(&address).then_some((name, range))
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn a_symbol_gives_its_function_and_a_bare_address_nothing() {
        assert_eq!(parse("do_exit+0x12/0x80", 0x1012), Some(("do_exit", 0x1000..0x1080)));
        for symbol in ["0xffffffff81000000", "", "f+0x12/0x0", "f+0x2000/0x4000"] {
            assert_eq!(parse(symbol, 0x1012), None, "{symbol}");
        }
    }
}
