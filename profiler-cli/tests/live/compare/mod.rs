//! Real recordings: exported to their readers, imported from their writers, and compared.

mod deopts;
mod diff;
mod exports;
mod imports;
mod symbols;

use crate::{
    Recording,
    support::{self, build::Build, stock::Stock, succeed, web},
};
use std::{fs, path::Path, process::Command};
use tempfile::TempDir;

/// `pages/shop.js` with its library, as `shop.js` and `shop.js.map` in a folder.
fn bundle(options: &[&str]) -> TempDir {
    let (folder, mut esbuild) = (TempDir::new().unwrap(), Command::new("esbuild"));
    esbuild
        .arg(support::repository().join("profiler-cli/tests/pages/shop.js"))
        .args(["--bundle", "--sourcemap=external"]);
    succeed(esbuild.args(options).arg(format!("--outdir={}", folder.path().display())));
    folder
}

/// The bundle's text, under the URL that it is to have.
fn script(bundle: &Path, url: &str) -> String {
    format!("{}\n//# sourceURL={url}", fs::read_to_string(bundle.join("shop.js")).unwrap())
}

fn browser() -> Stock {
    Stock::start(&Build::installed(), &[])
}

impl Recording {
    /// Of a new renderer, which V8 optimizes anew.
    fn of_shop(browser: &mut Stock, script: &str, pricing: f64) -> Self {
        let tab = browser.open(&web::url("idle.html"));
        browser.evaluate(&tab, script);
        let recording = Self::during(browser, &[], |browser| {
            _ = browser.evaluate(&tab, &format!("shop(300, {pricing})"))
        });
        browser.close(&tab);
        recording
    }
}
