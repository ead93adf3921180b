//! The socket through which a caller labels its own processes, and reads nothing.

use super::{idle_browser, spin};
use crate::{
    AS_NOBODY, in_shell, open_folder,
    support::{browser, daemon::Daemon, renderprof, self_samples, text},
};
use std::{fs, os::unix::net::UnixStream};

#[test]
fn a_caller_labels_its_own_processes_and_no_others_and_can_read_nothing() {
    let (daemon, (mut browser, tab)) =
        (Daemon::start_in(open_folder(), "", &[]), idle_browser(&[]));
    browser.evaluate(&tab, &spin("warm", 700));
    let (renderer, program) = (daemon.renderer(), daemon.folder.path().join("renderprof"));
    fs::copy(renderprof().get_program(), &program).unwrap();
    let socket = daemon.label_socket();
    let run = |prefix: &str, arguments: &str| {
        let line = in_shell(prefix, &format!("\"$1\" {arguments}"), vec![program.clone().into()]);
        let output = browser::command(&line).env("RENDERPROF_SERVER", &socket).output().unwrap();
        (output.status.success(), text(&[output.stdout, output.stderr].concat()))
    };
    let label = |prefix, job| run(prefix, &format!("label --pid {renderer} job={job}"));

    let connect = |_| UnixStream::connect(daemon.folder.path().join("labels/api.sock")).unwrap();
    let of_another_user = Vec::from_iter((0..300).map(connect));
    assert_eq!(label(AS_NOBODY, "own"), (true, String::new()));
    drop(of_another_user);
    let (has_worked, message) =
        label("setpriv --reuid=1 --regid=1 --clear-groups", "of-another-user");
    assert!(!has_worked && message.contains("another user's"), "{message}");
    let (has_worked, message) = run(AS_NOBODY, &format!("label --pid {renderer} user=root"));
    assert!(!has_worked && message.contains("sets the label user itself"), "{message}");
    let container = "unshare --pid --fork --mount-proc";
    let (has_worked, message) = label(container, "of-a-container");
    assert!(!has_worked && message.contains("NotFound"), "{message}");
    assert_eq!(run(container, "label --pid $$ job=inside"), (true, String::new()));
    for command in
        ["top", "status", "stalls", "handlers --follow", "profile list", "profile interval 1ms"]
    {
        let (has_worked, message) = run("env", command);
        assert!(!has_worked && message.contains("only sets labels"), "{command}: {message}");
    }

    browser.evaluate(&tab, &spin("work", 700));
    daemon.drain();
    assert!(self_samples(&daemon.ask(&["top", "--label", "job=own"]), "work") > 30);
}
