//! Processes, from the seconds to the command.

use crate::{
    made_up::{FATAL, HOSTILE, Host, ORIGIN, RENDERER, now},
    support::{json, renderprof, succeed, text},
};
use serde_json::json;

#[test]
fn a_process_is_listed_as_it_was_in_the_range_and_an_export_keeps_its_end_its_waits_and_its_tasks()
{
    let host = Host::start("north", "frequency = 100");
    host.work("tiny", 1200);
    host.work("larger", 1200);
    host.daemon.drain();
    let middle = now();
    host.work(FATAL, 600);
    host.daemon.drain();
    let list = |options: &[&str]| {
        host.daemon.ask(&[&["processes", "--page", ORIGIN], options].concat())["processes"].take()
    };

    let before = &list(&["--until", &middle])[0];
    let memory = Vec::from_iter(before["memory"].as_array().unwrap().iter().map(|it| &it["bytes"]));
    assert_eq!(
        json!([before["exit"], before["memory_bytes"], memory]),
        json!([null, 6e6 as u64, [4e6 as u64, 6e6 as u64]])
    );
    assert_eq!(json!([before["cpu_seconds"], before["throttled_seconds"]]), json!([2.4, 0.12]));
    let whole = list(&["--died"]);
    let [dead] = &whole.as_array().unwrap()[..] else { panic!("{whole}") };
    let exit = &dead["exit"];
    assert_eq!(
        json!([
            dead["pid"],
            exit["reason"],
            exit["signal"],
            exit["sender"]["name"],
            exit["function"]["name"]
        ]),
        json!([RENDERER, "signal", "SIGKILL", HOSTILE, FATAL])
    );
    assert_eq!(
        [list(&["--since", &now()]), list(&["--label", "job=other"])],
        [json!([]), json!([])]
    );
    assert!(
        text(&succeed(&mut host.daemon.client(&["processes"])).stdout).contains("SIGKILL from")
    );

    let file = host.daemon.folder.path().join("a.rprof");
    succeed(host.daemon.client(&["export", "--format", "rprof"]).arg("-o").arg(&file));
    let of_file = |arguments: &[&str]| json(renderprof().args(arguments).arg(&file));
    assert_eq!(of_file(&["processes", "--page", ORIGIN])["processes"], whole);
    assert_eq!(of_file(&["stalls"])["stalls"][0]["task"], "timer");
    assert_eq!(
        of_file(&["top", "--by", "task"])["rows"],
        host.daemon.ask(&["top", "--by", "task"])["rows"]
    );
}
