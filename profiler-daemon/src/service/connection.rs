//! A client's connection, which holds one of a limited number of places.

use std::{
    io,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll},
    time::Duration,
};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    sync::OwnedSemaphorePermit,
    time::Sleep,
};
use tonic::{
    Extensions,
    transport::server::{Connected, TlsConnectInfo},
};

/// A stranger's connection is closed after this, so that its place comes free.
const TIME_TO_AUTHENTICATE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Peer {
    /// On a unix socket.
    pub pid: Option<u32>,
    is_trusted: Arc<AtomicBool>,
}

impl Peer {
    pub fn new(pid: Option<u32>, is_trusted: bool) -> Self {
        Self { pid, is_trusted: Arc::new(is_trusted.into()) }
    }

    pub fn of(request: &Extensions) -> Option<&Self> {
        let under_tls = request.get::<TlsConnectInfo<Self>>();
        request.get().or(under_tls.map(TlsConnectInfo::get_ref))
    }

    pub fn trust(&self) {
        self.is_trusted.store(true, Relaxed);
    }
}

pub struct Connection<Socket> {
    socket: Socket,
    peer: Peer,
    deadline: Pin<Box<Sleep>>,
    _place: OwnedSemaphorePermit,
}

impl<Socket: Unpin> Connection<Socket> {
    pub fn new(socket: Socket, peer: Peer, place: OwnedSemaphorePermit) -> Self {
        let deadline = Box::pin(tokio::time::sleep(TIME_TO_AUTHENTICATE));
        Self { socket, peer, deadline, _place: place }
    }

    fn socket(self: Pin<&mut Self>, context: &mut Context<'_>) -> io::Result<Pin<&mut Socket>> {
        let Self { socket, peer, deadline, .. } = self.get_mut();
        match peer.is_trusted.load(Relaxed) || deadline.as_mut().poll(context).is_pending() {
            true => Ok(Pin::new(socket)),
            false => Err(io::ErrorKind::TimedOut.into()),
        }
    }
}

impl<Socket> Connected for Connection<Socket> {
    type ConnectInfo = Peer;

    fn connect_info(&self) -> Peer {
        self.peer.clone()
    }
}

impl<Socket: AsyncRead + Unpin> AsyncRead for Connection<Socket> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.socket(context)?.poll_read(context, buffer)
    }
}

impl<Socket: AsyncWrite + Unpin> AsyncWrite for Connection<Socket> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.socket(context)?.poll_write(context, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.socket(context)?.poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.socket(context)?.poll_shutdown(context)
    }
}
