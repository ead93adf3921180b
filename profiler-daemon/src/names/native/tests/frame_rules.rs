//! The rules of the system's C library, beside what `readelf` makes of them.

use super::{LIBRARIES, file_with};
use crate::names::native::{
    Elf,
    frame_rules::{FrameRule, rule_at},
};
use proptest::{prelude::*, test_runner::RngSeed};
use std::{fs::File, process::Command};

fn output(program: &str, arguments: &[&str]) -> String {
    String::from_utf8(Command::new(program).args(arguments).output().unwrap().stdout).unwrap()
}

/// Takes a row of `readelf`'s table, by the names of its columns. `None` for one that is not compared.
fn expected<'a>(cell: impl Fn(&str) -> Option<&'a str>) -> Option<FrameRule> {
    let offset = |name| cell(name)?.strip_prefix('c')?.parse().ok();
    let (register, size) = match (cell("CFA")?, cell("ra")) {
        ("exp", _) => return Some(FrameRule::Computed),
        (_, Some("u")) => return Some(FrameRule::Root),
        (base, _) => base.split_once('+').filter(|(it, _)| ["rsp", "rbp"].contains(it))?,
    };
    Some(FrameRule::Frame {
        from_frame_pointer: register == "rbp",
        size: size.parse().ok()?,
        return_address: Some(offset("ra")?),
        saved_frame_pointer: offset("rbp"),
    })
}

#[test]
fn each_rule_of_libc_is_what_readelf_says() {
    let path = output("cc", &["-print-file-name=libc.so.6"]);
    let elf = Elf::open(&File::open(path.trim()).unwrap()).unwrap();
    let tables = output("readelf", &["--debug-dump=no-follow-links,frames-interp", path.trim()]);
    let mut compared = 0;
    for entry in
        tables.split("\n\n").filter(|entry| entry.contains(" FDE ") && !entry.contains('('))
    {
        let mut lines = entry.lines().skip(1).map(|line| Vec::from_iter(line.split_whitespace()));
        let Some(columns) = lines.next() else { continue };
        let end =
            u64::from_str_radix(entry.lines().next().unwrap().split_once("..").unwrap().1, 16)
                .unwrap();
        for row in lines {
            let address = u64::from_str_radix(row[0], 16).unwrap();
            let rule = expected(|name| Some(row[columns.iter().position(|it| *it == name)?]));
            if rule.is_some() && address < end {
                assert_eq!(rule_at(&elf, address), rule, "{address:#x}");
                compared += 1;
            }
        }
    }
    assert!(compared > 10_000 && rule_at(&elf, 16).is_none(), "{compared}");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn damaged_tables_give_no_rule_for_an_address_that_no_entry_can_reach(changes: [(prop::sample::Index, u8); 6], offset: u8) {
        let mut bytes = LIBRARIES[0].stripped.clone();
        let elf = Elf::open(&file_with(&bytes)).unwrap();
        let tables = elf.section(".eh_frame_hdr").start as usize..elf.section(".eh_frame").end as usize;
        changes.iter().for_each(|(place, byte)| *place.get_mut(&mut bytes[tables.clone()]) = *byte);
        let elf = Elf::open(&file_with(&bytes)).unwrap();
        rule_at(&elf, elf.section(".text").start + 8 * u64::from(offset));
        prop_assert_eq!(rule_at(&elf, 1 << 40), None);
    }
}
