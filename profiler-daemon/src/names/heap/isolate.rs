//! One thread's instance of V8: the page's, or a worker's. Script ids and strings are its own.

use super::{
    function::Function,
    layout::{FunctionLayout, Layout},
    object::{Cage, Object},
    script::{self, Script},
    text::{StringTable, is_pointer},
};
use crate::{
    arch::SMALLEST_PAGE_BYTES as PAGE_BYTES,
    clock::MonotonicNs,
    event::{FunctionId, FunctionRef, SampleHeader},
};
use foldhash::HashMap;
use renderprof_core::profile::{Frame, Redactor, Tier, origin_of};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use std::{collections::hash_map::Entry, sync::Arc};

const ALIGNMENT: u64 = 64;
const STACK_PAGES: u64 = 32;
const MAX_CANDIDATES: usize = 1024;
/// In a WeakArrayList.
const LIST_LENGTH: u32 = 8;
const MAX_SCRIPTS: u32 = 1 << 16;
const FRAME_OVERHEAD_BYTES: usize = 96;

/// Addresses at which the sampled thread's isolate may lie; each starts with its cage's base.
/// In C++ the root register holds anything, but then the stack has pointers to the isolate.
pub fn candidates(cage: Cage<'_>, sample: &SampleHeader) -> impl Iterator<Item = u64> {
    let first_page = sample.leaf.sp / PAGE_BYTES;
    let stack = (first_page..first_page + STACK_PAGES).map_while(move |page| {
        cage.reader.u64s(page.checked_mul(PAGE_BYTES)?, PAGE_BYTES as u32 / 8)
    });
    let mut tried = FxHashSet::default();
    ([sample.heap.root.wrapping_sub(cage.reader.arch.facts().root_bias)]
        .into_iter()
        .chain(stack.flatten()))
    .filter(move |word| is_pointer(word) && word.is_multiple_of(ALIGNMENT) && tried.insert(*word))
    .take(MAX_CANDIDATES)
    .filter(move |address| cage.reader.u64(*address) == Some(cage.base))
}

/// The objects in the weak list that the isolate points to at this offset.
pub fn weak_list<'a>(
    cage: Cage<'a>,
    isolate: u64,
    offset: u32,
    most: u32,
) -> impl Iterator<Item = Object<'a>> + use<'a> {
    let list = cage.reader.u64(isolate + u64::from(offset)).and_then(|list| cage.object_at(list));
    let words = list.and_then(|list| list.weak_elements(LIST_LENGTH, most));
    words.into_iter().flatten().filter_map(move |word| cage.weak(word))
}

pub fn scripts<'a>(
    cage: Cage<'a>,
    isolate: u64,
    list: u32,
) -> impl Iterator<Item = Object<'a>> + use<'a> {
    weak_list(cage, isolate, list, MAX_SCRIPTS)
}

/// The isolate that has this script. Workers share their page's cage, so that proves nothing.
pub fn find(script: Object<'_>, sample: &SampleHeader, list: u32) -> Option<u64> {
    candidates(script.cage, sample).find(|isolate| {
        scripts(script.cage, *isolate, list).any(|listed| listed.pointer() == script.pointer())
    })
}

pub struct Isolate {
    pub address: u64,
    pub cage_base: u64,
    pub last_sample: MonotonicNs,
    /// A script was read since this was last cleared.
    pub met_new_script: bool,
    // Hashers with a random seed, since a renderer chooses the keys.
    scripts: HashMap<u32, Script>,
    /// Each in all the forms that were asked for.
    functions: HashMap<FunctionId, SmallVec<[Arc<Frame>; 2]>>,
    pub cache_bytes: usize,
    /// The scripts' pointers by their ids, while the memory that was read is still current.
    pub script_pointers: Option<HashMap<u32, u32>>,
    first_origin: Option<Option<String>>,
    /// The id of the last script that was looked at for wasm, and whether that was in this round.
    pub last_script_seen: Option<u32>,
    pub wasm_is_current: bool,
}

impl Isolate {
    pub fn new(address: u64, cage_base: u64, last_sample: MonotonicNs) -> Self {
        let (met_new_script, scripts, functions, cache_bytes, script_pointers, first_origin) =
            Default::default();
        Self {
            address,
            cage_base,
            last_sample,
            met_new_script,
            scripts,
            functions,
            cache_bytes,
            script_pointers,
            first_origin,
            last_script_seen: None,
            wasm_is_current: false,
        }
    }

    pub fn forget_names(&mut self) {
        (self.scripts, self.functions, self.cache_bytes) = Default::default();
    }

    /// A script's text may be readable by now, and a wasm module complete.
    pub fn forget_failures(&mut self) {
        self.last_script_seen = None;
        self.scripts.retain(|_, script| script.has_lines());
        self.functions
            .retain(|_, forms| forms.iter().all(|frame| frame.character_offset.is_none()));
    }

    pub fn string_table(&self, cage: Cage<'_>, layout: &Layout) -> Option<StringTable> {
        StringTable::of(cage.reader, self.address, layout.strings?)
    }

    pub fn frame(
        &mut self,
        cage: Cage<'_>,
        layout: &Layout,
        function: FunctionRef,
        (tier, inlined): (Option<Tier>, bool),
        redactor: &Redactor,
    ) -> Option<Arc<Frame>> {
        let forms = self.functions.get(&function.id).map_or(&[][..], SmallVec::as_slice);
        if let Some(frame) = forms.iter().find(|form| (form.tier, form.inlined) == (tier, inlined))
        {
            return Some(Arc::clone(frame));
        }
        let other = forms.first().map(|form| Frame::clone(form));
        let other = other.or_else(|| self.read_frame(cage, layout, function, redactor))?;
        let frame = Arc::new(Frame { tier, inlined, ..other });
        self.cache_bytes +=
            size_of::<Frame>() + FRAME_OVERHEAD_BYTES + frame.name.len() + frame.url.len();
        self.functions.entry(function.id).or_default().push(Arc::clone(&frame));
        Some(frame)
    }

    fn read_frame(
        &mut self,
        cage: Cage<'_>,
        layout: &Layout,
        function: FunctionRef,
        redactor: &Redactor,
    ) -> Option<Frame> {
        let (sources, table) = (layout.sources.as_ref()?, self.string_table(cage, layout));
        let found = self.find_function(cage, layout.functions.as_ref()?, function)?;
        let position = found.position(sources)?;
        let script = match self.scripts.entry(function.id.script) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => {
                let script = slot.insert(Script::read(found.script, sources, table, redactor)?);
                self.cache_bytes += script.bytes();
                self.met_new_script = true;
                script
            }
        };
        let name = match &script.declarations {
            Some(all) => {
                found.stored_name(sources, table).filter(|it| !all.contradict(position, it))
            }
            None => found.name(sources, table),
        }?;
        let mut frame = Frame::of_function_at(&name, script.url.clone(), redactor);
        match script.line_and_column(position) {
            Some(place) => (frame.line, frame.column) = place,
            None => frame.character_offset = Some(position),
        }
        Some(frame)
    }

    fn find_function<'a>(
        &mut self,
        cage: Cage<'a>,
        layout: &FunctionLayout,
        function: FunctionRef,
    ) -> Option<Function<'a>> {
        Function::of_reference(cage, function, layout).or_else(|| {
            let pointers = self.script_pointers.get_or_insert_with(|| {
                let scripts = scripts(cage, self.address, layout.script_list);
                scripts
                    .filter_map(|script| Some((script.count(layout.script_id)?, script.pointer())))
                    .collect()
            });
            Function::in_script(
                cage.strong(*pointers.get(&function.id.script)?)?,
                function.id,
                layout,
            )
        })
    }

    /// That of its first script with a URL. A worker's first script has its page's origin.
    pub fn first_origin(&mut self, cage: Cage<'_>, layout: &Layout) -> Option<&str> {
        if self.first_origin.is_none() {
            let (table, sources) = (self.string_table(cage, layout), layout.sources.as_ref()?);
            let scripts = scripts(cage, self.address, layout.functions?.script_list).take(16);
            let mut urls = scripts.filter_map(|script| script::name(script, sources, table));
            self.first_origin =
                Some(urls.find(|url| !url.is_empty()).and_then(|url| origin_of(&url)));
        }
        self.first_origin.as_ref()?.as_deref()
    }
}
