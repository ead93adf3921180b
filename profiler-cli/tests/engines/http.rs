//! Prometheus and `go tool pprof` read the daemon's HTTP.

use crate::made_up::{FATAL, HOSTILE, Host};
use crate::support::{
    engines::{agent, free_port, program},
    process::Running,
    repository, rows, succeed, wait_for,
};
use rustix::process::Signal;
use serde_json::Value;
use std::{fs, process::Command, thread, time::Duration};
use tempfile::{NamedTempFile, TempDir};

const TOKEN: &str = "0123456789abcdef";

#[test]
fn prometheus_scrapes_the_daemon_and_pprof_pulls_from_it() {
    let (folder, [address, its_own]) =
        (TempDir::new().unwrap(), [(); 2].map(|()| format!("127.0.0.1:{}", free_port())));
    let (tokens, deploy) = (folder.path().join("tokens"), repository().join("deploy"));
    fs::write(&tokens, TOKEN).unwrap();
    let dead_end = format!("http://127.0.0.1:{}", free_port());
    let config = format!(
        "http = '{address}'\nexport_labels = ['job']\naccess.token_file = {tokens:?}\npush.clickhouse.url = '{dead_end}'"
    );
    let host = Host::start("north", &config);
    let get = |path: &str, token: &str| {
        let request = agent().get(format!("http://{address}{path}"));
        let mut reply = request.header("authorization", format!("Bearer {token}")).call().unwrap();
        (reply.status().as_u16(), reply.body_mut().read_to_string().unwrap())
    };
    for path in ["/metrics", "/healthz", "/debug/pprof/profile"] {
        assert_eq!(get(path, "fedcba9876543210").0, 401);
    }
    assert_eq!(get("/debug/pprof/profile?seconds=301", TOKEN).0, 400);

    let rules = deploy.join("alerts.yml");
    let scraping = format!(
        "global: {{scrape_interval: 1s, evaluation_interval: 1s}}\nrule_files: [{rules:?}]\nscrape_configs:\n\
         - {{job_name: renderprof, authorization: {{credentials_file: {tokens:?}}}, static_configs: [{{targets: ['{address}']}}]}}"
    );
    fs::write(folder.path().join("prometheus.yml"), scraping).unwrap();
    let options = [
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--web.listen-address",
        &its_own,
    ];
    let _prometheus = Running::start(program("bin/prometheus").args(options).current_dir(&folder));
    let mut pprof = Command::new("go");
    pprof
        .args("tool pprof -top -unit=ms -symbolize=none -seconds=6".split(' '))
        .env("HOME", folder.path());
    pprof.arg(format!("http://any:{TOKEN}@{address}/debug/pprof/profile")).env("NO_PROXY", "*");
    let mut pprof = Running::start(&mut pprof);
    pprof.wait_for_log("Fetching");
    host.work("burning", 3000);
    assert!(pprof.wait().success(), "{}", pprof.log());
    let report = pprof.log();
    let burning = report.lines().find(|line| line.ends_with("burning"));
    let milliseconds = burning.and_then(|line| line.split_once("ms")?.0.trim().parse::<f64>().ok());
    assert!(milliseconds > Some(1000.0), "{report}");

    host.work("brief", 100);
    host.daemon.drain();
    let query = |expression: &str| {
        let request =
            agent().get(format!("http://{its_own}/api/v1/query")).query("query", expression);
        let reply: Value =
            serde_json::from_reader(request.call().ok()?.into_body().into_reader()).ok()?;
        assert_eq!(reply["status"], "success", "{expression}: {reply}");
        reply["data"]["result"][0]["value"][1].as_str()?.parse::<f64>().ok()
    };
    let categories = host.daemon.ask(&["top", "--by", "category"]);
    let all = categories["cpu_seconds"].as_f64().unwrap();
    let script = rows(&categories, "javascript").next().unwrap();
    for (expression, truth) in [
        ("sum(renderprof_handler_cpu_seconds_total)".to_owned(), all),
        (
            format!(
                "sum(renderprof_cpu_seconds_total{{category='javascript', exported_job={HOSTILE:?}}})"
            ),
            script["self_seconds"].as_f64().unwrap(),
        ),
        (
            "renderprof_stalls_total".to_owned(),
            host.daemon.ask(&["stalls"])["stalls"].as_array().unwrap().len() as f64,
        ),
    ] {
        wait_for(&expression, || query(&expression).filter(|value| (value - truth).abs() < 1e-6));
    }
    assert!(query("renderprof_push_lag_seconds") > Some(3.0));
    assert_eq!(query("sum(renderprof_samples_lost_total)"), Some(0.0));
    let dashboard: Value =
        serde_json::from_slice(&fs::read(deploy.join("dashboard.json")).unwrap()).unwrap();
    for target in dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap())
    {
        let expression = target["expr"]
            .as_str()
            .unwrap()
            .replace("$__rate_interval", "1m")
            .replace("$instance", ".*");
        wait_for(&expression, || query(&expression));
    }

    assert_eq!(query("max(renderprof_largest_process_memory_bytes)"), Some(5e6));
    assert!(query("sum(renderprof_wait_seconds_total{wait_kind='throttled'})") > Some(0.1));
    assert!(query("renderprof_task_cpu_seconds_total{task='timer'}") > Some(3.0));
    assert_eq!(query("sum(renderprof_ended_stalls_total{stall_cause='running'})"), Some(1.0));
    let (metrics, page) = (folder.path().join("metrics"), get("/metrics", TOKEN).1);
    assert!(!page.contains("owner") && get("/healthz", TOKEN).0 == 200, "{page}");
    let alerts = fs::read_to_string(&rules).unwrap();
    let names = alerts
        .split(|sign: char| !sign.is_ascii_lowercase() && sign != '_')
        .filter(|word| word.starts_with("renderprof_"));
    names.for_each(|name| assert!(page.contains(&format!("# TYPE {name} ")), "{name}"));
    fs::write(&metrics, page).unwrap();
    succeed(
        program("bin/promtool").args(["check", "metrics"]).stdin(fs::File::open(metrics).unwrap()),
    );
    succeed(program("bin/promtool").args(["check", "rules"]).arg(rules));
    host.work(FATAL, 100);
    let killed =
        format!("renderprof_process_exits_total{{exit_reason='signal', exported_job={HOSTILE:?}}}");
    wait_for("the death", || query(&killed).filter(|count| *count == 1.0));
    wait_for("the alert", || query("ALERTS{alertname='RendererDied'}"));
}

#[test]
fn a_pull_spans_the_window_that_was_asked_for_whatever_ran_and_though_the_daemon_is_held_up() {
    let (tokens, address) = (NamedTempFile::new().unwrap(), format!("127.0.0.1:{}", free_port()));
    fs::write(&tokens, TOKEN).unwrap();
    let config = format!("http = '{address}'\naccess.token_file = {:?}", tokens.path());
    let host = Host::start("north", &config);
    host.work("warm", 1000);
    let pull = |seconds: u32, meanwhile: &mut dyn FnMut()| {
        let (home, mut pprof) = (TempDir::new().unwrap(), Command::new("go"));
        pprof.args("tool pprof -top -unit=ms -symbolize=none".split(' '));
        pprof.arg(format!("http://any:{TOKEN}@{address}/debug/pprof/profile?seconds={seconds}"));
        let mut pprof = Running::start(pprof.env("HOME", home.path()).env("NO_PROXY", "*"));
        pprof.wait_for_log("Fetching");
        meanwhile();
        assert!(pprof.wait().success(), "{}", pprof.log());
        pprof.log()
    };
    let report = pull(5, &mut || {
        thread::sleep(Duration::from_secs(1));
        host.work("burst", 100);
    });
    assert!(report.contains("Duration: 5s,") && report.contains("burst"), "{report}");

    let report = pull(2, &mut || {
        host.work("within", 500);
        host.daemon.process.signal(Signal::STOP);
        host.work("across", 2000);
        host.work("after", 2000);
        host.daemon.process.signal(Signal::CONT);
    });
    assert!(report.contains("Duration: 2s,") && report.contains("across"), "{report}");
    assert!(!report.lines().any(|line| line.ends_with(" after")), "{report}");
}
