//! The daemon's API, through other people's clients.

use crate::{
    made_up::{Host, RENDERER},
    support::{self, daemon::Daemon, process::Running, succeed, text},
};
use jiff::{SignedDuration, Timestamp};
use rustix::process::Signal;
use serde_json::Value;
use std::process::Command;

fn grpcurl(daemon: &Daemon, what: &str) -> Command {
    let mut command = Command::new("grpcurl");
    command.args(["-plaintext", &daemon.address.replace("unix:", "unix://"), what]);
    command
}

fn json_values(text: &str) -> Vec<Value> {
    serde_json::Deserializer::from_str(text).into_iter().map(Result::unwrap).collect()
}

#[test]
fn grpcurl_and_python_stream_counts_for_a_renderer_that_started_later() {
    let mut host = Host::start("north", "");
    let daemon = &host.daemon;
    let listing = text(&succeed(&mut grpcurl(daemon, "list")).stdout);
    assert!(listing.contains("renderprof.v1.ProfilerService"), "{listing}");
    assert!(
        text(&succeed(&mut grpcurl(daemon, "grpc.health.v1.Health/Check")).stdout)
            .contains("SERVING")
    );
    let mut curl =
        Running::start(&mut grpcurl(daemon, "renderprof.v1.ProfilerService/WatchHandlerCounts"));
    let example = support::repository().join("examples/watch_handlers.py");
    let mut python = Running::start(Command::new("python3").arg(example).arg(&daemon.address));
    let mut follow =
        Running::start(&mut daemon.client(&["handlers", "--follow", "--step", "2s", "--json"]));

    let started = Timestamp::now();
    host.begin("work", 600_000, 3);
    let pid = Value::from(RENDERER);
    for client in [&mut curl, &mut python, &mut follow] {
        client.wait_for_log("JumpLoop");
    }
    host.daemon.stop(Signal::TERM);
    for client in [&mut curl, &mut python, &mut follow] {
        assert!(client.wait().success(), "a stream ends with OK: {}", client.log());
    }

    let seconds: Vec<_> = json_values(&curl.log())
        .into_iter()
        .filter(|second| second["process"]["pid"] == pid)
        .collect();
    assert!(!seconds.is_empty());
    for second in seconds {
        let time = |field: &str| second[field].as_str().unwrap().parse::<Timestamp>().unwrap();
        assert_eq!(time("endTime").duration_since(time("startTime")), SignedDuration::from_secs(1));
        assert!(started < time("endTime") && time("startTime") < Timestamp::now());
        assert_eq!(second["process"]["processType"], "renderer");
    }
    let line = python.log().lines().find(|line| line.contains("JumpLoop")).unwrap().to_owned();
    let [time, printed_pid, _] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else {
        panic!("{line}")
    };
    assert!(
        time.parse::<Timestamp>().is_ok() && printed_pid.parse().ok() == pid.as_u64(),
        "{line}"
    );
}
