//! Names the addresses of a sample, from whichever source knows them.

use super::{
    address_cache::{AddressCache, Named},
    target::Target,
};
use crate::{
    clock::MonotonicNs,
    event::{LeafState, RawSample},
    native::{Binaries, KernelSymbols},
    process::{Backing, Life},
    v8::{self, Code},
};
use renderprof_core::profile::{Frame, FrameId, FrameKind, FrameTable, Redactor, Tier};
use std::sync::Arc;

/// Pages make new functions without end, so past this size the table starts afresh.
const MAX_TABLE_BYTES: usize = 5 << 20;

/// A sample's frames, leaf first.
#[derive(Default)]
pub struct NamedStack {
    pub frames: Vec<FrameId>,
    /// The depth and address of each frame that may yet get a name.
    pub waiting: Vec<(usize, u64)>,
    has_guest_code: bool,
}

/// Whose stack is being named, and as of when.
struct Subject<'a> {
    life: &'a Life,
    target: &'a mut Target,
    time: MonotonicNs,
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
        let subject = &mut Subject { life, target, time: MonotonicNs(header.time_ns) };
        let kernel_frames = usize::from(header.kernel_frames).min(sample.addresses.len());
        let (kernel, user) = sample.addresses.split_at(kernel_frames);
        self.stack.frames.clear();
        self.stack.waiting.clear();
        self.stack.has_guest_code = false;

        for (depth, address) in kernel.iter().enumerate() {
            let id = self.kernel_frame(if depth == 0 { *address } else { call_site(*address) });
            self.stack.frames.push(id);
        }
        if let Some((&leaf, callers)) = user.split_first() {
            self.push_leaf(leaf, &header.leaf, subject);
            for caller in callers.iter().copied().map(call_site) {
                let named = self.user_frame(caller, subject);
                self.push(caller, named, subject);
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
        let frame = self.code_frame(target.files.find(address, time)?);
        Some(self.table.intern(frame))
    }

    pub fn is_full(&self) -> bool {
        self.table.bytes() > MAX_TABLE_BYTES
    }

    /// Empties the table but for `in_use`, which is renumbered. All other ids become void.
    pub fn start_afresh<'a>(&mut self, in_use: impl Iterator<Item = &'a mut FrameId>) {
        let old = std::mem::take(&mut self.table);
        for id in in_use {
            *id = self.table.intern_shared(&old.frames()[id.index()]);
        }
        self.kernel_cache.clear();
    }

    /// Also pushes the callers that the walk skipped, if the leaf has no frame.
    fn push_leaf(&mut self, address: u64, state: &LeafState, subject: &mut Subject<'_>) {
        let leaf = self.user_frame(address, subject);
        self.push(address, leaf, subject);
        // V8's code is called from V8's code, but for its few entry points.
        let may_return_to_native = matches!(leaf.kind, FrameKind::Native | FrameKind::Regexp);
        let skipped = v8::skipped_callers(&self.frames()[leaf.id.index()], state);
        for caller in skipped.iter().copied().map(call_site) {
            let named = self.user_frame(caller, subject);
            if named.kind == FrameKind::Unknown
                || named.kind == FrameKind::Native && !may_return_to_native
            {
                break;
            }
            self.push(caller, named, subject);
        }
    }

    fn push(&mut self, address: u64, named: Named, subject: &mut Subject<'_>) {
        if named.kind == FrameKind::UnnamedJit {
            subject.target.met_unnamed_code = true;
            if subject.target.may_get_names(subject.life) {
                self.stack.waiting.push((self.stack.frames.len(), address));
            }
        }
        // Line tables are large, so only the function that is charged gets its position.
        let is_charged = named.kind.is_guest_code() && !self.stack.has_guest_code;
        self.stack.has_guest_code |= is_charged;
        let id = match named.with_position {
            _ if !is_charged => named.id,
            Some(id) => id,
            None => self.with_position(address, named.id, subject),
        };
        self.stack.frames.push(id);
    }

    fn with_position(
        &mut self,
        address: u64,
        plain: FrameId,
        subject: &mut Subject<'_>,
    ) -> FrameId {
        let frame = &self.frames()[plain.index()];
        // The tables of the lower tiers hold bytecode offsets, which would give wrong lines.
        let has_lines = frame.kind == FrameKind::Javascript && frame.tier >= Some(Tier::Maglev);
        let position =
            has_lines.then(|| subject.target.files.position(address, subject.time, &self.redactor));
        let id = match position.flatten() {
            Some(position) => {
                self.table.intern(Frame { position: Some(position), ..Frame::clone(frame) })
            }
            None => plain,
        };
        subject.target.cache.set_position(address, id);
        id
    }

    fn kernel_frame(&mut self, address: u64) -> FrameId {
        self.kernel_cache.get(address).map(|named| named.id).unwrap_or_else(|| {
            let id = self.table.intern(self.kernel.frame(address));
            self.kernel_cache
                .insert(address, Named { id, kind: FrameKind::Kernel, with_position: None });
            id
        })
    }

    #[inline]
    fn user_frame(&mut self, address: u64, subject: &mut Subject<'_>) -> Named {
        subject.target.cache.get(address).unwrap_or_else(|| self.new_user_frame(address, subject))
    }

    fn new_user_frame(&mut self, address: u64, subject: &mut Subject<'_>) -> Named {
        let Subject { life, target, time } = subject;
        let frame = match life.mappings.find(address) {
            // Builtins and handlers lie in the executable, and Node runs a second mapping of them.
            Some(mapping) if mapping.backing != Backing::Anonymous => {
                let mut addresses =
                    [address].into_iter().chain(life.mappings.aliases(mapping, address));
                match addresses.find_map(|address| target.files.find_built_in(address)) {
                    Some(code) => self.code_frame(code),
                    None => self.binaries.frame(&life.dir, mapping, address),
                }
            }
            mapping => match target.files.find(address, *time) {
                Some(code) => self.code_frame(code),
                None if mapping.is_some() => Frame::unnamed(FrameKind::UnnamedJit),
                None => Frame::unnamed(FrameKind::Unknown),
            },
        };
        let kind = frame.kind;
        let named = Named { id: self.table.intern(frame), kind, with_position: None };
        // What is unsure now may be certain for the next sample, with no new code in between.
        let may_change =
            kind == FrameKind::Unknown || kind == FrameKind::UnnamedJit && target.files.count() > 0;
        if !may_change {
            target.cache.insert(address, named);
        }
        named
    }

    fn code_frame(&self, code: &Code) -> Frame {
        Frame::from_code_name(&String::from_utf8_lossy(&code.name), &self.redactor)
    }
}

/// A return address may lie just past the end of its function, so the byte before it is named.
fn call_site(return_address: u64) -> u64 {
    return_address.wrapping_sub(1)
}
