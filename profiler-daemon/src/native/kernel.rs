//! Names kernel addresses from `/proc/kallsyms`.

use super::symbols::names_only_symbolizer;
use blazesym::{
    MaybeDefault,
    symbolize::{
        Input, Symbolizer,
        source::{Kernel, Source},
    },
};
use renderprof_core::profile::{Frame, FrameKind};

/// kallsyms has no sizes. Beyond this, the code more likely belongs to a module loaded since.
const SYMBOL_REACH: usize = 64 << 10;

pub struct KernelSymbols {
    /// `None` once the symbols have proved unreadable.
    symbolizer: Option<Symbolizer>,
    source: Source<'static>,
}

impl KernelSymbols {
    pub fn new() -> Self {
        let kernel = Kernel {
            vmlinux: MaybeDefault::None,
            kaslr_offset: Some(0),
            debug_syms: false,
            ..Kernel::default()
        };
        Self { symbolizer: Some(names_only_symbolizer()), source: Source::Kernel(kernel) }
    }

    /// A frame with no name keeps no address either, as that would give away the kernel's layout.
    pub fn frame(&mut self, address: u64) -> Frame {
        let input = Input::AbsAddr(address);
        match self
            .symbolizer
            .as_ref()
            .map(|symbolizer| symbolizer.symbolize_single(&self.source, input))
        {
            Some(Ok(found)) => {
                let symbol = found.as_sym().filter(|symbol| symbol.offset < SYMBOL_REACH);
                return Frame::named(FrameKind::Kernel, symbol.map_or("", |symbol| &symbol.name));
            }
            Some(Err(error)) => {
                tracing::warn!(
                    "kernel frames will have no names ({error}); CAP_SYSLOG may be missing"
                );
                self.symbolizer = None;
            }
            None => {}
        }
        Frame::unnamed(FrameKind::Kernel)
    }
}
