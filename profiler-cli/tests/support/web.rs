//! Serves the test pages, and the npm packages that they load, on loopback.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::LazyLock,
    thread,
};

static ADDRESS: LazyLock<SocketAddr> = LazyLock::new(|| {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        listener.incoming().flatten().for_each(|stream| _ = thread::spawn(|| answer(stream)))
    });
    address
});

pub fn url(page: &str) -> String {
    format!("http://{}/{page}", *ADDRESS)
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
