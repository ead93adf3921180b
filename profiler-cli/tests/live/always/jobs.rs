//! Whose CPU it is, through the JavaScript helper.

use crate::support::{
    self, build::Build, daemon::Daemon, jobs::InstalledHelper, self_samples, succeed, text,
};
use serde_json::Value;
use std::process::Command;

fn share(top: &Value, name: &str) -> f64 {
    self_samples(top, name) as f64 / top["samples"].as_f64().unwrap()
}

#[test]
fn a_pool_of_pages_in_a_pid_namespace_gives_each_job_its_time() {
    for (driver, build) in [("puppeteer", "lambda-158"), ("playwright", "debian-shell")] {
        let daemon = Daemon::start(&[]);
        let mut pool = Command::new("unshare");
        pool.args(["--pid", "--fork", "--mount-proc", "node"]);
        pool.arg(support::repository().join("examples/pdf-pool.mjs")).arg(driver);
        pool.env("CHROMIUM", Build::named(build).executable());
        assert_eq!(text(&succeed(pool.env("RENDERPROF_SERVER", daemon.label_socket())).stderr), "");
        daemon.drain();

        let of_renderers = |by| daemon.ask(&["top", "--by", by, "--label=process_type=renderer"]);
        let labelled = 1.0 - share(&of_renderers("label:job"), "[no label]");
        let top = of_renderers("label:job,category");
        let sizes =
            [("small", 1.0), ("large", 3.0), ("framed", 2.0), ("medium", 2.0), ("last", 1.0)];
        let scripts =
            sizes.map(|(job, _)| self_samples(&top, &format!("{job}, javascript")) as f64);
        let unit = scripts.iter().sum::<f64>() / 9.0;
        let ratios =
            Vec::from_iter(scripts.iter().zip(sizes).map(|(got, (_, size))| got / size / unit));
        println!("{driver}: {labelled:.3} has a job, and jobs have {ratios:.2?} of their sizes");
        assert!(labelled >= 0.95 && ratios.iter().all(|ratio| (ratio - 1.0).abs() <= 0.1), "{top}");
        let of_browser = daemon.ask(&["top", "--by=label:job", "--label=process_type=browser"]);
        assert!(self_samples(&of_browser, "[shared: browser]") > 0, "{of_browser}");
    }
}

#[test]
fn a_label_follows_its_page_and_no_job_gets_anothers_time() {
    let helper = InstalledHelper::new();
    for build in ["debian", "lambda-123"].map(Build::named) {
        let daemon = Daemon::start(&[]);
        let output = succeed(&mut helper.scene("follow", &build, &daemon.label_socket()));
        assert_eq!(text(&output.stderr), "");
        daemon.drain();
        for (key, function, value) in [
            ("job", "beforeAnyJob", "[no label]"),
            ("job", "onFirstSite", "a"),
            ("job", "onOtherSite", "a"),
            ("job", "inWorker", "a"),
            ("job", "inSharedRenderer", "[shared: renderer]"),
            ("step", "inSharedRenderer", "1"),
            ("job", "alone", "b"),
            ("job", "afterAllJobs", "[no label]"),
            ("job", "afterDisconnecting", "d"),
            ("job", "inContext", "c"),
        ] {
            let top = daemon.ask(&["top", "--limit=0", &format!("--by=function,label:{key}")]);
            let rows = top["rows"].as_array().unwrap().iter();
            let values = rows.filter(|row| row["keys"][0] == function).map(|row| &row["keys"][1]);
            assert_eq!(Vec::from_iter(values), [value], "{function} on {}", build.name);
        }
    }
}

#[test]
fn a_browser_that_prints_for_one_job_at_a_time_is_told_by_job_and_by_category() {
    let helper = InstalledHelper::new();
    for build in ["debian", "lambda-123", "lambda-158"].map(Build::named) {
        let daemon = Daemon::start(&[]);
        succeed(&mut helper.scene("print", &build, &daemon.label_socket()));
        daemon.drain();
        let top = daemon.ask(&["top", "--by=category"]);
        let [other, print] = ["other", "print"].map(|category| share(&top, category));
        println!("{}: {other:.3} is other, and {print:.3} is print", build.name);
        assert!(other <= 0.1 && print > 0.1, "{top}");
        let of_gpu = daemon.ask(&["top", "--by=category", "--label=process_type=gpu-process"]);
        assert_eq!(share(&of_gpu, "gpu"), 1.0, "{of_gpu}");
        assert!(self_samples(&daemon.ask(&["top"]), "[print]") > 0);

        let of_browser = daemon.ask(&["top", "--by=label:job", "--label=process_type=browser"]);
        let jobs = ["a", "b", "c", "[shared: browser]"].map(|it| self_samples(&of_browser, it) > 0);
        assert_eq!(jobs, [true, true, true, false], "{of_browser}");
    }
}

#[test]
fn with_no_daemon_or_with_wrong_arguments_a_job_runs_on_and_is_warned_once_of_each() {
    let job = InstalledHelper::new();
    let output = succeed(&mut job.scene("misuse", &Build::named("debian-shell"), "unix:/none"));
    let warnings = text(&output.stderr);
    assert_eq!(warnings.matches("RenderprofWarning").count(), 2, "{warnings}");
    assert_eq!(warnings.matches("the daemon at unix:/none").count(), 1, "{warnings}");
}
