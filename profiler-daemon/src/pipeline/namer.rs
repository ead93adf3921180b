//! Names the addresses of a sample, from whichever source knows them.

use super::{address_cache::AddressCache, target::Target};
use crate::{
    clock::MonotonicNs,
    event::RawSample,
    native::{Binaries, KernelSymbols},
    process::{Backing, Life},
    v8,
};
use renderprof_core::profile::{Frame, FrameId, FrameKind, FrameTable, Redactor};
use std::sync::Arc;

/// Pages make new functions without end, so past this size the table starts afresh.
const MAX_TABLE_BYTES: usize = 6 << 20;

/// A sample's frames, leaf first.
#[derive(Default)]
pub struct NamedStack {
    pub frames: Vec<FrameId>,
    /// The depth and address of each frame that may yet get a name.
    pub waiting: Vec<(usize, u64)>,
}

pub struct Namer {
    pub binaries: Binaries,
    kernel: KernelSymbols,
    kernel_cache: AddressCache,
    redactor: Redactor,
    table: FrameTable,
    stack: NamedStack,
}

impl Namer {
    pub fn new(redactor: Redactor) -> Self {
        let (binaries, kernel_cache, table, stack) = Default::default();
        Self { binaries, kernel: KernelSymbols::new(), kernel_cache, redactor, table, stack }
    }

    pub fn frames(&self) -> &[Arc<Frame>] {
        self.table.frames()
    }

    pub fn name_stack(
        &mut self,
        sample: &RawSample,
        life: &Life,
        target: &mut Target,
    ) -> &NamedStack {
        let header = &sample.header;
        let time = MonotonicNs(header.time_ns);
        let kernel_frames = usize::from(header.kernel_frames).min(sample.addresses.len());
        let (kernel, user) = sample.addresses.split_at(kernel_frames);
        self.stack.frames.clear();
        self.stack.waiting.clear();
        if target.files.is_behind() {
            target.cache.clear();
        }

        for (depth, address) in kernel.iter().enumerate() {
            let id = self.kernel_frame(if depth == 0 { *address } else { call_site(*address) });
            self.stack.frames.push(id);
        }
        if let Some((&leaf, callers)) = user.split_first() {
            let leaf_frame = self.user_frame(leaf, time, life, target);
            self.push(leaf, leaf_frame, life, target);
            let skipped = v8::skipped_callers(&self.frames()[leaf_frame.0.index()], &header.leaf);
            for caller in skipped.iter().copied().map(call_site) {
                let frame = self.user_frame(caller, time, life, target);
                // V8's code is called from V8's code, but for its few entry points.
                let may_return_to_native =
                    matches!(leaf_frame.1, FrameKind::Native | FrameKind::Regexp);
                if frame.1 == FrameKind::Unknown
                    || frame.1 == FrameKind::Native && !may_return_to_native
                {
                    break;
                }
                self.push(caller, frame, life, target);
            }
            for caller in callers.iter().copied().map(call_site) {
                let frame = self.user_frame(caller, time, life, target);
                self.push(caller, frame, life, target);
            }
        }
        if header.cut != 0 {
            self.stack.frames.push(self.table.intern(Frame::unnamed(FrameKind::Cut)));
        }
        &self.stack
    }

    /// Tries again for generated code that had no name when it was sampled.
    pub fn name_late(
        &mut self,
        address: u64,
        time: MonotonicNs,
        target: &Target,
    ) -> Option<FrameId> {
        Some(self.table.intern(self.generated_code(address, time, target)?))
    }

    pub fn is_full(&self) -> bool {
        self.table.bytes() > MAX_TABLE_BYTES
    }

    /// Empties the table but for `in_use`, which is renumbered. All other ids become void.
    pub fn start_afresh<'a>(&mut self, in_use: impl Iterator<Item = &'a mut FrameId>) {
        let old = std::mem::take(&mut self.table);
        let mut renumbered = vec![None; old.frames().len()];
        for id in in_use {
            let frame = &old.frames()[id.index()];
            *id = *renumbered[id.index()].get_or_insert_with(|| self.table.intern_shared(frame));
        }
        self.kernel_cache.clear();
    }

    fn push(
        &mut self,
        address: u64,
        (id, kind): (FrameId, FrameKind),
        life: &Life,
        target: &mut Target,
    ) {
        if kind == FrameKind::UnnamedJit {
            target.met_unnamed_code = true;
            if target.may_get_names(life) {
                self.stack.waiting.push((self.stack.frames.len(), address));
            }
        }
        self.stack.frames.push(id);
    }

    fn kernel_frame(&mut self, address: u64) -> FrameId {
        self.kernel_cache.get(address).map(|(id, _)| id).unwrap_or_else(|| {
            let id = self.table.intern(self.kernel.frame(address));
            self.kernel_cache.insert(address, (id, FrameKind::Kernel));
            id
        })
    }

    fn user_frame(
        &mut self,
        address: u64,
        time: MonotonicNs,
        life: &Life,
        target: &mut Target,
    ) -> (FrameId, FrameKind) {
        if let Some(known) = target.cache.get(address) {
            return known;
        }
        let frame = match life.mappings.find(address) {
            // Builtins and handlers lie in the executable, and Node runs a second mapping of them.
            Some(mapping) if mapping.backing != Backing::Anonymous => [address]
                .into_iter()
                .chain(life.mappings.aliases(mapping, address))
                .find_map(|address| target.files.frame(address, time, &self.redactor))
                .unwrap_or_else(|| self.binaries.frame(&life.dir, mapping, address)),
            mapping => self.generated_code(address, time, target).unwrap_or_else(|| {
                Frame::unnamed(if mapping.is_some() {
                    FrameKind::UnnamedJit
                } else {
                    FrameKind::Unknown
                })
            }),
        };
        let kind = frame.kind;
        let named = (self.table.intern(frame), kind);
        // What is unsure now may be certain for the next sample, with no new code in between.
        let may_change =
            kind == FrameKind::Unknown || kind == FrameKind::UnnamedJit && target.files.count() > 0;
        if !may_change {
            target.cache.insert(address, named);
        }
        named
    }

    fn generated_code(&self, address: u64, time: MonotonicNs, target: &Target) -> Option<Frame> {
        (!target.files.is_behind()).then(|| target.files.frame(address, time, &self.redactor))?
    }
}

/// A return address may lie just past the end of its function, so the byte before it is named.
fn call_site(return_address: u64) -> u64 {
    return_address.wrapping_sub(1)
}
