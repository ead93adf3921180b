//! The JavaScript helper, packed and installed outside the checkout.

use super::{build::Build, repository, succeed, web};
use std::{fs, process::Command};
use tempfile::TempDir;

pub struct InstalledHelper(TempDir);

impl InstalledHelper {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let install = "npm pack --silent \"$1/clients/js\" && echo {} >package.json &&
            npm install --silent --no-audit --prefer-offline --ignore-scripts ./renderprof-*.tgz";
        succeed(
            Command::new("sh").args(["-c", install, "sh"]).arg(repository()).current_dir(&folder),
        );
        let script = repository().join("profiler-cli/tests/pages/jobs.mjs");
        fs::copy(script, folder.path().join("jobs.mjs")).unwrap();
        Self(folder)
    }

    /// One of those in `pages/jobs.mjs`.
    pub fn scene(&self, name: &str, build: &Build, socket: &str) -> Command {
        let mut node = Command::new("node");
        node.arg(self.0.path().join("jobs.mjs"))
            .arg(repository())
            .args([name, &web::url("idle.html")]);
        node.env("CHROMIUM", build.executable()).env("RENDERPROF_SERVER", socket);
        node
    }
}
