//! What ten times the renderers, or ten times the functions, do to the daemon's cost.

use crate::{
    shares,
    support::{browser, build::Build, daemon::Daemon, process::peak_megabytes, stock::Stock},
};

/// Prints one row. Returns the CPU share and the memory, unless a sample was lost.
fn measure_load(title: &str, renderers: usize, page: &str) -> Option<[f64; 2]> {
    let daemon = Daemon::start(&[]);
    let mut browser = Stock::start(&Build::installed(), &browser::NO_BACKGROUND);
    let tabs = browser.open_sites(renderers);
    browser.embed(&tabs, page);
    let (_, [user, bpf]) = shares(&daemon);
    let (megabytes, status) = (peak_megabytes(daemon.process.pid()), daemon.ask(&["status"]));
    let count = |field: &str| status[field].as_f64().unwrap();
    assert!(count("stored") > 4000.0, "{page} did not run");
    let unnamed = 100.0 * count("unnamed_samples") / count("stored");
    println!(
        "| {title} | {user:.2}% | {bpf:.2}% | {megabytes:.0} MB | {} | {unnamed:.1}% |",
        count("lost")
    );
    (count("lost") == 0.0).then_some([user + bpf, megabytes])
}

pub fn measure() -> bool {
    println!("\n| Load | Daemon | BPF | Peak memory | Lost | Unnamed |\n|---|---|---|---|---|---|");
    let renderers =
        [5, 50].map(|count| measure_load(&format!("{count} renderers"), count, "parsers.html"));
    let functions = [2000, 20_000]
        .map(|count| measure_load(&format!("{count} functions"), 1, &format!("wide.html?{count}")));
    [renderers, functions].into_iter().all(|[small, large]| {
        small.zip(large).is_some_and(|(small, large)| {
            small.into_iter().zip(large).all(|(small, large)| large < 10.0 * small)
        })
    })
}
