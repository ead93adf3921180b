//! What every build of Chromium must give. `RENDERPROF_BUILDS` lists those to try.

mod capture;
mod categories;
mod damage;
mod inlining;
mod names;
mod pages;
mod service;
mod wasm;

use crate::support::build::Build;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// It goes on after a failure, so that one run shows every build that has the fault.
#[track_caller]
pub fn for_each_build(check: impl Fn(&Build)) {
    let fails = |build: &Build| catch_unwind(AssertUnwindSafe(|| check(build))).is_err();
    let failed = Build::under_test().into_iter().filter(fails).map(|build| build.name);
    assert_eq!(Vec::from_iter(failed), [""; 0], "these builds failed");
}
