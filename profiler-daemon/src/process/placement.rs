//! The labels that say whose a process is, and where it runs.

use super::{ProcDir, labels::Labels};
use crate::clock::MonotonicNs;
use renderprof_helper::{PodCgroup, PodNames};
use rustc_hash::FxHashMap;
use std::time::Duration;

const CONTAINER_ID_DIGITS: usize = 64;
const SHORT_ID_DIGITS: usize = 12;
/// For users and for containers. Each cache then starts afresh.
const MAX_REMEMBERED: usize = 1024;
/// The kubelet tells a container's name just after its start, unless the node is overloaded.
const BETWEEN_QUESTIONS: Duration = Duration::from_millis(200);
const LONGEST_WAIT_FOR_NAMES: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub struct Placement {
    pub labels: Labels,
    /// It is in a pod, some of whose names may yet come.
    pub awaits_names: bool,
}

struct KnownContainer {
    names: Option<PodNames>,
    first_asked: MonotonicNs,
    last_asked: MonotonicNs,
}

#[derive(Default)]
pub struct Placements {
    /// A lookup may go over the network.
    user_names: FxHashMap<u32, String>,
    containers: FxHashMap<PodCgroup, KnownContainer>,
}

impl KnownContainer {
    fn awaits_names(&self) -> bool {
        self.names.as_ref().is_none_or(|names| names.container.is_none())
            && self.last_asked.since(self.first_asked) < LONGEST_WAIT_FOR_NAMES
    }
}

impl Placements {
    /// `None` if the process is gone.
    pub fn of(&mut self, process: &ProcDir, now: MonotonicNs) -> Option<Placement> {
        // A process leaves its cgroups as it ends, so these hold only if it is still there afterwards.
        let groups = process.control_groups();
        let uid = process.status().filter(|status| status.vmsize.is_some())?.ruid;
        if self.user_names.len().max(self.containers.len()) >= MAX_REMEMBERED {
            *self = Self::default();
        }
        let name = || process.host.user_name(uid).unwrap_or_else(|| uid.to_string());
        let user = self.user_names.entry(uid).or_insert_with(name);

        let known = PodCgroup::of(&groups).map(|cgroup| {
            let new = KnownContainer { names: None, first_asked: now, last_asked: MonotonicNs(0) };
            let known = self.containers.entry(cgroup).or_insert(new);
            if known.awaits_names() && now.since(known.last_asked) >= BETWEEN_QUESTIONS {
                (known.names, known.last_asked) =
                    (process.host.pod_names(process.id).or(known.names.take()), now);
            }
            &*known
        });
        let names = known.and_then(|known| known.names.as_ref());
        let labels = [
            ("user", Some(user.as_str())),
            ("unit", unit(&groups)),
            ("container", container(&groups)),
            ("namespace", names.map(|names| &*names.namespace)),
            ("pod", names.map(|names| &*names.pod)),
            ("container_name", names.and_then(|names| names.container.as_deref())),
        ];
        Some(Placement {
            labels: labels
                .into_iter()
                .filter_map(|(key, value)| Some((key.into(), value?.into())))
                .collect(),
            awaits_names: known.is_some_and(KnownContainer::awaits_names),
        })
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
