//! Turns one frame of a sample into the JavaScript functions that it stands for.

use super::{
    Heap,
    code::Cages,
    code_table::{CodeReader, KnownCode},
    function::Function,
    object::Cage,
    trusted_cage,
    wasm::NameSectionError,
};
use crate::event::{FunctionRef, Identity, RawSample, SampleHeader, SampledFunction};
use renderprof_core::profile::{Frame, FrameKind, Redactor, Tier};
use renderprof_ebpf::CODE_BEFORE;
use std::sync::Arc;

/// Where a frame was running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// The frame is on the stack, but its address is not.
    Unknown {
        has_bytecode: bool,
    },
    Interpreter,
    /// `floor` is where the mapping starts. The address of a call is that of its last byte.
    Generated {
        address: u64,
        floor: u64,
        is_call: bool,
    },
}

pub struct ScriptFrames {
    /// The inlined ones first.
    pub frames: Vec<Arc<Frame>>,
    /// The same function at the same place would give the same again.
    pub is_final: bool,
    pub lacks_inlining: bool,
}

impl Heap {
    pub fn function_of(
        &self,
        header: &SampleHeader,
        sampled: &SampledFunction,
    ) -> Option<FunctionRef> {
        let layout = self.layout.functions.as_ref()?;
        match sampled.identity {
            Identity::Known(function) => Some(function),
            Identity::Words(words) => {
                let cage = Cage { reader: &self.reader, base: header.heap.cage };
                Function::of_words(cage, words, layout).map(Function::reference)
            }
        }
    }

    fn code_at(&mut self, tid: u32, address: u64, floor: u64) -> Option<&mut KnownCode> {
        let (reader, isolate) = (&self.reader, self.isolates.get(&tid)?);
        let cage = Cage { reader, base: isolate.cage_base };
        // In a process that has ended nothing can be read, so any base will do.
        let trusted =
            trusted_cage(reader, isolate.address, self.layout.code.as_ref()?).unwrap_or(cage);
        let (layout, operand_counts) = (&self.layout, &*self.operand_counts);
        self.code.find(
            address,
            floor,
            CodeReader { cages: Cages { main: cage, trusted }, layout, operand_counts },
        )
    }

    /// The kind and tier of the code at an address, as a frame with no name, and its function.
    pub fn code_kind(
        &mut self,
        tid: u32,
        address: u64,
        floor: u64,
    ) -> Option<(Frame, Option<FunctionRef>)> {
        let code = self.code_at(tid, address, floor)?;
        let kind = if code.is_regexp { FrameKind::Regexp } else { FrameKind::UnnamedJit };
        Some((Frame { tier: code.tier, ..Frame::unnamed(kind) }, code.function))
    }

    pub fn code_bytes(&mut self, tid: u32, address: u64, floor: u64) -> Option<u64> {
        self.code_at(tid, address, floor)
            .map(|code| code.instructions.end - code.instructions.start)
    }

    /// The wasm function whose code holds the address.
    pub fn wasm_frame(
        &mut self,
        sample: &RawSample,
        address: u64,
        redactor: &Redactor,
    ) -> Option<Arc<Frame>> {
        // Another module may have taken the place of the one that was sampled.
        let leaf = sample.user_addresses().first()?.wrapping_sub(CODE_BEFORE as u64);
        self.reader.array(leaf).is_none_or(|code| code == sample.header.leaf.code).then_some(())?;
        let isolate = self.isolates.get_mut(&sample.header.tid)?;
        let cage = Cage { reader: &self.reader, base: isolate.cage_base };
        self.wasm.find_new_modules(cage, isolate, &self.layout);
        self.wasm.frame(&self.reader, address, redactor)
    }

    /// Why a wasm module's names are not used, if that has happened.
    pub fn wasm_names_fault(&self) -> Option<&NameSectionError> {
        self.wasm.names_fault.as_ref()
    }

    /// Whether the instructions at the sample's leaf are still those that the sampler saw.
    pub fn leaf_is_unchanged(&self, header: &SampleHeader, address: u64) -> bool {
        self.reader.array(address.wrapping_sub(CODE_BEFORE as u64)) == Some(header.leaf.code)
    }

    /// Whether the interpreter's entry, at the call that ends here, is running a bytecode.
    pub fn calls_a_handler(&self, address: u64) -> bool {
        let call = self.reader.arch.facts().call_of_a_handler;
        let found = self.reader.bytes(address.wrapping_sub(call.len() as u64 - 1), call.len());
        // If the process has ended, that is by far the likelier.
        found.is_none_or(|found| found == call)
    }

    /// `function` is the frame's own. Code that turns out to be another's was replaced since.
    pub fn frames(
        &mut self,
        tid: u32,
        function: FunctionRef,
        place: Place,
        redactor: &Redactor,
    ) -> Option<ScriptFrames> {
        let (mut tier, mut inlined) = (None, Vec::new());
        let (mut is_final, mut lacks_inlining) = (true, false);
        match place {
            Place::Unknown { has_bytecode } => tier = has_bytecode.then_some(Tier::Interpreted),
            Place::Interpreter => tier = Some(Tier::Interpreted),
            Place::Generated { address, floor, is_call } => match self.code_at(tid, address, floor)
            {
                Some(code) if code.tier == Some(Tier::Sparkplug) => {
                    (tier, code.function) = (code.tier, Some(function));
                }
                Some(code) if code.function.is_none_or(|own| own.id == function.id) => {
                    (tier, lacks_inlining) = (code.tier, code.lacks_inlining);
                    inlined = self.code.inlined_at(address, is_call, &self.reader);
                    is_final = self.layout.translations.is_some() && !self.reader.ran_out();
                }
                _ => is_final = false,
            },
        }

        let isolate = self.isolates.get_mut(&tid)?;
        let cage = Cage { reader: &self.reader, base: isolate.cage_base };
        let mut frame = |function, inlined| {
            isolate.frame(cage, &self.layout, function, (tier, inlined), redactor)
        };
        let own = frame(function, false)?;
        // Passing over one that can't be named would blame its caller.
        let unnamed =
            || Arc::new(Frame { tier, inlined: true, ..Frame::unnamed(FrameKind::UnnamedJit) });
        let inlined =
            inlined.into_iter().map(|function| frame(function, true).unwrap_or_else(unnamed));
        let frames: Vec<_> = inlined.chain([own]).collect();
        is_final &= frames.iter().all(|frame| frame.kind == FrameKind::Javascript);
        Some(ScriptFrames { frames, is_final, lacks_inlining })
    }
}
