//! Which version of Chromium a file holds.

use super::elf::Elf;
use std::collections::BTreeSet;

const MAX_CANDIDATES: usize = 4096;
const MAX_VERSIONS: usize = 4;
/// Longer than a version's part before, or after, its `.0.`.
const REACH: u64 = 12;

/// A build also names earlier releases, and Qt's names the later one whose fixes it has. Its own
/// is the highest that has its V8: 14.0 for Chromium 140.
pub fn find(elf: &Elf) -> Option<String> {
    let constants = || elf.section(".rodata");
    let places = elf.find(constants(), b".0.").take(MAX_CANDIDATES);
    let versions =
        places.filter_map(|place| around(&elf.read(place.checked_sub(REACH)?, 2 * REACH)?));
    let versions = BTreeSet::from_iter(versions);
    let has_its_v8 = |[major, ..]: &&[u32; 3]| {
        let start = format!("\0{}.{}.", major / 10, major % 10);
        versions.len() == 1 || elf.find(constants(), start.as_bytes()).next().is_some()
    };
    let own = versions.iter().rev().take(MAX_VERSIONS).find(has_its_v8).or(versions.last());
    own.map(|[major, build, patch]| format!("{major}.0.{build}.{patch}"))
}

/// It must be a whole string, or end one such as `Chrome/150.0.7871.100`.
fn around(bytes: &[u8]) -> Option<[u32; 3]> {
    let (before, after) = bytes.split_at_checked(REACH as usize)?;
    let major = before.rsplit(|byte| matches!(byte, 0 | b'/')).next()?;
    let rest = std::ffi::CStr::from_bytes_until_nul(after).ok()?.to_str().ok()?;
    let (build, patch) = rest.strip_prefix(".0.")?.split_once('.')?;
    let [major, build, patch] = [str::from_utf8(major).ok()?, build, patch].map(str::parse::<u32>);
    let version @ [major, build, _] = [major.ok()?, build.ok()?, patch.ok()?];
    ((80..1000).contains(&major) && (3000..100_000).contains(&build)).then_some(version)
}
