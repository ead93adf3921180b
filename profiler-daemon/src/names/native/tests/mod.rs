//! Names in a stripped library that is built from `miniature.c`, beside its real symbols.

mod binaries;
mod frame_rules;
mod symbol_folder;
mod tables;

use super::{elf::Elf, symbols::Symbols};
use std::{fs::File, path::PathBuf, process::Command, sync::LazyLock};
use tempfile::TempDir;

const BUILD_ID: &str = "000102030405060708090a0b0c0d0e0f10111213";

struct Library {
    whole: Vec<u8>,
    stripped: Vec<u8>,
    debug_file: Vec<u8>,
    /// The builtin with the index `i` is the `i * stride % 20`th in the code.
    stride: u64,
}

/// With plain relocations and builtins in order, and with packed ones and builtins out of order.
static LIBRARIES: LazyLock<[Library; 2]> = LazyLock::new(|| {
    [Library::build("nopack-relative-relocs", 1), Library::build("pack-relative-relocs", 7)]
});

impl Library {
    fn build(linker_keyword: &str, stride: u64) -> Self {
        let folder = TempDir::new().unwrap();
        let script = format!(
            "cc -O1 -fno-omit-frame-pointer -fcf-protection=none -shared -fPIC -z {linker_keyword} \
                -DSTRIDE={stride} -Wl,--build-id=0x{BUILD_ID} -o whole \"$0\" &&
             strip -o stripped whole && objcopy --only-keep-debug whole debug"
        );
        let source =
            PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("src/names/native/tests/miniature.c");
        let mut shell = Command::new("sh");
        assert!(
            shell
                .args(["-c", &script])
                .arg(source)
                .current_dir(&folder)
                .status()
                .unwrap()
                .success()
        );
        let [whole, stripped, debug_file] = ["whole", "stripped", "debug"]
            .map(|name| std::fs::read(folder.path().join(name)).unwrap());
        Self { whole, stripped, debug_file, stride }
    }

    /// The linker gives code the same offset in the file.
    fn address_of(&self, symbol: &str) -> u64 {
        let elf = Elf::open(&file_with(&self.whole)).unwrap();
        Symbols::of_elf(&elf).unwrap().address_of(symbol).unwrap()
    }
}

fn file_with(bytes: &[u8]) -> File {
    let mut file = super::elf::private_file().unwrap();
    std::io::Write::write_all(&mut file, bytes).unwrap();
    file
}
