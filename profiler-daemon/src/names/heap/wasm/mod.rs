//! Names wasm functions. Each module has a Script in the heap, which leads to V8's C++ object for
//! the module. That has the module's code and its bytes, and these have the names.

mod name_section;
mod native_module;
mod script_path;

pub use name_section::NameSectionError;

use super::{
    isolate::{self, Isolate},
    layout::Layout,
    memory::MemoryReader,
    object::Cage,
    script,
    text::HeapString,
};
use name_section::FunctionNames;
use native_module::{NativeModule, WasmCode};
use renderprof_core::profile::{Frame, Redactor};
use script_path::ScriptPath;
use std::{collections::BTreeMap, sync::Arc};

/// Past this, the oldest are forgotten.
const MAX_MODULES: usize = 256;
/// A large module has code in several places, so the nearest one may not be the right one.
const MODULES_TRIED: usize = 4;
const CODE_OVERHEAD_BYTES: usize = 48;

struct Module {
    native: NativeModule,
    url: String,
    /// `None` until one of its functions is sampled.
    names: Option<FunctionNames>,
    /// By their starts. V8 never gives a living module's addresses to other code.
    code: BTreeMap<u64, (WasmCode, Option<Arc<Frame>>)>,
    frame_bytes: usize,
}

/// The modules of one process. Its threads can share them.
#[derive(Default)]
pub struct WasmModules {
    modules: Vec<Module>,
    path: Option<ScriptPath>,
    /// This round found no code at these addresses.
    vacant: foldhash::HashSet<u64>,
    pub names_fault: Option<NameSectionError>,
}

impl WasmModules {
    pub fn next_round(&mut self) {
        self.vacant.clear();
    }

    pub fn cache_bytes(&self) -> usize {
        let bytes = |module: &Module| {
            let names = module.names.as_ref().map_or(0, FunctionNames::bytes);
            names + module.frame_bytes + CODE_OVERHEAD_BYTES * module.code.len()
        };
        self.modules.iter().map(bytes).sum()
    }

    pub fn forget_names(&mut self) {
        for module in &mut self.modules {
            (module.names, module.code, module.frame_bytes) = Default::default();
        }
    }

    /// Looks at the scripts that the isolate has gained since the last look.
    pub fn find_new_modules(
        &mut self,
        cage: Cage<'_>,
        isolate: &mut Isolate,
        layout: &Layout,
    ) -> Option<()> {
        let (functions, sources) = (layout.functions.as_ref()?, layout.sources.as_ref()?);
        (!std::mem::replace(&mut isolate.wasm_is_current, true)).then_some(())?;
        let scripts =
            Vec::from_iter(isolate::scripts(cage, isolate.address, functions.script_list));
        let id = |index: usize| scripts.get(index)?.count(functions.script_id);
        let seen = isolate.last_script_seen.and_then(|seen| {
            (0..scripts.len()).rev().find(|index| id(*index) == Some(seen)).map(|index| index + 1)
        });
        let (table, mut failures) = (isolate.string_table(cage, layout), 0);
        for script in &scripts[seen.unwrap_or(0)..] {
            // Only a module's script has no text, not even an empty one.
            if script.field(sources.source).is_none_or(|text| HeapString::of(text).is_some()) {
                continue;
            }
            let known = self.path.and_then(|path| path.follow(*script, isolate.address));
            let found = known.or_else(|| {
                (self.path.is_none() && failures < script_path::MAX_SEARCHES).then_some(())?;
                failures += 1;
                self.path = ScriptPath::find(*script, isolate.address);
                tracing::debug!("the way from a script to a wasm module is {:?}", self.path);
                self.path?.follow(*script, isolate.address)
            });
            if let Some((native, url)) = found.zip(script::name(*script, sources, table)) {
                self.add(native, url);
            }
        }
        isolate.last_script_seen =
            id(scripts.len().checked_sub(1)?).filter(|_| !cage.reader.ran_out());
        Some(())
    }

    /// A module at the address of a known one has taken its place, or is the same.
    fn add(&mut self, native: NativeModule, url: String) {
        self.modules.retain(|known| !known.native.overlaps(&native));
        self.modules.drain(..self.modules.len().saturating_sub(MAX_MODULES - 1));
        let (names, code, frame_bytes) = Default::default();
        self.modules.push(Module { native, url, names, code, frame_bytes });
    }

    /// `None` for code that is no function's, such as a table of jumps or a wrapper of an import.
    pub fn frame(
        &mut self,
        reader: &MemoryReader,
        address: u64,
        redactor: &Redactor,
    ) -> Option<Arc<Frame>> {
        (!self.vacant.contains(&address)).then_some(())?;
        let mut nearest = Vec::from_iter(&mut self.modules);
        nearest.sort_by_key(|module| address.wrapping_sub(module.native.code_start));
        let mut tried =
            nearest.into_iter().filter(|it| !it.native.has_ended(reader)).take(MODULES_TRIED);
        let Some(module) = tried.find_map(|it| it.find_code(reader, address).then_some(it)) else {
            self.vacant.insert(address);
            return None;
        };
        let (_, (code, frame)) = module.code.range_mut(..=address).next_back()?;
        if frame.is_none() {
            let index = code.function?;
            if module.names.is_none() {
                let read = FunctionNames::read(reader, module.native.bytes.clone())?;
                let note = |fault| self.names_fault = Some(fault);
                module.names = Some(read.map_err(note).unwrap_or_default());
            }
            let name = module.names.as_ref()?.of(reader, index)?;
            module.frame_bytes += size_of::<Frame>() + name.len() + module.url.len();
            *frame = Some(Arc::new(Frame::of_wasm_function(&name, index, &module.url, redactor)));
        }
        frame.clone()
    }
}

impl Module {
    /// Says whether the address is in its code, which is then among the known.
    fn find_code(&mut self, reader: &MemoryReader, address: u64) -> bool {
        let known = self.code.range(..=address).next_back();
        if known.is_some_and(|(_, (code, _))| code.instructions.contains(&address)) {
            return true;
        }
        self.native.code_near(reader, address).any(|code| {
            let is_found = code.instructions.contains(&address);
            self.code.entry(code.instructions.start).or_insert((code, None));
            is_found
        })
    }
}
