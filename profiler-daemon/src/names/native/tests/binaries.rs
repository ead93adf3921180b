use super::LIBRARIES;
use crate::{
    names::{
        build_cache::BuildCache,
        native::{Binaries, SymbolFolder},
    },
    process::{Executables, FileId, LiveHost, Mapping, ProcDir, SharedHost},
};
use renderprof_helper::{Admission, Helper, Policy};
use std::{
    fs,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    sync::Arc,
};
use tempfile::TempDir;

#[test]
fn a_file_that_was_overwritten_loses_its_names_even_if_it_cannot_be_opened_again() {
    let (library, folder) = (&LIBRARIES[0], TempDir::new().unwrap());
    let path = folder.path().join("library.so");
    fs::write(&path, &library.whole).unwrap();
    let found = fs::metadata(&path).unwrap();
    let id = FileId { device: found.dev(), inode: found.ino() };
    let mapping = Mapping::new(0..found.len(), 0, id, path.as_os_str().as_bytes());
    let policy = Policy { admits: Admission::Chrome { also: Vec::new() }, frees_v8_files: false };
    let helper = Helper::on_a_thread(policy, "/proc".into()).unwrap();
    let host: SharedHost = Arc::new(LiveHost::new(helper.into()));
    // No process has this pid, so the file is found by its path.
    let process = ProcDir::new(&host, 0);
    let mut binaries = Binaries::new(SymbolFolder::default(), BuildCache::default());
    let mut name_after_mapping = || {
        binaries.examine(&process, &mapping);
        binaries.frame(&process, &mapping, library.address_of("load_miss")).name
    };

    assert_eq!(name_after_mapping(), "load_miss");
    fs::write(&path, &library.stripped).unwrap();
    assert_eq!(name_after_mapping(), "");
    fs::write(&path, &library.whole).unwrap();
    assert_eq!(name_after_mapping(), "load_miss");
    fs::write(&path, &library.stripped).unwrap();
    fs::remove_file(&path).unwrap();
    assert_eq!(name_after_mapping(), "");
}
