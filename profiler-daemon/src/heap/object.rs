//! V8's objects under pointer compression. A field is 32 bits: an integer, doubled, or the
//! offset of an object in a cage of 4 GiB, plus 1 for a strong reference or 3 for a weak one.

use super::memory::Reader;

const TAG_BITS: u32 = 3;
const STRONG: u32 = 1;
const WEAK: u32 = 3;
/// Where the length and the elements of an array lie.
pub const LENGTH: u32 = 4;
pub const ELEMENTS: u32 = 8;

#[derive(Clone, Copy)]
pub struct Cage<'a> {
    pub reader: &'a Reader,
    pub base: u64,
}

impl<'a> Cage<'a> {
    pub fn strong(self, word: u32) -> Option<Object<'a>> {
        (word & TAG_BITS == STRONG).then_some(Object { cage: self, offset: word ^ STRONG })
    }

    /// A weak reference whose object was collected has the offset 0.
    pub fn weak(self, word: u32) -> Option<Object<'a>> {
        (word & TAG_BITS == WEAK && word != WEAK)
            .then_some(Object { cage: self, offset: word ^ WEAK })
    }

    pub fn strong_or_weak(self, word: u32) -> Option<Object<'a>> {
        self.strong(word).or_else(|| self.weak(word))
    }

    /// The object that a full pointer, as the isolate holds them, refers to.
    pub fn object_at(self, pointer: u64) -> Option<Object<'a>> {
        self.strong(pointer.checked_sub(self.base)?.try_into().ok()?)
    }
}

#[derive(Clone, Copy)]
pub struct Object<'a> {
    pub cage: Cage<'a>,
    offset: u32,
}

impl<'a> Object<'a> {
    pub fn pointer(self) -> u32 {
        self.offset | STRONG
    }

    pub fn weak_pointer(self) -> u32 {
        self.offset | WEAK
    }

    pub fn address(self, field: u32) -> u64 {
        self.cage.base.wrapping_add(u64::from(self.offset) + u64::from(field))
    }

    pub fn word(self, field: u32) -> Option<u32> {
        self.cage.reader.u32(self.address(field))
    }

    /// An integer that is not negative.
    pub fn count(self, field: u32) -> Option<u32> {
        count(self.word(field)?)
    }

    pub fn field(self, field: u32) -> Option<Self> {
        self.cage.strong(self.word(field)?)
    }

    pub fn map(self) -> Option<u32> {
        self.word(0)
    }

    pub fn with_map(self, map: u32) -> Option<Self> {
        (self.map()? == map).then_some(self)
    }

    pub fn element(self, index: u32) -> Option<u32> {
        (index < self.word(LENGTH)?)
            .then(|| self.word(index.checked_mul(4)?.checked_add(ELEMENTS)?))?
    }

    /// The first `most` of an array's.
    pub fn elements(self, most: u32) -> Option<Vec<u32>> {
        self.cage.reader.u32s(self.address(ELEMENTS), self.word(LENGTH)?.min(most))
    }
}

pub fn count(word: u32) -> Option<u32> {
    (word & 1 == 0 && (word as i32) >= 0).then_some(word / 2)
}

/// The offsets of the fields after the map, up to this size of object.
pub fn fields(object_bytes: u32) -> impl Iterator<Item = u32> + Clone {
    (4..object_bytes).step_by(4)
}
