//! How long a process's cgroups have been held to their quotas of CPU time.

use super::{ProcDir, SharedHost};
use crate::clock::MonotonicNs;
use procfs::{FromRead, process::MountInfos};
use rustc_hash::FxHashMap;
use std::{
    path::{Component, Path, PathBuf},
    rc::Rc,
};

/// Far above what systemd and Kubernetes make.
const MAX_DEPTH: usize = 32;

/// Where a hierarchy shows in this process's files.
struct Mount {
    is_version_2: bool,
    /// The cgroup at the top of the mount, as this process's cgroup namespace has it.
    root: PathBuf,
    /// Where that namespace begins, if the mount reaches above it: as in a pod that is given the node's cgroups.
    own: Option<PathBuf>,
    point: PathBuf,
}

impl Mount {
    /// A cgroup outside this process's namespace begins with `..`.
    fn path_inside(&self, cgroup: &Path) -> Option<PathBuf> {
        let (mut inside, rest) = match &self.own {
            Some(own) => (own.clone(), cgroup.strip_prefix("/").ok()?),
            None => (PathBuf::new(), cgroup.strip_prefix(&self.root).ok()?),
        };
        for part in rest.components() {
            match part {
                Component::ParentDir => inside.pop().then_some(())?,
                name => inside.push(name),
            }
        }
        Some(inside)
    }
}

/// Its `cpu.stat`, and those of the cgroups above it.
#[derive(Clone, PartialEq, Eq)]
pub struct Cgroup(Rc<[Rc<Path>]>);

#[derive(Default)]
pub struct Cgroups {
    /// Those of the `cpu` controller, once they have been needed.
    mounts: Option<Vec<Mount>>,
    /// Processes share their cgroups, so each is read once in a round.
    round: MonotonicNs,
    throttled_ns: FxHashMap<Rc<Path>, Option<u64>>,
}

fn mounts(host: &SharedHost) -> Option<Vec<Mount>> {
    let table = host.public_file(std::process::id(), "mountinfo")?;
    let all = MountInfos::from_read(String::from_utf8_lossy(&table).as_bytes()).ok()?.into_iter();
    let of_cpu = all.filter(|it| {
        it.fs_type == "cgroup2" || it.fs_type == "cgroup" && it.super_options.contains_key("cpu")
    });
    let mount = |it: procfs::process::MountInfo| Mount {
        is_version_2: it.fs_type == "cgroup2",
        own: Some(it.root.matches("/..").count())
            .filter(|up| *up > 0)
            .and_then(|up| host.own_cgroup(&it.mount_point, up)),
        root: it.root.into(),
        point: it.mount_point,
    };
    // A mount hides an earlier one at the same place.
    Some(Vec::from_iter(of_cpu).into_iter().rev().map(mount).collect())
}

/// Whether it is of version 2, and its path. A controller that is mounted as version 1 is missing from version 2.
fn cpu_cgroup(lines: &str) -> Option<(bool, &Path)> {
    let fields = || lines.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let of_version_1 =
        fields().find(|(controllers, _)| controllers.split(',').any(|it| it == "cpu"));
    let (controllers, path) =
        of_version_1.or_else(|| fields().find(|(controllers, _)| controllers.is_empty()))?;
    Some((controllers.is_empty(), Path::new(path)))
}

/// A cgroup without the controller has no such line, and no quota.
fn throttled_ns(statistics: &str) -> u64 {
    let times = statistics.lines().filter_map(|line| match line.split_once(' ')? {
        ("throttled_time", time) => time.parse().ok(),
        ("throttled_usec", time) => time.parse::<u64>().ok()?.checked_mul(1000),
        _ => None,
    });
    times.max().unwrap_or(0)
}

impl Cgroups {
    /// `None` if it is not known.
    pub fn of(&mut self, process: &ProcDir) -> Option<Cgroup> {
        let lines = process.control_groups();
        let (is_version_2, path) = cpu_cgroup(&lines)?;
        let mounts = self.mounts.get_or_insert_with(|| mounts(&process.host).unwrap_or_default());
        let mut mounts = mounts.iter().filter(|mount| mount.is_version_2 == is_version_2);
        let (mount, inside) = mounts.find_map(|mount| Some((mount, mount.path_inside(path)?)))?;
        let file = |group: &Path| mount.point.join(group).join("cpu.stat").into();
        Some(Cgroup(inside.ancestors().take(MAX_DEPTH).map(file).collect()))
    }

    /// The time that it and those above it were throttled since they were made. `None` if that
    /// can't be read.
    pub fn throttled_ns(
        &mut self,
        Cgroup(files): &Cgroup,
        host: &SharedHost,
        now: MonotonicNs,
    ) -> Option<u64> {
        if std::mem::replace(&mut self.round, now) != now {
            self.throttled_ns.clear();
        }
        files.iter().try_fold(0, |total: u64, file| {
            let read = || Some(throttled_ns(&host.cgroup_file(file)?));
            let known = self.throttled_ns.entry(Rc::clone(file)).or_insert_with(read);
            Some(total.saturating_add((*known)?))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::{Mount, Path, cpu_cgroup, throttled_ns};

    #[test]
    fn a_cgroup_outside_the_namespace_is_found_only_under_a_mount_that_reaches_it() {
        let inside = |root: &str, own: Option<&str>, cgroup: &str| {
            let (root, own) = (root.into(), own.map(Into::into));
            Mount { is_version_2: true, root, own, point: "/sys/fs/cgroup".into() }
                .path_inside(cgroup.as_ref())
        };
        assert_eq!(inside("/", None, "/pods/b/web"), Some("pods/b/web".into()));
        assert_eq!(inside("/", None, "/../../b/web"), None);
        assert_eq!(
            inside("/../../..", Some("pods/a/profiler"), "/../../b/web"),
            Some("pods/b/web".into())
        );
    }

    #[test]
    fn both_versions_give_the_cgroup_of_the_cpu_controller_and_its_throttled_time() {
        for (lines, expected) in [
            ("0::/a/b:c\n", Some((true, "/a/b:c"))),
            ("3:cpuset:/x\n2:cpu,cpuacct:/y\n0::/z\n", Some((false, "/y"))),
            ("3:cpuset:/x\n", None),
        ] {
            assert_eq!(
                cpu_cgroup(lines),
                expected.map(|(version, path)| (version, Path::new(path)))
            );
        }
        assert_eq!(throttled_ns("nr_throttled 3\nthrottled_time 1500\n"), 1500);
        assert_eq!(throttled_ns("usage_usec 9\nthrottled_usec 2\n"), 2000);
        assert_eq!(throttled_ns("usage_usec 9\n"), 0);
    }
}
