//! The daemon's socket.

use super::{Address, Error};
use rustix::{fs::Mode, process::umask};
use std::{
    fs, io,
    os::unix::{fs::FileTypeExt, net::UnixStream},
    path::{Path, PathBuf},
};
use tokio::net::{TcpListener, UnixListener};
use tokio_stream::wrappers::UnixListenerStream;
use tonic::transport::server::{Router, TcpIncoming};

pub enum Listener {
    Unix(UnixListener, SocketFile),
    Tcp(TcpListener),
}

/// Removes the socket's file when dropped.
pub struct SocketFile(PathBuf);

impl Drop for SocketFile {
    fn drop(&mut self) {
        // The next daemon removes a file that is left.
        let _ = fs::remove_file(&self.0);
    }
}

impl Listener {
    /// Also returns the address as bound, with the port that was chosen for port 0.
    pub async fn bind(address: &Address) -> Result<(Self, Address), Error> {
        let bound = match address {
            Address::Unix(path) => bind_unix(path).map(|listener| (listener, address.clone())),
            Address::Tcp(host_and_port) => bind_tcp(host_and_port).await,
        };
        bound.map_err(|cause| Error::Listen { address: address.clone(), cause })
    }

    pub(super) async fn serve(self, router: Router, shutdown: impl Future<Output = ()>) {
        let served = match self {
            Self::Unix(listener, _file) => {
                router
                    .serve_with_incoming_shutdown(UnixListenerStream::new(listener), shutdown)
                    .await
            }
            Self::Tcp(listener) => {
                let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
                router.serve_with_incoming_shutdown(incoming, shutdown).await
            }
        };
        if let Err(error) = served {
            tracing::error!("the gRPC server has stopped: {error}");
        }
    }
}

fn bind_unix(path: &Path) -> io::Result<Listener> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    if let Ok(existing) = fs::symlink_metadata(path) {
        if !existing.file_type().is_socket() {
            return Err(io::Error::other("something that is not a socket is in the way"));
        }
        match UnixStream::connect(path) {
            Ok(_) => return Err(io::Error::other("another daemon is listening there")),
            Err(cause) if cause.kind() == io::ErrorKind::ConnectionRefused => {
                fs::remove_file(path)?
            }
            Err(cause) => return Err(cause),
        }
    }
    // For the owner and its group only, from the first moment.
    let usual = umask(Mode::from_raw_mode(0o117));
    let listener = UnixListener::bind(path);
    umask(usual);
    Ok(Listener::Unix(listener?, SocketFile(path.to_owned())))
}

async fn bind_tcp(host_and_port: &str) -> io::Result<(Listener, Address)> {
    let addresses: Vec<_> = tokio::net::lookup_host(host_and_port).await?.collect();
    if !addresses.iter().all(|address| address.ip().is_loopback()) {
        return Err(io::Error::other(
            "TCP has no authentication, so it is served on loopback only",
        ));
    }
    let listener = TcpListener::bind(addresses.as_slice()).await?;
    tracing::warn!("TCP has no authentication: every user of this host can read the profiles");
    let bound = Address::Tcp(listener.local_addr()?.to_string());
    Ok((Listener::Tcp(listener), bound))
}
