//! How long the JavaScript helper holds a job up.

use crate::support::{build::Build, daemon::Daemon, jobs::InstalledHelper, succeed};
use serde_json::Value;

const MAX_MILLISECONDS: f64 = 7.5;

pub fn measure() -> bool {
    let (daemon, helper) = (Daemon::start(&[]), InstalledHelper::new());
    let output = succeed(&mut helper.scene("time", &Build::installed(), &daemon.label_socket()));
    let medians: Value = serde_json::from_slice(&output.stdout).unwrap();
    let [first, later] = ["first", "later"].map(|call| medians[call].as_f64().unwrap());
    println!(
        "At the median, label() takes {first:.1} ms on a new page, and {later:.1} ms on a used one"
    );
    first.max(later) <= MAX_MILLISECONDS
}
