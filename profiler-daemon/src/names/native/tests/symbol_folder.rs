use super::{LIBRARIES, file_with};
use crate::names::native::{SymbolFolder, elf::Elf};
use std::fs;
use tempfile::TempDir;

/// As Breakpad's `dump_syms` spells the library's build id.
const MODULE: &str = "MODULE Linux x86_64 030201000504070608090A0B0C0D0E0F0 miniature";

/// The name of an address in `load_miss`, with this file deep in the folder.
fn name_with(contents: impl AsRef<[u8]>) -> Option<String> {
    let (library, folder) = (&LIBRARIES[0], TempDir::new().unwrap());
    fs::create_dir_all(folder.path().join("a/b")).unwrap();
    fs::write(folder.path().join("a/b/any name"), contents).unwrap();
    fs::write(folder.path().join("README"), "Symbols").unwrap();
    let binary = Elf::open(&file_with(&library.stripped)).unwrap();
    let symbols = SymbolFolder::index(folder.path()).unwrap().symbols_for(&binary)?;
    let (name, start) = symbols.function_at(library.address_of("load_miss") + 5)?;
    assert_eq!(start, library.address_of("load_miss"));
    Some(name)
}

fn breakpad(record: &str) -> String {
    let start = LIBRARIES[0].address_of("load_miss");
    format!(
        "{MODULE}\nINFO CODE_ID 00\nFILE 0 a.cc\nFUNC 10 4 0 before\n{}\n{start:x} 10 7 0\n\
         STACK CFI INIT {start:x} 10 .cfa: $rsp 8 +\n",
        record.replace("START", &format!("{start:x}"))
    )
}

#[test]
fn an_elf_debug_file_is_found_by_its_build_id() {
    assert_eq!(name_with(&LIBRARIES[0].debug_file).unwrap(), "load_miss");
}

#[test]
fn a_breakpad_file_reads_the_same_however_it_was_saved() {
    let clean = breakpad("FUNC START 10 0 v8::Load(int, char)");
    for text in [
        clean.clone(),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\n\n"),
        clean.replace("0A0B0C0D0E0F", "0a0b0c0d0e0f"),
        clean.replace("FUNC", "FUNC m"),
        format!("\u{feff}{clean}"),
        format!("\n{}", clean.trim_end()),
    ] {
        assert_eq!(name_with(&text).as_deref(), Some("v8::Load(int, char)"), "{text}");
    }
}

#[test]
fn symbols_of_another_build_or_function_name_nothing() {
    assert_eq!(name_with(breakpad("FUNC START 10 0 other").replace("0E0F0", "0E0E0")), None);
    assert_eq!(name_with(breakpad("FUNC START 5 0 too_short")), None);
    assert_eq!(name_with(breakpad("FUNC START damaged")), None);
}

#[test]
fn a_folder_with_no_symbols_is_refused() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("stripped"), &LIBRARIES[0].stripped).unwrap();
    let refusal = |path: &_| SymbolFolder::index(path).err().unwrap().to_string();
    assert!(refusal(folder.path()).contains("no ELF file with symbols"));
    assert!(refusal(&folder.path().join("missing")).contains("No such file"));
}
