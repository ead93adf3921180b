//! A real browser's samples in ClickHouse.

use super::{idle_browser, spin};
use crate::support::{daemon::Daemon, engines::ClickHouse, json, wait_for};
use rustix::process::Signal;
use tempfile::TempDir;

#[test]
fn secrets_that_were_pushed_are_redacted_as_they_are_read_and_the_changelog_deletes_them() {
    let [server] = ClickHouse::servers();
    // By name, so that the confined daemon has to look it up.
    let config = format!(
        "redact = false\npush.clickhouse.url = '{}'",
        server.url.replace("127.0.0.1", "localhost")
    );
    let (mut daemon, (mut browser, tab)) =
        (Daemon::start_in(TempDir::new().unwrap(), &config, &[]), idle_browser(&[]));
    browser.evaluate(&tab, &(spin("early", 1000) + "\n//# sourceURL=http://a.test/app.js?secret"));
    drop(browser);
    daemon.drain();
    let held = daemon.ask(&["top"])["samples"].as_u64();
    wait_for("the last batch", || {
        (daemon.ask(&["status"])["pushes"][0]["pushed_samples"].as_u64() >= held).then_some(())
    });
    // It would push the samples of the browser that shows the view.
    daemon.stop(Signal::TERM);
    crate::view::check("store.mjs", &[("STORE", &server.url)]);
    let top = |options: &[&str]| json(server.client(&["top"]).args(options)).to_string();
    assert!(top(&[]).contains("a.test/app.js") && !top(&[]).contains("secret"));
    assert!(top(&["--no-redact"]).contains("app.js?secret"));

    let changelog = include_str!("../../../../CHANGELOG.md");
    let statement = changelog.lines().find(|line| line.starts_with("ALTER TABLE")).unwrap();
    server.sql(&statement.replace("2027-01-31", &jiff::Timestamp::now().to_string()[..10]));
    let secrets = "SELECT count() FROM renderprof.frames WHERE json LIKE '%secret%'";
    wait_for("the deletion", || (server.number(secrets) == 0).then_some(()));
}
