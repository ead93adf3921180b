//! Finds a user's home folder in a path.

use super::url::SLASHES;

/// The folders that hold a folder for each user, from the root on.
const HOME_PARENTS: [&[&str]; 10] = [
    &["home"],
    &["Users"],
    &["Documents and Settings"],
    &["var", "home"],
    &["usr", "home"],
    &["data", "home"],
    &["export", "home"],
    &["host", "home"],
    &["mnt", "c", "Users"],
    &["c", "Users"],
];

/// Takes a path without its first slash, and returns what follows the home folder that it begins
/// with. Unless the path is known to start at the root, `home/Banner.js` is a file of a project.
pub fn after_home(path: &str, is_at_root: bool) -> Option<&str> {
    let after = |folders: &[&str]| {
        folders.iter().try_fold(path, |path, folder| {
            let (name, rest) = path.split_once(SLASHES)?;
            let is_it = name == *folder || is_at_root && name.eq_ignore_ascii_case(folder);
            is_it.then(|| rest.trim_start_matches(SLASHES))
        })
    };
    if is_at_root && let Some(rest) = path.strip_prefix("root").filter(|it| it.starts_with('/')) {
        return Some(rest);
    }
    let user_and_rest = HOME_PARENTS.into_iter().find_map(after)?;
    let rest = user_and_rest.find(SLASHES).map(|slash| &user_and_rest[slash..]);
    rest.or(is_at_root.then_some("/"))
}
