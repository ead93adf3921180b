//! Jobs that hang, are slow or die, on each build.

mod blocked;
mod ends;
mod guest;
mod libraries;
mod long_tasks;

use crate::support::{
    build::Build,
    daemon::Daemon,
    stock::{Stock, Tab},
    wait_for, web,
};
use serde_json::{Value, json};

/// A browser under a daemon.
pub struct Scene {
    pub daemon: Daemon,
    browser: Stock,
    pages: usize,
}

/// A tab in a renderer of its own.
pub struct Page {
    tab: Tab,
    origin: String,
    pub pid: u32,
}

impl Scene {
    pub fn new(build: &Build, switches: &[&str]) -> Self {
        Self::under(Daemon::start(&[]), build, switches)
    }

    fn under(daemon: Daemon, build: &Build, switches: &[&str]) -> Self {
        Self { daemon, browser: Stock::start(build, switches), pages: 0 }
    }

    pub fn open(&mut self) -> Page {
        self.pages += 1;
        let origin = web::site(self.pages);
        let tab = self.browser.open(&format!("{origin}/incidents.html"));
        let pid = wait_for("its renderer", || {
            self.browser.evaluate(&tab, "loop(200)");
            self.daemon.drain();
            self.daemon.ask(&["top", "--by", "process", "--page", &origin])["rows"][0]["pid"]
                .as_u64()
        });
        Page { tab, origin, pid: pid as u32 }
    }

    /// In a timer's task, and without waiting for it.
    pub fn begin(&mut self, page: &Page, call: &str) {
        let expression = format!("void setTimeout(() => {call})");
        self.browser.send(Some(&page.tab), "Runtime.evaluate", json!({"expression": expression}));
    }

    /// In a timer's task.
    pub fn run(&mut self, page: &Page, call: &str) {
        self.browser
            .evaluate(&page.tab, &format!("new Promise((done) => setTimeout(() => done({call})))"));
    }

    pub fn stalls_since(&self, page: &Page, since: &str) -> Vec<Value> {
        let answer = self.daemon.ask(&["stalls", "--pid", &page.pid.to_string(), "--since", since]);
        answer["stalls"].as_array().unwrap().clone()
    }

    pub fn process(&self, pid: u32) -> Value {
        self.daemon.ask(&["processes", "--pid", &pid.to_string()])["processes"][0].take()
    }
}

pub fn now() -> String {
    jiff::Timestamp::now().to_string()
}

#[track_caller]
fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}
