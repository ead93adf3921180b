//! The frames of samples from which a heap's layout is learned.

use super::{function::Function, layout::FunctionLayout, memory::MemoryReader, object::Cage};
use crate::event::{Identity, RawSample, SampledFunction};
use std::ops::Range;

/// Where a process's V8 code lies.
pub trait CodeSpace {
    /// The anonymous mapping that holds the address.
    fn generated_code(&self, address: u64) -> Option<Range<u64>>;
    fn is_builtin(&self, address: u64) -> bool;
}

/// A JavaScript frame.
#[derive(Clone, Copy)]
pub struct Witness<'a> {
    pub sample: &'a RawSample,
    pub function: &'a SampledFunction,
    pub address: u64,
}

impl<'a> Witness<'a> {
    /// C++ frames can look like JavaScript's too.
    pub fn all(sample: &'a RawSample, space: &'a dyn CodeSpace) -> impl Iterator<Item = Self> {
        sample.functions.iter().filter_map(move |function| {
            let address = *sample.user_addresses().get(function.depth)?;
            let is_v8 = space.is_builtin(address) || space.generated_code(address).is_some();
            is_v8.then_some(Self { sample, function, address })
        })
    }

    pub fn cage<'r>(&self, reader: &'r MemoryReader) -> Cage<'r> {
        Cage { reader, base: self.sample.header.heap.cage }
    }

    pub fn function<'r>(
        &self,
        reader: &'r MemoryReader,
        layout: &FunctionLayout,
    ) -> Option<Function<'r>> {
        match self.function.identity {
            Identity::Words(words) => Function::of_words(self.cage(reader), words, layout),
            Identity::Known(function) => {
                Function::of_reference(self.cage(reader), function, layout)
            }
        }
    }
}
