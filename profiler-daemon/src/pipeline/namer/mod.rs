//! Names the addresses of a sample, from whichever source knows them.

mod leaf;
mod script;
mod shared;

use super::{
    address_cache::{AddressCache, Named},
    diagnosis::Evidence,
    known_root::Caller,
    target::Target,
};
use crate::{
    clock::MonotonicNs,
    event::{RawSample, SampledFunction},
    names::{Name, NameSource, Site, kernel::KernelNames, native::Binaries, v8_files::LoggedCode},
    process::{Backing, Life, Mapping},
};
use renderprof_core::profile::{
    Category, Frame, FrameId, FrameKind, FrameTable, Position, Redactor, Tier,
};
use shared::SharedFrames;
use std::sync::Arc;

/// Pages make new functions without end, so past this size the table starts afresh.
const MAX_TABLE_BYTES: usize = 5 << 20;
/// The writer of a recording keeps as many frames in memory anyway.
const MAX_TABLE_BYTES_OF_A_RECORDING: usize = 16 << 20;

/// A sample's frames, leaf first.
#[derive(Default)]
pub struct NamedStack {
    pub frames: Vec<FrameId>,
    /// The depth and address of each frame that may yet get a name.
    pub waiting: Vec<(usize, u64)>,
    has_guest_code: bool,
    /// Guest code other than a RegExp's, which runs for the handler that calls it.
    has_function: bool,
    /// The depth of a RegExp that has no name yet, and the size of its code.
    regexp: Option<(usize, u64)>,
}

impl NamedStack {
    fn note(&mut self, kind: FrameKind) {
        self.has_guest_code |= kind.is_guest_code();
        self.has_function |= kind.is_guest_code() && kind != FrameKind::Regexp;
    }
}

/// One frame of the stack.
#[derive(Clone, Copy)]
struct WalkedFrame<'a> {
    address: u64,
    is_call: bool,
    named: Named,
    function: Option<&'a SampledFunction>,
}

/// Whose stack is being named, and as of when.
struct Subject<'a> {
    sample: &'a RawSample,
    life: &'a Life,
    target: &'a mut Target,
    time: MonotonicNs,
}

impl<'a> Subject<'a> {
    fn site(&self, address: u64) -> Site<'a> {
        Site {
            life: self.life,
            tid: self.sample.header.tid,
            time: self.time,
            address,
            function: None,
        }
    }
}

pub struct Namer {
    pub binaries: Binaries,
    kernel: KernelNames,
    /// A recording has no limit on stacks, and more room for frames.
    pub is_for_history: bool,
    kernel_cache: AddressCache,
    shared: SharedFrames,
    redactor: Redactor,
    table: FrameTable,
    /// What each frame of the table shows, as far as that was asked for.
    evidence: Vec<Evidence>,
    stack: NamedStack,
    fresh_callers: Vec<(Caller, usize)>,
}

impl Namer {
    pub fn new(binaries: Binaries, kernel: KernelNames, redactor: Redactor) -> Self {
        let (kernel_cache, shared, table, evidence, stack, fresh_callers) = Default::default();
        Self {
            binaries,
            kernel,
            is_for_history: false,
            kernel_cache,
            shared,
            redactor,
            table,
            evidence,
            stack,
            fresh_callers,
        }
    }

    pub fn frames(&self) -> &[Arc<Frame>] {
        self.table.frames()
    }

    pub fn frames_with_evidence(&mut self) -> (&[Arc<Frame>], &[Evidence]) {
        let new = &self.table.frames()[self.evidence.len()..];
        self.evidence.extend(new.iter().map(|frame| Evidence::of(frame)));
        (self.table.frames(), &self.evidence)
    }

    pub fn name_stack(&mut self, sample: &RawSample, life: &Life, target: &mut Target) {
        let header = &sample.header;
        let subject = &mut Subject { sample, life, target, time: MonotonicNs(header.time_ns) };
        subject.target.advance(subject.time, false);
        let kernel_frames = usize::from(header.kernel_frames).min(sample.addresses.len());
        let (kernel, user) = sample.addresses.split_at(kernel_frames);
        self.stack.frames.clear();
        self.stack.waiting.clear();
        (self.stack.has_guest_code, self.stack.has_function) = (false, false);

        let callers = kernel.iter().skip(1).copied().map(call_site);
        let in_kernel = kernel.first().copied().into_iter().chain(callers);
        self.kernel.learn(in_kernel.clone().filter(|it| self.kernel_cache.get(*it).is_none()));
        for address in in_kernel {
            let id = self.kernel_frame(address, subject);
            self.stack.frames.push(id);
        }
        if let Some(&leaf) = user.first() {
            self.push_leaf(leaf, subject);
            self.push_callers(subject);
            self.name_regexp_by_its_caller();
        }
        self.mark_cut_before(user.len(), sample);
        subject.target.names.limit(&mut self.stack.frames, &mut self.table, subject.time);
        if self.is_for_history
            && subject.target.stacks.limit(&mut self.stack.frames, &mut self.table)
        {
            self.stack.waiting.clear();
        }
    }

    /// The one that was named last.
    pub fn stack(&self) -> &NamedStack {
        &self.stack
    }

    /// The frames of that stack.
    pub fn last_frames(&self) -> impl Iterator<Item = &Frame> {
        self.stack.frames.iter().map(|id| &*self.frames()[id.index()])
    }

    fn mark_cut_before(&mut self, depth: usize, sample: &RawSample) {
        if sample.is_cut_before(depth) {
            self.stack.frames.push(self.table.intern(Frame::unnamed(FrameKind::Cut)));
        }
    }

    fn push_callers(&mut self, subject: &mut Subject<'_>) {
        let (sample, mut root) = (subject.sample, std::mem::take(&mut subject.target.cache.root));
        let (addresses, shared, mut kept) = (sample.user_addresses(), root.shared_with(sample), 0);
        let mut functions = sample.functions.iter().skip_while(|own| own.depth == 0).peekable();
        self.fresh_callers.clear();
        // The cache has gone cold since the last second. In a loop of their own, its misses overlap.
        for returns_to in addresses.iter().take(addresses.len().saturating_sub(shared)) {
            std::hint::black_box(subject.target.cache.get(call_site(*returns_to)).is_some());
        }
        for (depth, &returns_to) in addresses.iter().enumerate().skip(1) {
            let function = functions.next_if(|function| function.depth == depth);
            if self.stack.has_function && addresses.len() - depth <= shared {
                kept = addresses.len() - depth;
                break;
            } else if self.stack.has_function {
                let caller = Caller {
                    return_address: returns_to,
                    function: function.map(|function| function.identity),
                    follows_cut: sample.is_cut_before(depth),
                };
                self.fresh_callers.push((caller, self.stack.frames.len()));
            }
            self.mark_cut_before(depth, sample);
            let address = call_site(returns_to);
            let named = self.user_frame(address, subject);
            self.push(WalkedFrame { address, is_call: true, named, function }, subject);
        }
        root.complete(sample.header.tid, kept, &self.fresh_callers, &mut self.stack.frames);
        if self.stack.waiting.is_empty() {
            subject.target.cache.root = root;
        }
    }

    /// Tries again for generated code that had no name when it was sampled.
    pub fn name_late(
        &mut self,
        address: u64,
        time: MonotonicNs,
        target: &mut Target,
    ) -> Option<FrameId> {
        let frame = code_frame(target.files.find(address, time)?, &self.redactor);
        let mut id = [self.table.intern(frame)];
        target.names.limit(&mut id, &mut self.table, time);
        Some(id[0])
    }

    pub fn is_full(&self) -> bool {
        let most =
            if self.is_for_history { MAX_TABLE_BYTES } else { MAX_TABLE_BYTES_OF_A_RECORDING };
        self.table.bytes() > most
    }

    /// Empties the table but for `in_use`, which is renumbered. All other ids become void.
    pub fn start_afresh<'a>(&mut self, in_use: impl Iterator<Item = &'a mut FrameId>) {
        let old = std::mem::take(&mut self.table);
        for id in in_use {
            *id = self.table.intern_shared(&old.frames()[id.index()]);
        }
        self.kernel_cache.clear();
        self.shared = SharedFrames::default();
        self.evidence.clear();
    }

    /// The heap goes first, so that a function has one name whichever source has its code.
    fn push(&mut self, walked: WalkedFrame<'_>, subject: &mut Subject<'_>) {
        if self.push_script(walked, subject) {
            return;
        }
        let WalkedFrame { address, named, .. } = walked;
        if named.kind == FrameKind::UnnamedJit {
            subject.target.met_unnamed_code = true;
            if subject.target.may_get_names(subject.life) {
                self.stack.waiting.push((self.stack.frames.len(), address));
            }
        }
        // Line tables are large, so only the function that is charged gets its position.
        let is_charged = named.kind.is_guest_code() && !self.stack.has_guest_code;
        self.stack.note(named.kind);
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
        let id = match self.position(address, plain, subject) {
            position @ Some(_) => {
                self.table.intern(Frame { position, ..Frame::clone(&self.frames()[plain.index()]) })
            }
            None => plain,
        };
        subject.target.cache.set_position(address, id);
        id
    }

    fn position(&self, address: u64, code: FrameId, subject: &mut Subject<'_>) -> Option<Position> {
        let frame = &self.frames()[code.index()];
        // The tables of the lower tiers hold bytecode offsets, which would give wrong lines.
        let has_lines = frame.kind == FrameKind::Javascript && frame.tier >= Some(Tier::Maglev);
        has_lines.then(|| subject.target.files.position(address, subject.time, &self.redactor))?
    }

    fn kernel_frame(&mut self, address: u64, subject: &Subject<'_>) -> FrameId {
        self.kernel_cache.get(address).map(|named| named.id).unwrap_or_else(|| {
            let frame = match self.kernel.name(&subject.site(address), &self.redactor) {
                Some(Name::Frame(frame)) => frame,
                _ => Frame::unnamed(FrameKind::Kernel),
            };
            let named = Named::new(frame, &mut self.table);
            self.kernel_cache.insert(address, named);
            named.id
        })
    }

    #[inline]
    fn user_frame(&mut self, address: u64, subject: &mut Subject<'_>) -> Named {
        subject.target.cache.get(address).unwrap_or_else(|| self.new_user_frame(address, subject))
    }

    /// As far as its address tells. [`Self::push`] has the heap name it too.
    fn new_user_frame(&mut self, address: u64, subject: &mut Subject<'_>) -> Named {
        let (site, mapping) = (subject.site(address), subject.life.mappings.find(address));
        let Target { files, cache, build, heap, .. } = subject.target;
        let is_in_doubt = !files.has_handlers()
            && build.as_ref().is_some_and(|build| {
                build.tables.builtins.is_empty()
                    && mapping.and_then(Mapping::file_id) == Some(build.file)
            });
        let has_files = files.count() > 0;
        // Another runtime may keep its generated code in a file.
        let is_lasting =
            site.life.is_chrome && mapping.is_some_and(|it| it.backing != Backing::Anonymous);
        let keep = if is_lasting { AddressCache::insert } else { AddressCache::insert_generated };
        let place = mapping
            .filter(|_| !has_files && !is_in_doubt)
            .and_then(|mapping| self.binaries.place(&site.life.dir, mapping, address));
        if let Some(named) = place.and_then(|place| self.shared.get(&place)) {
            keep(cache, address, named);
            return named;
        }
        let sources: [&mut dyn NameSource; 2] = [files, &mut self.binaries];
        let named = match sources.into_iter().find_map(|source| source.name(&site, &self.redactor))
        {
            Some(Name::Logged(code)) => {
                // Reading a name takes long, and a function's code is met at many addresses.
                let named = cache.get(code.start).unwrap_or_else(|| {
                    let named = Named::new(code_frame(code, &self.redactor), &mut self.table);
                    cache.insert_generated(code.start, named);
                    named
                });
                Named { with_position: None, ..named }
            }
            Some(Name::Frame(mut frame)) => {
                if is_in_doubt {
                    doubt(&mut frame, heap.is_some());
                }
                Named::new(frame, &mut self.table)
            }
            Some(Name::Script(_)) | None => {
                let kind =
                    if mapping.is_some() { FrameKind::UnnamedJit } else { FrameKind::Unknown };
                let named = Named::new(Frame::unnamed(kind), &mut self.table);
                // With V8's files, what is unsure now may be certain for the next sample.
                if mapping.is_some() && !has_files {
                    cache.insert(address, named);
                }
                return named;
            }
        };
        place.into_iter().for_each(|place| self.shared.insert(place, named, self.is_for_history));
        keep(cache, address, named);
        named
    }
}

fn code_frame(code: &LoggedCode, redactor: &Redactor) -> Frame {
    Frame::from_code_name(&String::from_utf8_lossy(&code.name), redactor)
}

/// In a build whose builtins were not found, nameless C++ may as well be a handler. Without the
/// heap, nothing even shows whether JavaScript lies between it and its callers.
fn doubt(frame: &mut Frame, reads_heap: bool) {
    if frame.is_unnamed_native() && frame.category.is_none_or(|it| it == Category::Unknown) {
        frame.kind = FrameKind::Unknown;
        frame.category = frame.category.or((!reads_heap).then_some(Category::Unknown));
    }
}

/// A return address may lie just past the end of its function, so the byte before it is named.
fn call_site(return_address: u64) -> u64 {
    return_address.wrapping_sub(1)
}
