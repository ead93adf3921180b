//! The checks that a heap can fail. Each shows the object that it looked at, so that the reader
//! can be mended for a build that nobody else has.

use super::object::Outline;
use crate::names::layer::{Failure, Layer};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum LayoutFailure {
    #[error(
        "none of {frames} JavaScript frames leads to a SharedFunctionInfo that its script lists; \
         the likeliest is {shared}"
    )]
    FunctionCycle { frames: usize, shared: Outline },
    #[error("none of {isolates} likely isolates has a list of scripts with this one: {script}")]
    ScriptList { isolates: usize, script: Outline },
    #[error("no single field of a SharedFunctionInfo has its index in its script's list: {shared}")]
    FunctionId { shared: Outline },
    #[error("no single field of a Script has numbers that are distinct and mostly rise: {script}")]
    ScriptId { script: Outline },
    #[error("neither r13 nor the stack of thread {tid} leads to the isolate that has its scripts")]
    Isolate { tid: u32 },
    #[error(
        "no table near the isolate's start leads from any of {strings} external strings to \
         Blink's characters; the first is {string}"
    )]
    StringTable { strings: usize, string: Outline },
    #[error(
        "no two fields of a ScopeInfo span the text of most of {functions} functions; one \
         SharedFunctionInfo is {shared}, its Script {script}, and its likeliest ScopeInfo {scope}"
    )]
    FunctionPositions { functions: usize, shared: Outline, script: Outline, scope: Outline },
    #[error(
        "no field of a ScopeInfo has the names that the text gives nine in ten of {functions} \
         functions; one is {scope}"
    )]
    FunctionNames { functions: usize, scope: Outline },
    #[error(
        "before none of {addresses} addresses in generated code lies a pointer to an object that \
         points back and has the code's size, from any of {cages} cages"
    )]
    CodeHeader { addresses: usize, cages: usize },
    #[error(
        "none of {codes} pieces of optimized code has an array whose length follows from its \
         counts of exits; one Code is {code}"
    )]
    DeoptExits { codes: usize, code: Outline },
    #[error(
        "no two elements of the deoptimization data of {codes} pieces of code decode to the \
         function that was sampled, with the operand counts {operand_counts:?}; one is {data}"
    )]
    DeoptTranslations { codes: usize, operand_counts: Vec<u8>, data: Outline },
    #[error("no field of a context's map leads to a NativeContext: {map}")]
    NativeContext { map: Outline },
    #[error(
        "{tokens} slots of a NativeContext have an origin and an agent cluster's id, and none has \
         the global object that stands for no origin; it begins {context}"
    )]
    SecurityToken { tokens: usize, context: Outline },
    #[error(
        "of {tables} hash tables that the executable's variables point to, none has frames that \
         lead to a page which another has"
    )]
    FrameList { tables: usize },
    #[error("none of {frames} frames has a window that points to the origin of a script that ran")]
    FrameOrigin { frames: usize },
}

impl Failure for LayoutFailure {
    fn check(&self) -> &'static str {
        self.into()
    }

    fn layer(&self) -> Layer {
        match self {
            Self::FunctionCycle { .. }
            | Self::ScriptList { .. }
            | Self::FunctionId { .. }
            | Self::ScriptId { .. }
            | Self::Isolate { .. }
            | Self::StringTable { .. }
            | Self::FunctionPositions { .. }
            | Self::FunctionNames { .. } => Layer::Functions,
            Self::CodeHeader { .. } | Self::DeoptExits { .. } | Self::DeoptTranslations { .. } => {
                Layer::Inlining
            }
            Self::NativeContext { .. }
            | Self::SecurityToken { .. }
            | Self::FrameList { .. }
            | Self::FrameOrigin { .. } => Layer::Pages,
        }
    }
}
