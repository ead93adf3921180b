//! Names from symbol tables, and what they say about V8's activity.

use super::{Category, Frame, FrameKind};

const COMPILER_PREFIXES: [&str; 3] = ["Parser", "Compiler", "(anonymous namespace)::Compile"];
/// Where collection begins, on the main thread and on its helpers.
const COLLECTOR_PREFIXES: [&str; 14] = [
    "Heap::CollectGarbage",
    "Heap::CollectAllGarbage",
    "Heap::PerformGarbageCollection",
    "Heap::MarkCompact",
    "Heap::Scavenge",
    "Scavenger",
    "MarkCompactCollector::",
    "MinorMarkSweepCollector::",
    "MinorMarkCompactCollector::",
    "ConcurrentMarking::",
    "IncrementalMarking::Step",
    "IncrementalMarking::Advance",
    "Evacuator::",
    "Sweeper::",
];

impl Frame {
    /// Reads a demangled symbol. V8's builtins and handlers have symbols too, when a binary
    /// is not stripped.
    pub fn from_symbol(symbol: &str, module: &str) -> Self {
        match symbol.strip_prefix("Builtins_") {
            Some(builtin) => Self::from_builtin(builtin),
            None => Self {
                module: module.to_owned(),
                ..Self::named(FrameKind::Native, without_parameters(symbol))
            },
        }
    }

    /// Reads a name from V8's list of builtins, which has the handlers too.
    pub fn from_builtin(name: &str) -> Self {
        handler(name).unwrap_or_else(|| Self::named(FrameKind::Builtin, name))
    }

    /// What the frame's callees are part of, by its category or its symbol.
    #[inline]
    pub fn activity(&self) -> Option<Category> {
        let by_symbol = || {
            let name = self.name.strip_prefix("v8::internal::")?;
            let starts = |prefixes: &[&str]| prefixes.iter().any(|start| name.starts_with(start));
            let collects = starts(&COLLECTOR_PREFIXES).then_some(Category::Gc);
            collects.or_else(|| starts(&COMPILER_PREFIXES).then_some(Category::Compile))
        };
        (matches!(self.kind, FrameKind::Native | FrameKind::Unknown))
            .then(|| self.category.or_else(by_symbol))?
    }

    /// The stubs through which JavaScript calls the DOM's functions and getters.
    pub fn calls_the_embedder(&self) -> bool {
        self.kind == FrameKind::Builtin && self.name.starts_with("CallApi")
    }

    /// The stub through which generated code calls C++.
    pub fn is_c_entry(&self) -> bool {
        matches!(self.kind, FrameKind::Builtin | FrameKind::Stub) && self.name.starts_with("CEntry")
    }
}

/// `AddWideHandler` is the handler that V8 logs as `Add.Wide`.
fn handler(builtin: &str) -> Option<Frame> {
    let name = builtin.strip_suffix("Handler")?;
    let scaled = |scale| Some(format!("{}.{scale}", name.strip_suffix(scale)?));
    let name = match name {
        "ShortStar" => "Star0".to_owned(),
        // These are bytecodes of their own, not scaled forms.
        "Wide" | "ExtraWide" | "DebugBreakWide" | "DebugBreakExtraWide" => name.to_owned(),
        _ => scaled("ExtraWide").or_else(|| scaled("Wide")).unwrap_or_else(|| name.to_owned()),
    };
    Some(Frame::named(FrameKind::Handler, &name))
}

/// Drops the balanced parentheses that end a C++ signature.
fn without_parameters(symbol: &str) -> &str {
    let signature = symbol.strip_suffix(" const").unwrap_or(symbol);
    if !signature.ends_with(')') {
        return symbol;
    }
    let mut depth = 0_usize;
    for (index, byte) in signature.bytes().enumerate().rev() {
        match byte {
            b')' => depth += 1,
            b'(' if depth == 1 => return if index == 0 { symbol } else { &signature[..index] },
            b'(' => depth -= 1,
            _ => {}
        }
    }
    symbol
}
