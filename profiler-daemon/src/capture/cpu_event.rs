//! One CPU's perf event, by the descriptor that the helper opened. perf-event2 can't adopt one.

use memmap2::{MmapOptions, MmapRaw};
use rustix::ioctl::{NoArg, Opcode, Setter, ioctl, opcode};
use std::{
    fs::File,
    io::{self, Read},
    slice,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

/// From `linux/perf_event.h`.
pub const ENABLE: Opcode = opcode::none(b'$', 0);
pub const DISABLE: Opcode = opcode::none(b'$', 1);
pub const SET_PERIOD: Opcode = opcode::write::<u64>(b'$', 4);
/// The offsets of `data_head` and `data_tail` in the first page.
const HEAD: usize = 1024;
const TAIL: usize = 1032;

pub struct CpuEvent {
    pub file: File,
    /// A page that describes the buffer, and then the buffer.
    memory: MmapRaw,
    buffer_bytes: usize,
}

#[expect(unsafe_code, reason = "the kernel shares its buffer as plain memory, and takes ioctls")]
impl CpuEvent {
    /// `buffer_bytes` is a power of two, and at least a page.
    pub fn map(file: File, buffer_bytes: usize) -> io::Result<Self> {
        let length = procfs::page_size() as usize + buffer_bytes;
        Ok(Self { memory: MmapOptions::new().len(length).map_raw(&file)?, file, buffer_bytes })
    }

    pub fn enable(&self) -> io::Result<()> {
        // SAFETY: this opcode takes no memory.
        Ok(unsafe { ioctl(&self.file, NoArg::<ENABLE>::new()) }?)
    }

    pub fn disable(&self) -> io::Result<()> {
        // SAFETY: this opcode takes no memory.
        Ok(unsafe { ioctl(&self.file, NoArg::<DISABLE>::new()) }?)
    }

    /// How long its clock has run.
    pub fn count(&self) -> io::Result<u64> {
        let mut fields = [[0; 8]; 8];
        (&self.file).read(fields.as_flattened_mut()).map(|_| u64::from_ne_bytes(fields[0]))
    }

    /// The whole records that the kernel has written since the last call, back to back.
    pub fn take_records(&mut self) -> Vec<u8> {
        let start = self.memory.as_mut_ptr();
        // SAFETY: both fields lie in the first page and are aligned, and the kernel uses them atomically.
        let [head, tail] =
            [HEAD, TAIL].map(|it| unsafe { AtomicU64::from_ptr(start.add(it).cast()) });
        let (from, to) = (tail.load(Ordering::Relaxed), head.load(Ordering::Acquire));
        let length = (to.wrapping_sub(from) as usize).min(self.buffer_bytes);
        let offset = from as usize % self.buffer_bytes;
        let before_the_end = length.min(self.buffer_bytes - offset);
        let buffer_start = self.memory.len() - self.buffer_bytes;
        // SAFETY: both parts lie in the buffer, and the kernel leaves them alone until the tail moves.
        let parts = [(offset, before_the_end), (0, length - before_the_end)].map(
            |(offset, length)| unsafe {
                slice::from_raw_parts(start.add(buffer_start + offset), length)
            },
        );
        let records = parts.concat();
        tail.store(to, Ordering::Release);
        records
    }
}

#[expect(unsafe_code, reason = "perf-event2 lacks this ioctl")]
pub fn set_period(event: &File, period: Duration) -> io::Result<()> {
    // SAFETY: the kernel only reads a `u64` for this opcode.
    Ok(unsafe { ioctl(event, Setter::<SET_PERIOD, u64>::new(period.as_nanos() as u64)) }?)
}
