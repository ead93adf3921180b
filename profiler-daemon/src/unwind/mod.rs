//! Walks stacks that the sampler can't: through libraries with no frame pointers, and of threads
//! that sleep.

mod library_leaf;
mod sleeper;

pub use library_leaf::add_callers_of_library;
pub use sleeper::{IdleStack, walk_sleeper};

use crate::{
    arch::Arch,
    names::native::{Binaries, frame_rules::FrameRule},
    process::{Backing, FileId, Life},
};

#[derive(Clone, Copy, Debug)]
struct Registers {
    ip: u64,
    sp: u64,
    bp: u64,
    /// Where on the stack `ip` was found, unless it was in a register.
    ip_lies_at: Option<u64>,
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
    arch: Arch,
    /// That of Chrome or Node.
    own_file: Option<FileId>,
    binaries: &'a mut Binaries,
    library_frames_left: u32,
}

impl<'a> Unwinder<'a> {
    pub fn new(life: &'a Life, own_file: Option<FileId>, binaries: &'a mut Binaries) -> Self {
        Self {
            life,
            arch: life.dir.host.arch(),
            own_file,
            binaries,
            library_frames_left: MAX_LIBRARY_FRAMES,
        }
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

/// `None` at the root, and where the stack can't be read. `leafs_link` is the link register, which only a leaf has.
fn caller(
    arch: Arch,
    Registers { sp, bp, .. }: Registers,
    (code, leafs_link): (Code, Option<u64>),
    mut read: impl FnMut(u64) -> Option<u64>,
) -> Option<Registers> {
    let has_link_register = arch.facts().has_link_register;
    let by_frame_pointer = (bp, 16, Some(-8), Some(-16));
    let (base, size, return_address, saved_frame_pointer) = match code {
        Code::Library(FrameRule::Root) => return None,
        // Every caller has a frame there, but a frame pointer does not tell where the frame ends.
        _ if has_link_register && leafs_link.is_none() => by_frame_pointer,
        Code::Library(FrameRule::Frame {
            from_frame_pointer,
            size,
            return_address,
            saved_frame_pointer,
        }) => (if from_frame_pointer { bp } else { sp }, size, return_address, saved_frame_pointer),
        // A stub has pushed nothing.
        Code::Library(FrameRule::Computed) if leafs_link.is_some() && !has_link_register => {
            (sp, 8, Some(-8), None)
        }
        _ => by_frame_pointer,
    };
    let callers_sp = base.checked_add_signed(size).filter(|next| base >= sp && *next >= sp)?;
    let (ip, ip_lies_at) = match return_address {
        Some(offset) => {
            let place = callers_sp.checked_add_signed(offset).filter(|_| callers_sp > sp)?;
            (without_signature(arch, read(place)?), Some(place))
        }
        None => (leafs_link?, None),
    };
    let saved = |offset| read(callers_sp.checked_add_signed(offset)?);
    Some(Registers {
        ip,
        sp: callers_sp,
        bp: saved_frame_pointer.map_or(Some(bp), saved)?,
        ip_lies_at,
    })
}

/// With pointer authentication, a saved return address has a signature in its spare bits.
fn without_signature(arch: Arch, return_address: u64) -> u64 {
    match arch.facts().has_link_register {
        true => return_address & renderprof_helper::user_address_mask(),
        false => return_address,
    }
}

/// The sampler's walks end with the first frame below the program's own, and so must these.
fn length_without_start_up(codes: &[Code]) -> usize {
    let outermost = codes.iter().rposition(|code| *code == Code::KeepsFramePointer);
    outermost.map_or(codes.len(), |depth| depth + 2)
}
