//! The Helm chart, as Helm renders it. The live tests install it in a cluster.

use crate::support::{renderprof, repository, succeed, text};
use std::{fs, process::Command};
use tempfile::TempDir;

fn helm_template() -> Command {
    let mut helm = Command::new("helm");
    helm.args(["template", "--kube-version=1.34.0"]).arg(repository().join("deploy/chart"));
    helm
}

#[test]
fn wrong_values_are_refused_by_their_names() {
    for (value, name) in [
        ("frequncy=99", "frequncy"),
        ("frequency=0", "frequency"),
        ("history.maxSize=2", "maxSize"),
        ("history.maxAge=week", "maxAge"),
        ("history.hostPath=/var", "hostPath"),
        ("labels.host=mine", "host"),
        ("image.repository=example.com/renderprof:1", "repository"),
        ("exportLabels={pid}", "exportLabels"),
        ("capabilities.NET_ADMIN=true", "NET_ADMIN"),
        ("push.otlp.url=collector:4317", "url"),
        ("push.otlp.url=https://ada:secret@collector", "url"),
        ("push.clickhouse.secret=password", "user"),
        ("prometheus.podMonitor.enabled=true", "enabled"),
        ("resources.limits.memory=1 GB", "memory"),
    ] {
        let output = helm_template().args(["--set", value]).output().unwrap();
        let message = text(&output.stderr);
        assert!(
            !output.status.success() && message.contains("schema") && message.contains(name),
            "{value}: {message}"
        );
    }
}

#[test]
fn the_daemon_takes_the_config_that_the_values_make() {
    let folder = TempDir::new().unwrap();
    let values = r#"
frequency: 49
labels: {"a.b": "say \"<hi>\"\né"}
extraConfig: "heap = false\n[processes]\nonly = { namespace = ['shop'] }"
push:
  otlp: {url: "grpcs://collector:4317", secret: s, headers: {x-team: a}}
  clickhouse: {url: "http://store:8123?database=d", user: ada, secret: s}
  pyroscope: {url: "http://pyroscope", tenant: t}
"#;
    fs::write(folder.path().join("values.yaml"), values).unwrap();
    let rendered = succeed(
        helm_template()
            .args(["-f", "values.yaml", "-s", "templates/config.yaml"])
            .current_dir(&folder),
    );
    let config = text(&rendered.stdout)
        .split_once("config.toml: |")
        .unwrap()
        .1
        .replace("/etc/renderprof/", "");
    let table: toml::Table = config.parse().unwrap();
    assert_eq!(
        (table["labels"]["a.b"].as_str(), table["frequency"].as_integer()),
        (Some("say \"<hi>\"\né"), Some(49))
    );
    for (engine, key) in [("otlp", "token"), ("clickhouse", "password")] {
        fs::create_dir(folder.path().join(engine)).unwrap();
        fs::write(folder.path().join(engine).join(key), "secret").unwrap();
    }
    fs::write(folder.path().join("config.toml"), config).unwrap();
    succeed(renderprof().args(["daemon", "--check", "--config=config.toml"]).current_dir(&folder));
}

#[test]
fn the_chart_has_the_programs_version() {
    let chart = include_str!("../../../deploy/chart/Chart.yaml");
    let version = env!("CARGO_PKG_VERSION");
    assert!(chart.contains(&format!("\nversion: {version}\nappVersion: {version}\n")));
}
