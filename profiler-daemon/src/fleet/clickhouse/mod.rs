//! ClickHouse as a fleet's store, over HTTP. All SQL here runs on version 18.16 and on today's.

mod push;
mod row_binary;
mod rows;
pub mod schema;

pub(super) use push::Push;
pub use row_binary::Answer;

use super::{Credentials, Endpoint, Failure, parse_url};
use std::{fmt::Write, io, time::Duration};

pub const USUAL_DATABASE: &str = "renderprof";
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

impl Database {
    /// The URL's `database` names it. Other parameters are settings, and go with each request.
    pub fn new(url: &str, credentials: &Credentials) -> io::Result<Self> {
        let mut url = parse_url(url)?;
        let (names, settings): (Vec<_>, Vec<_>) =
            url.query_pairs().into_owned().partition(|(key, _)| key == "database");
        let name = plain_name(names.last().map_or(USUAL_DATABASE, |(_, name)| name))?;
        url.set_query(None);
        if !settings.is_empty() {
            url.query_pairs_mut().extend_pairs(settings);
        }
        Ok(Self { endpoint: Endpoint::new(url, credentials)?, name, timeout: INSERT_TIMEOUT })
    }

    pub fn execute(&self, statement: &str) -> Result<Answer, Failure> {
        // Otherwise an error that comes late is sent as if it were rows.
        let whole = [("wait_end_of_query", "1")];
        self.endpoint.post(&whole, &[], statement.as_bytes(), self.timeout).map(Answer::new)
    }

    pub fn select(&self, query: &str) -> Result<Answer, Failure> {
        self.execute(&format!("{query} FORMAT RowBinary"))
    }

    fn insert(&self, statement: &str, gzipped_rows: &[u8]) -> Result<(), Failure> {
        // A Distributed table would otherwise accept rows that only its own disk has.
        let parameters = [("query", statement), ("insert_distributed_sync", "1")];
        let headers = [("content-encoding", "gzip")];
        let sent = self.endpoint.post(&parameters, &headers, gzipped_rows, self.timeout);
        let mut reply = sent.map_err(|failure| match failure {
            // ClickHouse takes a body of any size, so that is the limit of a proxy, which can be raised.
            Failure::Refused(cause) if cause.starts_with("HTTP 413") => Failure::Passing(cause),
            failure => failure,
        })?;
        Ok(io::copy(&mut reply, &mut io::sink()).map(drop)?)
    }
}
