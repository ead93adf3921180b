//! Finds where fields lie in the kernel's structures, from its BTF (`Documentation/bpf/btf.rst`).
//! aya does not show a type's members, and the other readers build an object for each of the
//! 100,000 types, which this process would then hold on to.

use rustc_hash::FxHashMap;
use std::ffi::CStr;
use zerocopy::FromBytes;

const MAGIC_AND_VERSION: u32 = 0x01_eb9f;
const STRUCT: u32 = 4;
const UNION: u32 = 5;
/// `typedef`, `volatile`, `const`, `restrict` and a tag: each stands for another type.
const ALIASES: [u32; 5] = [8, 9, 10, 11, 18];
/// Far above the kernel's own nesting.
const MAX_DEPTH: u32 = 16;

pub struct Btf<'a> {
    /// Each type has its name, its kind, its size or type, and its members.
    words: &'a [u32],
    /// Where each type starts among those, by its id less one.
    starts: Vec<u32>,
    names: &'a [u8],
    /// The id of the first structure of each name.
    structures: FxHashMap<&'a [u8], u32>,
}

fn kind(info: u32) -> u32 {
    info >> 24 & 0x1f
}

/// The words of the type that starts here.
fn type_at(words: &[u32], start: usize) -> Option<&[u32]> {
    let info = *words.get(start + 1)?;
    let members = (info & 0xffff) as usize;
    let extra_words = match kind(info) {
        2 | 7..=12 | 16 | 18 => 0,
        1 | 14 | 17 => 1,
        3 => 3,
        6 | 13 => 2 * members,
        STRUCT | UNION | 15 | 19 => 3 * members,
        _ => return None,
    };
    words.get(start..start + 3 + extra_words)
}

impl<'a> Btf<'a> {
    /// It has the types up to the first of a kind that is not known.
    pub fn parse(file: &'a [u8]) -> Option<Self> {
        let ([magic, header_bytes, places @ ..], _) = <[u32; 6]>::read_from_prefix(file).ok()?;
        let body =
            file.get(header_bytes as usize..).filter(|_| magic << 8 >> 8 == MAGIC_AND_VERSION)?;
        let section =
            |index: usize| body.get(places[index] as usize..)?.get(..places[index + 1] as usize);
        let (words, names) = (<[u32]>::ref_from_bytes(section(0)?).ok()?, section(2)?);
        let (mut starts, mut structures, mut start) = (Vec::new(), FxHashMap::default(), 0);
        while let Some(own) = type_at(words, start) {
            starts.push(start as u32);
            start += own.len();
            if kind(own[1]) == STRUCT
                && let Some(Ok(name)) = names.get(own[0] as usize..).map(CStr::from_bytes_until_nul)
            {
                structures.entry(name.to_bytes()).or_insert(starts.len() as u32);
            }
        }
        Some(Self { words, starts, names, structures })
    }

    fn is_named(&self, offset: u32, name: &str) -> bool {
        let text = self.names.get(offset as usize..);
        text.and_then(|text| text.strip_prefix(name.as_bytes())?.first()) == Some(&0)
    }

    /// Its offset in bytes, and its type. It may lie in a member that has no name.
    fn member(&self, id: u32, name: &str, depth: u32) -> Option<(u32, u32)> {
        let start = self.starts.get((id as usize).checked_sub(1)?).filter(|_| depth < MAX_DEPTH)?;
        let [_, info, aliased, members @ ..] = type_at(self.words, *start as usize)? else {
            return None;
        };
        match kind(*info) {
            STRUCT | UNION => members.as_chunks().0.iter().find_map(|&[own_name, id, bits]| {
                // The high bits may hold a bit field's width.
                let offset = (bits & 0xff_ffff) / 8;
                match own_name {
                    0 => self.member(id, name, depth + 1).map(|(inner, id)| (offset + inner, id)),
                    _ => self.is_named(own_name, name).then_some((offset, id)),
                }
            }),
            kind if ALIASES.contains(&kind) => self.member(*aliased, name, depth + 1),
            _ => None,
        }
    }

    /// Takes such as `task_struct.se.sum_exec_runtime`.
    pub fn offset_of(&self, path: &str) -> Option<u32> {
        let mut names = path.split('.');
        let start = (0, *self.structures.get(names.next()?.as_bytes())?);
        let (offset, _) = names.try_fold(start, |(outer, id), name| {
            self.member(id, name, 0).map(|(inner, id)| (outer + inner, id))
        })?;
        Some(offset)
    }
}

#[cfg(test)]
mod tests {
    use super::Btf;
    use proptest::{prelude::*, test_runner::RngSeed};
    use std::sync::LazyLock;
    use zerocopy::IntoBytes;

    static KERNELS: LazyLock<Vec<u8>> =
        LazyLock::new(|| std::fs::read("/sys/kernel/btf/vmlinux").unwrap());

    #[test]
    fn offsets_agree_with_the_kernels_published_structures() {
        let btf = Btf::parse(&KERNELS).unwrap();
        for (path, offset) in [
            ("perf_event_attr.sample_freq", Some(16)),
            ("perf_event_attr.clockid", Some(92)),
            ("sockaddr_in6.sin6_addr.in6_u", Some(8)),
            ("perf_event_attr.sample", None),
            ("no_such_structure.field", None),
        ] {
            assert_eq!(btf.offset_of(path), offset, "{path}");
        }
    }

    #[test]
    fn a_structure_with_a_bad_name_costs_no_other() {
        let (structure, with_one_member) = (super::STRUCT << 24, 1);
        let header = [super::MAGIC_AND_VERSION, 24, 0, 36, 36, 8];
        let types = [[999, structure, 0], [1, structure | with_one_member, 8], [3, 1, 32]];
        let names = u32::from_ne_bytes(*b"\0a\0b");
        let words = [&header[..], types.as_flattened(), &[names, 0]].concat();
        assert_eq!(Btf::parse(words.as_bytes()).unwrap().offset_of("a.b"), Some(4));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 32, ..Default::default() })]

        #[test]
        fn a_damaged_file_gives_an_offset_or_none(changes: [(u16, u8); 8]) {
            let mut file = KERNELS.clone();
            changes.iter().for_each(|(place, byte)| file[usize::from(*place)] = *byte);
            let offset = Btf::parse(&file).and_then(|btf| btf.offset_of("task_struct.se.nothing"));
            prop_assert_eq!(offset, None);
        }
    }
}
