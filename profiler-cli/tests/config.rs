//! The daemon's config file, checked without privileges.
#![cfg(test)]

mod support;

use std::fs;
use support::{renderprof, text};
use tempfile::TempDir;

/// The exit status and the message.
fn check(config: &str) -> (Option<i32>, String) {
    let folder = TempDir::new().unwrap();
    for (name, contents) in
        [("config.toml", config), ("tokens", "0123456789abcdef"), ("short", "abc")]
    {
        fs::write(folder.path().join(name), contents).unwrap();
    }
    let mut command = renderprof();
    command.args(["daemon", "--check", "--config", "config.toml"]).current_dir(&folder);
    let output = command.output().unwrap();
    (output.status.code(), text(&output.stderr))
}

#[test]
fn the_shipped_config_is_valid_and_so_is_each_key_that_it_shows() {
    let shipped = include_str!("../../deploy/config.toml");
    assert_eq!(check(shipped).0, Some(0));
    let keys = shipped.lines().filter(|line| line.starts_with('#') && !line.starts_with("# "));
    assert!(keys.clone().count() > 15);
    for line in keys {
        let (status, message) = check(&shipped.replace(line, &line[1..]));
        // Those name what this host may lack.
        let is_absent = ["No such file", "no group", "TLS needs both"]
            .iter()
            .any(|cause| message.contains(cause));
        assert!(status == Some(0) || is_absent, "{line}: {message}");
    }
}

#[test]
fn each_mistake_exits_with_2_and_says_what_is_right() {
    for (config, advice) in [
        ("[history]\nmax_sise = '1GB'", "max_size"),
        ("history.max_size = '10kB'", "at least 1MB"),
        ("history.max_age = 7", "has a unit"),
        ("cpu_budget_percent = nan", "above 0"),
        ("socket_group = 'no such group'", "there is no group"),
        ("processes.also = ['/usr/bin/node']", "file names"),
        ("processes.only.user = []", "nothing would be profiled"),
        ("labels.process_type = 'a'", "can't be set"),
        ("listen = '0.0.0.0:1'", "beyond loopback"),
        ("listen = '0.0.0.0:1'\naccess.token_file = 'tokens'", "tls_certificate"),
        ("data_dir = 'tokens'", "not a folder"),
        ("http = '0.0.0.0:1'", "beyond loopback"),
        ("export_labels = ['my-job']", "letters, digits"),
        ("push.clickhouse.url = 'db:8123'", "http://HOST:PORT"),
        ("push.clickhouse.url = 'http://ada:hunter2@db'", "no credentials"),
        ("push.clickhouse.url = 'http://db?password=hunter2'", "no credentials"),
        ("push.clickhouse.url = 'http://db?database=a;b'", "a database's"),
        ("push.otlp.url = 'collector:4317'", "grpc://"),
        ("push.otlp.url = 'grpc://collector:4317/v1'", "only a host and a port"),
        ("push.otlp = { url = 'http://c', headers = { 'a b' = 'c' } }", "header"),
        ("[push.pyroscope]\npassword = 'hunter2'", "line 2: unknown field `password`"),
        ("push.pyroscope = { url = 'http://p', tenant = \"a\\nb\" }", "x-scope-orgid"),
        ("access.token_file = 'short'", "at least 16"),
        ("access.tls_key = 'tokens'", "needs both"),
        ("[access]\ntls_key = 'tokens'\ntls_certificate = 'tokens'", "in PEM"),
    ] {
        let (status, message) = check(config);
        assert!(status == Some(2) && message.contains(advice), "{config}: {status:?} {message}");
        assert!(!message.contains("hunter2"), "{message}");
    }
}
