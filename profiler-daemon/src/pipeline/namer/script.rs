//! Names JavaScript frames from the heap, and adds those that a stack leaves out: inlined
//! functions, and the handler that an interpreted function is in.

use super::{Namer, Subject, WalkedFrame};
use crate::{
    event::{FunctionRef, SampledFunction},
    names::{Name, NameSource, Site, heap::Place},
    pipeline::heap_source::FrameIds,
};
use renderprof_core::profile::{Frame, FrameKind, Tier};
use std::sync::Arc;

/// Below this score, the bytecodes are taken to be numbered in some other way.
const MIN_HANDLER_SCORE: i64 = -8;

impl Subject<'_> {
    /// Where the anonymous mapping that holds the address starts, and whether it is JavaScript's
    /// as opposed to wasm's, if that is known.
    fn generated_code(&self, address: u64) -> Option<(u64, Option<bool>)> {
        let mapping = self.life.mappings.find_anonymous(address)?;
        Some((mapping.start, self.target.heap.as_ref()?.is_script_code(mapping)))
    }

    /// What the heap knows of the generated code at this address.
    pub(super) fn code_kind(&mut self, address: u64) -> Option<(Frame, Option<FunctionRef>)> {
        let (floor, _) =
            self.generated_code(address).filter(|(_, is_script)| *is_script == Some(true))?;
        self.target.heap.as_mut()?.heap.code_kind(self.sample.header.tid, address, floor)
    }

    fn code_bytes(&mut self, address: u64) -> Option<u64> {
        let (floor, _) = self.generated_code(address)?;
        self.target.heap.as_mut()?.heap.code_bytes(self.sample.header.tid, address, floor)
    }

    pub(super) fn function_of(&self, sampled: Option<&SampledFunction>) -> Option<FunctionRef> {
        self.target.heap.as_ref()?.heap.function_of(&self.sample.header, sampled?)
    }

    pub(super) fn leaf_is_unchanged(&self, address: u64) -> bool {
        let source = self.target.heap.as_ref();
        source.is_some_and(|source| source.heap.leaf_is_unchanged(&self.sample.header, address))
    }
}

impl Namer {
    /// Says whether the heap named the frame.
    pub(super) fn push_script(
        &mut self,
        walked: WalkedFrame<'_>,
        subject: &mut Subject<'_>,
    ) -> bool {
        let WalkedFrame { address, is_call, named, .. } = walked;
        if let Some(sampled) = walked.function.filter(|_| named.may_be_builtin) {
            return self.push_unplaced(sampled, subject);
        } else if subject.target.heap.is_none() || !named.runs_script {
            return false;
        }
        let place = match subject.generated_code(address).filter(|_| !named.is_interpreter) {
            Some((floor, _)) => Place::Generated { address, floor, is_call },
            None => Place::Interpreter,
        };
        if let Some(function) = subject.function_of(walked.function) {
            return self.push_function(function, place, Some(walked), subject);
        }
        // With no frame to check against, the code could have been replaced since the sample.
        match subject.code_kind(address).filter(|_| named.kind == FrameKind::UnnamedJit) {
            Some((code, Some(function)))
                if is_call && code.tier == Some(Tier::Sparkplug)
                    || !is_call && subject.leaf_is_unchanged(address) =>
            {
                self.push_function(function, place, Some(walked), subject)
            }
            _ if subject.target.may_get_names(subject.life) => false,
            Some((code, _)) if code.kind == FrameKind::Regexp => {
                let depth = self.stack.frames.len();
                self.stack.regexp = subject.code_bytes(address).map(|bytes| (depth, bytes));
                self.push_nameless(FrameKind::Regexp)
            }
            _ if walked.function.is_none() => self.push_wasm(address, subject),
            _ => false,
        }
    }

    fn push_wasm(&mut self, address: u64, subject: &mut Subject<'_>) -> bool {
        let Some((_, is_script @ (None | Some(false)))) = subject.generated_code(address) else {
            return false;
        };
        let heap = subject.target.heap.as_mut().map(|source| &mut source.heap);
        let frame = heap.and_then(|heap| heap.wasm_frame(subject.sample, address, &self.redactor));
        let Some(frame) = frame else {
            return is_script.is_some() && self.push_nameless(FrameKind::Wasm);
        };
        self.stack.frames.push(self.table.intern_shared(&frame));
        self.stack.note(FrameKind::Wasm);
        true
    }

    /// A RegExp's code does not lead to its source, so the function that ran it tells which it is.
    pub(super) fn name_regexp_by_its_caller(&mut self) -> Option<()> {
        let (depth, code_bytes) = self.stack.regexp.take()?;
        let is_function = |it: &&Frame| it.kind.is_guest_code() || it.is_shared_trampoline();
        let caller = self.last_frames().skip(depth + 1).find(is_function)?;
        let frame = (caller.kind == FrameKind::Javascript)
            .then(|| Frame::regexp_run_by(caller, code_bytes))?;
        *self.stack.frames.get_mut(depth)? = self.table.intern(frame);
        Some(())
    }

    fn push_nameless(&mut self, kind: FrameKind) -> bool {
        self.stack.frames.push(self.table.intern(Frame::unnamed(kind)));
        self.stack.note(kind);
        true
    }

    /// For a frame whose address tells nothing: the walk could not find it, or it is in a builtin
    /// that has no name. Says whether the frame is a function's.
    pub(super) fn push_unplaced(
        &mut self,
        sampled: &SampledFunction,
        subject: &mut Subject<'_>,
    ) -> bool {
        let Some(function) = subject.function_of(Some(sampled)) else {
            // Only a heap that is understood can tell that it is none.
            let is_unread =
                subject.target.heap.as_ref().is_some_and(|it| it.heap.obstacle().is_some());
            return is_unread && self.push_nameless(FrameKind::UnnamedJit);
        };
        let place = Place::Unknown { has_bytecode: sampled.has_bytecode };
        if sampled.has_bytecode && !self.stack.has_function {
            self.push_hidden_handler(sampled, subject);
        }
        self.push_function(function, place, None, subject)
            || self.push_nameless(FrameKind::UnnamedJit)
    }

    fn push_function(
        &mut self,
        function: FunctionRef,
        place: Place,
        walked: Option<WalkedFrame<'_>>,
        subject: &mut Subject<'_>,
    ) -> bool {
        let is_innermost = !self.stack.has_guest_code;
        if let Some(WalkedFrame { address, is_call: true, function: Some(sampled), .. }) = walked
            && !self.stack.has_function
            && place == Place::Interpreter
            && subject
                .target
                .heap
                .as_ref()
                .is_some_and(|source| source.heap.calls_a_handler(address))
        {
            self.push_hidden_handler(sampled, subject);
        }
        let key = (subject.sample.header.tid, function.id, place, is_innermost);
        if let Some(frames) =
            subject.target.heap.as_ref().and_then(|source| source.cached_frames(&key))
        {
            self.stack.frames.extend_from_slice(frames);
        } else {
            let Some((frames, is_final)) = self.function_frames(function, place, walked, subject)
            else {
                return false;
            };
            self.stack.frames.extend_from_slice(&frames);
            if let Some(source) = subject.target.heap.as_mut().filter(|_| is_final) {
                source.cache_frames(key, frames);
            }
        }
        self.stack.note(FrameKind::Javascript);
        true
    }

    /// Also says whether they may be cached.
    fn function_frames(
        &mut self,
        function: FunctionRef,
        place: Place,
        walked: Option<WalkedFrame<'_>>,
        subject: &mut Subject<'_>,
    ) -> Option<(FrameIds, bool)> {
        let address = walked.map_or(0, |walked| walked.address);
        let site = Site { function: Some((function, place)), ..subject.site(address) };
        let source = subject.target.heap.as_mut()?;
        let Name::Script(mut found) = source.heap.name(&site, &self.redactor)? else { return None };
        source.met_opaque_code |= found.lacks_inlining;
        // V8's files have the tier of code that is gone, and the line that was running.
        if let Some(WalkedFrame { address, named, .. }) =
            walked.filter(|_| subject.target.files.count() > 0)
        {
            let logged_tier = self.frames()[named.id.index()].tier;
            for frame in found.frames.iter_mut().filter(|frame| frame.tier.is_none()) {
                Arc::make_mut(frame).tier = logged_tier;
            }
            found.is_final &= named.kind != FrameKind::UnnamedJit;
            if !self.stack.has_guest_code
                && let position @ Some(_) = self.position(address, named.id, subject)
            {
                Arc::make_mut(found.frames.first_mut()?).position = position;
            }
        }
        Some((
            found.frames.iter().map(|frame| self.table.intern_shared(frame)).collect(),
            found.is_final,
        ))
    }

    /// A handler that jumps to its callee leaves no frame, but its function's has the bytecode.
    fn push_hidden_handler(
        &mut self,
        sampled: &SampledFunction,
        subject: &mut Subject<'_>,
    ) -> Option<()> {
        let source = subject.target.heap.as_mut()?;
        let bytecode = subject.sample.bytecode_of(sampled)?;
        let handler = Frame::from_builtin(&source.build.tables.builtins.handler_of(bytecode)?);
        let mut frames = self.stack.frames.iter().map(|id| &self.table.frames()[id.index()]);
        match frames.position(|frame| frame.kind == FrameKind::Handler) {
            // A handler notes its bytecode only when it makes a call.
            Some(0) => {}
            Some(depth) => {
                let is_same = self.frames()[self.stack.frames[depth].index()].name == handler.name;
                source.handler_score += if is_same { 1 } else { -1 };
            }
            None if source.handler_score >= MIN_HANDLER_SCORE => {
                self.stack.frames.push(self.table.intern(handler))
            }
            None => {}
        }
        Some(())
    }
}
