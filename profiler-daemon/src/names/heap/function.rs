//! A function's SharedFunctionInfo: who it is, and what it is called.

use super::{
    declarations::{Declarations, MAX_DECLARATION_UNITS},
    layout::{FunctionLayout, SourceLayout},
    object::{Cage, Object},
    script::as_ascii,
    text::{HeapString, StringTable, Text},
};
use crate::event::{FunctionId, FunctionRef};
use renderprof_ebpf::FUNCTION_WORDS_OFFSET;
use std::ops::Range;

/// V8 cuts the names in its own files to about this.
const MAX_NAME_UNITS: u32 = 4096;
const MAX_LOCALS: u32 = 1 << 20;
const TOP_LEVEL: u32 = 0;
/// From a function's own name in its ScopeInfo.
const INFERRED_NAME: u32 = 8;

#[derive(Clone, Copy)]
pub struct Function<'a> {
    pub shared: Object<'a>,
    pub script: Object<'a>,
    pub id: FunctionId,
}

impl<'a> Function<'a> {
    /// `None` for a builtin, which has no script, and for any other object.
    pub fn at(shared: Object<'a>, layout: &FunctionLayout) -> Option<Self> {
        let script = shared.with_map(layout.shared_map)?.field(layout.script)?;
        let script = script.with_map(layout.script_map)?;
        let id = FunctionId {
            script: script.count(layout.script_id)?,
            literal: shared.word(layout.literal_id)?,
        };
        Some(Self { shared, script, id })
    }

    /// From the words that the sampler copied out of a JSFunction. The script must know it too.
    pub fn of_words(cage: Cage<'a>, words: [u32; 4], layout: &FunctionLayout) -> Option<Self> {
        let shared = words.get(layout.shared.checked_sub(FUNCTION_WORDS_OFFSET)? as usize / 4)?;
        let function = Self::at(cage.strong(*shared)?, layout)?;
        let listed = function.script.field(layout.infos)?.element(function.id.literal)?;
        (listed == function.shared.weak_pointer()).then_some(function)
    }

    /// Where it was when sampled, if it has not moved since.
    pub fn of_reference(
        cage: Cage<'a>,
        reference: FunctionRef,
        layout: &FunctionLayout,
    ) -> Option<Self> {
        Self::at(cage.strong(reference.shared)?, layout).filter(|found| found.id == reference.id)
    }

    pub fn in_script(script: Object<'a>, id: FunctionId, layout: &FunctionLayout) -> Option<Self> {
        let shared = script.cage.weak(script.field(layout.infos)?.element(id.literal)?)?;
        Self::at(shared, layout).filter(|found| found.id == id)
    }

    pub fn reference(self) -> FunctionRef {
        FunctionRef { id: self.id, shared: self.shared.pointer() }
    }

    pub fn is_top_level(self) -> bool {
        self.id.literal == TOP_LEVEL
    }

    fn scope_info(self, layout: &SourceLayout) -> Option<Object<'a>> {
        self.shared.field(layout.scope_info)?.with_map(layout.scope_info_map)
    }

    /// Where it starts in its script: mostly at the parenthesis before its parameters.
    pub fn position(self, layout: &SourceLayout) -> Option<u32> {
        Some(self.span(layout)?.start)
    }

    pub fn span(self, layout: &SourceLayout) -> Option<Range<u32>> {
        let scope = self.scope_info(layout)?;
        // A top level has no inferred name.
        let names_bytes = if self.is_top_level() { INFERRED_NAME } else { INFERRED_NAME + 4 };
        let start = layout.start.or_else(|| Some(own_name_field(scope, layout)? + names_bytes))?;
        Some(scope.count(start)?..scope.count(start + 4)?).filter(|span| span.start <= span.end)
    }

    /// That of its whole script, which has it in this field.
    pub fn source_text(self, field: u32, table: Option<StringTable>) -> Option<Text<'a>> {
        HeapString::of(self.script.field(field)?)?.text(table)
    }

    /// `None` too if its script's text gives it another, as the layout must then be wrong.
    pub fn name(self, layout: &SourceLayout, table: Option<StringTable>) -> Option<String> {
        let name = self.stored_name(layout, table)?;
        let is_contradicted = || {
            let text = self.source_text(layout.source, table)?;
            let position = self.position(layout)?;
            let first = position.saturating_sub(MAX_DECLARATION_UNITS);
            let mut declarations = Declarations::default();
            declarations.add(first, &text.converted(first..position + 1, as_ascii)?);
            Some(declarations.contradict(position, &name))
        };
        (is_contradicted() != Some(true)).then_some(name)
    }

    /// Its own name, or else the one that V8 inferred from what it was assigned to.
    pub fn stored_name(self, layout: &SourceLayout, table: Option<StringTable>) -> Option<String> {
        if self.is_top_level() {
            return Some(String::new());
        }
        let scope = self.scope_info(layout)?;
        let string = |field| HeapString::of(scope.field(field)?);
        let own = own_name_field(scope, layout)?;
        let name = if scope.word(own)? == 0 { None } else { Some(string(own)?) };
        match name.filter(|name| name.length > 0).or_else(|| string(own + INFERRED_NAME)) {
            Some(name) => name.text(table)?.start(MAX_NAME_UNITS),
            None => (!scope.cage.reader.ran_out()).then(String::new),
        }
    }
}

/// The field of a ScopeInfo that has its function's name, or zero for none.
fn own_name_field(scope: Object<'_>, layout: &SourceLayout) -> Option<u32> {
    // Each variable has a name and a word of flags, but many share one table of names.
    let locals = scope.count(layout.local_count).filter(|locals| *locals <= MAX_LOCALS)?;
    let have_a_table = locals > 0 && scope.field(layout.locals).and_then(HeapString::of).is_none();
    let own = layout.locals + 4 * (if have_a_table { 1 } else { locals } + locals);
    // A number follows the name.
    (scope.word(own + 4)? & 1 == 0).then_some(own)
}
