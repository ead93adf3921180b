//! What ClickHouse answers equals what the hosts do.

use crate::made_up::{FATAL, HOSTILE, Host, ORIGIN, counts, now};
use crate::support::{
    daemon::Daemon,
    engines::{ClickHouse, PASSWORD, agent, serve},
    json, renderprof, self_samples, succeed, text, wait_for,
};
use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, Uri},
};
use rustix::process::Signal;
use serde_json::Value;
use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    process::Command,
    sync::{Arc, Mutex},
};

/// Their hashes put them on different shards.
const NAMES: [&str; 2] = ["north", "south"];

pub fn wait_for_all(daemons: &[Daemon], server: &ClickHouse) {
    daemons.iter().for_each(Daemon::drain);
    let held: u64 =
        daemons.iter().map(|daemon| daemon.ask(&["top"])["samples"].as_u64().unwrap()).sum();
    wait_for("the last batch", || {
        (server.number("SELECT sum(samples) FROM renderprof.rollups FINAL") >= held).then_some(())
    });
    assert_eq!(
        server.number("SELECT count() FROM renderprof.samples FINAL WHERE weight_ns > 0"),
        held
    );
}

fn folded(commands: impl IntoIterator<Item = Command>) -> BTreeMap<String, u64> {
    let mut stacks = BTreeMap::new();
    for mut command in commands {
        for line in text(&succeed(&mut command).stdout).lines() {
            let (stack, samples) = line.rsplit_once(' ').unwrap();
            *stacks.entry(stack.to_owned()).or_default() += samples.parse::<u64>().unwrap();
        }
    }
    stacks
}

/// `middle` is the time between the functions `early` and `late`.
pub fn assert_equal_answers(daemons: &[Daemon], server: &ClickHouse, middle: &str) {
    let (job, origin) = (format!("job={HOSTILE}"), ORIGIN);
    let mut questions = Vec::from_iter(
        "function frame line tier category handler page process thread label:host label:job label:none label:job,category".split(' ').map(|by| vec!["top", "--by", by]),
    );
    questions.extend([
        vec!["handlers", "--show-all"],
        vec!["top", "--since", middle],
        vec!["top", "--label", &job, "--page", origin],
        vec!["top", "--label", "host=north", "--label", "process_type=renderer"],
    ]);
    for question in questions {
        let question = [&question[..], &["--limit", "0"]].concat();
        let own = Vec::from_iter(daemons.iter().map(|daemon| daemon.ask(&question)));
        let stored = json(&mut server.client(&question));
        assert!(stored["samples"].as_u64() > Some(50), "{question:?}: {stored}");
        let [stored, own] = [counts([&stored]), counts(&own)].map(BTreeSet::from_iter);
        let differences = [stored.difference(&own), own.difference(&stored)].map(Vec::from_iter);
        assert!(stored == own, "{question:?}: {differences:?}");
    }
    let mut pull = renderprof();
    pull.args(["top", "--limit", "0"])
        .args(daemons.iter().flat_map(|daemon| ["--server", &daemon.address]));
    let totals = |answer: &Value| {
        answer["rows"]
            .as_array()
            .unwrap()
            .iter()
            .map(|row| row["total"].as_u64().unwrap())
            .sum::<u64>()
    };
    let [all, first] = ["0", "2"].map(|limit| json(&mut server.client(&["top", "--limit", limit])));
    assert_eq!(totals(&all), totals(&json(&mut pull)));
    assert_eq!(first["rows"].as_array().unwrap()[..], all["rows"].as_array().unwrap()[..2]);
    let own = json(&mut server.client(&["top", "--limit", "2", "--page", origin]));
    assert!(self_samples(&own, "early") > 50 && !own["rows"][0]["tiers"].is_null(), "{own}");

    for step in ["1s", "1m"] {
        let question = ["handlers", "--show-all", "--step", step];
        let steps = |answers: Vec<Value>| {
            let steps = answers.iter().flat_map(|answer| answer["steps"].as_array().unwrap());
            let steps = steps.map(|step| {
                ["start_time", "host", "pid", "counts"].map(|field| step[field].to_string())
            });
            BTreeSet::from_iter(steps)
        };
        let own = daemons.iter().map(|daemon| daemon.ask(&question)).collect();
        assert_eq!(steps(vec![json(&mut server.client(&question))]), steps(own), "{step}");
    }
    let export = ["export", "--format", "folded", "-o", "-"];
    assert_eq!(
        folded([server.client(&export)]),
        folded(daemons.iter().map(|daemon| daemon.client(&export)))
    );
    let stalls = |answer: Value| answer["stalls"].as_array().unwrap().len();
    let own = daemons.iter().map(|daemon| stalls(daemon.ask(&["stalls"]))).sum::<usize>();
    assert_eq!(stalls(json(&mut server.client(&["stalls"]))), own);

    let sides = [format!("..{middle}"), format!("{middle}..")];
    let diff = json(
        &mut server
            .client(&["diff", "--page", origin, "--before", &sides[0], "--after", &sides[1]]),
    );
    assert_eq!(
        [&diff["regressions"][0]["name"], &diff["improvements"][0]["name"]],
        ["late", "early"]
    );
    let manual = include_str!("../../../docs/clickhouse.md");
    let queries = Vec::from_iter(queries_in(manual).filter(|query| !query.contains(".vitals")));
    assert!(queries.len() >= 4 && queries.iter().all(|query| !server.sql(query).is_empty()));
    let cpu_ns = (all["cpu_seconds"].as_f64().unwrap() * 1e9).round() as u64;
    for sum in [
        "sum(weight_ns) FROM renderprof.samples",
        "sum(samples * weight_ns) FROM renderprof.rollups",
    ] {
        assert_eq!(server.number(&format!("SELECT {sum} FINAL")), cpu_ns, "waits are no CPU time");
    }
}

/// What tables of version 1 lack.
fn assert_equal_incidents(daemons: &[Daemon], server: &ClickHouse, middle: &str) {
    // The first is answered from rollups, and the others from stacks.
    for options in [&["task"][..], &["task", "--since", middle], &["task,category"]] {
        let tasks = [&["top", "--by"], options].concat();
        let own = Vec::from_iter(daemons.iter().map(|daemon| daemon.ask(&tasks)));
        assert_eq!(counts([&json(&mut server.client(&tasks))]), counts(&own), "{options:?}");
    }
    let job = format!("job={HOSTILE}");
    for options in [&["--died"][..], &["--since", middle], &["--until", middle]] {
        let question = [&["processes", "--page", ORIGIN, "--label", &job], options].concat();
        let listed = |answers: Vec<Value>| {
            let all = answers.iter().flat_map(|answer| answer["processes"].as_array().unwrap());
            // Each source thins the points of memory in its own way.
            BTreeSet::from_iter(all.cloned().map(|mut it| (it["memory"].take(), it.to_string()).1))
        };
        let own = listed(daemons.iter().map(|daemon| daemon.ask(&question)).collect());
        assert_eq!(own.len(), daemons.len());
        assert_eq!(listed(vec![json(&mut server.client(&question))]), own, "{options:?}");
    }
    let manual = include_str!("../../../docs/clickhouse.md");
    assert!(
        queries_in(manual).filter(|it| it.contains(".vitals")).all(|it| !server.sql(it).is_empty())
    );
}

fn queries_in(manual: &str) -> impl Iterator<Item = &str> {
    let blocks = manual.split("```sql\n").skip(1).map(|block| block.split("```").next().unwrap());
    blocks.filter(|query| query.starts_with("SELECT"))
}

#[test]
fn two_shards_hold_each_sample_once_though_a_server_and_a_daemon_were_killed() {
    let [first, mut second] = ClickHouse::servers();
    [&first, &second].iter().for_each(|server| server.make_tables(&["--cluster", "fleet"]));
    let password = tempfile::NamedTempFile::new().unwrap();
    fs::write(&password, format!("{PASSWORD}\r\n")).unwrap();
    let config = format!(
        "push.clickhouse = {{ url = '{}', user = 'ada', password_file = {:?} }}",
        first.url,
        password.path()
    );
    let mut hosts = NAMES.map(|name| Host::start(name, &config));
    hosts.iter().for_each(|host| host.work("early", 1500));
    let pushing = |host: &Host| host.daemon.ask(&["status"])["pushes"][0].take();
    wait_for("a batch of each", || {
        hosts.iter().all(|host| pushing(host)["pushed_samples"].as_u64() > Some(0)).then_some(())
    });

    second.kill();
    let middle = now();
    hosts.iter().for_each(|host| host.work("late", 1500));
    hosts.iter().for_each(|host| host.work(FATAL, 200));
    hosts.iter().for_each(|host| host.daemon.drain());
    // Its stop makes it push at once, and its next run sends the same minute again.
    hosts[0].daemon.stop(Signal::TERM);
    hosts[0].daemon.start_again();
    wait_for("the outage", || {
        hosts.iter().any(|host| pushing(host)["error"].is_string()).then_some(())
    });
    hosts[1].daemon.stop(Signal::KILL);
    hosts[1].daemon.start_again();
    second.start();
    let daemons = hosts.map(|host| host.daemon);
    wait_for_all(&daemons, &first);

    for server in [&first, &second] {
        assert_eq!(server.number("SELECT uniqExact(host) FROM renderprof.samples_local"), 1);
    }
    assert_equal_answers(&daemons, &second, &middle);
    assert_equal_incidents(&daemons, &second, &middle);
    for daemon in &daemons {
        let status = daemon.ask(&["status"]);
        assert_eq!([&status["lost"], &status["pushes"][0]["skipped_samples"]], [0, 0]);
        assert!(!daemon.process.log().contains(PASSWORD));
    }

    // A daemon that is given another server, with no tables, and no cursor, sends it all of history.
    let current = ClickHouse::chdb();
    let daemons = daemons.map(|mut daemon| {
        daemon.stop(Signal::TERM);
        fs::write(
            daemon.folder.path().join("data/history/clickhouse.cursor"),
            r#"{"slice":0,"sequence":0}"#,
        )
        .unwrap();
        let config = daemon.folder.path().join("config.toml");
        let name = fs::read_to_string(&config).unwrap().lines().next().unwrap().to_owned();
        fs::write(config, format!("{name}\npush.clickhouse.url = '{}'", current.url)).unwrap();
        daemon.start_again();
        daemon
    });
    wait_for("the tables", || {
        daemons[0].ask(&["status"])["pushes"][0]["pushed_samples"]
            .as_u64()
            .filter(|samples| *samples > 0)
    });
    wait_for_all(&daemons, &current);
    assert_equal_answers(&daemons, &current, &middle);
    assert_equal_incidents(&daemons, &current, &middle);
    // A sum takes only the last 2 s of a longer wait.
    let blocked = "count() * 2000000000 FROM renderprof.samples FINAL \
        WHERE kind = 'blocked' AND task_kind = 'timer' AND duration_ns = 5368709120";
    for server in [&second, &current] {
        let sums = [blocked, "sum(blocked_ns) FROM renderprof.rollups FINAL"];
        let [of_samples, of_rollups] = sums.map(|sum| server.number(&format!("SELECT {sum}")));
        assert!(of_samples > 0 && of_samples == of_rollups);
    }
}

#[test]
fn a_server_that_is_of_no_use_says_why() {
    let [server] = ClickHouse::servers();
    let refusal = |options: &[&str]| {
        let output = server.client(&["top"]).args(options).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        text(&output.stderr)
    };
    assert!(refusal(&[]).contains("--push clickhouse=URL"));
    assert!(refusal(&["--clickhouse-user", "ada"]).contains("401"));
    server.make_tables(&[]);
    assert_eq!(json(&mut server.client(&["top"]))["samples"], 0);
    server.sql("DROP TABLE renderprof.samples");
    let _host = Host::start("north", &format!("push.clickhouse.url = '{}'", server.url));
    wait_for("the table", || (server.number("EXISTS TABLE renderprof.samples") == 1).then_some(()));
    server.sql("INSERT INTO renderprof.schema_versions VALUES (99)");
    assert!(refusal(&[]).contains("version 99"));
}

/// Passes requests on, but answers each insert into `samples` with the next of `failures`, while
/// there is one.
fn failing_proxy(server: String, failures: Vec<(HeaderMap, &'static str)>) -> String {
    let failures = Arc::new(Mutex::new(failures));
    serve(Router::new().fallback(async move |uri: Uri, headers: HeaderMap, body: Bytes| {
        let is_insert =
            uri.query().is_some_and(|it| it.contains("INSERT") && it.contains(".samples"));
        if let Some((headers, text)) = failures.lock().unwrap().pop_if(|_| is_insert) {
            return (headers, Vec::from(text));
        }
        let mut request = agent().post(format!("{server}{uri}"));
        if let Some(encoding) = headers.get("content-encoding") {
            request = request.header("content-encoding", encoding);
        }
        (HeaderMap::new(), request.send(&*body).unwrap().body_mut().read_to_vec().unwrap())
    }))
}

#[test]
fn an_insert_that_fails_under_status_200_is_sent_again() {
    let [server] = ClickHouse::servers();
    let code = ("x-clickhouse-exception-code".parse().unwrap(), "241".parse().unwrap());
    let failures = vec![
        (HeaderMap::from_iter([code]), ""),
        (HeaderMap::new(), "Code: 241. DB::Exception: Memory limit (total) exceeded"),
    ];
    let proxy = failing_proxy(server.url.clone(), failures);
    let host = Host::start("north", &format!("push.clickhouse.url = '{proxy}'"));
    host.work("early", 1500);
    let daemons = [host.daemon];
    wait_for_all(&daemons, &server);
    assert!(daemons[0].process.log().contains("241"));

    let earlier = json(&mut server.client(&["top", "--since=2h", "--until=1h"]));
    assert_eq!(earlier["gaps"].as_array().unwrap().len(), 1, "{earlier}");
}
