//! ELF files, Chrome's tables in them, and Breakpad's symbols.

use crate::file_with;
use renderprof_daemon::{
    names::{
        build_cache::BuildCache,
        native::{Build, Elf, Symbols, frame_rules, holds_chrome},
    },
    process::FileId,
};
use std::{fs, process::Command, rc::Rc};

const MINIATURE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../profiler-daemon/src/names/native/tests/miniature.c");
const MACHINE_OFFSET: usize = 18;
const MACHINE_ARM64: u8 = 183;
const BREAKPAD: &str = "MODULE Linux x86_64 000102030405060708090A0B0C0D0E0F0 chrome
FILE 0 a.cc\nFUNC 1000 80 0 blink::Paint(int)\n1000 80 7 0\nPUBLIC 1100 0 start\n";

pub fn seeds() -> Vec<Vec<u8>> {
    let libraries = ["nopack-relative-relocs", "pack-relative-relocs"].map(|keyword| {
        let (library, mut compiler) = (file_with(b""), Command::new("cc"));
        compiler.args(["-O1", "-fno-omit-frame-pointer", "-fcf-protection=none", "-shared"]);
        compiler.args(["-fPIC", "-DSTRIDE=1", "-z", keyword, MINIATURE, "-o"]);
        compiler.arg(library.path());
        assert!(compiler.status().unwrap().success());
        fs::read(&library).unwrap()
    });
    // Its header claims arm64, so that the other decoder gets its code.
    let mut for_arm64 = libraries[0].clone();
    for_arm64[MACHINE_OFFSET] = MACHINE_ARM64;
    libraries.into_iter().chain([for_arm64, BREAKPAD.into()]).collect()
}

pub fn read(bytes: &[u8]) {
    let file = file_with(bytes).into_file();
    holds_chrome(&file);
    let elf = Elf::open(&file).map(Rc::new);
    let symbols = match &elf {
        Some(elf) => elf.build_id().and(Symbols::of_elf(elf)),
        None => Symbols::of_breakpad(&file, 0),
    };
    for (elf, address) in
        elf.iter().flat_map(|elf| (0x1000..0x1800).step_by(61).map(move |it| (elf, it)))
    {
        frame_rules::rule_at(elf, address);
    }
    let id = FileId { device: 0, inode: 0 };
    let build =
        elf.map(|elf| Build::read(elf, &file.metadata().unwrap(), id, &BuildCache::default()));
    for offset in (0x1000..0x1800).step_by(61) {
        let frame =
            build.as_ref().map(|it| it.builtin(offset).unwrap_or_else(|| it.function(offset)));
        assert!(frame.is_none_or(|frame| frame.file_offset <= offset));
        symbols.as_ref().and_then(|symbols| symbols.function_at(offset));
        build
            .as_ref()
            .map(|it| (it.task(offset + 0x1000, offset), it.gives_up_on_the_heap(offset)));
    }
}
