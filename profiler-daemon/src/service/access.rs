//! Who may call over TCP, which profiled pages and every local user can reach.

use super::connection::Peer;
use crate::credentials::{about, read_credentials};
use axum::{
    extract::{self, State},
    http::{StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use rustix::fs::Gid;
use serde::Deserialize;
use std::{
    fs, io,
    net::SocketAddr,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};
use subtle::ConstantTimeEq;
use tonic::{
    Extensions, Request, Status,
    service::Interceptor,
    transport::{Certificate, Identity, Server, ServerTlsConfig},
};

const MIN_TOKEN_BYTES: usize = 16;

/// The field names are keys of the config file.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AccessFiles {
    pub token_file: Option<PathBuf>,
    pub tls_certificate: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    pub client_ca: Option<PathBuf>,
}

#[derive(Clone, Default)]
pub struct Access {
    /// It may use the unix socket, and read a token that the daemon makes.
    pub group: Option<Gid>,
    pub(super) tokens: Vec<String>,
    pub(super) tls: Option<ServerTlsConfig>,
    pub(super) checks_certificates: bool,
}

/// One to a line. There is at least one.
pub fn read_tokens(path: &Path) -> io::Result<Vec<String>> {
    let text = read_credentials(path)?;
    let lines = text.split(['\r', '\n']).map(str::trim);
    let tokens: Vec<_> = lines.filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    let is_sound = |token: &&str| {
        token.len() >= MIN_TOKEN_BYTES && token.bytes().all(|byte| byte.is_ascii_graphic())
    };
    if tokens.is_empty() || !tokens.iter().all(is_sound) {
        let rule = format!(
            "it must hold a token of at least {MIN_TOKEN_BYTES} ASCII characters with no spaces, \
             as `openssl rand -hex 16` makes"
        );
        return Err(about(path, rule));
    }
    Ok(tokens.into_iter().map(str::to_owned).collect())
}

/// Where a daemon that was given no credentials puts the token that it makes for an address.
pub fn own_token_file(address: &SocketAddr) -> PathBuf {
    format!("/run/renderprof/token-{address}").into()
}

impl Access {
    pub fn read(files: &AccessFiles, group: Option<Gid>) -> io::Result<Self> {
        let is_public = |path: &&PathBuf| {
            fs::metadata(path).is_ok_and(|file| file.permissions().mode() & 0o006 != 0)
        };
        if let Some(path) = files.token_file.iter().chain(&files.tls_key).find(is_public) {
            tracing::warn!("every user of this host can read {}: chmod o-rw it", path.display());
        }
        let tokens = files.token_file.as_deref().map(read_tokens).transpose()?.unwrap_or_default();
        let tls = match (&files.tls_certificate, &files.tls_key, &files.client_ca) {
            (None, None, None) => None,
            (Some(certificate), Some(key), client_ca) => {
                let identity =
                    Identity::from_pem(read_credentials(certificate)?, read_credentials(key)?);
                let mut tls = ServerTlsConfig::new().identity(identity);
                let check = |tls: &ServerTlsConfig, path: &Path, what: &str| {
                    Server::builder().tls_config(tls.clone()).map(drop).map_err(|cause| {
                        let cause = std::error::Error::source(&cause).unwrap_or(&cause);
                        about(path, format!("it must be {what} ({cause})"))
                    })
                };
                check(&tls, certificate, &format!("in PEM, with its key in {}", key.display()))?;
                if let Some(path) = client_ca {
                    tls = tls.client_ca_root(Certificate::from_pem(read_credentials(path)?));
                    check(&tls, path, "a certificate in PEM")?;
                }
                Some(tls)
            }
            _ => return Err(io::Error::other("TLS needs both tls_certificate and tls_key")),
        };
        Ok(Self { group, tokens, tls, checks_certificates: files.client_ca.is_some() })
    }

    pub(super) fn has_credentials(&self) -> bool {
        !self.tokens.is_empty() || self.checks_certificates
    }
}

/// With no tokens it lets every call pass: the socket's mode, or TLS, has done the checking.
#[derive(Clone, Default)]
pub(super) struct Gate(pub Arc<[String]>);

/// `Bearer TOKEN`, or the password of `Basic`, which is all that `go tool pprof` can send.
fn token_in(header: &str) -> Option<Vec<u8>> {
    let (scheme, value) = header.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        return Some(value.trim().into());
    }
    let pair = BASE64_STANDARD
        .decode(value.trim())
        .ok()
        .filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    Some(pair.splitn(2, |byte| *byte == b':').nth(1)?.into())
}

impl Gate {
    fn admit(&self, header: Option<&str>, request: &Extensions) -> Result<(), &'static str> {
        let given = header.and_then(token_in).unwrap_or_default();
        let is_given = |token: &String| given.ct_eq(token.as_bytes()).into();
        if !self.0.is_empty() && !self.0.iter().any(is_given) {
            return Err(match header {
                Some(_) => "the token is wrong",
                None => "a call over TCP needs the header `authorization: Bearer TOKEN`",
            });
        }
        Peer::of(request).into_iter().for_each(Peer::trust);
        Ok(())
    }

    pub async fn guard_http(
        State(gate): State<Self>,
        request: extract::Request,
        next: Next,
    ) -> Response {
        let header =
            request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        match gate.admit(header, request.extensions()) {
            Ok(()) => next.run(request).await,
            Err(cause) => (
                StatusCode::UNAUTHORIZED,
                [(header::WWW_AUTHENTICATE, "Bearer")],
                format!("{cause}\n"),
            )
                .into_response(),
        }
    }
}

impl Interceptor for Gate {
    fn call(&mut self, request: Request<()>) -> Result<Request<()>, Status> {
        let header = request.metadata().get("authorization").and_then(|value| value.to_str().ok());
        self.admit(header, request.extensions()).map_err(Status::unauthenticated)?;
        Ok(request)
    }
}
