//! The questions of an operator, about a real browser under a real daemon.

use super::check;
use crate::{
    incidents::{Scene, now},
    support::{build::Build, succeed, wait_for},
};
use std::net::TcpListener;

#[test]
fn a_hot_job_a_blocked_renderer_and_a_death_are_found_from_the_first_screen() {
    let mut scene = Scene::new(&Build::installed(), &["--js-flags=--max-old-space-size=400"]);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let [hot, hanging, dying, late] = [(); 4].map(|()| scene.open());
    for (page, job) in
        [(&hot, "job=hot <b>'$(id)"), (&hanging, "job=hanging"), (&dying, "job=dying")]
    {
        succeed(&mut scene.daemon.client(&["label", "--pid", &page.pid.to_string(), job]));
    }
    let since = now();
    scene.begin(&hanging, &format!("request('http://{}/')", silent.local_addr().unwrap()));
    scene.begin(&dying, "hoard()");
    wait_for("the death", || scene.process(dying.pid)["exit"].is_object().then_some(()));
    (0..12).for_each(|_| scene.run(&hot, "loop(500)"));
    wait_for("the stall", || scene.stalls_since(&hanging, &since).pop());
    scene.daemon.drain();
    let [daemon, late] = [scene.daemon.process.pid(), late.pid].map(|pid| pid.to_string());
    check(
        "operator.mjs",
        &[("SERVER", &scene.daemon.address), ("DAEMON_PID", &daemon), ("UNLABELLED_PID", &late)],
    );
}
