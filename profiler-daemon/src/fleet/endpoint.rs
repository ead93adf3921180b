//! An engine's HTTP interface, with its credentials.

use crate::credentials::read_credentials;
use base64::{Engine, prelude::BASE64_STANDARD};
use renderprof_core::text::printable;
use std::{
    io::{self, Read},
    path::{Path, PathBuf},
    time::Duration,
};
use ureq::{
    Agent, Body, BodyReader,
    http::{HeaderName, HeaderValue, Response, header::AUTHORIZATION},
    tls::{RootCerts, TlsConfig},
};
use url::Url;

const TIME_TO_CONNECT: Duration = Duration::from_secs(10);
/// A server may first have to unpack it.
const TIME_TO_FIND_A_FILE: Duration = Duration::from_secs(90);
const TIME_TO_SEND_A_FILE: Duration = Duration::from_mins(30);
const MAX_REDIRECTS: u32 = 5;
const MAX_MESSAGE_BYTES: u64 = 400;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The same request may yet succeed.
    #[error("{0}")]
    Passing(String),
    /// The fault is in the request itself.
    #[error("{0}")]
    Refused(String),
    /// The same request may succeed after this pause.
    #[error("{cause}")]
    Throttled { cause: String, pause: Duration },
    /// The engine has taken all but so many profiles, which have at most so many samples.
    #[error("{cause}")]
    PartlyRefused { cause: String, profiles: u64, samples: u64 },
}

impl From<io::Error> for Failure {
    fn from(cause: io::Error) -> Self {
        Self::Passing(format!("its answer can't be read: {cause}"))
    }
}

#[derive(Default)]
pub struct Credentials {
    pub user: Option<String>,
    pub password_file: Option<PathBuf>,
    pub token_file: Option<PathBuf>,
}

fn read_secret(path: &Path) -> io::Result<String> {
    let text = read_credentials(path)?;
    match Vec::from_iter(text.split(['\r', '\n']).filter(|line| !line.trim().is_empty()))[..] {
        [secret] => Ok(secret.to_owned()),
        _ => Err(io::Error::other(format!(
            "{} must hold one line: the secret alone",
            path.display()
        ))),
    }
}

impl Credentials {
    fn header(&self) -> io::Result<Option<HeaderValue>> {
        let text = match (&self.user, &self.password_file, &self.token_file) {
            (None, None, None) => return Ok(None),
            (None, None, Some(file)) => format!("Bearer {}", read_secret(file)?.trim()),
            (Some(user), file, None) => {
                let password = file.as_deref().map(read_secret).transpose()?.unwrap_or_default();
                format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
            }
            (None, _, None) => return Err(io::Error::other("a password needs a user")),
            _ => return Err(io::Error::other("give either a user or a token")),
        };
        let mut header = HeaderValue::try_from(text)
            .map_err(|_| io::Error::other("the token has a character that HTTP does not allow"))?;
        header.set_sensitive(true);
        Ok(Some(header))
    }
}

/// As much of a reply as a message has room for.
pub fn start_of_text(reply: impl Read) -> io::Result<String> {
    let mut start = Vec::new();
    reply.take(MAX_MESSAGE_BYTES).read_to_end(&mut start)?;
    Ok(printable(String::from_utf8_lossy(&start).trim()).into_owned())
}

/// The error never repeats the text, which may hold a password.
pub fn parse_url(text: &str) -> io::Result<Url> {
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let url =
        url.ok_or_else(|| io::Error::other("a URL is http://HOST:PORT or https://HOST:PORT"))?;
    let is_secret =
        |key: &str| ["user", "password"].iter().any(|name| key.eq_ignore_ascii_case(name));
    if !url.username().is_empty()
        || url.password().is_some()
        || url.query_pairs().any(|(key, _)| is_secret(&key))
    {
        return Err(io::Error::other(
            "a URL must hold no credentials, as other users can read command lines: give the user \
             apart, and the password in a file",
        ));
    }
    Ok(url)
}

#[derive(Clone)]
pub struct Endpoint {
    pub url: Url,
    pub headers: Vec<(HeaderName, HeaderValue)>,
    agent: Agent,
}

impl Endpoint {
    pub fn new(url: Url, credentials: &Credentials) -> io::Result<Self> {
        #[allow(deprecated, reason = "gRPC uses ring too; it only lacks post-quantum key exchange")]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(provider.into());
        let config = Agent::config_builder()
            .user_agent(concat!("renderprof/", env!("CARGO_PKG_VERSION")))
            .tls_config(tls.build())
            .timeout_connect(Some(TIME_TO_CONNECT))
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None)
            // ClickHouse closes an idle connection after 3 s, unless it is set up otherwise.
            .max_idle_age(Duration::from_secs(2));
        let headers = Vec::from_iter(credentials.header()?.map(|value| (AUTHORIZATION, value)));
        Ok(Self { url, headers, agent: config.build().into() })
    }

    pub fn add_header(&mut self, name: &str, value: &str) -> io::Result<()> {
        let header = name.try_into().ok().zip(value.try_into().ok());
        let unfit = || {
            io::Error::other(format!(
                "the header {name:?} has a character that HTTP does not allow"
            ))
        };
        self.headers.push(header.ok_or_else(unfit)?);
        Ok(())
    }

    /// For messages.
    pub fn name(&self) -> &str {
        &self.url[..url::Position::AfterPath]
    }

    /// A file below its URL, with the length that is promised. `None` if the server has none.
    pub fn get(
        &self,
        path: &[&str],
    ) -> Result<Option<(BodyReader<'static>, Option<u64>)>, Failure> {
        let mut url = self.url.clone();
        _ = url.path_segments_mut().map(|mut own| _ = own.pop_if_empty().extend(path));
        let request = self.agent.get(url.as_str()).config().max_redirects(MAX_REDIRECTS);
        let request = request.timeout_recv_response(Some(TIME_TO_FIND_A_FILE));
        let sent = request.timeout_recv_body(Some(TIME_TO_SEND_A_FILE)).build().call();
        let response = sent.map_err(|cause| Failure::Passing(cause.to_string()))?;
        match response.status() {
            status if status.is_success() => {
                let length = response.body().content_length();
                Ok(Some((response.into_body().into_reader(), length)))
            }
            // A bucket of S3 says 403 of a file that it lacks.
            status if [400, 403, 404].contains(&status.as_u16()) => Ok(None),
            status => Err(Failure::Refused(format!("HTTP {status}"))),
        }
    }

    /// Posts the body. `parameters` join those of the URL.
    pub fn send(
        &self,
        parameters: &[(&str, &str)],
        headers: &[(&str, &str)],
        body: &[u8],
        timeout: Duration,
    ) -> Result<Response<Body>, Failure> {
        let request = self.agent.post(self.url.as_str()).query_pairs(parameters.iter().copied());
        let request =
            self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let sent = request.config().timeout_global(Some(timeout)).build().send(body);
        sent.map_err(|cause| Failure::Passing(cause.to_string()))
    }

    /// Like [`Self::send`], for an engine that may yet take any request but a malformed one.
    pub fn post(
        &self,
        parameters: &[(&str, &str)],
        headers: &[(&str, &str)],
        body: &[u8],
        timeout: Duration,
    ) -> Result<BodyReader<'static>, Failure> {
        let response = self.send(parameters, headers, body, timeout)?;
        // ClickHouse may have sent its status before the query failed.
        let exception = response.headers().get("x-clickhouse-exception-code");
        let exception =
            exception.filter(|code| *code != "0").map(|code| format!(", code {code:?}"));
        let (status, reader) = (response.status(), response.into_body().into_reader());
        if status.is_success() && exception.is_none() {
            return Ok(reader);
        }
        // The status alone still tells the cause.
        let text = start_of_text(reader).unwrap_or_default();
        let message = format!("HTTP {status}{}: {text}", exception.unwrap_or_default());
        Err(match status.as_u16() {
            // So Go and nginx answer plain HTTP at a port for TLS, where the fault is in the URL.
            400 if message.contains("HTTPS") => Failure::Passing(message),
            400 | 413 | 422 => Failure::Refused(message),
            _ => Failure::Passing(message),
        })
    }
}
