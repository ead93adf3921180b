//! Reads parts of an ELF file with plain reads. Its owner could truncate it, which would kill
//! a process that had it mapped.

use super::aliases::SymbolTable;
use crate::{
    arch::{self, Arch},
    process::Mapping,
};
use object::{
    LittleEndian as LE,
    elf::{self, FileHeader64, ProgramHeader64, SectionHeader64},
    pod,
    read::elf::NoteIterator,
};
use renderprof_helper::CHROME_MARK;
use rustix::fs::{MemfdFlags, memfd_create};
use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    ops::Range,
    os::unix::fs::FileExt,
};

const MAX_SECTION_NAME_BYTES: u64 = 1 << 20;
const MAX_SYMBOL_BYTES: u64 = 1 << 30;
const MAX_SECTION_BYTES: u64 = 1 << 30;
const MAX_NOTE_BYTES: u64 = 256;
const MAX_ID_BYTES: usize = 32;
const MAX_SEGMENTS: usize = 16;
/// Chromium has no address near this, and sums of smaller ones can't overflow.
const ADDRESS_LIMIT: u64 = 1 << 48;
/// A multiple of a relocation's size and of the alignment of code.
const BLOCK_BYTES: u64 = 192 << 10;

/// Addresses are those that the file was linked for.
pub struct Elf {
    pub arch: Arch,
    file: File,
    headers: [Range<u64>; 4],
    segments: Vec<ProgramHeader64<LE>>,
    sections: Vec<SectionHeader64<LE>>,
    section_names: Vec<u8>,
}

impl Elf {
    pub fn open(file: &File) -> Option<Self> {
        let file_header = 0..size_of::<FileHeader64<LE>>() as u64;
        let bytes = read(file, &file_header)?;
        let (header, _) = pod::from_bytes::<FileHeader64<LE>>(&bytes).ok()?;
        if header.e_ident.magic != elf::ELFMAG || header.e_ident.class != elf::ELFCLASS64 {
            return None;
        }
        let table =
            |start: u64, count: u16, size: usize| extent(start, u64::from(count) * size as u64);
        let segment_table =
            table(header.e_phoff.get(LE), header.e_phnum.get(LE), size_of::<ProgramHeader64<LE>>());
        let section_table =
            table(header.e_shoff.get(LE), header.e_shnum.get(LE), size_of::<SectionHeader64<LE>>());
        let mut segments: Vec<ProgramHeader64<LE>> =
            pod::slice_from_all_bytes(&read(file, &segment_table)?).ok()?.to_vec();
        segments.retain(|segment| {
            let reach = segment.p_vaddr.get(LE).max(segment.p_filesz.get(LE));
            segment.p_type.get(LE) == elf::PT_LOAD && reach < ADDRESS_LIMIT
        });
        segments.truncate(MAX_SEGMENTS);
        let sections: Vec<SectionHeader64<LE>> =
            pod::slice_from_all_bytes(&read(file, &section_table)?).ok()?.to_vec();
        let names = contents(sections.get(usize::from(header.e_shstrndx.get(LE)))?);
        let section_names =
            (names.end - names.start <= MAX_SECTION_NAME_BYTES).then(|| read(file, &names))??;
        let headers = [file_header, segment_table, section_table, names];
        let arch = arch::of_machine(header.e_machine.get(LE))?;
        Some(Self {
            arch,
            file: file.try_clone().ok()?,
            headers,
            segments,
            sections,
            section_names,
        })
    }

    fn section_header(&self, name: &str) -> Option<&SectionHeader64<LE>> {
        self.sections.iter().find(|section| {
            let rest = self.section_names.get(section.sh_name.get(LE) as usize..);
            rest.and_then(|rest| rest.strip_prefix(name.as_bytes())?.first()) == Some(&0)
        })
    }

    /// Its addresses: none if it is missing.
    pub fn section(&self, name: &str) -> Range<u64> {
        self.section_header(name).map_or(0..0, |section| {
            extent(
                section.sh_addr.get(LE).min(ADDRESS_LIMIT),
                section.sh_size.get(LE).min(MAX_SECTION_BYTES),
            )
        })
    }

    pub fn has_symbol_table(&self) -> bool {
        self.section_header(".symtab").is_some()
    }

    pub fn build_id(&self) -> Option<Vec<u8>> {
        let place = contents(self.section_header(".note.gnu.build-id")?);
        let note =
            (place.end - place.start <= MAX_NOTE_BYTES).then(|| read(&self.file, &place))??;
        let mut notes = NoteIterator::<FileHeader64<LE>>::new(LE, 4, &note).ok()?;
        Some(notes.next().ok()??.desc().to_vec())
    }

    /// In hexadecimal. Empty if it has none.
    pub fn build_id_text(&self) -> String {
        let id = self.build_id().unwrap_or_default();
        id.iter().take(MAX_ID_BYTES).map(|byte| format!("{byte:02x}")).collect()
    }

    /// The address of the first segment, from which Breakpad counts.
    pub fn base(&self) -> u64 {
        self.segments.first().map_or(0, |segment| segment.p_vaddr.get(LE))
    }

    pub fn address_of(&self, file_offset: u64) -> Option<u64> {
        self.segments.iter().find_map(|segment| {
            let inside = file_offset.checked_sub(segment.p_offset.get(LE))?;
            (inside < segment.p_filesz.get(LE)).then(|| segment.p_vaddr.get(LE) + inside)
        })
    }

    pub fn file_offset_of(&self, address: u64) -> Option<u64> {
        self.segments.iter().find_map(|segment| {
            let inside = address.checked_sub(segment.p_vaddr.get(LE))?;
            (inside < segment.p_filesz.get(LE))
                .then(|| segment.p_offset.get(LE).checked_add(inside))?
        })
    }

    /// What turns an address of the file into one of the process that has this mapping of it.
    pub fn load_bias(&self, mapping: &Mapping) -> Option<u64> {
        // The first page may begin with the end of another segment.
        let middle = mapping.range.start.midpoint(mapping.range.end);
        Some(middle.wrapping_sub(self.address_of(mapping.file_offset(middle))?))
    }

    /// As many of the bytes as one segment holds.
    pub fn read(&self, address: u64, length: u64) -> Option<Vec<u8>> {
        let place = self.segments.iter().find_map(|segment| {
            let inside = address.checked_sub(segment.p_vaddr.get(LE))?;
            let left = segment.p_filesz.get(LE).checked_sub(inside).filter(|left| *left > 0)?;
            Some(extent(segment.p_offset.get(LE).checked_add(inside)?, length.min(left)))
        })?;
        read(&self.file, &place)
    }

    /// Each with its address. A block runs on for `overlap` bytes into the next.
    pub fn blocks(&self, range: Range<u64>, overlap: u64) -> impl Iterator<Item = (u64, Vec<u8>)> {
        let end = range.end;
        range.step_by(BLOCK_BYTES as usize).map_while(move |start| {
            Some((start, self.read(start, (BLOCK_BYTES + overlap).min(end - start))?))
        })
    }

    /// The addresses in `range` at which these bytes lie.
    pub fn find(&self, range: Range<u64>, wanted: &[u8]) -> impl Iterator<Item = u64> {
        self.blocks(range, (wanted.len() as u64).saturating_sub(1)).flat_map(
            move |(start, block)| {
                let places = memchr::memmem::find_iter(&block, wanted);
                places.map(|place| start + place as u64).collect::<Vec<_>>()
            },
        )
    }

    pub fn symbol_tables(&self) -> impl Iterator<Item = SymbolTable> {
        let place = |name| self.section_header(name).map(contents);
        [(".symtab", ".strtab"), (".dynsym", ".dynstr")].into_iter().filter_map(
            move |(symbols, names)| {
                Some(SymbolTable { symbols: place(symbols)?, names: place(names)? })
            },
        )
    }

    fn places_of_symbols(&self) -> impl Iterator<Item = Range<u64>> {
        self.symbol_tables().flat_map(|table| [table.symbols, table.names])
    }

    pub fn symbol_bytes(&self) -> u64 {
        self.places_of_symbols().fold(0, |sum, table| sum.saturating_add(table.end - table.start))
    }

    /// A private file that is safe to map: the same size, but with holes for all except the
    /// headers and the symbol tables.
    pub fn copy_symbol_tables(&self) -> Option<File> {
        let (mut file, mut copy) = (&self.file, private_file()?);
        copy.set_len(file.metadata().ok()?.len()).ok()?;
        let mut room = MAX_SYMBOL_BYTES;
        for range in self.headers.iter().cloned().chain(self.places_of_symbols()) {
            room = room.checked_sub(range.end - range.start)?;
            file.seek(SeekFrom::Start(range.start)).ok()?;
            copy.seek(SeekFrom::Start(range.start)).ok()?;
            io::copy(&mut file.take(range.end - range.start), &mut copy).ok()?;
        }
        Some(copy)
    }
}

pub fn private_file() -> Option<File> {
    memfd_create("symbols", MemfdFlags::CLOEXEC).ok().map(File::from)
}

fn extent(start: u64, length: u64) -> Range<u64> {
    start..start.saturating_add(length)
}

fn contents(section: &SectionHeader64<LE>) -> Range<u64> {
    extent(section.sh_offset.get(LE), section.sh_size.get(LE))
}

fn read(file: &File, range: &Range<u64>) -> Option<Vec<u8>> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    file.read_exact_at(&mut bytes, range.start).ok().map(|()| bytes)
}

/// Whether the file is a build of Chromium or of something that embeds it.
pub fn holds_chrome(file: &File) -> bool {
    Elf::open(file)
        .is_some_and(|elf| elf.find(elf.section(".rodata"), CHROME_MARK).next().is_some())
}
