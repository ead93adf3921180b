//! The gRPC service, and the loop that feeds it.

mod address;
mod calls;
mod hub;
mod listener;
mod recent;
pub mod wire;

pub use address::Address;
pub use listener::Listener;

use crate::profiler::{self, Profiler};
use hub::Hub;
use renderprof_proto::profiler_service_server::ProfilerServiceServer;
use std::{io, pin::pin, sync::Arc, time::Duration};
use tokio::sync::oneshot;
use tonic::transport::Server;

const MAX_REQUEST_BYTES: usize = 256 << 10;
/// How long clients get to read the last messages.
const FAREWELL: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: Address, cause: io::Error },
    #[error(transparent)]
    Profiler(#[from] profiler::Error),
    #[error("cannot set up reflection: {0}")]
    Reflection(#[from] tonic_reflection::server::Error),
}

/// Serves until `shutdown` completes and all that was sampled has been sent.
pub async fn serve(
    listener: Listener,
    mut profiler: Profiler,
    frequency: u32,
    shutdown: impl Future<Output = ()>,
) -> Result<(), Error> {
    let hub = Arc::new(Hub::new(frequency));
    let (health, health_service) = tonic_health::server::health_reporter();
    health.set_serving::<ProfilerServiceServer<calls::Calls>>().await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(renderprof_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let router = Server::builder()
        .add_service(
            ProfilerServiceServer::new(calls::Calls(Arc::clone(&hub)))
                .max_decoding_message_size(MAX_REQUEST_BYTES),
        )
        .add_service(health_service)
        .add_service(reflection().build_v1()?)
        // Python's and older tools' clients know only this one.
        .add_service(reflection().build_v1alpha()?);
    let (stop_server, server_stopped) = oneshot::channel::<()>();
    let server = tokio::spawn(listener.serve(router, async { _ = server_stopped.await }));

    let (mut shutdown, mut stopping) = (pin!(shutdown), false);
    loop {
        tokio::select! {
            () = &mut shutdown, if !stopping => {
                stopping = true;
                profiler.stop();
            }
            update = profiler.next() => {
                let update = update?;
                let is_last = update.is_last;
                hub.publish(update);
                if is_last {
                    break;
                }
            }
        }
    }
    hub.end_streams();
    drop(stop_server);
    // A client that never reads is not waited for.
    let _ = tokio::time::timeout(FAREWELL, server).await;
    Ok(())
}
