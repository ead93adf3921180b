//! Reads the small files that hold tokens, passwords, keys and certificates.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

const MAX_FILE_BYTES: u64 = 1 << 20;

pub(crate) fn about(path: &Path, cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("cannot use {}: {cause}", path.display()))
}

pub fn read_credentials(path: &Path) -> io::Result<String> {
    let mut text = String::new();
    let read =
        File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text));
    if read.map_err(|cause| about(path, cause))? as u64 > MAX_FILE_BYTES {
        return Err(about(path, "it is larger than 1 MiB"));
    }
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
