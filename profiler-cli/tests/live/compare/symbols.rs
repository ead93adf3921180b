//! Symbols for a recording that was made with none.

use crate::{
    Recording, open_folder,
    support::{json, renderprof, succeed, text},
};
use std::{
    env, fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    path::Path,
    process::Command,
    thread,
};

/// The second library is another build, whose function lies at the same address.
const BUILD: &str = "mkdir own other
    echo 'static void inner(void) { for (;;); } void spin(void) { inner(); }' | cc -xc -g -shared -fPIC -o libspin.so -
    echo 'void twin(void) { for (;;); }' | cc -xc -g -shared -fPIC -o other/debug -
    echo 'void spin(void); int main(void) { spin(); }' | cc -xc -o program - -L. -lspin -Wl,-rpath,$PWD
    objcopy --only-keep-debug libspin.so own/debug";
/// debuginfod listens on every address, so it gets a network of its own, and the command runs there too.
const WITH_DEBUGINFOD: &str = "ip link set lo up
    DEBUGINFOD_URLS= debuginfod -F -d :memory: -p 8002 own 2>/dev/null &
    until curl -sf -m 5 -o /dev/null http://127.0.0.1:8002/buildid/$ID/debuginfo; do sleep 0.1; kill -0 $! || exit; done
    \"$@\"";

fn shell(script: &str, folder: &Path) -> String {
    text(&succeed(Command::new("sh").args(["-ec", script]).current_dir(folder)).stdout)
}

/// It answers each request whose path has this ending with the bytes, and all others with 404.
fn serve(ending: String, bytes: Vec<u8>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head = BufReader::new(&stream).lines().map_while(Result::ok);
            let head = Vec::from_iter(head.take_while(|line| !line.is_empty()));
            let is_found = head[0].split(' ').nth(1).unwrap().ends_with(&ending);
            let (status, body) = if is_found { (200, &bytes[..]) } else { (404, &[][..]) };
            let head = format!(
                "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}",
                body.len()
            );
            stream.write_all(&[head.as_bytes(), b"\r\n\r\n", body].concat()).unwrap();
        }
    });
    url
}

#[test]
fn a_library_gets_its_names_later_and_a_bad_server_costs_only_those() {
    let folder = open_folder();
    let folder = folder.path();
    shell(BUILD, folder);
    let address = shell("nm libspin.so | sed -n 's/ t inner//p'; strip libspin.so", folder);
    let id = shell("readelf -n libspin.so | sed -n 's/.*Build ID: //p'", folder).trim().to_owned();
    let recording = Recording::of(&["--duration=1s", "--all-processes"], |_| {
        vec![folder.join("program").into()]
    });
    let top = |command: &mut Command, cache: &str| {
        command
            .arg("top")
            .arg(&recording.path)
            .current_dir(folder)
            .env("RENDERPROF_CACHE_DIR", cache);
    };
    let first_row = |options: &[&str], cache: &str| {
        let mut command = renderprof();
        top(&mut command, cache);
        let notes = text(&succeed(command.args(options)).stderr);
        (json(&mut command)["rows"][0]["name"].as_str().unwrap().to_owned(), notes)
    };
    assert_eq!(first_row(&["--symbols=own"], "a").0, "inner");

    for (options, name) in
        [(&[][..], "[native code]"), (&["--symbols=http://127.0.0.1:8002"], "inner")]
    {
        let mut command = Command::new("unshare");
        command.args(["--net", "--pid", "--fork", "sh", "-c", WITH_DEBUGINFOD, "sh"]);
        top(command.arg(renderprof().get_program()), "a");
        let tools = Path::new(&env::var("RENDERPROF_TOOLS").unwrap()).join("debuginfod/usr");
        command.env("LD_LIBRARY_PATH", tools.join("lib/x86_64-linux-gnu"));
        command.env("PATH", format!("{}/bin:{}", tools.display(), env::var("PATH").unwrap()));
        command.env("ID", &id).env("DEBUGINFOD_URLS", "http://127.0.0.1:8002");
        assert_eq!(json(command.args(options))["rows"][0]["name"], name);
    }

    let down =
        format!("http://{}", TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    let wrong = serve(format!("{id}/debuginfo"), fs::read(folder.join("other/debug")).unwrap());
    // Breakpad writes the first three fields of the id backward.
    let pairs = [3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15].map(|at| &id[2 * at..][..2]);
    let (module, start) = (format!("{}0", pairs.concat().to_uppercase()), address.trim());
    let symbols =
        format!("MODULE Linux x86_64 {module} libspin.so\nFUNC {start} 8 0 fromBreakpad\n");
    let breakpad = serve(format!("/libspin.so/{module}/libspin.so.sym"), symbols.into());
    for (url, cache, name, note) in [
        (&down, "a", "inner", "failed"),
        (&down, "b", "[native code]", "failed"),
        (&wrong, "b", "[native code]", "of another build"),
        (&breakpad, "b", "fromBreakpad", "no symbols were found"),
    ] {
        let (found, notes) = first_row(&["--symbols", url], cache);
        assert!(found == name && notes.contains(note), "{url}: {found}, {notes}");
    }
}
