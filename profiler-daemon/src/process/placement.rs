//! The labels that say whose a process is, and where it runs.

use super::{ProcDir, labels::Labels};
use rustc_hash::FxHashMap;

const CONTAINER_ID_DIGITS: usize = 64;
const SHORT_ID_DIGITS: usize = 12;
const MAX_USERS: usize = 1024;

#[derive(Default)]
pub struct Placements {
    /// A lookup may go over the network.
    user_names: FxHashMap<u32, String>,
}

impl Placements {
    /// `None` if the process is gone.
    pub fn of(&mut self, process: &ProcDir) -> Option<Labels> {
        let uid = process.status()?.ruid;
        if self.user_names.len() >= MAX_USERS {
            self.user_names.clear();
        }
        let name = || process.host.user_name(uid).unwrap_or_else(|| uid.to_string());
        let user = self.user_names.entry(uid).or_insert_with(name);
        let groups = process.control_groups();
        let labels = [
            ("user", Some(user.as_str())),
            ("unit", unit(&groups)),
            ("container", container(&groups)),
        ];
        Some(
            labels
                .into_iter()
                .filter_map(|(key, value)| Some((key.into(), value?.into())))
                .collect(),
        )
    }
}

/// The innermost, in the hierarchy that systemd keeps.
fn unit(groups: &str) -> Option<&str> {
    let is_systemds = |line: &&str| line.starts_with("0::") || line.contains(":name=systemd:");
    let mut names = groups.lines().filter(is_systemds).flat_map(|line| line.rsplit('/'));
    names.find(|name| name.ends_with(".service") || name.ends_with(".scope"))
}

/// Docker, Podman, containerd and CRI-O each put the id in the path in a way of their own.
fn container(groups: &str) -> Option<&str> {
    let mut runs = groups.rsplit(|sign: char| !sign.is_ascii_hexdigit());
    runs.find(|digits| digits.len() == CONTAINER_ID_DIGITS)?.get(..SHORT_ID_DIGITS)
}

#[cfg(test)]
mod tests {
    use super::{container, unit};

    #[test]
    fn a_path_gives_its_innermost_unit_and_container() {
        let id = "0123456789abcdef".repeat(4);
        let scope = format!("cri-containerd-{id}.scope");
        for (groups, expected) in [
            ("0::/system.slice/shots.service/workers\n".into(), (Some("shots.service"), None)),
            ("0::/user.slice/user@7.service/app.slice/a.scope".into(), (Some("a.scope"), None)),
            ("2:cpu:/b.service\n1:name=systemd:/a.service\n0::/".into(), (Some("a.service"), None)),
            (format!("0::/docker/{id}\n"), (None, Some("0123456789ab"))),
            (format!("0::/kubepods.slice/{scope}\n"), (Some(&scope), Some("0123456789ab"))),
        ] {
            assert_eq!((unit(&groups), container(&groups)), expected, "{groups}");
        }
    }
}
