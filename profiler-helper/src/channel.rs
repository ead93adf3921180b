//! Messages between two of renderprof's processes. Each is one packet of JSON, and may carry a descriptor.

use crate::Refusal;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::retry_on_intr,
    net::{
        AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags,
        SendAncillaryBuffer, SendAncillaryMessage, SendFlags, Shutdown, SocketFlags, SocketType,
        recvmsg, sendmsg, shutdown, socketpair,
    },
};
use serde::{Serialize, de::DeserializeOwned};
use std::{
    fs::File,
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

pub const MAX_MESSAGE_BYTES: usize = 32 << 10;

pub struct Channel(OwnedFd);

impl Channel {
    pub fn pair() -> io::Result<(Self, Self)> {
        let (one, other) =
            socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        Ok((Self(one), Self(other)))
    }

    pub fn send(&self, message: &impl Serialize, file: Option<&File>) -> Result<(), Refusal> {
        let json = serde_json::to_vec(message).map_err(malformed)?;
        let descriptors = Vec::from_iter(file.map(File::as_fd));
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        let send = || sendmsg(self, &[IoSlice::new(&json)], &mut control, SendFlags::NOSIGNAL);
        retry_on_intr(send).map(drop).map_err(|_| Refusal::Disconnected)
    }

    /// The file is missing too if this process is at its limit on open files.
    pub fn receive<Message: DeserializeOwned>(&self) -> Result<(Message, Option<File>), Refusal> {
        let mut json = [0; MAX_MESSAGE_BYTES];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let receive = || {
            recvmsg(self, &mut [IoSliceMut::new(&mut json)], &mut control, RecvFlags::CMSG_CLOEXEC)
        };
        let packet = retry_on_intr(receive).ok().filter(|it| it.bytes > 0 || !self.is_closed());
        let packet = packet.ok_or(Refusal::Disconnected)?;
        if packet.flags.contains(ReturnFlags::TRUNC) {
            return Err(Refusal::TooLarge);
        }
        let file = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next().map(File::from),
            _ => None,
        });
        Ok((serde_json::from_slice(&json[..packet.bytes]).map_err(malformed)?, file))
    }

    /// Both ends see the end, though a forked process may hold a copy of this one.
    pub fn close(&self) {
        // It fails only if it is closed already.
        let _ = shutdown(self, Shutdown::Both);
    }

    pub fn is_closed(&self) -> bool {
        poll(&mut [PollFd::new(self, PollFlags::RDHUP)], Some(&Timespec::default())) == Ok(1)
    }

    pub(crate) fn try_clone(&self) -> io::Result<Self> {
        self.0.try_clone().map(Self)
    }
}

/// Without its text, which may quote the whole message.
pub(crate) fn malformed(cause: serde_json::Error) -> Refusal {
    Refusal::Malformed(format!("{:?} error at byte {}", cause.classify(), cause.column()))
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
