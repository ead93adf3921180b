//! The daemon as it runs for good: its history, labels, profiles, access rules and service.

mod access;
mod faults;
mod host;
mod jobs;
mod label_socket;
mod labels;
mod overload;
mod push;
mod rate;
mod service;
mod stalls;
mod start;
mod timers;

use crate::support::{
    build::Build,
    daemon::Daemon,
    stock::{Stock, Tab},
    web,
};

/// A sandboxed browser with one idle page.
fn idle_browser(switches: &[&str]) -> (Stock, Tab) {
    let mut browser = Stock::start(&Build::installed(), switches);
    let tab = browser.open(&web::url("idle.html"));
    (browser, tab)
}

/// An expression that keeps the CPU in a function with this name.
pub fn spin(name: &str, milliseconds: u32) -> String {
    format!(
        "(function {name}() {{ let x = 1; for (const end = Date.now() + {milliseconds}; Date.now() < end;) \
         for (let i = 0; i < 1e5; i++) x = (Math.imul(x, 31) + i) | 0; return x; }})()"
    )
}

impl Daemon {
    /// The pid of the renderer of the test pages, once it has been sampled.
    fn renderer(&self) -> String {
        self.drain();
        self.ask(&["top", "--by", "process", "--page", &web::origin()])["rows"][0]["pid"]
            .to_string()
    }
}
