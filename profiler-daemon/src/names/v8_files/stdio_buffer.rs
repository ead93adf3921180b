//! The end of a jitdump that is still in its writer's memory. V8 writes through a C stream and
//! never flushes it, so on a quiet page the newest code, which is the hottest, would stay unknown.
//! Only glibc's streams are understood; their layout is part of its binary interface.

use super::{u32_at, u64_at};
use crate::{
    names::native::Binaries,
    process::{Life, Memory},
};
use std::iter;

/// Offsets in `struct _IO_FILE`.
const WRITE_BASE: usize = 32;
const WRITE_POINTER: usize = 40;
const NEXT_STREAM: usize = 104;
const DESCRIPTOR: usize = 112;
const STREAM_BYTES: usize = 116;

const MAX_STREAMS: usize = 64;
/// V8 asks for a buffer of this size, though glibc gives it one file system block.
const MAX_BUFFER_BYTES: u64 = 2 << 20;

pub struct StdioBuffer {
    memory: Box<dyn Memory>,
    descriptor: u32,
    /// The address of glibc's pointer to its list of open streams.
    list: u64,
    /// Where the stream was last found.
    stream: u64,
}

impl StdioBuffer {
    pub fn open(life: &Life, descriptor: u32, binaries: &mut Binaries) -> Option<Self> {
        let libc = life.mappings.iter().find(|mapping| {
            let name = mapping.file_name();
            name.starts_with("libc.so") || name.starts_with("libc-2.")
        })?;
        let list = binaries.variable_address(&life.dir, libc, "_IO_list_all")?;
        Some(Self { memory: life.dir.memory().ok()?, descriptor, list, stream: 0 })
    }

    /// What has been written to the stream and not yet to the file.
    pub fn read(&mut self) -> Option<Vec<u8>> {
        let is_ours = |(_, stream): &(u64, [u8; STREAM_BYTES])| {
            u32_at(stream, DESCRIPTOR) == Some(self.descriptor)
        };
        let at = |address| Some((address, self.bytes_at(address)?));
        let (address, stream) = at(self.stream).filter(is_ours).or_else(|| {
            let first = at(u64::from_le_bytes(self.bytes_at(self.list)?));
            iter::successors(first, |(_, stream)| at(u64_at(stream, NEXT_STREAM)?))
                .take(MAX_STREAMS)
                .find(is_ours)
        })?;
        self.stream = address;
        let start = u64_at(&stream, WRITE_BASE)?;
        let length = u64_at(&stream, WRITE_POINTER)?
            .checked_sub(start)
            .filter(|length| *length <= MAX_BUFFER_BYTES)?;
        let mut bytes = vec![0; length as usize];
        self.memory.read_into(start, &mut bytes).then_some(bytes)
    }

    fn bytes_at<const LENGTH: usize>(&self, address: u64) -> Option<[u8; LENGTH]> {
        let mut bytes = [0; LENGTH];
        self.memory.read_into(address, &mut bytes).then_some(bytes)
    }
}
