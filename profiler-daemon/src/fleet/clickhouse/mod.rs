//! ClickHouse as a fleet's store, over HTTP. All SQL here runs on version 18.16 and on today's.

mod push;
mod row_binary;
mod rows;
pub mod schema;

pub(super) use push::Push;
pub use row_binary::RowReader;

use super::{Credentials, Endpoint, Failure, endpoint::start_of_text, parse_url};
use std::{
    fmt::Write,
    io::{self, Read},
    time::Duration,
};

pub const USUAL_DATABASE: &str = "renderprof";
const WAIT_FOR_ASYNC_INSERT: &str = "wait_for_async_insert";
/// Otherwise an error that comes late is sent as if it were rows.
const WAIT_FOR_THE_END: (&str, &str) = ("wait_end_of_query", "1");
const INSERT_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Database {
    pub endpoint: Endpoint,
    /// It needs no quotes.
    pub name: String,
    pub timeout: Duration,
}

/// A name that can stand in SQL as it is.
pub fn plain_name(text: &str) -> io::Result<String> {
    let is_plain = text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|sign| sign.is_ascii_alphanumeric() || sign == '_');
    let rule = || {
        io::Error::other(
            "a database's or cluster's name is a letter, and then letters, digits or _",
        )
    };
    is_plain.then(|| text.to_owned()).ok_or_else(rule)
}

/// Any text as a string of SQL.
pub fn literal(text: &str) -> String {
    let mut literal = String::from("'");
    for byte in text.bytes() {
        let _ = match byte {
            b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => write!(literal, "{}", char::from(byte)),
            _ => write!(literal, "\\x{byte:02x}"),
        };
    }
    literal + "'"
}

/// An exception can follow the status 200, and so can a proxy's page.
fn expect_nothing(reply: impl Read) -> Result<(), Failure> {
    match &*start_of_text(reply)? {
        "" | "Ok." => Ok(()),
        text => Err(Failure::Passing(format!("HTTP 200, but then: {text}"))),
    }
}

impl Database {
    /// The URL's `database` names it. Other parameters are settings, and go with each request.
    pub fn new(url: &str, credentials: &Credentials) -> io::Result<Self> {
        let mut url = parse_url(url)?;
        let (names, mut settings): (Vec<_>, Vec<_>) =
            url.query_pairs().into_owned().partition(|(key, _)| key == "database");
        let name = plain_name(names.last().map_or(USUAL_DATABASE, |(_, name)| name))?;
        // A daemon moves its cursor once the server has answered, so that must wait for the rows.
        if settings.iter().any(|(key, _)| key.ends_with("async_insert")) {
            settings.retain(|(key, _)| key != WAIT_FOR_ASYNC_INSERT);
            settings.push((WAIT_FOR_ASYNC_INSERT.into(), "1".into()));
        }
        url.set_query(None);
        if !settings.is_empty() {
            url.query_pairs_mut().extend_pairs(settings);
        }
        Ok(Self { endpoint: Endpoint::new(url, credentials)?, name, timeout: INSERT_TIMEOUT })
    }

    fn send(&self, statement: &str) -> Result<impl Read + 'static, Failure> {
        self.endpoint.post(&[WAIT_FOR_THE_END], &[], statement.as_bytes(), self.timeout)
    }

    /// For a statement that gives no rows.
    pub fn execute(&self, statement: &str) -> Result<(), Failure> {
        expect_nothing(self.send(statement)?)
    }

    pub fn select(&self, query: &str) -> Result<RowReader, Failure> {
        self.send(&format!("{query} FORMAT RowBinary")).map(RowReader::new)
    }

    fn insert(&self, statement: &str, gzipped_rows: &[u8]) -> Result<(), Failure> {
        // A Distributed table would otherwise accept rows that only its own disk has.
        let parameters = [("query", statement), ("insert_distributed_sync", "1"), WAIT_FOR_THE_END];
        let headers = [("content-encoding", "gzip")];
        let sent = self.endpoint.post(&parameters, &headers, gzipped_rows, self.timeout);
        let reply = sent.map_err(|failure| match failure {
            // ClickHouse takes a body of any size, so that is the limit of a proxy, which can be raised.
            Failure::Refused(cause) if cause.starts_with("HTTP 413") => Failure::Passing(cause),
            failure => failure,
        })?;
        expect_nothing(reply)
    }
}
