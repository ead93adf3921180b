//! Walks stacks that the sampler can't: through libraries with no frame pointers, and of threads
//! that sleep.

mod library_leaf;
mod sleeper;

pub use library_leaf::add_callers_of_library;
pub use sleeper::{IdleStack, walk_sleeper};

use crate::{
    names::native::{Binaries, frame_rules::FrameRule},
    process::{Backing, FileId, Life},
};

#[derive(Clone, Copy, Debug)]
struct Registers {
    ip: u64,
    sp: u64,
    bp: u64,
}

/// How the code at an address keeps its frame.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Code {
    /// The program's own code, what it generates, and what has no rule.
    KeepsFramePointer,
    /// It keeps a frame pointer too, but its caller lies in a library.
    Vdso,
    Library(FrameRule),
}

/// In one stack. Each may cost several reads of a file, and a renderer can forge its stack.
const MAX_LIBRARY_FRAMES: u32 = 128;

/// A process's code, for one walk.
pub struct Unwinder<'a> {
    life: &'a Life,
    /// That of Chrome or Node.
    own_file: Option<FileId>,
    binaries: &'a mut Binaries,
    library_frames_left: u32,
}

impl<'a> Unwinder<'a> {
    pub fn new(life: &'a Life, own_file: Option<FileId>, binaries: &'a mut Binaries) -> Self {
        Self { life, own_file, binaries, library_frames_left: MAX_LIBRARY_FRAMES }
    }

    /// `None` for an address in no code.
    fn code_at(&mut self, ip: u64, is_leaf: bool) -> Option<Code> {
        // A return address may lie just past the end of its function.
        let address = if is_leaf { ip } else { ip.checked_sub(1)? };
        let mapping = self.life.mappings.find(address)?;
        Some(match mapping.backing {
            Backing::Vdso => Code::Vdso,
            Backing::File { id, .. } if Some(id) != self.own_file => {
                self.library_frames_left = self.library_frames_left.checked_sub(1)?;
                let rule = self.binaries.frame_rule(&self.life.dir, mapping, address);
                rule.map_or(Code::KeepsFramePointer, Code::Library)
            }
            _ => Code::KeepsFramePointer,
        })
    }
}

/// `None` at the root, and where the stack can't be read.
fn caller(
    Registers { sp, bp, .. }: Registers,
    (code, is_leaf): (Code, bool),
    mut read: impl FnMut(u64) -> Option<u64>,
) -> Option<Registers> {
    let (base, size, return_address, saved_frame_pointer) = match code {
        Code::Library(FrameRule::Root) => return None,
        Code::Library(FrameRule::Frame {
            from_frame_pointer,
            size,
            return_address,
            saved_frame_pointer,
        }) => (if from_frame_pointer { bp } else { sp }, size, return_address, saved_frame_pointer),
        // A stub has pushed nothing.
        Code::Library(FrameRule::Computed) if is_leaf => (sp, 8, -8, None),
        _ => (bp, 16, -8, Some(-16)),
    };
    let callers_sp = base.checked_add_signed(size).filter(|next| base >= sp && *next > sp)?;
    let mut saved = |offset| read(callers_sp.checked_add_signed(offset)?);
    Some(Registers {
        ip: saved(return_address)?,
        sp: callers_sp,
        bp: saved_frame_pointer.map_or(Some(bp), saved)?,
    })
}

/// The sampler's walks end with the first frame below the program's own, and so must these.
fn length_without_start_up(codes: &[Code]) -> usize {
    let outermost = codes.iter().rposition(|code| *code == Code::KeepsFramePointer);
    outermost.map_or(codes.len(), |depth| depth + 2)
}
