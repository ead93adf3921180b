//! Blink's own heap, Oilpan, and the few of Blink's objects that are read here.

use super::{
    memory::MemoryReader,
    text::{BLINK_CHARACTERS, BLINK_LENGTH, is_pointer},
};
use renderprof_core::profile::origin_of;

/// A pointer is compressed to 32 bits by one of these shifts, which depends on the heap's size.
pub const SHIFTS: [u32; 3] = [1, 2, 3];
const IN_THE_HEAP: u32 = 1 << 31;
const MAX_TABLE_SLOTS: u32 = 1 << 12;
/// In a SecurityOrigin.
const SCHEME: u64 = 8;
const HOST: u64 = 16;
const DOMAIN: u64 = 24;
const PORT: u64 = 32;
const MAX_HOST_BYTES: u32 = 300;

#[derive(Clone, Copy)]
pub struct BlinkObject<'a> {
    pub reader: &'a MemoryReader,
    pub address: u64,
    pub shift: u32,
}

impl<'a> BlinkObject<'a> {
    fn decompress(self, word: u32) -> Option<Self> {
        let base = self.address & u64::MAX.checked_shl(self.shift.checked_add(32)?)?;
        let address = base | u64::from(word) << self.shift;
        (word >= IN_THE_HEAP && is_pointer(&address)).then_some(Self { address, ..self })
    }

    /// The object of the same heap that this field refers to.
    pub fn member(self, field: u32) -> Option<Self> {
        self.decompress(self.reader.u32(self.address + u64::from(field))?)
    }

    pub fn is_in_field(self, holder: Self, field: u32) -> bool {
        holder.member(field).is_some_and(|member| member.address == self.address)
    }

    /// A full pointer, to anything.
    pub fn pointer(self, field: u32) -> Option<u64> {
        self.reader.u64(self.address + u64::from(field)).filter(is_pointer)
    }

    /// If this is a hash table: the objects in it. Each entry ends with one, but for its padding.
    pub fn table_members(self, words_of_entry: u32) -> Option<Vec<Self>> {
        let [low, high, slots, count] = self.reader.u32s(self.address, 4)?[..] else { return None };
        let entries = u64::from(high) << 32 | u64::from(low);
        let is_table = slots.is_power_of_two() && slots <= MAX_TABLE_SLOTS && count < slots;
        let is_in_same_heap = (entries ^ self.address) >> 32 >> self.shift == 0;
        (is_table && is_in_same_heap && is_pointer(&entries)).then_some(())?;
        let words = self.reader.u32s(entries, slots * words_of_entry)?;
        let members =
            words.into_iter().skip(words_of_entry as usize / 2).step_by(words_of_entry as usize);
        Some(members.filter_map(|word| self.decompress(word)).collect())
    }
}

pub struct SecurityOrigin {
    /// `None` for a file.
    pub name: Option<String>,
    /// Its page has set `document.domain`.
    pub has_other_domain: bool,
}

impl SecurityOrigin {
    /// `None` if it is opaque, or is no SecurityOrigin.
    pub fn at(reader: &MemoryReader, address: u64) -> Option<Self> {
        let text = |field: u64| {
            let string = reader.u64(address + field).filter(is_pointer)?;
            let length = reader.u32(string + BLINK_LENGTH).filter(|it| *it <= MAX_HOST_BYTES)?;
            String::from_utf8(reader.bytes(string + BLINK_CHARACTERS, length as usize)?).ok()
        };
        let (scheme, host, domain) = (text(SCHEME)?, text(HOST)?, text(DOMAIN)?);
        let port = u16::from_le_bytes(reader.array(address + PORT)?);
        let url = if port == 0 {
            format!("{scheme}://{host}")
        } else {
            format!("{scheme}://{host}:{port}")
        };
        let name = origin_of(&url).filter(|origin| url.starts_with(origin));
        let is_origin = (name.is_some() || scheme == "file") && host.ends_with(&domain);
        is_origin.then(|| Self { name, has_other_domain: host != domain })
    }

    /// The first that the object points to in these fields, with its field.
    pub fn first_in(object: BlinkObject<'_>, bytes: u32) -> Option<(u32, Self)> {
        let origin_in = |field| Some((field, Self::at(object.reader, object.pointer(field)?)?));
        (8..bytes).step_by(8).find_map(origin_in)
    }
}
