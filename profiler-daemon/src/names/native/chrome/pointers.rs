//! The pointers in a file's data, from its relocations. Chrome's tables are made of them.

use crate::names::native::elf::Elf;
use object::{LittleEndian as LE, elf::Rela64, pod};
use std::ops::Range;

/// Four times what Chromium has.
const MAX_POINTERS: usize = 4 << 20;
const THUNK_BYTES: u64 = 8;
const MAX_STRING_BYTES: u64 = 128;
const MAX_COPIES_OF_A_STRING: usize = 64;

pub struct Pointers<'a> {
    pub elf: &'a Elf,
    pub text: Range<u64>,
    pub constants: Range<u64>,
    /// Where each lies and what it points at, in order of the former.
    all: Vec<(u32, u32)>,
}

impl<'a> Pointers<'a> {
    pub fn read(elf: &'a Elf) -> Self {
        let plain = elf.blocks(elf.section(".rela.dyn"), 0).flat_map(|(_, block)| {
            let relocations: &[Rela64<LE>] = pod::slice_from_all_bytes(&block).unwrap_or_default();
            let relative = relocations
                .iter()
                .filter(|entry| entry.r_type(LE, false) == elf.arch.facts().relative_relocation);
            relative
                .map(|entry| (entry.r_offset.get(LE), entry.r_addend.get(LE) as u64))
                .collect::<Vec<_>>()
        });
        let mut all: Vec<_> = (plain.chain(packed(elf)).take(MAX_POINTERS))
            .filter_map(|(place, target)| Some((place.try_into().ok()?, target.try_into().ok()?)))
            .collect();
        all.sort();
        Self { elf, text: elf.section(".text"), constants: elf.section(".rodata"), all }
    }

    /// Where each lies and what it points at.
    pub fn iter(&self) -> impl Iterator<Item = (u64, u64)> {
        self.all.iter().map(|(place, target)| (u64::from(*place), u64::from(*target)))
    }

    pub fn at(&self, place: u64) -> Option<u64> {
        let index = self.all.binary_search_by_key(&place, |(place, _)| u64::from(*place)).ok()?;
        self.all.get(index).map(|(_, target)| u64::from(*target))
    }

    pub fn string_at(&self, place: u64) -> Option<String> {
        string(self.elf, self.at(place).filter(|target| self.constants.contains(target))?)
    }

    /// With control flow integrity, a pointer leads to a jump to the function.
    pub fn function_at(&self, place: u64) -> Option<u64> {
        let target = self.at(place).filter(|target| self.text.contains(target))?;
        Some(
            self.elf
                .arch
                .target_of_thunk(target, &self.elf.read(target, THUNK_BYTES)?)
                .unwrap_or(target),
        )
    }

    /// The places that point at this string.
    pub fn to_string(&self, wanted: &str) -> Vec<u64> {
        let wanted = [wanted.as_bytes(), b"\0"].concat();
        let copies = self.elf.find(self.constants.clone(), &wanted).take(MAX_COPIES_OF_A_STRING);
        let copies: Vec<_> = copies.collect();
        let places = self.iter().filter(|(_, target)| copies.contains(target));
        places.map(|(place, _)| place).take(MAX_COPIES_OF_A_STRING).collect()
    }
}

/// `-z pack-relative-relocs`: an even word is a place, and an odd one a bitmap of the next 63.
/// What a place points at is stored in it.
fn packed(elf: &Elf) -> impl Iterator<Item = (u64, u64)> {
    let words = |bytes: Vec<u8>| -> Vec<u64> {
        bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect()
    };
    let mut next = 0_u64;
    let entries = elf.blocks(elf.section(".relr.dyn"), 0).flat_map(move |(_, block)| words(block));
    entries.take(MAX_POINTERS).flat_map(move |entry| {
        let (start, bitmap, count) =
            if entry & 1 == 0 { (entry, 1, 1) } else { (next, entry >> 1, 63) };
        next = start.wrapping_add(8 * count);
        let targets = (0..count).zip(words(elf.read(start, 8 * count).unwrap_or_default()));
        let marked = targets.filter(move |(index, _)| bitmap >> index & 1 == 1);
        marked.map(move |(index, target)| (start + 8 * index, target))
    })
}

/// A short C string of printable characters.
pub fn string(elf: &Elf, address: u64) -> Option<String> {
    let mut bytes = elf.read(address, MAX_STRING_BYTES)?;
    bytes.truncate(memchr::memchr(0, &bytes).filter(|length| *length > 0)?);
    let is_text = bytes.iter().all(|byte| matches!(byte, b' '..=b'~' | b'\n'));
    is_text.then(|| String::from_utf8(bytes).ok())?
}

pub fn is_identifier(text: &str) -> bool {
    !text.starts_with(|first: char| first.is_ascii_digit())
        && !text.is_empty()
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
