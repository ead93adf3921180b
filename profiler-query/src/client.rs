//! The connection to a daemon.

use anyhow::{anyhow, bail};
use renderprof_daemon::service::{Address, access};
use renderprof_proto::profiler_service_client::ProfilerServiceClient;
use std::{io, path::PathBuf, time::Duration};
use tonic::{
    Code, Request, Status,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity},
};

/// A host with thousands of processes lists them in one message.
const MAX_REPLY_BYTES: usize = 64 << 20;

pub type Client = ProfilerServiceClient<InterceptedService<Channel, Bearer>>;

/// What a daemon over TCP asks of its clients.
#[derive(Clone, Default)]
pub struct DaemonCredentials {
    pub token_file: Option<PathBuf>,
    /// Turns TLS on.
    pub tls_ca: Option<PathBuf>,
    pub tls_certificate: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Bearer(Option<AsciiMetadataValue>);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(header) = &self.0 {
            request.metadata_mut().insert("authorization", header.clone());
        }
        Ok(request)
    }
}

impl DaemonCredentials {
    /// `timeout` is for connecting, and for the start of each reply.
    pub async fn connect(&self, address: &Address, timeout: Duration) -> anyhow::Result<Client> {
        let connection = tokio::time::timeout(timeout, self.open(address, timeout));
        connection
            .await
            .map_err(|_| anyhow!("cannot reach a daemon at {address} within {timeout:?}"))?
    }

    async fn open(&self, address: &Address, timeout: Duration) -> anyhow::Result<Client> {
        let (endpoint, bearer) = match address {
            Address::Unix(_) => (Endpoint::from_shared(address.to_string())?, Bearer(None)),
            Address::Tcp(host_and_port) => self.over_tcp(host_and_port).await?,
        };
        let channel = endpoint.timeout(timeout).connect().await;
        let channel = channel.map_err(|error| {
            let error = anyhow::Error::from(error);
            let cause = error.root_cause();
            let fix = match cause.downcast_ref::<io::Error>().map(io::Error::kind) {
                Some(io::ErrorKind::PermissionDenied) => {
                    "run as root, or as a member of the socket's group"
                }
                Some(io::ErrorKind::InvalidData) => {
                    "check --tls-ca, and that the daemon has a TLS certificate that is not a CA's"
                }
                _ => "start `renderprof daemon`, or give its address with --server",
            };
            anyhow!("cannot reach a daemon at {address}: {cause}; {fix}")
        })?;
        let client = ProfilerServiceClient::with_interceptor(channel, bearer);
        Ok(client.max_decoding_message_size(MAX_REPLY_BYTES))
    }

    fn endpoint(&self, host_and_port: &str, target: &str) -> anyhow::Result<Endpoint> {
        let Some(authority) = &self.tls_ca else {
            return Ok(Endpoint::from_shared(format!("http://{target}"))?);
        };
        let read = renderprof_daemon::credentials::read_credentials;
        let mut tls =
            ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read(authority)?));
        if let Some((certificate, key)) = self.tls_certificate.as_ref().zip(self.tls_key.as_ref()) {
            tls = tls.identity(Identity::from_pem(read(certificate)?, read(key)?));
        }
        let host = host_and_port.rsplit_once(':').map_or("", |(host, _)| host);
        let tls = tls.domain_name(host.trim_matches(['[', ']']));
        let endpoint = Endpoint::from_shared(format!("https://{target}"))?.tls_config(tls);
        endpoint.map_err(|cause| anyhow::Error::from(cause).context("cannot use the files for TLS"))
    }

    async fn over_tcp(&self, host_and_port: &str) -> anyhow::Result<(Endpoint, Bearer)> {
        // A name that does not resolve is reported on connecting.
        let addresses: Vec<_> =
            tokio::net::lookup_host(host_and_port).await.into_iter().flatten().collect();
        let is_local = addresses.iter().all(|address| address.ip().is_loopback());
        if !is_local && self.tls_ca.is_none() {
            bail!("beyond loopback a daemon speaks only TLS: give --tls-ca");
        }
        // Another user may listen on a name's other addresses, and must not get the daemon's token.
        let own = addresses.iter().find(|address| access::own_token_file(address).exists());
        let target = own.map_or_else(|| host_and_port.to_owned(), ToString::to_string);
        let endpoint = self.endpoint(host_and_port, &target)?;
        let Some(file) = self.token_file.clone().or(own.map(access::own_token_file)) else {
            return Ok((endpoint, Bearer(None)));
        };
        let mut header: AsciiMetadataValue =
            format!("Bearer {}", access::read_tokens(&file)?.remove(0)).parse()?;
        header.set_sensitive(true);
        Ok((endpoint, Bearer(Some(header))))
    }
}

pub fn too_slow() -> anyhow::Error {
    anyhow!("the daemon has not answered in time")
}

pub fn call_failed(status: Status) -> anyhow::Error {
    let (message, code) = (status.message(), status.code());
    match (code, std::error::Error::source(&status)) {
        (Code::Unauthenticated, _) => {
            anyhow!("the daemon refuses the call: {message}; give its token with --token-file")
        }
        (Code::Unimplemented, _) => anyhow!("the daemon lacks this call: upgrade and restart it"),
        // That is how tonic tells of its own timeout.
        (Code::Cancelled, Some(_)) if message.contains("Timeout") => too_slow(),
        (_, None) => anyhow!("{message} ({code:?})"),
        (_, Some(_)) => anyhow!(
            "the connection to the daemon broke ({}): it may have stopped, or over TCP it may need \
             --tls-ca or --tls-certificate",
            anyhow::Error::from(status.clone()).root_cause()
        ),
    }
}
