//! A client's connection, which holds one of a limited number of places.

use std::{
    io,
    pin::Pin,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll},
    time::Duration,
};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    sync::Notify,
};
use tonic::{
    Extensions,
    transport::server::{Connected, TlsConnectInfo},
};

/// For each socket. One more is closed at once.
const MAX_CONNECTIONS: usize = 256;
/// Anyone may call the socket for labels, so no user may take all of its places.
const MAX_CONNECTIONS_OF_A_LABELLER: usize = MAX_CONNECTIONS / 2;
/// A stranger's connection is closed after this, so that its place comes free.
const TIME_TO_AUTHENTICATE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct LocalCaller {
    pub pid: u32,
    pub uid: u32,
    /// It has called the socket for labels, which anyone may.
    pub may_only_label: bool,
}

#[derive(Clone)]
pub struct Peer {
    /// On a unix socket.
    pub local: Option<LocalCaller>,
    is_trusted: Arc<AtomicBool>,
    is_unwanted: Arc<Notify>,
}

impl Peer {
    pub fn new(local: Option<LocalCaller>, is_trusted: bool) -> Self {
        Self { local, is_trusted: Arc::new(is_trusted.into()), is_unwanted: Arc::default() }
    }

    pub fn of(request: &Extensions) -> Option<&Self> {
        let under_tls = request.get::<TlsConnectInfo<Self>>();
        request.get().or(under_tls.map(TlsConnectInfo::get_ref))
    }

    /// Ends all of its calls.
    pub fn disconnect(&self) {
        self.is_unwanted.notify_one();
    }

    pub fn trust(&self) {
        self.is_trusted.store(true, Relaxed);
    }
}

/// It comes free when this is dropped.
pub type Place = Arc<()>;

/// Those of one socket that are taken, each with its user if that may only label.
#[derive(Default)]
pub struct Places(Vec<(Weak<()>, Option<u32>)>);

impl Places {
    pub fn take(&mut self, caller: Option<LocalCaller>) -> Option<Place> {
        self.0.retain(|(place, _)| place.strong_count() > 0);
        let labeller = caller.filter(|caller| caller.may_only_label).map(|caller| caller.uid);
        let its_own = self.0.iter().filter(|(_, user)| user.is_some() && *user == labeller).count();
        let has_room = self.0.len() < MAX_CONNECTIONS && its_own < MAX_CONNECTIONS_OF_A_LABELLER;
        has_room
            .then(Place::default)
            .inspect(|place| self.0.push((Arc::downgrade(place), labeller)))
    }
}

pub struct Connection<Socket> {
    socket: Socket,
    peer: Peer,
    /// It completes when the connection is to be closed, and is `None` from then on.
    end: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
    _place: Place,
}

impl<Socket: Unpin> Connection<Socket> {
    pub fn new(socket: Socket, peer: Peer, place: Place) -> Self {
        let Peer { is_trusted, is_unwanted, .. } = peer.clone();
        let deadline = tokio::time::sleep(TIME_TO_AUTHENTICATE);
        let end = async move {
            let is_stranger = async {
                deadline.await;
                !is_trusted.load(Relaxed)
            };
            tokio::select! {
                true = is_stranger => {}
                () = is_unwanted.notified() => {}
            }
        };
        Self { socket, peer, end: Some(Box::pin(end)), _place: place }
    }

    fn socket(self: Pin<&mut Self>, context: &mut Context<'_>) -> io::Result<Pin<&mut Socket>> {
        let Self { socket, end, .. } = self.get_mut();
        end.take_if(|end| end.as_mut().poll(context).is_ready());
        end.as_ref().map(|_| Pin::new(socket)).ok_or(io::ErrorKind::TimedOut.into())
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
