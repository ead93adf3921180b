//! The gRPC and HTTP services, and the loop that feeds them and history.

pub mod access;
mod address;
mod calls;
mod connection;
mod coverage;
mod error;
mod history_query;
mod http;
mod http_reply;
mod hub;
mod label_socket;
mod labelling;
mod listener;
mod metrics;
mod profiles;
mod pull;
mod query_budget;
mod spare_descriptor;
mod streams;

pub use address::Address;
pub use error::Error;
pub use hub::LONGEST_USUAL_LAG;
pub use label_socket::USUAL_LABEL_SOCKET;
pub use listener::Listener;

use crate::{
    budget::Budget,
    fleet::{Destination, ExportedLabels},
    history::{History, HistoryWriter},
    process::SharedHost,
    profiler,
    seconds::Seconds,
    supervisor,
};
use calls::Calls;
use hub::Hub;
use listener::Protocol;
use metrics::Metrics;
use renderprof_proto::profiler_service_server::ProfilerServiceServer;
use std::{io, pin::pin, sync::Arc, time::Duration};
use streams::Streams;
use tokio::{sync::watch, task::JoinSet};
use tonic::service::Routes;

const MAX_REQUEST_BYTES: usize = 256 << 10;
/// How long clients get to read the last messages, and engines to take the last batch.
const FAREWELL: Duration = Duration::from_secs(2);

async fn routes(hub: Arc<Hub>) -> Result<Routes, Error> {
    let (health, health_service) = tonic_health::server::health_reporter();
    health.set_serving::<ProfilerServiceServer<Calls>>().await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(renderprof_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let streams = Streams::new(Arc::clone(&hub.queries));
    let calls = ProfilerServiceServer::new(Calls { hub, streams });
    Ok(Routes::new(calls.max_decoding_message_size(MAX_REQUEST_BYTES))
        .add_service(health_service)
        .add_service(reflection().build_v1()?)
        // Python's and older tools' clients know only this one.
        .add_service(reflection().build_v1alpha()?))
}

/// Where samples go, besides history.
pub struct Outlets {
    pub grpc: Vec<Listener>,
    pub http: Vec<Listener>,
    pub label_socket: Option<Listener>,
    pub labels: ExportedLabels,
    pub destinations: Vec<Destination>,
}

/// Serves until `shutdown` completes and all that was sampled has been stored and sent.
pub async fn serve(
    Outlets { grpc, http, label_socket, labels, destinations }: Outlets,
    mut seconds: Seconds,
    host: SharedHost,
    history: Arc<History>,
    budget: Budget,
    shutdown: impl Future<Output = ()>,
) -> Result<(), Error> {
    let pushers =
        destinations.into_iter().map(|destination| destination.start(Arc::clone(&history)));
    let pushers = pushers.collect::<io::Result<_>>().map_err(profiler::Error::Thread)?;
    let writer = HistoryWriter::start(Arc::clone(&history), seconds.started)
        .map_err(profiler::Error::Thread)?;
    let metrics = (!http.is_empty()).then(|| Metrics::new(labels));
    let hub = Arc::new(Hub::new(history, writer, &seconds, host, budget, pushers, metrics));
    let routes = routes(Arc::clone(&hub)).await?;
    let protocols = [
        (grpc, Protocol::Grpc(routes.clone())),
        (Vec::from_iter(label_socket), Protocol::Grpc(label_socket::for_labels_alone(routes))),
        (http, Protocol::Http(http::routes(Arc::clone(&hub)))),
    ];
    let (stop_servers, mut servers) = (watch::Sender::new(()), JoinSet::new());
    for (listeners, protocol) in protocols {
        for listener in listeners {
            let mut stopped = stop_servers.subscribe();
            servers.spawn(
                listener.serve(protocol.clone(), async move { _ = stopped.changed().await }),
            );
        }
    }
    supervisor::ready();

    let (mut shutdown, mut stopping) = (pin!(shutdown), false);
    let outcome = loop {
        tokio::select! {
            () = &mut shutdown, if !stopping => {
                stopping = true;
                supervisor::stopping();
                seconds.controls.stop();
            }
            update = seconds.next() => match update {
                Ok(update) => {
                    let is_last = update.is_last;
                    hub.publish(update);
                    supervisor::alive();
                    if is_last {
                        break Ok(());
                    }
                }
                Err(error) => break Err(profiler::Error::from(error).into()),
            }
        }
    };
    hub.end_streams();
    hub.writer.close().await;
    drop(stop_servers);
    hub.pushers.iter().for_each(|pusher| _ = servers.spawn(pusher.finish()));
    // A client that never reads is not waited for, nor an engine: the next run sends it the rest.
    let _ = tokio::time::timeout(FAREWELL, servers.join_all()).await;
    outcome
}
