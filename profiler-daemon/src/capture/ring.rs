//! Reads the sampler's ring buffer.

use super::Error;
use crate::{
    clock::MonotonicNs,
    event::{
        Batch, Change, Event, FunctionId, FunctionRef, Identity, Occasion, RawSample,
        SampledFunction,
    },
};
use aya::maps::{Map, MapData, RingBuf};
use renderprof_ebpf::{
    ADDRESS_MASK, HAS_BYTECODE, HAS_FUNCTION, IS_IDENTIFIED, Notice, SampleHeader, SampleTrailer,
};
use renderprof_helper::{Helper, Request};
use std::os::fd::{AsFd, BorrowedFd};
use zerocopy::FromBytes;

pub struct Ring {
    buffer: RingBuf<MapData>,
    pub bytes: usize,
    /// It was more than half full since the overflows were last counted.
    may_have_overflowed: bool,
    overflows_seen: u64,
}

impl Ring {
    /// Has the helper load the sampler.
    pub fn open(helper: &Helper, bytes: usize, reads_heap: bool) -> Result<Self, Error> {
        let request = Request::LoadSampler { ring_bytes: bytes as u32, reads_heap };
        let ((), file) = helper.open(&request).map_err(Error::load)?;
        let map = MapData::from_fd(file.into()).map_err(Error::load)?;
        let buffer = Map::RingBuf(map).try_into().map_err(Error::load)?;
        Ok(Self { buffer, bytes, may_have_overflowed: false, overflows_seen: 0 })
    }

    /// Reads at most one ring's worth, as many CPUs can fill it as fast as one empties it.
    /// The kernel goes on reporting a clock's first period after it is changed, so this takes it.
    pub fn drain(&mut self, batch: &mut Batch, period_ns: u64) {
        let mut bytes = 0;
        while bytes < self.bytes
            && let Some(record) = self.buffer.next()
        {
            bytes += record.len();
            if let Ok(notice) = Notice::read_from_bytes(&record) {
                let (time, change) = (MonotonicNs(notice.time_ns), Change::Noticed(notice.into()));
                batch.events.push(Event::Process { time, pid: notice.pid, change });
            } else if let Some(mut sample) = parse_record(&record) {
                sample.header.period_ns = period_ns;
                batch.events.push(Event::Sample(Box::new(sample)));
            }
        }
        self.may_have_overflowed |= bytes > self.bytes / 2;
    }

    /// The samples that found it full since the last call. The helper is woken only if there can be any.
    pub fn take_overflows(&mut self, helper: &Helper) -> u64 {
        let count = || helper.ask::<u64>(&Request::CountOverflows).ok();
        let counted = std::mem::take(&mut self.may_have_overflowed).then(count).flatten();
        counted.map_or(0, |(all, _)| {
            all.saturating_sub(std::mem::replace(&mut self.overflows_seen, all))
        })
    }
}

/// The program sends a wake-up on this when the ring is a quarter full.
impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.buffer.as_fd()
    }
}

pub fn parse_record(record: &[u8]) -> Option<RawSample> {
    let (header, body) = SampleHeader::read_from_prefix(record).ok()?;
    let mut words = body.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
    let user_frames = usize::from(header.user_frames);
    let mut addresses = Vec::with_capacity(usize::from(header.kernel_frames) + user_frames);
    addresses.extend(words.by_ref().take(header.kernel_frames.into()));
    let mut functions =
        Vec::with_capacity((words.len().saturating_sub(user_frames) / 2).min(user_frames));
    for depth in 0..user_frames {
        let word = words.next()?;
        addresses.push(word & ADDRESS_MASK);
        if word & HAS_FUNCTION != 0 {
            let (low, high) = (words.next()?, words.next()?);
            let parts @ [shared, script, literal, _] =
                [low, low >> 32, high, high >> 32].map(|part| part as u32);
            let identity = match word & IS_IDENTIFIED {
                0 => Identity::Words(parts),
                _ => Identity::Known(FunctionRef { id: FunctionId { script, literal }, shared }),
            };
            functions.push(SampledFunction {
                depth,
                identity,
                has_bytecode: word & HAS_BYTECODE != 0,
            });
        }
    }
    let rest = &body[body.len() / 8 * 8 - 8 * words.len()..];
    let (trailer, copy) = SampleTrailer::read_from_prefix(rest).unwrap_or_default();
    let stack_copy = copy.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect();
    let occasion = match trailer.signal {
        0 => Occasion::Tick,
        signal => Occasion::Signal(signal as u32),
    };
    Some(RawSample { header, addresses, functions, trailer, stack_copy, occasion })
}
