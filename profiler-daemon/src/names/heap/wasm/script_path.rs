//! The way from a wasm module's Script to its `NativeModule`. A field of the Script holds an object
//! with a handle. A table of the isolate's turns that into the owner of a shared pointer to the module.

use super::native_module::NativeModule;
use crate::names::heap::{
    layout::StringTableLayout,
    object::{Object, fields},
    script::SCRIPT_BYTES,
    text::{ADDRESS_BITS, HeapString, StringTable, is_pointer},
};

/// For one look at an isolate's scripts.
pub const MAX_SEARCHES: usize = 8;
const HANDLE: u32 = 4;
const OWNER_BYTES: u64 = 64;
/// An entry has its tag above the pointer or, where the owner lies in Blink's heap, in so many bits below it.
const TAG_BITS: [u32; 2] = [0, 16];

#[derive(Clone, Copy, Debug)]
pub struct ScriptPath {
    field: u32,
    table: StringTableLayout,
    tag_bits: u32,
    /// In the owner.
    shared_pointer: u64,
}

impl ScriptPath {
    pub fn find(script: Object<'_>, isolate: u64) -> Option<Self> {
        let has_handle = |field: &u32| {
            let holder = script.field(*field).filter(|it| HeapString::of(*it).is_none());
            let handle = holder.and_then(|it| it.word(HANDLE));
            handle.is_some_and(|handle| handle > 0 && handle.is_multiple_of(16))
        };
        let tables = fields(SCRIPT_BYTES).filter(has_handle).flat_map(|field| {
            StringTableLayout::all().filter(|table| !table.is_indirect).flat_map(move |table| {
                TAG_BITS.map(|tag_bits| Self { field, table, tag_bits, shared_pointer: 0 })
            })
        });
        let mut paths =
            tables.filter(|path| path.owner(script, isolate).is_some()).flat_map(|path| {
                (0..OWNER_BYTES)
                    .step_by(8)
                    .map(move |shared_pointer| Self { shared_pointer, ..path })
            });
        paths.find(|path| path.follow(script, isolate).is_some())
    }

    fn owner(self, script: Object<'_>, isolate: u64) -> Option<u64> {
        let (reader, handle) = (script.cage.reader, script.field(self.field)?.word(HANDLE)?);
        let entry = StringTable::of(reader, isolate, self.table)?.entry(reader, handle)?;
        Some(entry >> self.tag_bits & ADDRESS_BITS)
            .filter(|owner| entry > ADDRESS_BITS && is_pointer(owner))
    }

    pub fn follow(self, script: Object<'_>, isolate: u64) -> Option<NativeModule> {
        let pointer_at = |address| script.cage.reader.u64(address).filter(is_pointer);
        let shared_pointer = pointer_at(self.owner(script, isolate)? + self.shared_pointer)?;
        NativeModule::at(script.cage.reader, pointer_at(shared_pointer)?)
    }
}
