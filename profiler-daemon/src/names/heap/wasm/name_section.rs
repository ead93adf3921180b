//! The names of a module's functions. V8 checks all of a module but its custom sections, so this one
//! is as the page made it.

use crate::names::heap::memory::MemoryReader;
use std::ops::Range;
use wasmparser::{BinaryReader, NameMap};

const HEADER_BYTES: u64 = 8;
const CUSTOM_SECTION: u8 = 0;
const NAME_OF_SECTION: &str = "name";
const FUNCTION_NAMES: u8 = 1;
/// An id, and a length of up to five bytes.
const SECTION_HEAD_BYTES: u64 = 6;
const MAX_SECTIONS: usize = 1024;
const MAX_NAMES_BYTES: u64 = 32 << 20;
const MAX_NAMES: usize = 500_000;
const MAX_NAME_BYTES: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NameSectionError {
    #[error("is damaged ({0})")]
    Damaged(String),
    #[error("comes after more than {MAX_SECTIONS} sections")]
    TooManySections,
    #[error("has over {} MiB of names, or over {MAX_NAMES} functions", MAX_NAMES_BYTES >> 20)]
    TooLarge,
}

/// Memory that can't be read now is no fault of the module's.
enum Halt {
    Unreadable,
    Fault(NameSectionError),
}

impl From<wasmparser::Error> for Halt {
    fn from(error: wasmparser::Error) -> Self {
        Self::Fault(NameSectionError::Damaged(error.message().to_owned()))
    }
}

/// Where each name lies. Few are ever needed, so their text stays in the process.
#[derive(Default)]
pub struct FunctionNames {
    start: u64,
    /// In order: a function's index, and its name's offsets from the start.
    places: Vec<(u32, Range<u32>)>,
}

impl FunctionNames {
    /// Of the module at these addresses. `None` if they can't be read.
    pub fn read(
        reader: &MemoryReader,
        module: Range<u64>,
    ) -> Option<Result<Self, NameSectionError>> {
        match Self::find(reader, module) {
            Ok(names) => Some(Ok(names)),
            Err(Halt::Fault(fault)) => Some(Err(fault)),
            Err(Halt::Unreadable) => None,
        }
    }

    fn find(reader: &MemoryReader, module: Range<u64>) -> Result<Self, Halt> {
        let after_name = |body: &Range<u64>| {
            let length =
                (SECTION_HEAD_BYTES + NAME_OF_SECTION.len() as u64).min(body.end - body.start);
            let start = reader.bytes(body.start, length as usize)?;
            let mut start = BinaryReader::new(&start, body.start);
            (start.read_string().ok()? == NAME_OF_SECTION)
                .then(|| start.original_position()..body.end)
        };
        let is_of_names =
            |id, body: &Range<u64>| id == CUSTOM_SECTION && after_name(body).is_some();
        let section = find_section(reader, module.start + HEADER_BYTES..module.end, is_of_names)?;
        let Some(parts) = section.as_ref().and_then(after_name) else { return Ok(Self::default()) };
        let Some(Range { start, end }) = find_section(reader, parts, |id, _| id == FUNCTION_NAMES)?
        else {
            return Ok(Self::default());
        };
        if end - start > MAX_NAMES_BYTES {
            return Err(Halt::Fault(NameSectionError::TooLarge));
        }
        let bytes = reader.bytes(start, (end - start) as usize).ok_or(Halt::Unreadable)?;
        let mut places = Vec::new();
        for naming in NameMap::new(BinaryReader::new(&bytes, 0))? {
            let naming = naming?;
            if places.len() == MAX_NAMES {
                return Err(Halt::Fault(NameSectionError::TooLarge));
            }
            let offset = naming.name.as_ptr().addr() - bytes.as_ptr().addr();
            let length = naming.name.floor_char_boundary(MAX_NAME_BYTES);
            places.push((naming.index, offset as u32..(offset + length) as u32));
        }
        Ok(Self { start, places })
    }

    /// Empty if the function has none.
    pub fn of(&self, reader: &MemoryReader, function: u32) -> Option<String> {
        let Ok(found) = self.places.binary_search_by_key(&function, |(index, _)| *index) else {
            return Some(String::new());
        };
        let (_, place) = self.places.get(found)?;
        String::from_utf8(reader.bytes(self.start + u64::from(place.start), place.len())?).ok()
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.places)
    }
}

/// The body of the first that is wanted. A module's sections and a name section's parts have the same form.
fn find_section(
    reader: &MemoryReader,
    mut rest: Range<u64>,
    is_wanted: impl Fn(u8, &Range<u64>) -> bool,
) -> Result<Option<Range<u64>>, Halt> {
    for _ in 0..MAX_SECTIONS {
        if rest.is_empty() {
            return if reader.ran_out() { Err(Halt::Unreadable) } else { Ok(None) };
        }
        let length = SECTION_HEAD_BYTES.min(rest.end - rest.start) as usize;
        let head = reader.bytes(rest.start, length).ok_or(Halt::Unreadable)?;
        let mut head = BinaryReader::new(&head, rest.start);
        let (id, size) = (head.read_u8()?, head.read_var_u32()?);
        let body = head.original_position()..head.original_position() + u64::from(size);
        if body.end > rest.end {
            let cause = "a part is longer than what holds it".to_owned();
            return Err(Halt::Fault(NameSectionError::Damaged(cause)));
        } else if is_wanted(id, &body) {
            return Ok(Some(body));
        }
        rest.start = body.end;
    }
    Err(Halt::Fault(NameSectionError::TooManySections))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::Memory;
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    struct Bytes(Vec<u8>);

    impl Memory for Bytes {
        fn read_into(&self, address: u64, bytes: &mut [u8]) -> bool {
            let held = self.0.iter().skip(address as usize).chain(std::iter::repeat(&0));
            bytes.iter_mut().zip(held).for_each(|(byte, held)| *byte = *held);
            true
        }
    }

    fn section(id: u8, body: &[u8]) -> Vec<u8> {
        let size =
            (0..5).map(|digit| (body.len() >> (7 * digit)) as u8 & 0x7f | u8::from(digit < 4) << 7);
        [id].into_iter().chain(size).chain(body.iter().copied()).collect()
    }

    fn with_functions(functions: &[u8]) -> Vec<u8> {
        let parts = [&b"\x84\0name"[..], &section(0, b"\x01m"), &section(1, functions)].concat();
        [section(0, b"\x05names"), section(0, &parts)].concat()
    }

    /// Those of the first three functions.
    fn names(sections: &[u8]) -> Result<[String; 3], NameSectionError> {
        let module = [b"\0asm\x01\0\0\0", sections].concat();
        let (end, reader) =
            (module.len() as u64, MemoryReader::new(Box::new(Bytes(module)), crate::arch::HOST));
        let names = FunctionNames::read(&reader, 0..end).unwrap()?;
        Ok([0, 1, 2].map(|function| names.of(&reader, function).unwrap()))
    }

    #[test]
    fn a_function_has_its_name_or_none() {
        let sections = with_functions("\x02\x00\x01a\x02\x03bé".as_bytes());
        assert_eq!(names(&sections).unwrap(), ["a", "", "bé"]);
        assert_eq!(names(&section(10, b"code")).unwrap(), ["", "", ""]);
    }

    #[test]
    fn a_damaged_or_huge_section_gives_no_name_at_all() {
        let twice = b"\x02\x00\x01a\x00\x01b";
        for functions in [&twice[..], b"\x02\x00\x01a", b"\x01\x00\x01\xff", b"\x01\x00\x09a"] {
            let outcome = names(&with_functions(functions));
            assert!(matches!(outcome, Err(NameSectionError::Damaged(_))), "{functions:?}");
        }
        let huge = with_functions(&vec![0; MAX_NAMES_BYTES as usize + 1]);
        assert_eq!(names(&huge), Err(NameSectionError::TooLarge));
        assert_eq!(names(&section(0, b"").repeat(2000)), Err(NameSectionError::TooManySections));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn any_name_is_a_part_of_the_section(functions in vec(0_u8..4, 0..12)) {
            for name in names(&with_functions(&functions)).into_iter().flatten() {
                prop_assert!(memchr::memmem::find(&functions, name.as_bytes()).is_some());
            }
        }
    }
}
