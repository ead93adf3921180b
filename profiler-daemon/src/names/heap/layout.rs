//! Where one build of V8 keeps what is read here. It is learned from a live process, in layers
//! that each stand without the later ones. All numbers but the maps are byte offsets.

use renderprof_ebpf::{FUNCTION_WORDS_OFFSET, IdentityLayout, OBJECT_HEAD_BYTES};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub functions: Option<FunctionLayout>,
    pub strings: Option<StringTableLayout>,
    pub sources: Option<SourceLayout>,
    pub code: Option<CodeLayout>,
    pub deopt: Option<DeoptLayout>,
    pub translations: Option<TranslationLayout>,
    pub origins: Option<OriginLayout>,
    pub frame_list: Option<FrameListLayout>,
    pub windows: Option<WindowLayout>,
}

impl Layout {
    /// Takes each layer that it lacks from the other.
    pub fn or(self, other: Self) -> Self {
        Self {
            functions: self.functions.or(other.functions),
            strings: self.strings.or(other.strings),
            sources: self.sources.or(other.sources),
            code: self.code.or(other.code),
            deopt: self.deopt.or(other.deopt),
            translations: self.translations.or(other.translations),
            origins: self.origins.or(other.origins),
            frame_list: self.frame_list.or(other.frame_list),
            windows: self.windows.or(other.windows),
        }
    }
}

/// From a JSFunction to its SharedFunctionInfo and Script, and back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FunctionLayout {
    /// In a JSFunction.
    pub shared: u32,
    pub shared_map: u32,
    /// In a SharedFunctionInfo.
    pub script: u32,
    pub literal_id: u32,
    pub script_map: u32,
    /// In a Script: its id, and its functions by their literal ids.
    pub script_id: u32,
    pub infos: u32,
    /// In the isolate.
    pub script_list: u32,
}

impl FunctionLayout {
    /// `None` if the sampler can't reach the fields.
    pub fn for_sampler(&self) -> Option<IdentityLayout> {
        let Self { shared, shared_map, script, literal_id, script_map, script_id, .. } = *self;
        (script.max(literal_id).max(script_id) < OBJECT_HEAD_BYTES as u32).then_some(
            IdentityLayout { shared, shared_map, script, literal_id, script_map, script_id },
        )
    }
}

/// No map is even, so the sampler goes on sending JSFunctions' words, but no longer in haste.
pub const NO_IDENTITY: IdentityLayout = IdentityLayout {
    shared: FUNCTION_WORDS_OFFSET,
    shared_map: 2,
    script: 0,
    literal_id: 0,
    script_map: 0,
    script_id: 0,
};

/// The table through which a string refers to characters outside the heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StringTableLayout {
    /// In the isolate.
    pub table: u32,
    /// The isolate points at an object that starts with the table's address.
    pub is_indirect: bool,
    /// Turns a handle into an index.
    pub shift: u32,
}

impl StringTableLayout {
    /// A table's address lies within this many bytes of the isolate's start.
    const SEARCHED_BYTES: u32 = 2 << 10;

    /// Every one that is worth a try.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..Self::SEARCHED_BYTES).step_by(8).flat_map(|table| {
            let shifts =
                move |is_indirect| (4..=9).map(move |shift| Self { table, is_indirect, shift });
            [true, false].into_iter().flat_map(shifts)
        })
    }
}

/// A function's name and position, and its script's text and URL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SourceLayout {
    /// In a SharedFunctionInfo.
    pub scope_info: u32,
    pub scope_info_map: u32,
    /// In a ScopeInfo: the start and end positions, or `None` where they follow the function's names.
    pub start: Option<u32>,
    /// The number of its variables, and their list.
    pub local_count: u32,
    pub locals: u32,
    /// In a Script. Its name, line offset and column offset follow.
    pub source: u32,
}

/// From generated instructions to their Code object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CodeLayout {
    /// In the isolate: the base of the cage that holds Code objects.
    pub trusted_base: u32,
    /// So far before the first instruction lies this map, and after it the pointer to the Code.
    pub header_bytes: u32,
    pub stream_map: u32,
    /// In a Code: the lower half of a pointer to that map's place.
    pub stream: u32,
    /// The size of the metadata follows that of the instructions.
    pub size: u32,
}

/// A reference to an object, which V8 may keep in its trusted cage or in the main one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Reference {
    pub field: u32,
    pub is_trusted: bool,
}

impl Reference {
    pub fn in_either_cage(field: u32) -> [Self; 2] {
        [true, false].map(|is_trusted| Self { field, is_trusted })
    }
}

/// Optimized code's deoptimization data, which is an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DeoptLayout {
    /// In a Code.
    pub data: Reference,
    /// In the array: where the first exit is. The counts of eager and lazy exits follow, then the exits.
    pub first_exit: u32,
}

/// From deoptimization data to the functions that each exit is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TranslationLayout {
    /// Both in the array.
    pub bytes: Reference,
    pub literals: Reference,
    pub length_is_doubled: bool,
    /// How many of the executable's operand counts are those of opcodes.
    pub opcodes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OriginLayout {
    /// In a context's map.
    pub native_context: u32,
    /// In a NativeContext.
    pub security_token: u32,
}

/// Blink's lists of its frames and its pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FrameListLayout {
    /// Turns a compressed pointer into an address.
    pub shift: u32,
    /// Among the executable's variables. A frame is in any of its tables, and a page in all of its.
    pub frame_tables: [Option<u32>; 4],
    pub page_tables: [Option<u32>; 4],
    /// In a frame.
    pub page: u32,
    /// In a page.
    pub main_frame: u32,
}

/// From a frame of the process itself to its origin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WindowLayout {
    /// In a frame.
    pub window: u32,
    /// In a window.
    pub origin: u32,
    /// How far such a frame's table of methods lies before the executable's variables.
    pub local_frame_type: u64,
}
