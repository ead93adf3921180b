//! Exports and pushes, as OpenTelemetry's own generated classes read them.

use crate::{
    made_up::{HOSTILE, Host, ORIGIN, RENDERER},
    support::{
        engines::free_port, process::Running, renderprof, repository, succeed, text, wait_for,
    },
};
use rustix::process::Signal;
use serde_json::{Value, json};
use std::{fs, path::Path, process::Command};
use tempfile::TempDir;

/// A sample's time, pid, nanoseconds and depth.
type Observation = [u64; 4];

fn receiver() -> Command {
    let mut python = Command::new("python3");
    python.arg(repository().join("profiler-cli/tests/peers/otlp_receiver.py"));
    python
}

fn decode(file: &Path) -> Value {
    serde_json::from_slice(&succeed(receiver().arg(file)).stdout).unwrap()
}

fn requests(receiver: &Running) -> Vec<Value> {
    let log = receiver.log();
    assert!(!log.contains("Traceback"), "{log}");
    log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn received<'a>(requests: impl IntoIterator<Item = &'a Value>) -> Vec<Observation> {
    let mut all = Vec::new();
    for profile in requests.into_iter().flat_map(|request| list(&request["profiles"])) {
        for sample in list(&profile["samples"]) {
            all.extend(list(&sample["times"]).iter().zip(list(&sample["values"])).map(
                |(time, value)| {
                    [time, &profile["resource"]["process.pid"], value, &sample["depth"]]
                        .map(|it| it.as_u64().unwrap())
                },
            ));
        }
    }
    all.sort_unstable();
    all
}

fn stored(host: &Host) -> Vec<Observation> {
    host.daemon.drain();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let chunks = runtime.block_on(host.daemon.chunks());
    let samples = chunks.iter().flat_map(|chunk| chunk.samples());
    let mut all = Vec::from_iter(samples.map(|it| {
        [it.time.0 as u64, it.thread.process.pid.into(), it.duration_ns, it.stack.len() as u64]
    }));
    all.sort_unstable();
    all
}

fn push_status(host: &Host) -> Value {
    host.daemon.ask(&["status"])["pushes"][0].take()
}

#[test]
fn an_export_has_each_samples_time_and_the_conventions_names() {
    let host = Host::start("north", "");
    host.work("burning", 1500);
    let (stored, file) = (stored(&host), host.daemon.folder.path().join("out"));
    succeed(host.daemon.client(&["export", "--format=otlp"]).arg("-o").arg(&file));
    let request = decode(&file);
    assert!(stored.len() > 100 && received([&request]) == stored);

    let profile = &request["profiles"][0];
    assert_eq!(profile["type"], json!(["cpu", "nanoseconds"]));
    let resource = json!({
        "service.name": "chrome", "service.version": "150.0.1.2", "host.name": "north", "process.pid": RENDERER,
        "process.executable.name": "chromium", "renderprof.process.type": "renderer",
    });
    assert_eq!(profile["resource"], resource);
    let with_leaf = |key: &str, value: &str| {
        list(&profile["samples"]).iter().find(|it| it["leaf"][key] == value).unwrap()
    };
    let (script, native) =
        (with_leaf("renderprof.frame.tier", "turbofan"), with_leaf("profile.frame.type", "native"));
    let line = &script["leaf"]["lines"][0];
    assert_eq!(
        json!([line[0], line[1], script["leaf"]["profile.frame.type"]]),
        json!(["burning", "http://a.test/app.js", "v8js"])
    );
    assert!((40..43).contains(&line[2].as_u64().unwrap()));
    let keys = ["thread.id", "job", "renderprof.page", "renderprof.task", "renderprof.category"];
    assert_eq!(
        json!(keys.map(|key| &native[key])),
        json!([RENDERER, HOSTILE, ORIGIN, "timer", "gc"])
    );
    let keys = ["file", "address", "process.executable.build_id.gnu"];
    assert_eq!(
        json!(keys.map(|key| &native["leaf"][key])),
        json!(["chromium", 0x2000, "0123456789abcdef"])
    );
}

#[test]
fn inlined_functions_share_a_location_and_stacks_with_no_times_keep_their_counts() {
    let folder = TempDir::new().unwrap();
    let export = |source: &Path| {
        succeed(
            renderprof()
                .args(["export", "--format=otlp", "-o", "out"])
                .arg(source)
                .current_dir(&folder),
        );
        decode(&folder.path().join("out"))
    };
    let recording = repository().join("profiler-cli/tests/fixtures/version-1.rprof");
    let chunks = crate::support::chunks(&recording);
    let depths: usize = crate::support::stacks(&chunks).map(|stack| stack.len()).sum();
    assert_eq!(
        received([&export(&recording)]).iter().map(|it| it[3] as usize).sum::<usize>(),
        depths
    );

    fs::write(folder.path().join("stacks"), "main;a 7\nmain;b 5\n").unwrap();
    let profile = export("stacks".as_ref())["profiles"][0].take();
    assert_eq!(profile["type"], json!(["samples", "count"]));
    let samples = list(&profile["samples"])
        .iter()
        .map(|it| json!([it["leaf"]["lines"][0][0], it["values"], it["times"]]));
    assert_eq!(Value::from_iter(samples), json!([["a", [7], []], ["b", [5], []]]));
}

fn assert_an_outage_loses_nothing(transport: &str) {
    let (folder, port) = (TempDir::new().unwrap(), free_port());
    let token = folder.path().join("token");
    fs::write(&token, "sesame\n").unwrap();
    let config = format!(
        "frequency = 999\npush.otlp = {{ url = '{transport}://127.0.0.1:{port}', token_file = {token:?}, headers.X-Team = 'a' }}"
    );
    let mut host = Host::start("north", &config);
    // These take more than one request.
    host.begin("deep", 1200, 1100);
    host.daemon.wait_for_function("deep", 1000);
    host.daemon.drain();
    wait_for("the outage", || push_status(&host)["error"].as_str().map(drop));
    host.daemon.stop(Signal::KILL);
    let receiver =
        Running::start(receiver().args([transport, &port.to_string(), "throttle", "unavailable"]));
    host.daemon.start_again();
    host.work("later", 300);

    let stored = stored(&host);
    wait_for("the last batch", || {
        (push_status(&host)["pushed_samples"] == stored.len()).then_some(())
    });
    let requests = requests(&receiver);
    assert!(received(&requests[2..]) == stored && push_status(&host)["skipped_samples"] == 0);
    assert!(requests[1]["at"].as_f64().unwrap() - requests[0]["at"].as_f64().unwrap() >= 2.0);
    assert!(
        requests.len() > 3 && requests.iter().all(|it| it["bytes"].as_u64().unwrap() < 4 << 20)
    );
    assert_eq!(
        [&requests[0]["headers"]["authorization"], &requests[0]["headers"]["x-team"]],
        ["Bearer sesame", "a"]
    );
}

fn assert_refusals_are_counted_and_not_repeated(transport: &str, refusal: &str) {
    let port = free_port();
    let receiver =
        Running::start(receiver().args([transport, &port.to_string(), refusal, "partial"]));
    let host = Host::start("north", &format!("push.otlp.url = '{transport}://127.0.0.1:{port}'"));
    host.work("refused", 300);
    wait_for("the first batch", || push_status(&host)["skip_reason"].as_str().map(drop));
    host.work("partly", 500);
    let stored = stored(&host);
    let (pushed, status) = wait_for("the last batch", || {
        let status = push_status(&host);
        let [pushed, skipped] =
            ["pushed_samples", "skipped_samples"].map(|key| status[key].as_u64().unwrap() as usize);
        (pushed + skipped == stored.len()).then_some((pushed, status))
    });
    let mut requests = requests(&receiver);
    assert!(received(&requests) == stored);
    requests[1]["profiles"].as_array_mut().unwrap().remove(0);
    assert_eq!((pushed, &status["rejected_profiles"]), (received(&requests[1..]).len(), &json!(1)));
    let said = text(&succeed(&mut host.daemon.client(&["status"])).stdout);
    assert!(
        said.contains("it rejected 1 of") && said.contains("quota") && !said.contains('\x1b'),
        "{said}"
    );
}

#[test]
fn after_an_outage_a_receiver_over_http_has_every_sample() {
    assert_an_outage_loses_nothing("http");
}

#[test]
fn after_an_outage_a_receiver_over_grpc_has_every_sample() {
    assert_an_outage_loses_nothing("grpc");
}

#[test]
fn what_a_receiver_over_http_refuses_is_counted_and_not_sent_again() {
    assert_refusals_are_counted_and_not_repeated("http", "internal");
}

#[test]
fn what_a_receiver_over_grpc_refuses_is_counted_and_not_sent_again() {
    assert_refusals_are_counted_and_not_repeated("grpc", "too-large");
}
