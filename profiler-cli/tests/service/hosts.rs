//! Several daemons asked at once.

use crate::{
    made_up::{Host, ORIGIN, counts, now},
    support::{json, process::Running, renderprof, rows, succeed, text},
};
use rustix::process::Signal;
use std::fs;

#[test]
fn answers_are_merged_and_hosts_that_fail_or_lag_are_named() {
    let mut hosts = ["north", "west"].map(|name| Host::start(name, ""));
    let [north, west] = hosts.each_ref().map(|host| host.daemon.address.clone());
    let alias = hosts[0].daemon.folder.path().join("alias");
    std::os::unix::fs::symlink("socket", &alias).unwrap();
    let list = tempfile::NamedTempFile::new().unwrap();
    fs::write(
        &list,
        format!(
            "\u{feff}# the pool\r\n{north}\r\n\r\n  {west}  # new\r\n{north}\nunix:{}",
            alias.display()
        ),
    )
    .unwrap();
    let fleet = |arguments: &[&str]| {
        let mut command = renderprof();
        command.args(arguments).arg("--servers").arg(list.path());
        command
    };
    let mut follower = Running::start(&mut fleet(&["handlers", "--follow", "--json"]));
    hosts.iter().for_each(|host| host.work("shared", 1300));
    hosts[1].work("own", 600);
    ["north", "west"].iter().for_each(|name| follower.wait_for_log(&format!(r#""host":"{name}""#)));
    let until = now();
    hosts.iter().for_each(|host| host.daemon.drain());

    for by in
        ["function", "frame", "handler", "process", "label:host", "function,process", "task,tier"]
    {
        let question = ["top", "--by", by, "--limit", "0", "--until", &until];
        let merged = json(&mut fleet(&question));
        assert_eq!(
            counts([&merged]),
            counts(&hosts.each_ref().map(|host| host.daemon.ask(&question))),
            "{by}"
        );
        assert_eq!(merged["partial"], false);
    }
    assert_eq!(rows(&json(&mut fleet(&["top"])), "shared").count(), 1);
    let by_total = json(&mut fleet(&["top", "--by=frame", "--sort=total", "--limit=1"]));
    let all = json(&mut fleet(&["top", "--by=frame", "--limit=0"]));
    let most = all["rows"].as_array().unwrap().iter().map(|row| row["total"].as_u64()).max();
    assert_eq!(Some(by_total["rows"][0]["total"].as_u64()), most);
    assert_ne!(by_total["rows"][0]["name"], all["rows"][0]["name"]);
    let stalls = text(&succeed(&mut fleet(&["stalls", "--longer-than", "500ms"])).stdout);
    assert!(
        ["HOST", "north", "west", "shared"].iter().all(|word| stalls.contains(word)),
        "{stalls}"
    );
    let diff = ["diff", "--page", ORIGIN, "--before", "host=north", "--after", "host=west"];
    assert_eq!(json(&mut fleet(&diff))["regressions"][0]["name"], "own");

    hosts[1].daemon.process.signal(Signal::STOP);
    let hurried = ["--server", "unix:/nonexistent", "--timeout", "1s", "--until", &until];
    let output = succeed(fleet(&["top", "--json"]).args(hurried));
    let partial: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(partial["samples"], hosts[0].daemon.ask(&["top", "--until", &until])["samples"]);
    let missing = Vec::from_iter(
        partial["missing_hosts"].as_array().unwrap().iter().map(|host| &host["server"]),
    );
    assert!(partial["partial"] == true && missing == ["unix:/nonexistent", &west], "{partial}");
    assert!(
        text(&output.stderr)
            .contains(&format!("partial: {west}: the daemon has not answered in time")),
        "{output:?}"
    );
    let gate = ["diff", "--before", "host=north", "--after", "host=north", "--fail-above", "50"];
    let output = fleet(&gate).args(hurried).output().unwrap();
    assert!(
        output.status.code() == Some(1) && text(&output.stderr).contains("no verdict"),
        "{output:?}"
    );
    hosts[0].daemon.stop(Signal::TERM);
    assert_eq!(fleet(&["top"]).args(hurried).output().unwrap().status.code(), Some(1));
}
