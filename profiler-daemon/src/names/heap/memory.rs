//! Reads another process's memory, within an allowance: a hostile heap can ask for any amount.

use crate::{arch::Arch, clock::MonotonicNs, process::Memory};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::cell::{Cell, RefCell};

const BLOCK_BYTES: usize = 512;
const USUAL_BLOCKS: usize = 224;
const MAX_BLOCKS: usize = 4096;
/// An object is old after two moves.
const MAX_ATTEMPTS: usize = 3;
/// The allowance counts bytes. A read costs this much more, and one from a cached block less.
const READ_COST: u64 = 4096;
const CACHED_READ_COST: u64 = 64;
/// About 0.3 s of CPU at once, and 2% of a CPU from then on.
const MAX_ALLOWANCE: u64 = 512 << 20;
const ALLOWANCE_PER_SECOND: f64 = (32 << 20) as f64;

/// What a round has read. They lie together, so that the next round gets the same memory back.
#[derive(Default)]
struct Blocks {
    all: Vec<[u8; BLOCK_BYTES]>,
    /// By address. `None` for those that could not be read.
    indices: FxHashMap<u64, Option<usize>>,
}

impl Blocks {
    fn get_or_read(
        &mut self,
        start: u64,
        read: impl FnOnce(&mut [u8]) -> Option<()>,
    ) -> Option<&[u8; BLOCK_BYTES]> {
        if self.indices.is_empty() || self.indices.len() >= MAX_BLOCKS {
            self.all = Vec::with_capacity(USUAL_BLOCKS);
            self.indices = FxHashMap::with_capacity_and_hasher(USUAL_BLOCKS, FxBuildHasher);
        }
        let index = self.indices.entry(start).or_insert_with(|| {
            self.all.push([0; BLOCK_BYTES]);
            read(self.all.last_mut()?).map(|()| self.all.len() - 1)
        });
        self.all.get((*index)?)
    }
}

pub struct MemoryReader {
    /// That of the code in this memory.
    pub arch: Arch,
    memory: Box<dyn Memory>,
    blocks: RefCell<Blocks>,
    allowance: Cell<u64>,
    renewed: MonotonicNs,
    ran_out: Cell<bool>,
}

impl MemoryReader {
    pub fn new(memory: Box<dyn Memory>, arch: Arch) -> Self {
        let (blocks, renewed, ran_out) = Default::default();
        Self { arch, memory, blocks, allowance: MAX_ALLOWANCE.into(), renewed, ran_out }
    }

    /// Adds to the allowance for the time that has passed.
    pub fn renew(&mut self, now: MonotonicNs) {
        let earned = (now.since(self.renewed).as_secs_f64() * ALLOWANCE_PER_SECOND) as u64;
        self.allowance.set(self.allowance.get().saturating_add(earned).min(MAX_ALLOWANCE));
        self.renewed = now;
        self.ran_out.set(false);
    }

    /// What is read next will be as it is then.
    pub fn forget_blocks(&self) {
        self.blocks.take();
    }

    /// Whether a read was refused since the last renewal.
    pub fn ran_out(&self) -> bool {
        self.ran_out.get()
    }

    pub fn allowance(&self) -> u64 {
        self.allowance.get()
    }

    pub fn can_afford(&self, cost: u64) -> bool {
        cost <= self.allowance.get()
    }

    /// Also for work that takes time without reading.
    pub fn spend(&self, cost: u64) -> Option<()> {
        let left = self.allowance.get().checked_sub(cost);
        self.allowance.set(left.unwrap_or(0));
        self.ran_out.set(self.ran_out.get() || left.is_none());
        left.map(|_| ())
    }

    fn read_uncached(&self, address: u64, bytes: &mut [u8]) -> Option<()> {
        self.spend(READ_COST + bytes.len() as u64)?;
        self.memory.read_into(address, bytes).then_some(())
    }

    fn read_into(&self, mut address: u64, mut bytes: &mut [u8]) -> Option<()> {
        if bytes.len() > 2 * BLOCK_BYTES {
            return self.read_uncached(address, bytes);
        }
        self.spend(CACHED_READ_COST)?;
        let mut blocks = self.blocks.borrow_mut();
        while !bytes.is_empty() {
            let offset = (address % BLOCK_BYTES as u64) as usize;
            let start = address - offset as u64;
            let block = blocks.get_or_read(start, |block| self.read_uncached(start, block))?;
            let part = bytes.split_off_mut(..bytes.len().min(BLOCK_BYTES - offset))?;
            part.copy_from_slice(&block[offset..offset + part.len()]);
            address = address.checked_add(part.len() as u64)?;
        }
        Some(())
    }

    /// Runs `read` until the pointer at `address` is after it what it was before. The collector moves
    /// young objects at any time, and soon reuses their place.
    pub fn while_unchanged<T>(&self, address: u64, read: impl Fn() -> Option<T>) -> Option<T> {
        for _ in 0..MAX_ATTEMPTS {
            let (before, outcome, mut after) = (self.array::<4>(address)?, read(), [0; 4]);
            self.read_uncached(address, &mut after)?;
            if before == after {
                return outcome;
            }
            self.forget_blocks();
        }
        None
    }

    /// The caller bounds the length.
    pub fn bytes(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.read_into(address, &mut bytes).map(|()| bytes)
    }

    pub fn array<const LENGTH: usize>(&self, address: u64) -> Option<[u8; LENGTH]> {
        let mut bytes = [0; LENGTH];
        self.read_into(address, &mut bytes).map(|()| bytes)
    }

    pub fn u32(&self, address: u64) -> Option<u32> {
        self.array(address).map(u32::from_le_bytes)
    }

    pub fn u64(&self, address: u64) -> Option<u64> {
        self.array(address).map(u64::from_le_bytes)
    }

    pub fn u32s(&self, address: u64, count: u32) -> Option<Vec<u32>> {
        let bytes = self.bytes(address, 4 * count as usize)?;
        Some(bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect())
    }

    pub fn u64s(&self, address: u64, count: u32) -> Option<Vec<u64>> {
        let bytes = self.bytes(address, 8 * count as usize)?;
        Some(bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect())
    }
}
