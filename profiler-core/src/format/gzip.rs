//! Unpacks gzip, and refuses a bomb.

use flate2::bufread::MultiGzDecoder;
use std::io::{self, BufReader, Read, Take};

pub const MAGIC: [u8; 2] = [0x1f, 0x8b];
const MAX_BYTES: u64 = 4 << 30;
/// Text of one stack over and over packs about 300 to 1, and nothing packs over 1,032 to 1.
const MAX_RATIO: u64 = 500;
const BYTES_AT_ANY_RATIO: u64 = 64 << 20;

pub struct Unpacker<Input> {
    /// `Take` counts the packed bytes.
    decoder: MultiGzDecoder<BufReader<Take<Input>>>,
    unpacked: u64,
}

impl<Input: Read> Unpacker<Input> {
    pub fn new(input: Input) -> Self {
        Self { decoder: MultiGzDecoder::new(BufReader::new(input.take(u64::MAX))), unpacked: 0 }
    }
}

impl<Input: Read> Read for Unpacker<Input> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.decoder.read(buffer);
        let packed = u64::MAX - self.decoder.get_ref().get_ref().limit();
        let length = read.map_err(|cause| {
            io::Error::other(format!(
                "its gzip data is cut short or damaged, near byte {packed}: {cause}"
            ))
        })?;
        self.unpacked += length as u64;
        if self.unpacked > (packed * MAX_RATIO).clamp(BYTES_AT_ANY_RATIO, MAX_BYTES) {
            return Err(io::Error::other(format!(
                "it unpacks to over {MAX_RATIO} times its size, or over 4 GiB; if you trust it, gunzip it first"
            )));
        }
        Ok(length)
    }
}
