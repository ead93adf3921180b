//! History after a hold-up, and on a disk that fills.

use super::{idle_browser, spin};
use crate::support::{
    daemon::Daemon,
    stored::{watch, whole_history},
    succeed, text, wait_for, web,
};
use jiff::Timestamp;
use rustix::process::Signal;
use std::{collections::HashSet, fs, path::PathBuf, process::Command, time::Duration};
use tempfile::TempDir;
use tokio::time::sleep;

#[tokio::test]
async fn the_seconds_that_come_all_at_once_after_a_hold_up_are_stored_and_streamed() {
    // So low a rate that the kernel's buffer has room for the whole hold-up.
    let daemon = Daemon::start(&["--frequency=19"]);
    let (mut browser, tab) = idle_browser(&[]);
    browser.evaluate(&tab, &format!("setInterval(() => {}), 0", spin("meanwhile", 100)));
    daemon.wait_for_function("meanwhile", 10);
    let hold_up = async {
        sleep(Duration::from_secs(2)).await;
        daemon.process.signal(Signal::STOP);
        let start = Timestamp::now().as_second();
        sleep(Duration::from_secs(22)).await;
        daemon.process.signal(Signal::CONT);
        start..Timestamp::now().as_second()
    };
    let (streamed, held_up) = tokio::join!(watch(&daemon, Duration::from_secs(30)), hold_up);

    let (held, gaps) = whole_history(&daemon).await;
    assert_eq!(gaps, [], "{}", daemon.process.log());
    let is_held_up = |(time, _): &(Timestamp, u64)| held_up.contains(&time.as_second());
    let streamed: HashSet<_> = streamed.into_iter().filter(is_held_up).collect();
    assert_eq!(streamed, held.into_iter().filter(is_held_up).collect());
    let seconds: HashSet<_> = streamed.iter().map(|(time, _)| time.as_second()).collect();
    assert!(seconds.len() > 18, "{seconds:?}");
}

struct SmallDisk(PathBuf);

impl SmallDisk {
    fn mount(folder: PathBuf) -> Self {
        fs::create_dir(&folder).unwrap();
        succeed(Command::new("mount").args(["-t", "tmpfs", "-o", "size=16m", "none"]).arg(&folder));
        Self(folder)
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

#[tokio::test]
async fn a_full_disk_makes_a_gap_while_streams_and_queries_go_on_and_storing_resumes() {
    let folder = TempDir::new().unwrap();
    let data = folder.path().join("data");
    let mut daemon;
    let _disk = SmallDisk::mount(data.clone());
    daemon = Daemon::start_in(folder, "", &["--frequency=999"]);
    let (mut browser, tab) = idle_browser(&[]);
    browser.navigate(&tab, &web::url("graph.html"));
    let mut promised = watch(&daemon, Duration::from_secs(4)).await;
    let wait_until_failing = |daemon: &Daemon, is_failing: bool| {
        wait_for("a change of the disk to show", || {
            (daemon.ask(&["status"])["history"]["write_error"].is_string() == is_failing)
                .then_some(())
        });
    };
    daemon.drain();

    fs::write(data.join("filler"), vec![0; 16 << 20]).unwrap_err();
    wait_until_failing(&daemon, true);
    let unstored = watch(&daemon, Duration::from_secs(4)).await;
    assert!(unstored.len() > 1000 && daemon.process.log().contains("history has a gap"));
    assert!(daemon.ask(&["top"])["samples"].as_u64() >= Some(promised.len() as u64));
    wait_for("word of the lag", || {
        let notes = text(&succeed(&mut daemon.client(&["top", "--since", "3s"])).stderr);
        (notes.contains("the daemon lags") && notes.contains("not recorded")).then_some(())
    });
    assert!(daemon.ask(&["status"])["history"]["unwritten_samples"].as_u64() > Some(1000));
    daemon.stop(Signal::KILL);
    daemon.start_again();
    wait_until_failing(&daemon, true);

    fs::remove_file(data.join("filler")).unwrap();
    wait_until_failing(&daemon, false);
    promised.extend(watch(&daemon, Duration::from_secs(4)).await);
    let (held, gaps) = whole_history(&daemon).await;
    assert!(promised.len() > 2000 && promised.iter().all(|sample| held.contains(sample)));
    for sample in unstored {
        assert!(
            held.contains(&sample) != gaps.iter().any(|gap| gap.contains(&sample.0)),
            "{gaps:?}"
        );
    }
}
