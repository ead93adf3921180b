//! Serves the test pages, and the npm packages that they load, on loopback.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::{Ipv4Addr, TcpListener, TcpStream},
    sync::LazyLock,
    thread,
};

/// Each on the first few addresses of loopback, since a browser gives each address its own renderer.
static PORTS: LazyLock<[u16; 2]> = LazyLock::new(|| [serve(), serve()]);

pub const SITES: u8 = 100;

fn serve() -> u16 {
    let mut port = 0;
    for site in 1..=SITES {
        let listener = TcpListener::bind((Ipv4Addr::new(127, 0, 0, site), port)).unwrap();
        port = listener.local_addr().unwrap().port();
        thread::spawn(move || {
            listener.incoming().flatten().for_each(|stream| _ = thread::spawn(|| answer(stream)))
        });
    }
    port
}

pub fn origin() -> String {
    site(1)
}

/// From 1 to [`SITES`].
pub fn site(number: usize) -> String {
    format!("http://127.0.0.{number}:{}", PORTS[0])
}

/// Another origin of the first site.
pub fn second_origin() -> String {
    format!("http://127.0.0.1:{}", PORTS[1])
}

pub fn url(page: &str) -> String {
    format!("{}/{page}", origin())
}

fn answer(mut stream: TcpStream) -> Option<()> {
    let request: Vec<_> = BufReader::new(&stream)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let path = request
        .first()?
        .split([' ', '?'])
        .nth(1)?
        .strip_prefix('/')
        .filter(|path| !path.contains(".."))?;
    let folder = if path.starts_with("node_modules/") { "." } else { "profiler-cli/tests/pages" };
    let body = fs::read(super::repository().join(folder).join(path)).ok()?;
    let kind = if path.ends_with(".html") { "text/html" } else { "text/javascript" };
    write!(
        stream,
        "HTTP/1.0 200 OK\r\nContent-Type: {kind}\r\nContent-Length: {}\r\n\r\n",
        body.len()
    )
    .ok()?;
    stream.write_all(&body).ok()
}
