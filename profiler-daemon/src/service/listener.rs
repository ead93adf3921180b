//! One of the daemon's sockets.

use super::{
    Address, Error,
    access::{self, Access, Gate},
    connection::{Connection, LocalCaller, Peer, Places},
    spare_descriptor::SpareDescriptor,
};
use rustix::{fs::Mode, process::umask};
use std::{
    fs,
    io::{self, Write},
    net::{SocketAddr, ToSocketAddrs},
    os::unix::{
        fs::{FileTypeExt, PermissionsExt, chown},
        net::UnixStream,
    },
    path::{Path, PathBuf},
    time::Duration,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, UnixListener},
};
use tokio_stream::{Stream, StreamExt, wrappers::UnixListenerStream};
use tonic::{
    service::{InterceptorLayer, Routes},
    transport::{Server, ServerTlsConfig, server::TcpIncoming},
};

const MAX_CALLS_PER_CONNECTION: u32 = 128;
/// The cause is likely to last, and trying again at once would take a whole CPU.
const AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(20);

enum Socket {
    Unix { listener: UnixListener, is_for_labels: bool },
    Tcp(TcpListener, Gate, Option<ServerTlsConfig>),
}

#[derive(Clone)]
pub(super) enum Protocol {
    Grpc(Routes),
    Http(axum::Router),
}

pub struct Listener {
    /// As bound, with the port that was chosen for port 0.
    pub address: Address,
    socket: Socket,
    _file: Option<OwnFile>,
}

/// A socket's or a token's, which is removed when this is dropped.
struct OwnFile(PathBuf);

impl Drop for OwnFile {
    fn drop(&mut self) {
        // The next daemon replaces a file that is left.
        let _ = fs::remove_file(&self.0);
    }
}

impl Listener {
    /// Whether the address may be served with these credentials.
    pub fn check(address: &Address, access: &Access) -> Result<(), Error> {
        let Address::Tcp(host_and_port) = address else { return Ok(()) };
        let checked = resolve(host_and_port, access).map(drop);
        checked.map_err(|cause| Error::Listen { address: address.clone(), cause })
    }

    pub async fn bind(address: &Address, access: &Access) -> Result<Self, Error> {
        let bound = match address {
            Address::Unix(path) => bind_for_the_group(path, access),
            Address::Tcp(host_and_port) => bind_tcp(host_and_port, access).await,
        };
        bound.map_err(|cause| Error::Listen { address: address.clone(), cause })
    }

    /// Any user may connect, in any container that is given its folder.
    pub fn bind_for_labels(path: &Path) -> Result<Self, Error> {
        let bind = || {
            if let Some(folder) =
                path.parent().filter(|folder| !folder.as_os_str().is_empty() && !folder.exists())
            {
                fs::create_dir_all(folder)?;
                fs::set_permissions(folder, fs::Permissions::from_mode(0o755))?;
            }
            let listener = bind_unix(path, true)?;
            fs::set_permissions(path, fs::Permissions::from_mode(0o666)).map(|()| listener)
        };
        bind().map_err(|cause| Error::Listen { address: Address::Unix(path.to_owned()), cause })
    }

    pub(super) async fn serve(self, protocol: Protocol, shutdown: impl Future<Output = ()>) {
        let Self { address, socket, _file } = self;
        let served = match socket {
            Socket::Unix { listener, is_for_labels } => {
                let peer = |socket: &tokio::net::UnixStream| {
                    let caller = socket.peer_cred().ok();
                    let pid = caller.and_then(|caller| caller.pid()).unwrap_or(0) as u32;
                    let uid = caller.map_or(u32::MAX, |caller| caller.uid());
                    Peer::new(Some(LocalCaller { pid, uid, may_only_label: is_for_labels }), true)
                };
                serve(
                    UnixListenerStream::new(listener),
                    peer,
                    Gate::default(),
                    None,
                    protocol,
                    shutdown,
                )
                .await
            }
            Socket::Tcp(listener, gate, tls) => {
                let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
                let incoming = incoming.with_keepalive(Some(Duration::from_secs(60)));
                serve(incoming, |_| Peer::new(None, false), gate, tls, protocol, shutdown).await
            }
        };
        if let Err(error) = served {
            tracing::error!("the server on {address} has stopped: {error}");
        }
    }
}

async fn serve<Socket: AsyncRead + AsyncWrite + Unpin + Send + 'static>(
    incoming: impl Stream<Item = io::Result<Socket>>,
    peer: impl Fn(&Socket) -> Peer,
    gate: Gate,
    tls: Option<ServerTlsConfig>,
    protocol: Protocol,
    shutdown: impl Future<Output = ()>,
) -> Result<(), tonic::transport::Error> {
    let mut places = Places::default();
    let mut spare = SpareDescriptor::new();
    let incoming = incoming.map(move |accepted| spare.admit(accepted)).then(async |admitted| {
        if admitted.is_err() {
            tokio::time::sleep(AFTER_FAILED_ACCEPT).await;
        }
        admitted
    });
    let connections = incoming.filter_map(move |socket| {
        let socket = socket.ok()?;
        let peer = peer(&socket);
        let place = places.take(peer.local)?;
        Some(io::Result::Ok(Connection::new(socket, peer, place)))
    });
    let mut server = Server::builder().max_concurrent_streams(MAX_CALLS_PER_CONNECTION);
    if let Some(tls) = tls {
        server = server.tls_config(tls)?;
    }
    match protocol {
        Protocol::Grpc(routes) => {
            let router = server.layer(InterceptorLayer::new(gate)).add_routes(routes);
            router.serve_with_incoming_shutdown(connections, shutdown).await
        }
        Protocol::Http(routes) => {
            let routes = routes.layer(axum::middleware::from_fn_with_state(gate, Gate::guard_http));
            let router = server.accept_http1(true).add_routes(routes.into());
            router.serve_with_incoming_shutdown(connections, shutdown).await
        }
    }
}

fn give_to_group(path: &Path, access: &Access) -> io::Result<()> {
    chown(path, None, access.group.map(|group| group.as_raw())).map_err(|cause| {
        io::Error::other(format!("the daemon's user must be root, or in socket_group ({cause})"))
    })
}

fn bind_for_the_group(path: &Path, access: &Access) -> io::Result<Listener> {
    let listener = bind_unix(path, false)?;
    give_to_group(path, access)?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o660)).map(|()| listener)
}

/// Only its owner may connect as yet.
fn bind_unix(path: &Path, is_for_labels: bool) -> io::Result<Listener> {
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
    let usual = umask(Mode::from_raw_mode(0o177));
    let listener = UnixListener::bind(path);
    umask(usual);
    let (socket, file) =
        (Socket::Unix { listener: listener?, is_for_labels }, OwnFile(path.to_owned()));
    Ok(Listener { address: Address::Unix(path.to_owned()), socket, _file: Some(file) })
}

fn resolve(host_and_port: &str, access: &Access) -> io::Result<Vec<SocketAddr>> {
    let addresses: Vec<_> = host_and_port.to_socket_addrs()?.collect();
    let is_local = addresses.iter().all(|address| address.ip().is_loopback());
    if is_local || access.tls.is_some() && access.has_credentials() {
        return Ok(addresses);
    }
    Err(io::Error::other(
        "beyond loopback, the config's [access] must have tls_certificate and tls_key, and \
         token_file or client_ca",
    ))
}

async fn bind_tcp(host_and_port: &str, access: &Access) -> io::Result<Listener> {
    let listener = TcpListener::bind(resolve(host_and_port, access)?.as_slice()).await?;
    let (bound, mut tokens) = (listener.local_addr()?, access.tokens.clone());
    let mut file = None;
    if !access.has_credentials() {
        let path = access::own_token_file(&bound);
        let token = format!("{:032x}", u128::from_ne_bytes(crate::key::random()?));
        write_token(&path, &token, access).map_err(|cause| {
            let path = path.display();
            io::Error::other(format!("cannot write a token to {path} ({cause}); set token_file"))
        })?;
        tracing::info!("calls to {bound} need the token in {}", path.display());
        tokens.push(token);
        file = Some(OwnFile(path));
    }
    let socket = Socket::Tcp(listener, Gate(tokens.into()), access.tls.clone());
    Ok(Listener { address: Address::Tcp(bound.to_string()), socket, _file: file })
}

fn write_token(path: &Path, token: &str, access: &Access) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(file, "{token}")?;
    give_to_group(file.path(), access)?;
    file.as_file().set_permissions(fs::Permissions::from_mode(0o640))?;
    file.persist(path)?;
    Ok(())
}
