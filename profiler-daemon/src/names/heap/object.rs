//! V8's objects under pointer compression. A field is 32 bits: an integer, doubled, or the
//! offset of an object in a cage of 4 GiB, plus 1 for a strong reference or 3 for a weak one.

use super::memory::MemoryReader;
use std::fmt;

const TAG_BITS: u32 = 3;
const STRONG: u32 = 1;
const WEAK: u32 = 3;
/// Where the length and the elements of an array lie.
pub const LENGTH: u32 = 4;
pub const ELEMENTS: u32 = 8;
/// In a map.
const INSTANCE_TYPE: u32 = 8;
/// Three or four characters of text make a larger number.
const MAX_OUTLINED_NUMBER: u32 = 1 << 20;

#[derive(Clone, Copy)]
pub struct Cage<'a> {
    pub reader: &'a MemoryReader,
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

    pub fn instance_type(self) -> Option<u32> {
        Some(self.field(0)?.word(INSTANCE_TYPE)? & 0xffff)
    }

    /// The map of all maps is its own.
    pub fn is_map(self) -> bool {
        self.field(0).is_some_and(|map| map.map() == Some(map.pointer()))
    }

    /// In a V8 that doubles lengths this may lie past the end, so the caller checks what it gets.
    pub fn element(self, index: u32) -> Option<u32> {
        (index < self.word(LENGTH)?)
            .then(|| self.word(index.checked_mul(4)?.checked_add(ELEMENTS)?))?
    }

    /// The first `most` of an array of weak references, whose elements follow its length.
    ///
    /// Older versions of V8 double a length, like any integer. Then the next object begins where
    /// the middle element would be.
    pub fn weak_elements(self, length_field: u32, most: u32) -> Option<Vec<u32>> {
        let (capacity, first) = (self.word(LENGTH)?, length_field + 4);
        let is_element = |word: u32| {
            word & TAG_BITS == WEAK || self.cage.strong(word).is_some_and(|object| !object.is_map())
        };
        let middle = || self.word(capacity.checked_mul(2)?.checked_add(first)?);
        let is_doubled = capacity.is_multiple_of(2) && !middle().is_some_and(is_element);
        let length = self.word(length_field)? >> u32::from(is_doubled);
        self.cage.reader.u32s(self.address(first), length.min(most))
    }

    /// `main` is the cage that has the maps, which may be the object's own.
    pub fn outline(self, bytes: u32, main: Cage<'_>) -> Outline {
        let type_in = |cage: Cage<'_>, word: u32| {
            let map = main.strong(cage.strong_or_weak(word)?.map()?)?;
            map.is_map().then(|| Some(map.word(INSTANCE_TYPE)? & 0xffff))?
        };
        let describe = |word: u32| match (type_in(self.cage, word), type_in(main, word)) {
            (Some(own), _) if self.cage.base != main.base => format!("trusted@{own}"),
            (_, Some(instance_type)) if word & TAG_BITS == WEAK => format!("weak@{instance_type}"),
            (_, Some(instance_type)) => format!("@{instance_type}"),
            _ if (word as i32).unsigned_abs() < MAX_OUTLINED_NUMBER => (word as i32).to_string(),
            _ => "?".to_owned(),
        };
        let words = fields(bytes)
            .map_while(|field| Some(format!("+{field} {}", describe(self.word(field)?))));
        let own_type =
            type_in(self.cage, self.pointer()).map_or("?".to_owned(), |it| it.to_string());
        Outline(Some(format!("@{own_type} [{}]", Vec::from_iter(words).join(", "))))
    }
}

/// An object's first words, such as `@281 [+4 @12, +8 40]`. `@12` refers to an object of the
/// instance type 12. Large numbers show as `?`, since they may be a page's text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outline(Option<String>);

impl fmt::Display for Outline {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.0.as_deref().unwrap_or("(none)"))
    }
}

pub fn count(word: u32) -> Option<u32> {
    (word & 1 == 0 && (word as i32) >= 0).then_some(word / 2)
}

/// The offsets of the fields after the map, up to this size of object.
pub fn fields(object_bytes: u32) -> impl Iterator<Item = u32> + Clone {
    (4..object_bytes).step_by(4)
}
