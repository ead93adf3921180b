//! The kernel's description of its own structures.

use renderprof_helper::Btf;

const NAMES: &[u8] = b"\0task\0se\0sum\0";

/// A structure with two members, of which one has no name, and both are of a second structure.
pub fn btf_seeds() -> Vec<Vec<u8>> {
    let structure = |members: u32| 4 << 24 | members;
    let types = [1, structure(2), 16, 6, 2, 0, 0, 2, 64, 0, structure(1), 8, 9, 0, 0];
    let type_bytes = size_of_val(&types) as u32;
    let header = [0x01_eb9f, 24, 0, type_bytes, type_bytes, NAMES.len() as u32];
    let words = header.into_iter().chain(types).flat_map(u32::to_le_bytes);
    let file = Vec::from_iter(words.chain(NAMES.iter().copied()));
    assert_eq!(Btf::parse(&file).unwrap().offset_of("task.sum"), Some(8));
    vec![file]
}

pub fn btf(bytes: &[u8]) {
    Btf::parse(bytes).map(|btf| ["task.se.sum", "task.sum"].map(|path| btf.offset_of(path)));
}
