//! Work that comes at even intervals is charged what it uses.

use super::idle_browser;
use crate::support::{browser, daemon::Daemon, process::cpu_seconds, web};
use std::{thread, time::Duration};

const PAGES: usize = 6;
/// Each page works 5 ms, a whole number of seconds after it began.
const ON_A_TIMER: &str = "{
    const start = performance.now();
    const work = (round) => {
      for (const end = performance.now() + 5; performance.now() < end; );
      setTimeout(work, start + 1000 * round - performance.now(), round + 1);
    };
    work(1);
}";

#[test]
fn pages_that_work_on_a_timer_are_each_charged_what_the_kernel_counts() {
    let daemon = Daemon::start(&[]);
    let (mut browser, _) = idle_browser(&browser::NO_BACKGROUND);
    let tabs = Vec::from_iter(
        (1..=PAGES).map(|page| browser.open(&format!("{}/idle.html", web::site(page + 1)))),
    );
    for tab in &tabs {
        browser.evaluate(tab, &super::spin("warm", 300));
        browser.evaluate(tab, ON_A_TIMER);
    }
    daemon.drain();
    let pids = Vec::from_iter((1..=PAGES).map(|page| {
        let top = daemon.ask(&["top", "--by", "process", "--page", &web::site(page + 1)]);
        top["rows"][0]["pid"].as_u64().unwrap() as u32
    }));

    daemon.ask(&["profile", "start", "timers"]);
    let before = Vec::from_iter(pids.iter().map(|pid| cpu_seconds(*pid)));
    thread::sleep(Duration::from_secs(75));
    let used =
        Vec::from_iter(pids.iter().zip(before).map(|(pid, start)| cpu_seconds(*pid) - start));
    daemon.ask(&["profile", "stop", "timers"]);

    let charged = Vec::from_iter(pids.iter().map(|pid| {
        let top = daemon.ask(&["top", "--marker", "timers", "--pid", &pid.to_string()]);
        top["cpu_seconds"].as_f64().unwrap()
    }));
    let shares = Vec::from_iter(charged.iter().zip(&used).map(|(charged, used)| charged / used));
    let of_the_sum = charged.iter().sum::<f64>() / used.iter().sum::<f64>();
    println!("charged {shares:.2?} of {used:.2?} s, and {of_the_sum:.2} of their sum");
    assert!(shares.iter().all(|share| (share - 1.0).abs() <= 0.45));
    assert!((of_the_sum - 1.0).abs() <= 0.15);
}
