//! Notes which JavaScript function each frame belongs to. V8's objects move, so this reads the
//! ids that stay: the script's, and the function's within the script.

use crate::{
    Scratch,
    arch::{self, Registers},
    walk::{FrameWords, opaque, read_user},
};
use aya_ebpf::{Global, macros::map, maps::LruHashMap};
use renderprof_ebpf::{
    FUNCTION_WORDS_OFFSET, HAS_BYTECODE, HAS_FUNCTION, HeapState, IS_IDENTIFIED, IdentityLayout,
    MAX_WORDS, OBJECT_HEAD_BYTES,
};

/// The loader clears this for `--no-heap`.
#[unsafe(no_mangle)]
static READS_HEAP: Global<u32> = Global::new(1);
/// By pid. A process with no entry sends its JSFunctions' words, from which one is learned.
#[map]
static LAYOUTS: LruHashMap<u32, IdentityLayout> = LruHashMap::with_max_entries(4096, 0);
/// By thread: the highest script id that it has run.
#[map]
static NEWEST_SCRIPTS: LruHashMap<u32, u32> = LruHashMap::with_max_entries(4096, 0);

/// The low bits of a pointer to an object.
const TAG: u64 = 1;

#[repr(C)]
pub struct State {
    layout: IdentityLayout,
    has_layout: u32,
    is_enabled: u32,
    /// Neighbouring frames are mostly from one script.
    last_script: u32,
    last_script_id: u32,
    newest_script_id: u32,
    /// The words that are to follow the frame's address.
    function: [u32; 4],
    object: [u32; OBJECT_HEAD_BYTES / 4],
}

#[inline(always)]
pub fn forget_process(pid: u32) {
    // It fails when there is no entry, which is the goal.
    let _ = LAYOUTS.remove(pid);
}

#[inline(always)]
pub fn begin(scratch: &mut Scratch, registers: &Registers) {
    let (header, state) = (&mut scratch.record.header, &mut scratch.heap);
    header.heap = HeapState { root: arch::root_register(registers), ..HeapState::default() };
    (state.last_script, state.newest_script_id, state.has_layout) = (0, 0, 0);
    state.is_enabled = 1;
    // SAFETY: the value is copied at once, and a reused slot still holds plain integers.
    if let Some(layout) = unsafe { LAYOUTS.get(header.pid) } {
        (state.layout, state.has_layout) = (*layout, 1);
        state.is_enabled = u32::from(layout.shared != 0);
    }
}

/// A new script often means a new page, whose renderer may be gone within the second.
#[inline(always)]
pub fn needs_prompt_reading(Scratch { record, heap: state, .. }: &Scratch) -> bool {
    let (tid, newest) = (record.header.tid, state.newest_script_id);
    if record.header.heap.cage == 0 || state.has_layout == 0 {
        return record.header.heap.cage != 0;
    }
    // SAFETY: the value is copied at once, and a reused slot still holds some `u32`.
    let known = unsafe { NEWEST_SCRIPTS.get(tid) }.copied().unwrap_or(0);
    newest > known && NEWEST_SCRIPTS.insert(tid, newest, 0).is_ok()
}

/// Adds to the last address of the record, if its frame is a JavaScript function's.
#[inline(always)]
pub fn examine(scratch: &mut Scratch, frame: &FrameWords, frame_pointer: u64) -> Option<()> {
    // The verifier knows this constant, and so passes over all that follows when it is zero.
    if READS_HEAP.load() == 0 {
        return None;
    }
    let (header, state) = (&mut scratch.record.header, &mut scratch.heap);
    let cage = cage_of(frame.function);
    // Slots below the stack pointer are leftovers.
    let slots = frame_pointer.wrapping_sub(header.leaf.sp) / 8;
    let is_javascript = frame.function & frame.context & 1 == TAG
        && (cage as i64) > 0
        && cage == cage_of(frame.context);
    if state.is_enabled == 0 || !is_javascript || slots < 2 {
        return None;
    }
    if header.heap.cage == 0 {
        header.heap.cage = cage;
        read_user(&mut header.heap.context_map, frame.context - TAG);
    }

    let mut flags = HAS_FUNCTION;
    if state.has_layout != 0 && state.read_shared(frame.function).is_some() {
        // Builtins have no script, and are named by their address.
        state.read_ids(cage)?;
        flags |= IS_IDENTIFIED;
    } else {
        let words = frame.function - TAG + u64::from(FUNCTION_WORDS_OFFSET);
        read_user(&mut state.function, words).then_some(())?;
    }
    // Bytecode lies outside the cage, and the offset into it is a small integer, doubled.
    let offset = u64::from(frame.bytecode_offset as u32);
    let array = frame.bytecode_array;
    if slots >= 5 && offset & 1 == 0 && array & 1 == TAG && cage_of(array) != cage {
        flags |= HAS_BYTECODE;
        if header.heap.has_bytecode == 0 {
            let is_read = read_user(&mut header.heap.bytecode, array.wrapping_add(offset / 2));
            (header.heap.has_bytecode, flags) =
                if is_read { (1, flags) } else { (0, flags & !HAS_BYTECODE) };
        }
    }

    let last = opaque(scratch.words_used.wrapping_sub(1)) as usize;
    if last >= MAX_WORDS - 2 {
        return None;
    }
    let [first, second, third, fourth] = state.function.map(u64::from);
    let words = &mut scratch.record.words;
    *words.get_mut(last)? |= flags;
    *words.get_mut(last + 1)? = first | second << 32;
    *words.get_mut(last + 2)? = third | fourth << 32;
    scratch.words_used += 2;
    Some(())
}

#[inline(always)]
fn cage_of(pointer: u64) -> u64 {
    pointer & !u64::from(u32::MAX)
}

impl State {
    /// Leaves the function's SharedFunctionInfo in `object`.
    #[inline(always)]
    fn read_shared(&mut self, function: u64) -> Option<()> {
        read_user(&mut self.function[0], function - TAG + u64::from(self.layout.shared));
        self.read_object(cage_of(function), self.function[0], self.layout.shared_map)
    }

    #[inline(always)]
    fn read_ids(&mut self, cage: u64) -> Option<()> {
        let script = self.field(self.layout.script)?;
        self.function[2] = self.field(self.layout.literal_id)?;
        if script != self.last_script || script == 0 {
            self.read_object(cage, script, self.layout.script_map)?;
            (self.last_script, self.last_script_id) =
                (script, self.field(self.layout.script_id)? / 2);
            self.newest_script_id = self.newest_script_id.max(self.last_script_id);
        }
        self.function[1] = self.last_script_id;
        Some(())
    }

    #[inline(always)]
    fn read_object(&mut self, cage: u64, pointer: u32, map: u32) -> Option<()> {
        let address = (cage + u64::from(pointer)).wrapping_sub(TAG);
        read_user(&mut self.object, address);
        (self.object[0] == map).then_some(())
    }

    #[inline(always)]
    fn field(&self, offset: u32) -> Option<u32> {
        self.object.get(opaque(offset as usize / 4)).copied()
    }
}
