//! OTLP over HTTP, with binary protobuf.

use super::{MAX_REPLY_BYTES, TIMEOUT, message};
use crate::fleet::{Endpoint, Failure};
use flate2::{Compression, write::GzEncoder};
use opentelemetry_proto::tonic::collector::profiles::v1development::ExportProfilesServiceResponse;
use prost::Message;
use renderprof_core::profile::UnixNs;
use std::{
    io::{Read, Write},
    time::Duration,
};

pub const PATH: &str = "/v1development/profiles";
const PROTOBUF: &str = "application/x-protobuf";

pub fn export(
    endpoint: &Endpoint,
    body: &[u8],
    now: UnixNs,
) -> Result<ExportProfilesServiceResponse, Failure> {
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(body)?;
    let headers = [("content-type", PROTOBUF), ("content-encoding", "gzip")];
    let (head, reply) = endpoint.send(&[], &headers, &packed.finish()?, TIMEOUT)?.into_parts();
    let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
    let is_protobuf = header("content-type").is_some_and(|kind| kind.starts_with(PROTOBUF));
    let mut bytes = Vec::new();
    let read = reply.into_reader().take(MAX_REPLY_BYTES as u64).read_to_end(&mut bytes);

    if head.status.is_success() {
        let odd = || format!("HTTP {}, but the answer is not OTLP's", head.status);
        return match header("content-type") {
            // Such as a login page. No receiver has seen the request, and the fault is in the URL.
            Some(kind) if kind.starts_with("text/html") && !bytes.is_empty() => {
                Err(Failure::Passing(odd()))
            }
            // It may have said that it rejects some, and the request must not be sent again.
            _ if is_protobuf => read
                .ok()
                .and_then(|_| Message::decode(&*bytes).ok())
                .ok_or_else(|| Failure::Refused(odd())),
            _ => Ok(ExportProfilesServiceResponse::default()),
        };
    }
    let status = tonic_types::Status::decode(&*bytes).ok().filter(|_| is_protobuf);
    let text = status
        .map_or_else(|| String::from_utf8_lossy(&bytes).into_owned(), |status| status.message);
    let cause = format!("HTTP {}: {}", head.status, message(text.trim()));
    Err(match (head.status.as_u16(), header("retry-after").and_then(|text| pause(text, now))) {
        (429 | 502..=504, Some(pause)) => Failure::Throttled { cause, pause },
        (429 | 502..=504 | ..400, _) => Failure::Passing(cause),
        // So Go and nginx answer plain HTTP at a port for TLS. No receiver has seen the request.
        (400, _) if cause.contains("HTTPS") => Failure::Passing(cause),
        _ => Failure::Refused(cause),
    })
}

/// `Retry-After` has a number of seconds, or a date.
fn pause(text: &str, now: UnixNs) -> Option<Duration> {
    let until_date = || Some(UnixNs::from(httpdate::parse_http_date(text).ok()?).since(now));
    text.parse().ok().map(Duration::from_secs).or_else(until_date)
}
