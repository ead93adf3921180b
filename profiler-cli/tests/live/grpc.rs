//! The daemon's API, through other people's clients and our own.

use crate::{
    open_folder,
    support::{
        self, browser, daemon::Daemon, process::Running, renderprof, succeed, text, wait_for, web,
    },
};
use jiff::{SignedDuration, Timestamp};
use renderprof_proto::{
    WatchHandlerCountsRequest, WatchProfileRequest, profiler_service_client::ProfilerServiceClient,
};
use rustix::process::Signal;
use serde_json::Value;
use std::{fs, os::unix::fs::MetadataExt, path::Path, process::Command, time::Duration};
use tokio::time::timeout;

fn interpreting(page: &str, folder: &Path) -> Running {
    let flags = format!("{} {}", browser::MAP, browser::INTERPRETER_ONLY);
    Running::start(&mut browser::command(&browser::with_flags(
        browser::SHELL,
        &flags,
        folder,
        &web::url(page),
    )))
}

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
    let (folder, mut daemon) = (open_folder(), Daemon::start(&[]));
    let listing = text(&succeed(&mut grpcurl(&daemon, "list")).stdout);
    assert!(listing.contains("renderprof.v1.ProfilerService"), "{listing}");
    assert!(
        text(&succeed(&mut grpcurl(&daemon, "grpc.health.v1.Health/Check")).stdout)
            .contains("SERVING")
    );
    let mut curl =
        Running::start(&mut grpcurl(&daemon, "renderprof.v1.ProfilerService/WatchHandlerCounts"));
    let example = support::repository().join("examples/watch_handlers.py");
    let mut python = Running::start(Command::new("python3").arg(example).arg(&daemon.address));
    let mut follow =
        Running::start(&mut daemon.client(&["handlers", "--follow", "--step", "2s", "--json"]));

    let started = Timestamp::now();
    let _browser = interpreting("shares.html", folder.path());
    let pid = daemon.process_running("sixty")["pid"].clone();
    for client in [&mut curl, &mut python, &mut follow] {
        client.wait_for_log("JumpLoop");
    }
    daemon.process.interrupt();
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

#[tokio::test]
async fn a_client_that_does_not_read_costs_others_nothing_and_is_told_what_it_missed() {
    let (folder, daemon) = (open_folder(), Daemon::start(&["--frequency", "999"]));
    let connect = async || {
        let endpoint = tonic::transport::Endpoint::from_shared(daemon.address.clone()).unwrap();
        ProfilerServiceClient::new(
            endpoint.initial_stream_window_size(1 << 16).connect().await.unwrap(),
        )
    };
    let mut stalled =
        connect().await.watch_profile(WatchProfileRequest::default()).await.unwrap().into_inner();
    let mut counts = connect()
        .await
        .watch_handler_counts(WatchHandlerCountsRequest::default())
        .await
        .unwrap()
        .into_inner();
    let browser = interpreting("deep.html#600", folder.path());

    let (mut counted, mut seconds) = (0, std::collections::BTreeSet::new());
    let mut count = async |until_seconds| {
        while seconds.len() < until_seconds
            && let Some(message) = counts.message().await.unwrap()
        {
            assert_eq!(message.lost_samples, 0);
            counted += message.counts.iter().map(|count| count.samples).sum::<u64>();
            seconds.insert(message.start_time.unwrap().seconds);
        }
    };
    count(26).await;
    drop(browser);
    let status = wait_for("the last samples", || {
        Some(daemon.ask(&["status"])).filter(|status| {
            status["processes"] == Value::Array(vec![])
                && daemon.ask(&["top", "--since", "4s"])["samples"] == 0
        })
    });
    let (mut received, mut missed) = (0, 0);
    while received + missed < status["stored"].as_u64().unwrap() {
        let chunk = timeout(Duration::from_secs(60), stalled.message())
            .await
            .unwrap()
            .unwrap()
            .unwrap()
            .chunk
            .unwrap();
        (received, missed) = (received + chunk.samples.len() as u64, missed + chunk.lost_samples);
    }
    daemon.process.signal(Signal::TERM);
    count(usize::MAX).await;

    assert!(missed > 0 && received > 0);
    assert_eq!(received + missed, counted);
    assert_eq!(
        (&status["taken"], &status["stored"], &status["lost"]),
        (&counted.into(), &counted.into(), &0.into())
    );
}

#[tokio::test]
async fn streams_beyond_the_limit_are_refused_until_one_is_closed() {
    let daemon = Daemon::start(&[]);
    let mut client = ProfilerServiceClient::connect(daemon.address.clone()).await.unwrap();
    let mut streams = Vec::new();
    let refusal = loop {
        match client.watch_profile(WatchProfileRequest::default()).await {
            Ok(stream) if streams.len() < 100 => streams.push(stream),
            other => break other.unwrap_err(),
        }
    };
    assert_eq!((streams.len(), refusal.code()), (64, tonic::Code::ResourceExhausted));
    streams.pop();
    for _ in 0..1000 {
        if client.watch_profile(WatchProfileRequest::default()).await.is_ok() {
            return;
        }
    }
    panic!("the closed stream's place never came free");
}

#[test]
fn the_socket_is_private_is_not_taken_from_a_live_daemon_and_is_from_a_dead_one() {
    let mut first = Daemon::start(&[]);
    assert_eq!(
        fs::metadata(first.address.strip_prefix("unix:").unwrap()).unwrap().mode() & 0o777,
        0o660
    );
    let second = renderprof().args(["daemon", "--listen", &first.address]).output().unwrap();
    assert!(second.status.code() == Some(1) && text(&second.stderr).contains("another daemon"));

    first.process.signal(Signal::KILL);
    first.process.wait();
    first.start_again();
}

#[test]
fn a_config_file_sets_the_daemon_up_and_options_override_it() {
    let folder = open_folder();
    let (config, data) = (folder.path().join("config.toml"), folder.path().join("data"));
    let settings = format!(
        "\u{feff}# A comment\r\nlisten = '127.0.0.1:0'\r\nfrequency = 50\r\ndata_dir = '{}'\r\n",
        data.display()
    );
    fs::write(&config, settings).unwrap();
    let mut daemon =
        Running::start(renderprof().args(["daemon", "--frequency", "20", "--config"]).arg(&config));
    daemon.wait_for_log("listening on");
    let address = daemon.log().split_whitespace().last().unwrap().to_owned();
    assert_eq!(
        support::json(renderprof().args(["status", "--server", &address]))["frequency_hz"],
        20
    );
    assert_eq!(fs::metadata(data.join("redaction.key")).unwrap().mode() & 0o777, 0o600);
}
