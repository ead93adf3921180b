//! The checks that a build's file can fail.

use crate::names::layer::{Failure, Layer};
use std::ops::Range;

/// Addresses are those that the file was linked for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum TableFailure {
    #[error(
        "no table of builtins begins with \"{first}\" and ends with handlers: of {pointers} \
         relocated pointers, {candidates} lead to that name"
    )]
    BuiltinNames { first: &'static str, pointers: usize, candidates: usize },
    #[error(
        "{names} builtins have names, but no table in .rodata has as many offsets and sizes that \
         follow each other; the longest run of likely rows has {longest_run}, at {address:#x}"
    )]
    BuiltinSizes { names: usize, longest_run: usize, address: u64 },
    #[error(
        "the builtins' sizes are at {sizes:#x}, but no place in .text has padding after each of \
         them; {candidates} places fit the first few"
    )]
    BuiltinCode { sizes: u64, candidates: usize },
    #[error("no table has rows of an index, a name and a function, such as \"{known}\"")]
    RuntimeFunctions { known: &'static str },
    #[error("no table has rows of a name, a kind and a function, such as \"{known}\"")]
    CppBuiltins { known: &'static str },
    #[error(
        "no code refers to both an interface's name and a table of its members; {type_names} \
         names are likely, and code refers {references} times to .data.rel.ro"
    )]
    Bindings { type_names: usize, references: usize },
    #[error(
        "{tables} tables of members have taken all of the {allowed:?} of CPU time that they may"
    )]
    SlowBindings { tables: usize, allowed: std::time::Duration },
    #[error(
        ".rodata ({constants:x?}) has no trace label of {category}, such as \"{example}\", so C++ \
         has no category"
    )]
    TraceLabels { category: &'static str, example: &'static str, constants: Range<u64> },
    #[error(
        "no table in .rodata has the operand counts of deoptimization opcodes; {candidates} have \
         those of the two that begin a translation"
    )]
    OperandCounts { candidates: usize },
}

impl Failure for TableFailure {
    fn check(&self) -> &'static str {
        self.into()
    }

    fn layer(&self) -> Layer {
        match self {
            Self::BuiltinNames { .. } | Self::BuiltinSizes { .. } | Self::BuiltinCode { .. } => {
                Layer::Handlers
            }
            Self::RuntimeFunctions { .. }
            | Self::CppBuiltins { .. }
            | Self::Bindings { .. }
            | Self::SlowBindings { .. }
            | Self::TraceLabels { .. } => Layer::Categories,
            Self::OperandCounts { .. } => Layer::Inlining,
        }
    }
}
