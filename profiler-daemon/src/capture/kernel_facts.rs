//! What the running kernel is: its version, its settings, and whether it has BTF.

use std::{fmt, fs, ops::Range, path::Path, str::FromStr};

/// In these, a BPF program that reads user memory from an interrupt can wait forever for
/// `vmap_area_lock`. The commit "mm: Fix copy_from_user_nofault()" ended that.
const DEADLOCKING: [Range<Version>; 2] =
    [Version([5, 19, 0])..Version([6, 1, 36]), Version([6, 2, 0])..Version([6, 3, 10])];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version([u32; 3]);

impl Version {
    /// Reads the start of such as `6.1.0-9-amd64` or `6.2-rc1`.
    fn parse(text: &str) -> Option<Self> {
        let dotted = text.split(|sign: char| sign != '.' && !sign.is_ascii_digit()).next()?;
        let mut parts = dotted.split('.').map(str::parse);
        Some(Self([
            parts.next()?.ok()?,
            parts.next()?.ok()?,
            parts.next().and_then(Result::ok).unwrap_or(0),
        ]))
    }

    /// Debian and Ubuntu put 0 in the release. They name the upstream version in `uname -v` and in
    /// `/proc/version_signature`.
    pub fn upstream(release: &str, other_texts: &str) -> Option<Self> {
        let own = Self::parse(release)?;
        let others = other_texts.split_whitespace().filter_map(Self::parse);
        others.filter(|other| own.0[2] == 0 && other.0[..2] == own.0[..2]).chain([own]).max()
    }

    pub fn can_deadlock(self) -> bool {
        DEADLOCKING.iter().any(|versions| versions.contains(&self))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self([major, minor, patch]) = self;
        write!(formatter, "{major}.{minor}.{patch}")
    }
}

pub fn kernel_setting<Value: FromStr>(name: &str) -> Option<Value> {
    fs::read_to_string(Path::new("/proc/sys/kernel").join(name)).ok()?.trim().parse().ok()
}

pub fn has_btf() -> bool {
    Path::new("/sys/kernel/btf/vmlinux").exists()
}

#[cfg(test)]
mod tests {
    use super::Version;

    #[test]
    fn only_the_versions_between_the_fault_and_its_fix_can_deadlock() {
        for (release, other_texts, can_deadlock) in [
            ("5.14.0-503.14.1.el9_5.x86_64", "#1 SMP PREEMPT_DYNAMIC Fri Nov 15 2024", false),
            ("5.18.19", "", false),
            ("5.19.0-50-generic", "#50-Ubuntu SMP Ubuntu 5.19.0-50.50-generic 5.19.17", true),
            ("6.0.19", "", true),
            ("6.1.35+", "", true),
            ("6.1.36", "", false),
            ("6.1.25-37.47.amzn2023.x86_64", "#1 SMP 6.1.99", true),
            ("6.1.0-9-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)", true),
            ("6.1.0-10-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.38-1 (2023-07-14)", false),
            ("6.1.0-0.deb11.21-amd64", "#1 SMP Debian 6.1.90-1~bpo11+1 (2024-05-06)", false),
            ("6.2.0-39-generic", "#40~22.04.1-Ubuntu SMP Ubuntu 6.2.0-39.40-generic 6.2.16", true),
            ("6.3-rc1", "", true),
            ("6.3.9-arch1-1", "", true),
            ("6.3.10", "", false),
            ("6.4.0", "", false),
        ] {
            let version = Version::upstream(release, other_texts).unwrap();
            assert_eq!(version.can_deadlock(), can_deadlock, "{release}");
        }
    }
}
