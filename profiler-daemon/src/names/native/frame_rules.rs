//! How to find a function's caller, from its file's `.eh_frame`. Only the entry for one address is
//! read, since a hostile file's tables can be of any size. That rules out framehop, which takes them whole.

use super::elf::Elf;
use gimli::{
    BaseAddresses, CfaRule, EhFrame, LittleEndian, RegisterRule, UnwindContext, UnwindSection,
};

/// The version, and the encodings that every linker uses: 32-bit numbers, relative to the header.
const INDEX_HEADER: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
const MAX_ENTRY_BYTES: u32 = 16 << 10;

/// The offsets are from the caller's stack pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameRule {
    /// The caller's stack pointer lies `size` bytes above the stack pointer, or the frame pointer.
    Frame {
        from_frame_pointer: bool,
        size: i64,
        /// `None` while it is still in the link register.
        return_address: Option<i64>,
        saved_frame_pointer: Option<i64>,
    },
    /// The thread began here.
    Root,
    /// It takes a DWARF expression, as a stub of the PLT does.
    Computed,
}

fn pair(elf: &Elf, address: u64) -> Option<[i32; 2]> {
    Some(zerocopy::transmute!(*elf.read(address, 8)?.first_chunk::<8>()?))
}

/// The address of the last entry that begins at or before this code.
fn find_entry(elf: &Elf, address: u64) -> Option<u64> {
    let index = elf.section(".eh_frame_hdr").start;
    elf.read(index, 4).filter(|header| *header == INDEX_HEADER)?;
    let [_, count] = pair(elf, index + 4)?;
    let (mut low, mut high, mut found) = (0, u64::try_from(count).ok()?, None);
    while low < high {
        let middle = low.midpoint(high);
        let [start, entry] =
            pair(elf, index + 12 + 8 * middle)?.map(|it| index.wrapping_add_signed(it.into()));
        (low, high, found) =
            if start <= address { (middle + 1, high, Some(entry)) } else { (low, middle, found) };
    }
    found
}

/// Also returns its second word, with which a function's entry points back to the common one.
fn read_entry(elf: &Elf, address: u64) -> Option<(Vec<u8>, u32)> {
    let [length, link] = pair(elf, address)?.map(|word| word as u32);
    (4..=MAX_ENTRY_BYTES).contains(&length).then_some(())?;
    Some((elf.read(address, 4 + u64::from(length))?, link))
}

/// `None` if the file has no rule for this address, or one that takes another register.
pub fn rule_at(elf: &Elf, address: u64) -> Option<FrameRule> {
    let place = find_entry(elf, address)?;
    let (entry, link) = read_entry(elf, place)?;
    let (mut section, _) = read_entry(elf, (place + 4).checked_sub(link.into())?)?;
    // The two make a section of their own, in which the function's entry keeps its address.
    let offset = section.len();
    section.extend(entry);
    section.get_mut(offset + 4..offset + 8)?.copy_from_slice(&(offset as u32 + 4).to_le_bytes());
    let bases = BaseAddresses::default().set_eh_frame(place.checked_sub(offset as u64)?);
    let (mut section, facts) = (EhFrame::new(&section, LittleEndian), elf.arch.facts());
    section.set_vendor(facts.dwarf);
    let entry = section.fde_from_offset(&bases, offset.into(), EhFrame::cie_from_offset).ok()?;
    // An entry that reaches past the file is damaged, and would claim the code of others.
    elf.file_offset_of(entry.end_address().checked_sub(1)?)?;
    let mut context = UnwindContext::new();
    let row = entry.unwind_info_for_address(&section, &bases, &mut context, address).ok()?;

    let (from_frame_pointer, size) = match *row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } if register == facts.stack_pointer => {
            (false, offset)
        }
        CfaRule::RegisterAndOffset { register, offset } if register == facts.frame_pointer => {
            (true, offset)
        }
        CfaRule::RegisterAndOffset { .. } => return None,
        CfaRule::Expression(_) => return Some(FrameRule::Computed),
    };
    let saved_frame_pointer = match row.register(facts.frame_pointer) {
        Some(RegisterRule::Offset(offset)) => Some(offset),
        None | Some(RegisterRule::SameValue | RegisterRule::Undefined) => None,
        Some(_) => return None,
    };
    let return_address = match row.register(facts.return_address) {
        Some(RegisterRule::Offset(offset)) => Some(offset),
        None | Some(RegisterRule::SameValue) if facts.has_link_register => None,
        None | Some(RegisterRule::Undefined) => return Some(FrameRule::Root),
        Some(_) => return None,
    };
    Some(FrameRule::Frame { from_frame_pointer, size, return_address, saved_frame_pointer })
}
