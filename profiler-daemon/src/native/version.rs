//! Which version of Chromium a file holds.

use super::elf::Elf;

const MAX_CANDIDATES: usize = 4096;
/// Longer than a version's part before, or after, its `.0.`.
const REACH: u64 = 12;

/// Other versions that a build names are those of earlier releases, so the highest is its own.
pub fn find(elf: &Elf) -> Option<String> {
    let places = elf.find(elf.section(".rodata"), b".0.").take(MAX_CANDIDATES);
    let versions =
        places.filter_map(|place| around(&elf.read(place.checked_sub(REACH)?, 2 * REACH)?));
    versions.max().map(|[major, build, patch]| format!("{major}.0.{build}.{patch}"))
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
