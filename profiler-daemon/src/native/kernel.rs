//! Names kernel addresses from `/proc/kallsyms`. blazesym's table of it would be a quarter of the
//! daemon's memory.

use renderprof_core::profile::{Frame, FrameKind};
use std::{
    cell::LazyCell,
    fs::File,
    io::{self, BufRead, BufReader},
    thread,
};

/// kallsyms has no sizes. Beyond this, the code more likely belongs to a module loaded since.
const SYMBOL_REACH: u64 = 64 << 10;

#[derive(Default)]
struct Table {
    /// Each symbol's address, in order, and where its name starts.
    symbols: Vec<(u64, usize)>,
    /// Each ends in a newline.
    names: String,
}

impl Table {
    fn read(mut input: impl BufRead) -> io::Result<Self> {
        let (mut table, mut line) = (Self::default(), String::new());
        while input.read_line(&mut line)? > 0 {
            if let Some((address, name)) = function_in(&line) {
                table.symbols.push((address, table.names.len()));
                table.names.extend([name, "\n"]);
            }
            line.clear();
        }
        table.symbols.sort_by_key(|(address, _)| *address);
        table.symbols.dedup_by_key(|(address, _)| *address);
        Ok(table)
    }

    fn name(&self, address: u64) -> Option<&str> {
        let after = self.symbols.partition_point(|(start, _)| *start <= address);
        let (start, name) = self.symbols[after.checked_sub(1)?];
        self.names[name..].lines().next().filter(|_| address - start < SYMBOL_REACH)
    }
}

/// A line is `ADDRESS TYPE NAME [MODULE]`. To a reader without the right, all addresses are zero.
fn function_in(line: &str) -> Option<(u64, &str)> {
    let mut fields = line.split_ascii_whitespace();
    let address = u64::from_str_radix(fields.next()?, 16).ok().filter(|address| *address != 0)?;
    matches!(fields.next()?, "t" | "T" | "w" | "W").then_some((address, fields.next()?))
}

pub struct KernelSymbols(LazyCell<Table, Box<dyn FnOnce() -> Table>>);

impl KernelSymbols {
    /// The kernel takes some 50 ms to list them, and sampling need not wait for that.
    pub fn start_reading() -> Self {
        let read = || Table::read(BufReader::new(File::open("/proc/kallsyms")?));
        let reader = thread::Builder::new().name("kallsyms".into()).spawn(read);
        Self(LazyCell::new(Box::new(|| {
            let table = reader.and_then(|reader| reader.join().unwrap_or(Ok(Table::default())));
            table.unwrap_or_else(|error| {
                tracing::warn!("kernel frames will have no names: /proc/kallsyms: {error}");
                Table::default()
            })
        })))
    }

    /// A frame with no name keeps no address either, as that would give away the kernel's layout.
    pub fn frame(&self, address: u64) -> Frame {
        Frame::named(FrameKind::Kernel, self.0.name(address).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_the_name_of_the_function_before_it() {
        let text = "0000000000000000 T hidden\nffffffff81000000 T first\nffffffff81000000 t alias\n\
                    ffffffff81000040 D variable\nffffffffc0002000 t late\t[ext4]\n\
                    ffffffffc0001000 W early\t[ext4]\nnonsense\n";
        let table = Table::read(text.as_bytes()).unwrap();
        for (address, name) in [
            (0x10, None),
            (0xffff_ffff_8100_0050, Some("first")),
            (0xffff_ffff_8101_0000, None),
            (0xffff_ffff_c000_1fff, Some("early")),
            (0xffff_ffff_c000_2000, Some("late")),
        ] {
            assert_eq!(table.name(address), name);
        }
    }
}
