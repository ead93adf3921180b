//! Reads parts of an ELF file with plain reads. Its owner could truncate it, which would kill
//! a process that had it mapped.

use object::{
    LittleEndian as LE,
    elf::{self, FileHeader64, ProgramHeader64, SectionHeader64},
    pod,
};
use rustix::fs::{MemfdFlags, memfd_create};
use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    ops::Range,
    os::unix::fs::FileExt,
};

const MAX_SECTION_NAME_BYTES: u64 = 1 << 20;
const MAX_SYMBOL_BYTES: u64 = 512 << 20;
const MAX_CONSTANT_BYTES: u64 = 256 << 20;
const BLOCK_BYTES: u64 = 128 << 10;

/// A thread name from Chromium's content layer, which every browser, headless shell, Electron
/// app and CEF library has, whatever it is called.
const CHROME_MARK: &[u8] = b"Chrome_ChildIOThread";

struct Layout {
    headers: [Range<u64>; 4],
    sections: Vec<SectionHeader64<LE>>,
    section_names: Vec<u8>,
}

impl Layout {
    fn read(file: &File) -> Option<Self> {
        let file_header = 0..size_of::<FileHeader64<LE>>() as u64;
        let bytes = read(file, &file_header)?;
        let (header, _) = pod::from_bytes::<FileHeader64<LE>>(&bytes).ok()?;
        if header.e_ident.magic != elf::ELFMAG || header.e_ident.class != elf::ELFCLASS64 {
            return None;
        }
        let table =
            |start: u64, count: u16, size: usize| extent(start, u64::from(count) * size as u64);
        let segments =
            table(header.e_phoff.get(LE), header.e_phnum.get(LE), size_of::<ProgramHeader64<LE>>());
        let section_table =
            table(header.e_shoff.get(LE), header.e_shnum.get(LE), size_of::<SectionHeader64<LE>>());
        let sections: Vec<SectionHeader64<LE>> =
            pod::slice_from_all_bytes(&read(file, &section_table)?).ok()?.to_vec();
        let names = contents(sections.get(usize::from(header.e_shstrndx.get(LE)))?);
        let section_names =
            (names.end - names.start <= MAX_SECTION_NAME_BYTES).then(|| read(file, &names))??;
        Some(Self {
            headers: [file_header, segments, section_table, names],
            sections,
            section_names,
        })
    }

    fn section(&self, name: &[u8]) -> Option<Range<u64>> {
        let has_name = |section: &&SectionHeader64<LE>| {
            let rest = self.section_names.get(section.sh_name.get(LE) as usize..);
            rest.and_then(|rest| rest.strip_prefix(name)?.first()) == Some(&0)
        };
        self.sections.iter().find(has_name).map(contents)
    }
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
    let Some(constants) = Layout::read(file).and_then(|layout| layout.section(b".rodata")) else {
        return false;
    };
    let end = constants.end.min(constants.start.saturating_add(MAX_CONSTANT_BYTES));
    // Blocks overlap, so that the mark can't fall between two.
    (constants.start..end)
        .step_by(BLOCK_BYTES as usize - CHROME_MARK.len())
        .map_while(|start| read(file, &(start..end.min(start.saturating_add(BLOCK_BYTES)))))
        .any(|block| memchr::memmem::find(&block, CHROME_MARK).is_some())
}

/// A private file that is safe to map: the same size, but with holes for all except the
/// headers and the symbol tables.
pub fn copy_symbol_tables(mut file: &File) -> Option<File> {
    let layout = Layout::read(file)?;
    let tables =
        [&b".symtab"[..], b".strtab", b".dynsym", b".dynstr"].map(|name| layout.section(name));
    let mut copy = File::from(memfd_create("symbols", MemfdFlags::CLOEXEC).ok()?);
    copy.set_len(file.metadata().ok()?.len()).ok()?;
    let mut room = MAX_SYMBOL_BYTES;
    for range in layout.headers.into_iter().chain(tables.into_iter().flatten()) {
        room = room.checked_sub(range.end - range.start)?;
        file.seek(SeekFrom::Start(range.start)).ok()?;
        copy.seek(SeekFrom::Start(range.start)).ok()?;
        io::copy(&mut file.take(range.end - range.start), &mut copy).ok()?;
    }
    Some(copy)
}
