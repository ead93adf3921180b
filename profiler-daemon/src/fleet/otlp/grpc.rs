//! OTLP over gRPC.

use super::{MAX_REPLY_BYTES, TIMEOUT, message};
use crate::fleet::{Endpoint, Failure};
use opentelemetry_proto::tonic::collector::profiles::v1development::ExportProfilesServiceResponse;
use prost::{Message, bytes::BufMut};
use std::{error::Error, iter};
use tokio::runtime::{self, Runtime};
use tonic::{
    Code, Request, Status,
    client::Grpc,
    codec::{Codec, CompressionEncoding, DecodeBuf, Decoder, EncodeBuf, Encoder},
    codegen::http::{HeaderMap, uri::PathAndQuery},
    metadata::MetadataMap,
    transport::{self, ClientTlsConfig},
};
use tonic_types::StatusExt;

const METHOD: &str = "/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export";

/// Sends a request that is encoded already, since one may be sent many times.
struct Export;

impl Codec for Export {
    type Encode = Vec<u8>;
    type Decode = ExportProfilesServiceResponse;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Export {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, request: Vec<u8>, output: &mut EncodeBuf<'_>) -> Result<(), Status> {
        output.put_slice(&request);
        Ok(())
    }
}

impl Decoder for Export {
    type Item = ExportProfilesServiceResponse;
    type Error = Status;

    fn decode(&mut self, input: &mut DecodeBuf<'_>) -> Result<Option<Self::Item>, Status> {
        Message::decode(input).map(Some).map_err(|cause| Status::internal(cause.to_string()))
    }
}

/// It connects for each request. Nothing runs between two, so a connection would miss its server's pings.
#[derive(Default)]
pub struct Client {
    /// Made on first use, by the thread that pushes.
    runtime: Option<Runtime>,
    server: Option<transport::Endpoint>,
}

impl Client {
    pub fn export(
        &mut self,
        endpoint: &Endpoint,
        body: &[u8],
    ) -> Result<ExportProfilesServiceResponse, Failure> {
        let runtime = match &mut self.runtime {
            Some(runtime) => runtime,
            none => none
                .insert(runtime::Builder::new_current_thread().enable_io().enable_time().build()?),
        };
        let server = match &mut self.server {
            Some(server) => server,
            none => none.insert(server_at(endpoint).map_err(unreachable)?),
        };
        let mut request = Request::new(body.to_vec());
        *request.metadata_mut() =
            MetadataMap::from_headers(HeaderMap::from_iter(endpoint.headers.clone()));
        request.set_timeout(TIMEOUT);
        let call = async {
            let client = Grpc::new(server.connect().await.map_err(unreachable)?);
            let mut client = client
                .send_compressed(CompressionEncoding::Gzip)
                .max_decoding_message_size(MAX_REPLY_BYTES);
            client.ready().await.map_err(unreachable)?;
            let reply = client.unary(request, PathAndQuery::from_static(METHOD), Export).await;
            reply.map(tonic::Response::into_inner).map_err(failure)
        };
        let outcome = runtime.block_on(async { tokio::time::timeout(TIMEOUT, call).await });
        outcome.unwrap_or_else(|_| {
            Err(Failure::Passing(format!("it has not answered within {TIMEOUT:?}")))
        })
    }
}

fn server_at(Endpoint { url, .. }: &Endpoint) -> Result<transport::Endpoint, transport::Error> {
    let server = transport::Endpoint::from_shared(url.to_string())?;
    let server = server.user_agent(concat!("renderprof/", env!("CARGO_PKG_VERSION")))?;
    match url.scheme() {
        "https" => server.tls_config(ClientTlsConfig::new().with_native_roots()),
        _ => Ok(server),
    }
}

fn unreachable(error: impl Error + 'static) -> Failure {
    let root = iter::successors(Some(&error as &dyn Error), |error| (*error).source()).last();
    Failure::Passing(message(&root.unwrap_or(&error).to_string()))
}

fn failure(status: Status) -> Failure {
    // Only a status that tonic has made of a broken connection has a source.
    if status.source().is_some() {
        return unreachable(status);
    }
    let cause = format!("gRPC {:?}: {}", status.code(), message(status.message()));
    let pause = status.get_details_retry_info().map(|info| info.retry_delay.unwrap_or_default());
    let may_pass = matches!(
        status.code(),
        Code::Cancelled
            | Code::DeadlineExceeded
            | Code::Aborted
            | Code::OutOfRange
            | Code::Unavailable
            | Code::DataLoss
    );
    match pause {
        Some(pause) if may_pass || status.code() == Code::ResourceExhausted => {
            Failure::Throttled { cause, pause }
        }
        _ if may_pass => Failure::Passing(cause),
        _ => Failure::Refused(cause),
    }
}
