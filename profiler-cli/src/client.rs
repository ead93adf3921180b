//! The connection to a daemon.

use anyhow::anyhow;
use renderprof_core::analysis::Selection;
use renderprof_daemon::service::Address;
use renderprof_proto::{Selector, profiler_service_client::ProfilerServiceClient};
use std::{io, time::Duration};
use tonic::transport::{Channel, Endpoint};

/// For connecting, and for the start of each reply.
const TIMEOUT: Duration = Duration::from_secs(15);

pub async fn connect(address: &Address) -> anyhow::Result<ProfilerServiceClient<Channel>> {
    let uri = match address {
        Address::Unix(_) => address.to_string(),
        Address::Tcp(host_and_port) => format!("http://{host_and_port}"),
    };
    let connected = async {
        Endpoint::from_shared(uri)?.connect_timeout(TIMEOUT).timeout(TIMEOUT).connect().await
    };
    connected.await.map(ProfilerServiceClient::new).map_err(|error| {
        let error = anyhow::Error::from(error);
        let cause = error.root_cause();
        let fix = match cause.downcast_ref::<io::Error>().map(io::Error::kind) {
            Some(io::ErrorKind::PermissionDenied) => {
                "run as root, or as a member of the socket's group"
            }
            _ => "start `renderprof daemon`, or give its address with --server",
        };
        anyhow!("cannot reach a daemon at {address}: {cause}; {fix}")
    })
}

pub fn call_failed(status: tonic::Status) -> anyhow::Error {
    anyhow!("the call to the daemon failed: {} ({:?})", status.message(), status.code())
}

pub fn selector(selection: &Selection) -> Option<Selector> {
    Some(Selector {
        pids: selection.pids.clone(),
        pages: selection.pages.clone(),
        labels: selection.labels.iter().cloned().collect(),
    })
}
