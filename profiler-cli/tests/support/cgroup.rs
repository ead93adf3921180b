//! A control group with one limit, in whichever version the host has.

use super::wait_for;
use std::{
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

const ROOT: &str = "/sys/fs/cgroup";

/// The group with the limit, and the one below it that takes processes.
pub struct Cgroup(PathBuf, PathBuf);

impl Cgroup {
    /// Each limit is a file and its value: first that of version 1, and then that of version 2.
    fn with(controller: &str, inner: &str, limits: [(&str, String); 2]) -> Self {
        let is_version_2 = Path::new(ROOT).join("cgroup.controllers").exists();
        let parent = if is_version_2 {
            fs::write(format!("{ROOT}/cgroup.subtree_control"), format!("+{controller}")).unwrap();
            ROOT.to_owned()
        } else {
            let lines = fs::read_to_string("/proc/self/cgroup").unwrap();
            let mut fields =
                lines.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
            let (_, own) =
                fields.find(|(names, _)| names.split(',').any(|it| it == controller)).unwrap();
            format!("{ROOT}/{controller}{own}")
        };
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let number = COUNT.fetch_add(1, Relaxed);
        let folder = Path::new(&parent)
            .join(format!("renderprof-{controller}-{}-{number}", std::process::id()));
        // The limit lies one level above the process, as a pod's does.
        let inner = folder.join(inner);
        fs::create_dir_all(&inner).unwrap();
        let (file, value) = &limits[usize::from(is_version_2)];
        fs::write(folder.join(file), value).unwrap();
        Self(folder, inner)
    }

    pub fn with_cpu_percent(percent: u32) -> Self {
        Self::with(
            "cpu",
            "inner",
            ["cpu.cfs_quota_us", "cpu.max"].map(|file| (file, (1000 * percent).to_string())),
        )
    }

    pub fn with_megabytes(megabytes: u64) -> Self {
        let bytes = (megabytes << 20).to_string();
        let group = Self::with(
            "memory",
            "inner",
            ["memory.limit_in_bytes", "memory.max"].map(|file| (file, bytes.clone())),
        );
        // Only one of these exists, and neither does without swap.
        ["memory.swappiness", "inner/memory.swappiness", "memory.swap.max"]
            .iter()
            .for_each(|file| _ = fs::write(group.0.join(file), "0"));
        group
    }

    /// With no limit to speak of. Its own path ends in `inner`.
    pub fn ending_in(inner: &str) -> Self {
        Self::with("pids", inner, [(); 2].map(|()| ("pids.max", "max".into())))
    }

    pub fn take(&self, pid: u32) {
        fs::write(self.1.join("cgroup.procs"), pid.to_string()).unwrap();
    }

    /// A command that runs its last arguments in this group.
    pub fn wrapper(&self) -> Vec<OsString> {
        [
            "sh".into(),
            "-c".into(),
            "echo $$ >\"$0/cgroup.procs\" && exec \"$@\"".into(),
            self.1.clone().into(),
        ]
        .into()
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        wait_for("an empty cgroup", || {
            for pid in fs::read_to_string(self.1.join("cgroup.procs")).ok()?.lines() {
                let _ = fs::write(self.0.with_file_name("cgroup.procs"), pid);
            }
            fs::remove_dir(&self.1).ok()
        });
        let above = self.1.ancestors().skip(1).take_while(|it| it.starts_with(&self.0));
        above.for_each(|folder| fs::remove_dir(folder).unwrap());
    }
}
