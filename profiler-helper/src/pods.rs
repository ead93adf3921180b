//! The names of a process's Kubernetes pod, with no access to the API.
//!
//! A cgroup's path has the pod's UID and the container's id. Before a container starts, the kubelet makes
//! `pods/NAMESPACE_POD_UID/CONTAINER` for its logs. Just after, it makes a link to the log in there, which
//! is called `containers/POD_NAMESPACE_CONTAINER-ID.log`. Only names are read, and never a log.

use serde::{Deserialize, Serialize};
use std::{
    fs,
    path::{Path, PathBuf},
};

const ID_DIGITS: usize = 64;
/// That of a static pod is a hash, and any other has four hyphens more.
const UID_LENGTHS: [usize; 2] = [32, 36];
/// The kubelet cuts a link's name to this length, and with it the id.
const LONGEST_LINK_BYTES: usize = 255;
/// Far above the containers of a node, with those that have ended.
const MAX_ENTRIES: usize = 1 << 14;

/// What a cgroup's path says.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodCgroup {
    uid: String,
    container_id: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PodNames {
    pub namespace: String,
    pub pod: String,
    /// `None` until the kubelet has made the link, unless the pod has only one container.
    pub container: Option<String>,
}

/// The cgroupfs driver writes `podUID/ID`. The systemd driver writes
/// `kubepods-podUID.slice/RUNTIME-ID.scope`, with underscores in the UID.
fn pod_and_container(path: &str) -> Option<PodCgroup> {
    // A container may make cgroups of any name below its own, so only the outermost count.
    let (uid, rest) = path.match_indices("pod").find_map(|(start, word)| {
        let after = &path[start + word.len()..];
        let (uid, rest) = after
            .split_at(after.find(|sign: char| !sign.is_ascii_hexdigit() && !"-_".contains(sign))?);
        UID_LENGTHS.contains(&uid.len()).then_some((uid, rest))
    })?;
    let id = rest
        .split(|sign: char| !sign.is_ascii_hexdigit())
        .find(|digits| digits.len() == ID_DIGITS)?;
    Some(PodCgroup { uid: uid.replace('_', "-"), container_id: id.to_owned() })
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().take(MAX_ENTRIES).map(|entry| entry.path())
}

fn name(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()
}

impl PodCgroup {
    /// Takes the lines of `/proc/PID/cgroup`.
    pub fn of(lines: &str) -> Option<Self> {
        lines.lines().find_map(pod_and_container)
    }

    /// `logs` is the node's `/var/log`.
    pub fn names(&self, logs: &Path) -> Option<PodNames> {
        let mut of_sibling = None;
        for link in entries(&logs.join("containers")) {
            let log = fs::read_link(&link).unwrap_or_default();
            let Some((folder, names)) =
                log.parent().and_then(|it| Some((it, self.names_in(it.parent()?)?)))
            else {
                continue;
            };
            if name(&link).is_some_and(|link| self.is_own_link(link)) {
                return Some(PodNames { container: name(folder).map(str::to_owned), ..names });
            }
            of_sibling = Some(names);
        }
        let of_folder = entries(&logs.join("pods")).find_map(|folder| {
            let names = self.names_in(&folder)?;
            let [only] = &Vec::from_iter(entries(&folder))[..] else { return Some(names) };
            Some(PodNames { container: name(only).map(str::to_owned), ..names })
        });
        of_folder.or(of_sibling)
    }

    /// No name in Kubernetes has an underscore.
    fn names_in(&self, folder: &Path) -> Option<PodNames> {
        let [namespace, pod, uid] = Vec::from_iter(name(folder)?.split('_'))[..] else {
            return None;
        };
        (uid == self.uid).then(|| PodNames {
            namespace: namespace.into(),
            pod: pod.into(),
            container: None,
        })
    }

    fn is_own_link(&self, link: &str) -> bool {
        let id = link
            .strip_suffix(".log")
            .and_then(|stem| stem.rsplit_once('-'))
            .map_or("", |(_, id)| id);
        id == self.container_id
            || link.len() == LONGEST_LINK_BYTES
                && id.len() >= 8
                && self.container_id.starts_with(id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{prelude::*, test_runner::RngSeed};

    const UID: &str = "3b2c8f5e-1d4a-4c6b-9e7f-0a1b2c3d4e5f";

    fn id(digit: char) -> String {
        digit.to_string().repeat(ID_DIGITS)
    }

    fn cgroup(digit: char) -> PodCgroup {
        PodCgroup { uid: UID.into(), container_id: id(digit) }
    }

    #[test]
    fn each_driver_and_runtime_gives_the_outermost_pod_and_container() {
        let (own, other, slice) =
            (id('a'), id('b'), format!("kubepods-burstable-pod{}.slice", UID.replace('-', "_")));
        for path in [
            format!("4:memory:/kubepods/burstable/pod{UID}/{own}\n0::/\n"),
            format!("0::/kubepods/pod{UID}/crio-{own}"),
            format!("0::/../../pod{UID}/{own}"),
            format!(
                "0::/kubepods.slice/kubepods-burstable.slice/{slice}/cri-containerd-{own}.scope"
            ),
            format!(
                "0::/kubepods.slice/kubepods-burstable.slice/{slice}/crio-{own}.scope/container"
            ),
            format!("0::/system.slice/containerd.service/{slice}:cri-containerd:{own}"),
            format!("0::/docker/{other}/kubelet.slice/kubelet-{slice}/cri-containerd-{own}.scope"),
            format!("0::/kubepods/pod{UID}/{own}/pod{}/{other}", UID.replace('3', "4")),
        ] {
            assert_eq!(PodCgroup::of(&path), Some(cgroup('a')), "{path}");
        }
        let of_static_pod = PodCgroup::of(&format!("0::/kubepods/pod{}/{own}", &other[..32]));
        assert_eq!(of_static_pod.unwrap().uid, other[..32]);
        assert_eq!(PodCgroup::of(&format!("0::/machine.slice/libpod-{own}.scope/{other}")), None);
    }

    #[test]
    fn names_come_from_the_folder_until_the_link_is_there() {
        let logs = tempfile::tempdir().unwrap();
        let (pod, links) = ("w".repeat(190), logs.path().join("containers"));
        let folder = logs.path().join(format!("pods/shop_{pod}_{UID}"));
        let container = |digit| {
            cgroup(digit).names(logs.path()).map(|names| {
                assert_eq!((&*names.namespace, &names.pod), ("shop", &pod));
                names.container
            })
        };
        assert_eq!(container('a'), None);
        fs::create_dir_all(folder.join("web-1")).unwrap();
        assert_eq!(container('a'), Some(Some("web-1".into())));
        fs::create_dir_all(folder.join("proxy")).unwrap();
        assert_eq!(container('a'), Some(None));

        fs::create_dir(&links).unwrap();
        let link =
            format!("{pod}_shop_web-1-{}", id('a'))[..LONGEST_LINK_BYTES - 4].to_owned() + ".log";
        std::os::unix::fs::symlink(folder.join("web-1/0.log"), links.join(link)).unwrap();
        // A daemon in a pod is given only the links.
        fs::remove_dir_all(&folder).unwrap();
        assert_eq!([container('a'), container('b')], [Some(Some("web-1".into())), Some(None)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn nothing_below_a_containers_cgroup_changes_its_pod(below in "(\\PC|pod[0-9a-f]{32}/|[0-9a-f]{64})*") {
            prop_assert_eq!(PodCgroup::of(&format!("0::/pod{UID}/{}/{below}", id('a'))), Some(cgroup('a')));
        }
    }
}
