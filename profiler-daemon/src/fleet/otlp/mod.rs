//! Pushes OpenTelemetry's profiles, over gRPC or HTTP. The protocol says which failures are tried again.

mod grpc;
mod http;

use super::{Credentials, Delivery, Endpoint, Engine, Failure, OtlpKeys, parse_url};
use crate::history::{Cursor, History};
use opentelemetry_proto::tonic::collector::profiles::v1development::ExportProfilesServiceResponse;
use renderprof_core::{
    format::otlp::{Encoded, Request},
    profile::{Chunk, UnixNs},
    text::printable,
};
use std::{io, ops::ControlFlow, time::Duration};
use url::Url;

/// Each request names its frames anew, so fewer requests cost less.
const INTERVAL: Duration = Duration::from_secs(20);
/// Unpacked. A gRPC server takes 4 MiB unless it is set up otherwise, and one more stack may follow this.
const MAX_REQUEST_BYTES: usize = 3 << 20;
const MAX_REPLY_BYTES: usize = 4 << 20;
const MAX_MESSAGE_CHARACTERS: usize = 400;
const TIMEOUT: Duration = Duration::from_secs(30);
const GRPC_PORT: u16 = 4317;

pub(super) struct Push {
    endpoint: Endpoint,
    /// `None` for HTTP.
    grpc: Option<grpc::Client>,
    request: Request,
    deliveries: Vec<Delivery>,
    last_warning: String,
}

impl Push {
    pub fn new(
        OtlpKeys { url, user, password_file, token_file, headers }: OtlpKeys,
    ) -> io::Result<Self> {
        let (url, is_grpc) = destination(&url.unwrap_or_default())?;
        let mut endpoint = Endpoint::new(url, &Credentials { user, password_file, token_file })?;
        headers.iter().try_for_each(|(name, value)| endpoint.add_header(name, value))?;
        let (request, deliveries, last_warning) = Default::default();
        Ok(Self {
            endpoint,
            grpc: is_grpc.then(grpc::Client::default),
            request,
            deliveries,
            last_warning,
        })
    }

    fn end_request(&mut self) {
        let Encoded { bytes, samples } = std::mem::take(&mut self.request).encode();
        let all = samples.iter().sum();
        self.deliveries.push(Delivery {
            body: bytes,
            samples: all,
            samples_of_profiles: samples,
            ..Delivery::default()
        });
    }
}

/// Where requests go, and whether they go over gRPC.
fn destination(text: &str) -> io::Result<(Url, bool)> {
    let mut of_grpc = Url::parse(text).ok().filter(|url| ["grpc", "grpcs"].contains(&url.scheme()));
    if let Some(url) = of_grpc.as_mut().filter(|url| url.port().is_none()) {
        // Only a URL with no host refuses that, and it is refused below.
        _ = url.set_port(Some(GRPC_PORT));
    }
    let plain = of_grpc.as_ref().map(|url| url.as_str().replacen("grpc", "http", 1));
    let mut url = parse_url(plain.as_deref().unwrap_or(text))
        .map_err(|cause| io::Error::other(format!("{cause} (for gRPC, grpc:// or grpcs://)")))?;
    let (is_grpc, path) =
        (of_grpc.is_some() || url.port() == Some(GRPC_PORT), url.path().trim_end_matches('/'));
    if is_grpc && (!path.is_empty() || url.query().is_some()) {
        return Err(io::Error::other("a URL for gRPC has only a host and a port"));
    } else if path.rsplit('/').nth(1) == Some("v1") {
        return Err(io::Error::other(format!(
            "profiles go to {}, which is added: leave /v1/... out",
            http::PATH
        )));
    } else if !is_grpc {
        url.set_path(&format!("{}{}", path.trim_end_matches(http::PATH), http::PATH));
    }
    Ok((url, is_grpc))
}

/// What a receiver has written, made fit for a log.
fn message(text: &str) -> String {
    printable(&String::from_iter(text.chars().take(MAX_MESSAGE_CHARACTERS))).into_owned()
}

impl Engine for Push {
    fn name(&self) -> &'static str {
        "otlp"
    }

    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    fn interval(&self) -> Duration {
        INTERVAL
    }

    fn add(&mut self, _: Cursor, mut chunk: Chunk, history: &History) -> ControlFlow<()> {
        let end = chunk.span.end;
        // Without the ledger, they keep the labels that they were stored with.
        let _ = history.relabel(chunk.threads_mut().iter_mut(), end);
        self.request.lost += chunk.lost;
        let mut samples = chunk.samples();
        while self.request.fill(&chunk, &mut samples, MAX_REQUEST_BYTES) {
            self.end_request();
        }
        if self.deliveries.is_empty() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }

    fn seal(&mut self, _: &History) -> (Vec<Delivery>, Option<Cursor>) {
        if !self.request.is_empty() {
            self.end_request();
        }
        (std::mem::take(&mut self.deliveries), None)
    }

    fn prepare(&mut self) -> Result<(), Failure> {
        Ok(())
    }

    fn deliver(&mut self, delivery: &Delivery, now: UnixNs) -> Result<(), Failure> {
        let ExportProfilesServiceResponse { partial_success } = match &mut self.grpc {
            Some(client) => client.export(&self.endpoint, &delivery.body)?,
            None => http::export(&self.endpoint, &delivery.body, now)?,
        };
        let Some(partial) = partial_success else { return Ok(()) };
        let (sizes, text) = (&delivery.samples_of_profiles, message(&partial.error_message));
        let profiles = usize::try_from(partial.rejected_profiles).unwrap_or(0).min(sizes.len());
        if profiles > 0 {
            // The reply does not say which they are, so the largest count: those come first.
            let cause = format!("it rejected {profiles} of {} profiles: {text}", sizes.len());
            return Err(Failure::PartlyRefused {
                cause,
                profiles: profiles as u64,
                samples: sizes[..profiles].iter().sum(),
            });
        } else if !text.is_empty() && text != self.last_warning {
            tracing::warn!("{} says: {text}", self.endpoint.name());
            self.last_warning = text;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_url_tells_the_transport_and_gets_its_port_or_path() {
        for (text, expected) in [
            ("grpc://c", Some(("http://c:4317/", true))),
            ("GRPCS://c:443/", Some(("https://c/", true))),
            ("http://c:4317", Some(("http://c:4317/", true))),
            ("https://c/otlp/", Some(("https://c/otlp/v1development/profiles", false))),
            ("http://c/v1development/profiles/", Some(("http://c/v1development/profiles", false))),
            ("http://c/v1/profiles", None),
            ("grpc://ada:secret@c", None),
        ] {
            let found = super::destination(text).ok();
            assert_eq!(
                found.as_ref().map(|(url, is_grpc)| (url.as_str(), *is_grpc)),
                expected,
                "{text}"
            );
        }
    }
}
