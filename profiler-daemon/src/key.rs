//! The secret key behind the hashes of redacted text.

use rustix::rand::{GetRandomFlags, getrandom};
use std::{
    fs,
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::Path,
};

pub fn random() -> io::Result<[u8; 16]> {
    let mut key = [0; 16];
    // The kernel never returns fewer bytes for a request this small.
    getrandom(&mut key, GetRandomFlags::empty())?;
    Ok(key)
}

/// The key kept in `folder`, which is made on first use.
pub fn kept_in(folder: &Path) -> io::Result<[u8; 16]> {
    let path = folder.join("redaction.key");
    if !path.try_exists()? {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&random()?)?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
    }
    let damaged =
        |_| io::Error::other("redaction.key is not 16 bytes long: delete it for a new one");
    fs::read(&path)?.try_into().map_err(damaged)
}
