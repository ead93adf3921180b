//! Finds a user's home folder in a path.

pub const SLASHES: [char; 2] = ['/', '\\'];
/// The folders that hold a folder for each user.
const HOME_PARENTS: [&str; 3] = ["home", "Users", "Documents and Settings"];
/// Such a folder lies at the root, or in one of these, or one level further down.
const MOUNTS: [&str; 14] = [
    "var", "usr", "data", "export", "host", "mnt", "media", "nfs", "net", "afs", "Volumes",
    "cygdrive", "c", "d",
];

/// Where a path is thought to begin.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    AtTheRoot,
    /// Then `home/Banner.js` is a file of a project.
    PerhapsAtTheRoot,
}

/// Takes a path without its first slash, and returns what follows the home folder that it begins with.
pub fn after_home(path: &str, start: Start) -> Option<&str> {
    let is_at_root = start == Start::AtTheRoot;
    if is_at_root && let Some(rest) = path.strip_prefix("root").filter(|it| it.starts_with('/')) {
        return Some(rest);
    }
    let is_one_of = |name: &str, folders: &[&str]| {
        folders.iter().any(|it| name == *it || is_at_root && name.eq_ignore_ascii_case(it))
    };
    let mut rest = path;
    for depth in 0..3 {
        let (name, after) = rest.split_once(SLASHES)?;
        rest = after.trim_start_matches(SLASHES);
        if is_one_of(name, &HOME_PARENTS) {
            return rest
                .find(SLASHES)
                .map(|slash| &rest[slash..])
                .or((is_at_root && depth == 0).then_some("/"));
        } else if depth == 0 && !is_one_of(name, &MOUNTS) {
            break;
        }
    }
    None
}
