//! The builds of Chromium that the tests run.

use super::browser;
use std::{
    env,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

/// The oldest and the newest of those that are optimized with a profile, beside Debian's.
const IN_CI: &str = "debian lambda-123 lambda-158";
const DEBIANS_FOLDER: &str = "usr/lib/chromium";

#[derive(Clone, Debug)]
pub struct Build {
    pub name: String,
    pub folder: PathBuf,
    /// Within the folder. Qt has none.
    program: Option<PathBuf>,
    switches: &'static [&'static str],
}

fn tools() -> PathBuf {
    env::var_os("RENDERPROF_TOOLS").expect("run this through scripts/test").into()
}

impl Build {
    /// Debian's, in its sandbox.
    pub fn installed() -> Self {
        Self::named("debian")
    }

    /// The installed one, and in the full counts also the oldest that Debian offers.
    pub fn of_debian() -> Vec<Self> {
        Self::all_of(&["debian", "debian-older"][..super::count(1, 2)].join(" "))
    }

    /// Those in `RENDERPROF_BUILDS`: names from `builds.txt`, Debian's, or paths of executables.
    pub fn under_test() -> Vec<Self> {
        Self::all_of(&env::var("RENDERPROF_BUILDS").unwrap_or(IN_CI.to_owned()))
    }

    pub fn all_of(names: &str) -> Vec<Self> {
        let has_older = || {
            fs::read_dir(tools().join("older-chromium")).expect("run scripts/setup test").count()
                > 0
        };
        let is_offered = |name: &&str| {
            let is_offered = *name != "debian-older" || has_older();
            if !is_offered {
                println!("Debian offers only one version of Chromium");
            }
            is_offered
        };
        let builds = Vec::from_iter(names.split_whitespace().filter(is_offered).map(Self::named));
        assert!(!builds.is_empty(), "RENDERPROF_BUILDS names no build");
        builds
    }

    pub fn named(name: &str) -> Self {
        let unpacked = || tools().join("builds").join(name);
        let (installed, unsandboxed) = (Path::new("/").join(DEBIANS_FOLDER), &["--no-sandbox"][..]);
        let (folder, program, switches): (PathBuf, Option<&str>, &[&str]) = match name {
            "debian" => (installed, Some(browser::FULL), &[]),
            "debian-shell" => (installed, Some(browser::SHELL), unsandboxed),
            "debian-older" => {
                (tools().join("older-chromium").join(DEBIANS_FOLDER), Some(browser::FULL), &[])
            }
            _ if let Some((folder, program)) = name.rsplit_once('/') => {
                (folder.into(), Some(program), unsandboxed)
            }
            _ if name.starts_with("qt-") => (unpacked(), None, &[]),
            _ if name.starts_with("cef-") => (
                unpacked().join("cef_capi/runtime"),
                Some("cefsimple"),
                &["--no-sandbox", "--ozone-platform=headless", "--url=about:blank"],
            ),
            _ => (unpacked(), Some("chromium"), unsandboxed),
        };
        assert!(folder.is_dir(), "{name} is not installed: run scripts/setup builds");
        Self { name: name.to_owned(), folder, program: program.map(Into::into), switches }
    }

    pub fn executable(&self) -> PathBuf {
        self.folder.join(self.program.as_ref().unwrap())
    }

    /// Its command line, where its folder is mounted at `mounted`.
    pub fn line(&self, mounted: &Path, home: &Path) -> Vec<OsString> {
        let mut line = browser::plain(
            mounted.join(self.program.clone().unwrap_or_default()),
            home,
            "about:blank",
        );
        line.retain(|switch| switch != "--remote-debugging-port=0");
        if self.program.is_none() {
            let modules = format!("PYTHONPATH={}", mounted.display());
            let python =
                ["env", &modules, "/usr/bin/python3", "-c", include_str!("../peers/qt_browser.py")];
            line.splice(..1, python.map(OsString::from));
        } else if self.name.starts_with("cef-") {
            line.retain(|switch| switch != "--headless");
        }
        line.extend(self.switches.iter().map(OsString::from));
        line
    }
}
