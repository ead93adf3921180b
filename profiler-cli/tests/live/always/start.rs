//! The daemon's start.

use crate::{
    open_folder,
    support::{self, daemon::Daemon, process::Running, renderprof, text},
};
use rustix::process::Signal;
use std::{fs, os::unix::fs::MetadataExt};

#[test]
fn the_socket_is_private_is_not_taken_from_a_live_daemon_and_is_from_a_dead_one() {
    let mut first = Daemon::start(&[]);
    assert_eq!(
        fs::metadata(first.address.strip_prefix("unix:").unwrap()).unwrap().mode() & 0o777,
        0o660
    );
    let second = renderprof().args(["daemon", "--listen", &first.address]).output().unwrap();
    assert!(second.status.code() == Some(1) && text(&second.stderr).contains("another daemon"));

    first.process.signal(Signal::KILL);
    first.process.wait();
    first.start_again();
}

#[test]
fn a_config_file_sets_the_daemon_up_and_options_override_it() {
    let folder = open_folder();
    let (config, data) = (folder.path().join("config.toml"), folder.path().join("data"));
    let settings = format!(
        "\u{feff}# A comment\r\nlisten = '127.0.0.1:0'\r\nfrequency = 50\r\ndata_dir = '{}'\r\n",
        data.display()
    );
    fs::write(&config, settings).unwrap();
    let mut daemon =
        Running::start(renderprof().args(["daemon", "--frequency", "20", "--config"]).arg(&config));
    daemon.wait_for_log("listening on");
    let address = daemon.log().split_whitespace().last().unwrap().to_owned();
    assert_eq!(
        support::json(renderprof().args(["status", "--server", &address]))["frequency_hz"],
        20
    );
    assert_eq!(fs::metadata(data.join("redaction.key")).unwrap().mode() & 0o777, 0o600);
}
