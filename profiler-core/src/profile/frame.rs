//! One named entry of a stack. Field and variant names are part of the `.rprof` format.

use super::Category;
use serde::{Deserialize, Serialize};
use std::{borrow::Cow, sync::Arc};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FrameKind {
    Javascript,
    Wasm,
    Regexp,
    /// One of the interpreter's bytecode handlers.
    Handler,
    Builtin,
    /// Glue code that V8 generated.
    Stub,
    /// Generated code with a name that is not V8's.
    Jit,
    /// Generated code that nothing names: most likely a JavaScript function.
    UnnamedJit,
    Native,
    Kernel,
    /// Stands for the frames that were left out of a stack that was too deep.
    Cut,
    /// An address in no known code or, with a module, in a Chrome whose builtins were not found.
    #[default]
    Unknown,
}

impl FrameKind {
    /// Code that a page or program supplied, as opposed to the engine that runs it.
    pub fn is_guest_code(self) -> bool {
        matches!(self, Self::Javascript | Self::Wasm | Self::Regexp | Self::Jit | Self::UnnamedJit)
    }

    pub fn is_v8(self) -> bool {
        use FrameKind::{Builtin, Handler, Javascript, Regexp, Stub, Wasm};
        matches!(self, Javascript | Wasm | Regexp | Handler | Builtin | Stub)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tier {
    Interpreted,
    Sparkplug,
    Liftoff,
    Maglev,
    Turbofan,
}

impl Tier {
    /// In the order of their numbers, which is part of the format of rollups.
    pub const ALL: [Self; 5] =
        [Self::Interpreted, Self::Sparkplug, Self::Liftoff, Self::Maglev, Self::Turbofan];

    pub fn word(self) -> &'static str {
        match self {
            Self::Interpreted => "interpreted",
            Self::Sparkplug => "sparkplug",
            Self::Liftoff => "liftoff",
            Self::Maglev => "maglev",
            Self::Turbofan => "turbofan",
        }
    }
}

/// The source text that was running. It lies in another function, or another script, when
/// that one was inlined.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Position {
    pub url: String,
    pub line: u32,
    pub column: u32,
}

#[derive(Clone, Debug, Default, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[expect(clippy::derived_hash_with_manual_eq, reason = "both go by every field")]
pub struct Frame {
    pub kind: FrameKind,
    /// Without V8's prefix and tier mark. Empty when anonymous or not known.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub url: String,
    /// A keyed hash of what redaction removed, which keeps `load?m=a` and `load?m=b` apart.
    #[serde(skip_serializing_if = "is_default")]
    pub redacted_hash: u64,
    /// Where the function starts, from 1. Zero if unknown.
    #[serde(skip_serializing_if = "is_default")]
    pub line: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub column: u32,
    /// In place of the line and column when the script's text can't be read: UTF-16 units from 0.
    #[serde(skip_serializing_if = "is_default")]
    pub character_offset: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub tier: Option<Tier>,
    /// Its code is part of the next frame's.
    #[serde(skip_serializing_if = "is_default")]
    pub inlined: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub position: Option<Position>,
    /// The file name of a native frame's executable or library.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub module: String,
    /// Where in `module` a native frame with no name lies; in Chrome, where its function starts.
    #[serde(skip_serializing_if = "is_default")]
    pub file_offset: u64,
    /// The GNU build id of a native frame's file, in hexadecimal.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub build_id: Arc<str>,
    /// Where a native frame lies in that file, in the addresses that its symbols use. That is the start
    /// of its function, if that is known. With the build id it lets symbols name the frame later.
    #[serde(skip_serializing_if = "is_default")]
    pub address: u64,
    /// A trace label that a native function with no name holds. It may be a callee's.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub hint: String,
    /// What a native function, and all that it calls, is known to do.
    #[serde(skip_serializing_if = "is_default")]
    pub category: Option<Category>,
}

/// An empty text points at no memory, and with AVX-512 glibc takes over 100 ns to compare nothing there.
fn is_same_text(one: &str, other: &str) -> bool {
    one.len() == other.len() && (one.is_empty() || one == other)
}

impl PartialEq for Frame {
    fn eq(&self, other: &Self) -> bool {
        let ((own_facts, own_texts), (facts, texts)) = (self.fields(), other.fields());
        own_facts == facts && own_texts.into_iter().zip(texts).all(|(a, b)| is_same_text(a, b))
    }
}

fn is_default<Value: Default + PartialEq>(value: &Value) -> bool {
    *value == Value::default()
}

impl Frame {
    /// The name of every function that a page brings past its allowance of names.
    pub const TOO_MANY_NAMES: &str = "[too many names]";
    /// A RegExp's name starts with this where it is that of a function, and not its source.
    pub const REGEXP_IN: &str = "(regexp) in ";
    /// The name of a wasm function that its module does not name starts with this.
    pub const WASM_BY_INDEX: &str = "wasm-function[";

    fn fields(&self) -> (impl PartialEq, [&str; 5]) {
        let Self {
            kind,
            name,
            url,
            redacted_hash,
            line,
            column,
            character_offset,
            tier,
            inlined,
            position,
            module,
            file_offset,
            build_id,
            address,
            hint,
            category,
        } = self;
        let place = (line, column, character_offset, position, file_offset, address);
        ((kind, redacted_hash, tier, inlined, category, place), [name, url, module, build_id, hint])
    }

    pub fn unnamed(kind: FrameKind) -> Self {
        Self { kind, ..Self::default() }
    }

    pub fn named(kind: FrameKind, name: &str) -> Self {
        Self { kind, name: name.to_owned(), ..Self::default() }
    }

    /// A RegExp whose source is not known. The size of its code tells it from the function's others.
    pub fn regexp_run_by(function: &Self, code_bytes: u64) -> Self {
        Self {
            kind: FrameKind::Regexp,
            name: format!("{}{}", Self::REGEXP_IN, function.display_name()),
            redacted_hash: function.redacted_hash ^ code_bytes,
            ..function.function()
        }
    }

    /// The function that [`Self::regexp_run_by`] was given.
    pub fn runner_of_regexp(&self) -> Option<Self> {
        let name =
            self.name.strip_prefix(Self::REGEXP_IN).filter(|_| self.kind == FrameKind::Regexp)?;
        let function = Self { kind: FrameKind::Javascript, name: name.to_owned(), ..self.clone() };
        Some(super::label::without_stand_in(function))
    }

    /// What all frames of one function have in common.
    pub fn function(&self) -> Self {
        Self {
            tier: None,
            inlined: false,
            position: None,
            file_offset: 0,
            hint: String::new(),
            category: None,
            ..self.in_any_build()
        }
    }

    /// Makes it equal to the same frame of another build.
    pub fn in_any_build(&self) -> Self {
        Self { build_id: Arc::default(), address: 0, ..self.clone() }
    }

    /// Each host has its own key for hashes, so they would keep equal frames of two hosts apart.
    pub fn on_any_host(&self) -> Self {
        Self { redacted_hash: 0, ..self.clone() }
    }

    /// Its position, unless that is in another script, whose line would be taken for one of its own.
    pub fn own_position(&self) -> Option<&Position> {
        self.position.as_ref().filter(|position| position.url == self.url)
    }

    /// The name, or what stands in for a missing one.
    pub fn display_name(&self) -> &str {
        match self.kind {
            _ if !self.name.is_empty() => &self.name,
            FrameKind::Javascript => "(anonymous)",
            FrameKind::Wasm => "[unnamed wasm code]",
            FrameKind::Regexp => "(regexp)",
            FrameKind::UnnamedJit => "[unnamed JIT code]",
            FrameKind::Cut => "[stack cut]",
            _ => "[unknown]",
        }
    }

    /// As a row among functions, where all of a file's nameless C++ is one.
    pub fn row_name(&self) -> &str {
        if self.is_unnamed_native() { "[native code]" } else { self.display_name() }
    }

    /// `url:line:column` or the module, as far as they are known.
    pub fn location(&self) -> Cow<'_, str> {
        if let Some(offset) = self.character_offset {
            return format!("{} (character {offset})", self.url).into();
        }
        match (self.line, self.column, self.file_offset) {
            (0, _, 0) if self.url.is_empty() => Cow::Borrowed(&self.module),
            (0, _, 0) => Cow::Borrowed(&self.url),
            (0, _, offset) => format!("{}+{offset:#x}", self.module).into(),
            (line, 0, _) => format!("{}:{line}", self.url).into(),
            (line, column, _) => format!("{}:{line}:{column}", self.url).into(),
        }
    }

    /// Stands for a function, but can't say which.
    pub fn lacks_function_name(&self) -> bool {
        self.kind == FrameKind::UnnamedJit
            || self.is_unnamed_wasm()
            || self.is_shared_trampoline()
            || self.is_past_the_allowance()
    }

    pub fn is_past_the_allowance(&self) -> bool {
        self.url.is_empty() && self.name == Self::TOO_MANY_NAMES
    }

    /// It is no one function, but whatever code has no name. Nearly every stack has some.
    pub fn is_catch_all(&self) -> bool {
        matches!(self.kind, FrameKind::Native | FrameKind::Unknown | FrameKind::Kernel)
            && self.name.is_empty()
            && self.file_offset == 0
    }

    /// V8's own profiler samples a thread that waits too.
    pub fn is_idle(&self) -> bool {
        self.kind == FrameKind::Native && self.name == "(idle)"
    }

    /// V8's own profiler says this of a thread that runs no script, whether it works or waits.
    /// The hint is there if a trace shows that it was in a long task.
    pub fn may_be_idle(&self) -> bool {
        self.kind == FrameKind::Native && self.name == "(program)" && self.hint.is_empty()
    }

    /// Nothing is known of it, not even that it is the browser's own work.
    pub fn is_unknown(&self) -> bool {
        matches!(self.kind, FrameKind::Unknown | FrameKind::Kernel) && self.name.is_empty()
            || self.category == Some(Category::Unknown)
    }

    /// It is Chrome's code, in a build where C++ can't be told from V8's handlers and builtins.
    pub fn may_be_builtin(&self) -> bool {
        self.kind == FrameKind::Unknown && !self.module.is_empty()
    }

    pub fn is_unnamed_native(&self) -> bool {
        self.kind == FrameKind::Native && self.name.is_empty()
    }

    pub fn is_unnamed_wasm(&self) -> bool {
        self.kind == FrameKind::Wasm && self.name.is_empty()
    }

    /// The interpreter's entry, shared by every function that has no copy of its own.
    pub fn is_shared_trampoline(&self) -> bool {
        self.kind == FrameKind::Builtin && self.name.starts_with("InterpreterEntryTrampoline")
    }
}
