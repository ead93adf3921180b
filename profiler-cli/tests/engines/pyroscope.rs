//! Pushes to a stand-in that knows Pyroscope's published `push.v1` protocol.

use crate::{
    made_up::{HOSTILE, Host},
    support::{engines::serve, succeed, text, wait_for},
};
use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use prost::Message;
use rustix::process::Signal;
use std::{
    collections::BTreeMap,
    fs,
    process::Command,
    sync::{Arc, Mutex},
};
use tempfile::TempDir;

#[derive(Message)]
struct PushRequest {
    #[prost(message, repeated, tag = "1")]
    series: Vec<RawProfileSeries>,
}

#[derive(Message)]
struct RawProfileSeries {
    /// On the wire, a map is a list of pairs.
    #[prost(btree_map = "string, string", tag = "1")]
    labels: BTreeMap<String, String>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<RawSample>,
}

#[derive(Message)]
struct RawSample {
    #[prost(bytes, tag = "1")]
    raw_profile: Vec<u8>,
}

/// It is busy at first, and takes only the profiles of renderers.
fn stand_in(received: Arc<Mutex<Vec<(HeaderMap, RawProfileSeries)>>>) -> String {
    let is_busy = Arc::new(Mutex::new(true));
    let push = async move |headers: HeaderMap, body: Bytes| {
        let series = PushRequest::decode(body).unwrap().series.remove(0);
        if std::mem::take(&mut *is_busy.lock().unwrap()) {
            return StatusCode::TOO_MANY_REQUESTS;
        } else if series.labels["process_type"] != "renderer" {
            return StatusCode::BAD_REQUEST;
        }
        received.lock().unwrap().push((headers, series));
        StatusCode::OK
    };
    serve(Router::new().route("/behind/a/proxy/push.v1.PusherService/Push", post(push)))
        + "/behind/a/proxy"
}

#[test]
fn pprof_reads_what_was_pushed_and_what_was_refused_is_counted() {
    let (folder, received) = (TempDir::new().unwrap(), Arc::default());
    let (url, token) = (stand_in(Arc::clone(&received)), folder.path().join("token"));
    fs::write(&token, "sesame\n").unwrap();
    let config = format!(
        "export_labels = ['job']\npush.pyroscope = {{ url = '{url}', tenant = 'farm', token_file = {token:?} }}"
    );
    let mut host = Host::start("north", &config);
    host.begin("burning", 1500, 1100);
    std::thread::sleep(std::time::Duration::from_millis(1500));
    host.daemon.drain();
    let count = |options: &[&str]| {
        host.daemon.ask(&[&["top"], options].concat())["samples"].as_u64().unwrap()
    };
    let (all, of_renderers) = (count(&[]), count(&["--label", "process_type=renderer"]));
    wait_for("the last batch", || {
        let push = &host.daemon.ask(&["status"])["pushes"][0];
        (push["pushed_samples"] == of_renderers && push["skipped_samples"] == all - of_renderers)
            .then_some(())
    });
    assert!(
        text(&succeed(&mut host.daemon.client(&["status"])).stdout).contains("skipped; HTTP 400")
    );
    host.daemon.stop(Signal::TERM);
    assert!(all > of_renderers && !host.daemon.process.log().contains("sesame"));

    let mut files = Vec::new();
    for (number, (headers, RawProfileSeries { labels, samples })) in
        received.lock().unwrap().iter().enumerate()
    {
        let sent = ["x-scope-orgid", "authorization", "content-type"].map(|name| &headers[name]);
        assert_eq!(sent, ["farm", "Bearer sesame", "application/proto"]);
        let keys = ["__name__", "browser_version", "host", "job", "process_type", "service_name"];
        assert_eq!(Vec::from_iter(labels.keys()), keys);
        assert_eq!(
            [&labels["__name__"], &labels["host"], &labels["job"]],
            ["process_cpu", "north", HOSTILE]
        );
        let file = folder.path().join(format!("{number}.pprof"));
        fs::write(&file, &samples[0].raw_profile).unwrap();
        files.push(file);
    }
    let [report, traces] = ["-top", "-traces"].map(|form| {
        let mut pprof = Command::new("go");
        pprof.args(["tool", "pprof", form, "-symbolize=none", "-sample_index=samples"]);
        text(&succeed(pprof.args(&files).env("HOME", folder.path())).stdout)
    });
    // Pyroscope keeps only the 1,000 frames nearest the root.
    let deep = traces.split("-----------+").filter(|trace| trace.contains("burning"));
    let depths =
        deep.map(|trace| trace.lines().skip(1).filter(|line| !line.contains(":  ")).count());
    assert_eq!(depths.max(), Some(1000));
    assert!(
        report.contains(&format!("of {of_renderers} total")) && report.contains("burning"),
        "{report}"
    );
}
