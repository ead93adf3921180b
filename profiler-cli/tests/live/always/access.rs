//! Who may ask the daemon.

use crate::{
    AS_NOBODY, in_shell, open_folder,
    support::{browser, daemon::Daemon, process::Running, renderprof, succeed, text},
};
use std::{fs, path::Path, process::Command};
use tempfile::TempDir;

const TOKEN: &str = "0123456789abcdef0123456789abcdef";

/// A daemon that also listens on a port of loopback, and that address.
fn on_tcp(folder: TempDir, config: &str) -> (Daemon, String) {
    let daemon = Daemon::start_in(folder, config, &["--listen", "127.0.0.1:0"]);
    let log = daemon.process.log();
    let address =
        log.lines().find(|line| line.contains("listening on")).unwrap().rsplit(' ').next();
    let address = address.unwrap().to_owned();
    (daemon, address)
}

/// The error of `status`, if it fails.
fn status(folder: &Path, prefix: &str, options: &str) -> Option<String> {
    let copy = folder.join("renderprof");
    if !copy.exists() {
        fs::copy(renderprof().get_program(), &copy).unwrap();
    }
    let line = in_shell(prefix, &format!("./renderprof status {options}"), Vec::new());
    let output = browser::command(&line).current_dir(folder).output().unwrap();
    (!output.status.success()).then(|| text(&output.stderr))
}

#[test]
fn the_socket_admits_its_group_and_no_other_user() {
    let daemon = Daemon::start_in(open_folder(), "socket_group = 'daemon'", &[]);
    let ask =
        |prefix| status(daemon.folder.path(), prefix, &format!("--server {}", daemon.address));
    assert_eq!(ask("setpriv --reuid=65534 --regid=65534 --groups=daemon"), None);
    assert!(ask(AS_NOBODY).unwrap().contains("socket's group"));
}

#[test]
fn loopback_needs_a_token_even_if_the_config_names_none() {
    let (mut daemon, address) = on_tcp(open_folder(), "");
    let ask = |prefix| status(daemon.folder.path(), prefix, &format!("--server {address}"));
    assert_eq!(ask(""), None);
    assert!(ask(AS_NOBODY).unwrap().contains("Permission denied"));
    for call in ["list", "grpc.health.v1.Health/Check"] {
        let output = Command::new("grpcurl").args(["-plaintext", &address, call]).output().unwrap();
        assert!(text(&output.stderr).contains("authorization: Bearer"), "{output:?}");
    }
    daemon.process.interrupt();
}

#[test]
fn a_token_from_the_file_is_accepted_and_no_other() {
    let folder = open_folder();
    let tokens =
        format!("\u{feff}# The old one, then the new\r\n\r\n{}\r\n {TOKEN} \r\n", "x".repeat(16));
    for (name, contents) in [("tokens", &*tokens), ("right", TOKEN), ("wrong", &TOKEN[1..])] {
        fs::write(folder.path().join(name), contents).unwrap();
    }
    let (daemon, address) = on_tcp(folder, "access.token_file = 'tokens'");
    let ask = |options| status(daemon.folder.path(), "", &format!("--server {address} {options}"));
    assert_eq!(ask("--token-file right"), None);
    assert!(ask("--token-file wrong").unwrap().contains("the token is wrong"));
    assert!(ask("").unwrap().contains("--token-file"));
    let header = format!("authorization: Bearer {TOKEN}");
    succeed(Command::new("grpcurl").args(["-plaintext", "-H", &header, &address, "list"]));
    assert!(!daemon.process.log().contains(TOKEN));
}

#[test]
fn tls_admits_the_clients_that_its_authority_signed() {
    let folder = open_folder();
    let script = "for who in ca other-ca server:ca client:ca stranger:other-ca; do
          case $who in
          *:*) signed=\"-CA ${who#*:}.crt -CAkey ${who#*:}.key -addext basicConstraints=CA:false\" ;;
          *) signed= ;;
          esac
          openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=${who%:*} \
            -keyout ${who%:*}.key -out ${who%:*}.crt -addext subjectAltName=IP:127.0.0.1 $signed || exit
        done";
    succeed(Command::new("sh").args(["-c", script]).current_dir(&folder));
    let config =
        "[access]\ntls_certificate = 'server.crt'\ntls_key = 'server.key'\nclient_ca = 'ca.crt'";
    let (daemon, address) = on_tcp(folder, config);
    let ask =
        |options: &str| status(daemon.folder.path(), "", &format!("--server {address} {options}"));
    let as_client =
        |ca, name| format!("--tls-ca {ca}.crt --tls-certificate {name}.crt --tls-key {name}.key");
    assert_eq!(ask(&as_client("ca", "client")), None);
    for options in
        ["", "--tls-ca ca.crt", &as_client("ca", "stranger"), &as_client("other-ca", "client")]
    {
        let message = ask(options).unwrap_or_else(|| panic!("{options} was let in"));
        assert!(message.contains("--tls-c"), "{options}: {message}");
    }
    let mut curl = Command::new("grpcurl");
    curl.args("-cacert ca.crt -cert client.crt -key client.key".split(' '))
        .current_dir(&daemon.folder);
    Running::start(curl.args([&address, "grpc.health.v1.Health/Check"])).wait_for_log("SERVING");
}
