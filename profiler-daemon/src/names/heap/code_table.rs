//! The generated code that one process's samples have met, and the functions that it stands for.

use super::{
    code::{ALIGNMENT, Cages, CodeObject},
    deopt::{Chains, DeoptData},
    layout::Layout,
    memory::MemoryReader,
    sites::Sites,
};
use crate::event::FunctionRef;
use renderprof_core::profile::Tier;
use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

const MAX_TABLE_BYTES: usize = 4 << 20;
/// Of the allowance, for taking one byte of instructions apart.
const DECODING_COST: u64 = 16;

/// All that reading code takes.
#[derive(Clone, Copy)]
pub struct CodeReader<'a> {
    pub cages: Cages<'a>,
    pub layout: &'a Layout,
    pub operand_counts: &'a [u8],
}

pub struct KnownCode {
    pub instructions: Range<u64>,
    pointer: u32,
    /// The last round of reading that looked for it, and whether it was still there.
    round: u64,
    is_there: bool,
    pub is_regexp: bool,
    pub tier: Option<Tier>,
    /// Sparkplug code does not say, so this is then from a sample.
    pub function: Option<FunctionRef>,
    inlining: Option<Inlining>,
    /// It is optimized, but its data is not understood.
    pub lacks_inlining: bool,
}

struct Inlining {
    sites: Sites,
    /// Without the outermost function.
    chains: Chains,
}

impl KnownCode {
    fn read(code: &CodeObject<'_>, reader: CodeReader<'_>, round: u64) -> Self {
        let mut known = Self {
            instructions: code.instructions.clone(),
            pointer: code.object.pointer(),
            round,
            is_there: true,
            is_regexp: false,
            tier: None,
            function: None,
            inlining: None,
            lacks_inlining: false,
        };
        let layout = reader.layout.deopt;
        match layout.and_then(|layout| DeoptData::of(code, reader.cages, &layout)) {
            Some(data) => {
                known.tier = Some(data.tier());
                known.lacks_inlining = known.read_functions(code, &data, reader).is_none();
            }
            None if code.is_sparkplug() => known.tier = Some(Tier::Sparkplug),
            None => known.is_regexp = code.is_regexp(),
        }
        known
    }

    /// Every exit must lie in the same outermost function, which checks all that was decoded.
    fn read_functions(
        &mut self,
        code: &CodeObject<'_>,
        data: &DeoptData<'_>,
        reader: CodeReader<'_>,
    ) -> Option<()> {
        let Layout { translations, functions, code: code_layout, .. } = reader.layout;
        let layouts = (translations.as_ref()?, functions.as_ref()?);
        let mut chains = data.chains(usize::MAX, layouts, reader.operand_counts)?;
        let outermost = *chains.all.first()?.last()?;
        for chain in &mut chains.all {
            chain.pop().filter(|last| *last == outermost)?;
        }
        self.function = Some(outermost);
        if chains.all.iter().any(|chain| !chain.is_empty()) {
            let sites = Sites::new(data.exits, data.returns(code, code_layout.as_ref()?)?);
            self.inlining = Some(Inlining { sites, chains });
        }
        Some(())
    }

    fn inlined_at(
        &mut self,
        address: u64,
        is_call: bool,
        memory: &MemoryReader,
    ) -> Option<Vec<FunctionRef>> {
        let (Inlining { sites, chains }, start) =
            (self.inlining.as_mut()?, self.instructions.start);
        let read = |length: u32| {
            self.is_there.then_some(())?;
            memory.spend(DECODING_COST * u64::from(length))?;
            memory.bytes(start, length as usize)
        };
        let offset = (address - start) as u32;
        let exact = is_call.then(|| sites.exit_of_return(offset + 1)).flatten();
        let exit = exact.or_else(|| sites.nearest_exit(offset, memory.arch, read))?;
        chains.all.get(usize::from(*chains.of_exit.get(exit)?)).cloned()
    }

    fn bytes(&self) -> usize {
        let inlining = self.inlining.as_ref().map_or(0, |Inlining { sites, chains }| {
            let all = chains.all.iter().map(|chain| 32 + size_of_val(&**chain));
            sites.bytes() + 2 * chains.of_exit.len() + all.sum::<usize>()
        });
        2 * size_of::<Self>() + inlining
    }
}

#[derive(Default)]
pub struct CodeTable {
    by_start: BTreeMap<u64, KnownCode>,
    bytes: usize,
    round: u64,
    /// This round found no code at these addresses, so a search from above can end there.
    vacant: BTreeSet<u64>,
}

impl CodeTable {
    /// What is known has to be checked again from now on.
    pub fn next_round(&mut self) {
        self.round += 1;
        self.vacant.clear();
    }

    /// The code at `address`, or what last lay there if there is none now, as in a process that
    /// has ended. `floor` is where the mapping starts.
    pub fn find(
        &mut self,
        address: u64,
        floor: u64,
        reader: CodeReader<'_>,
    ) -> Option<&mut KnownCode> {
        let (layout, round) = (reader.layout.code.as_ref()?, self.round);
        let is_current = |known: &mut KnownCode| {
            let is_same = |code: CodeObject<'_>| {
                code.object.pointer() == known.pointer && code.instructions == known.instructions
            };
            if known.round == round {
                return true;
            }
            let code =
                CodeObject::starting_at(reader.cages.trusted, known.instructions.start, layout);
            (known.is_there, known.round) = (code.is_some_and(is_same), round);
            known.is_there
        };
        if !self.holding(address).is_some_and(is_current) {
            let floor = self
                .vacant
                .range(..=address)
                .next_back()
                .map_or(floor, |it| floor.max(it - it % ALIGNMENT));
            match CodeObject::holding(reader.cages.trusted, address, floor, layout) {
                Some(code) => {
                    let known = KnownCode::read(&code, reader, round);
                    if reader.cages.main.reader.ran_out() {
                        return None;
                    }
                    self.insert(known);
                }
                None => _ = self.vacant.insert(address),
            }
        }
        self.holding(address)
    }

    /// The functions inlined at an address that was found, the innermost first. Of a call, take
    /// its last byte.
    pub fn inlined_at(
        &mut self,
        address: u64,
        is_call: bool,
        memory: &MemoryReader,
    ) -> Vec<FunctionRef> {
        let Some(known) = self.holding(address) else { return Vec::new() };
        let bytes = known.bytes();
        let inlined = known.inlined_at(address, is_call, memory);
        self.bytes += known.bytes() - bytes;
        self.empty_if_full();
        inlined.unwrap_or_default()
    }

    fn holding(&mut self, address: u64) -> Option<&mut KnownCode> {
        let (_, known) = self.by_start.range_mut(..=address).next_back()?;
        known.instructions.contains(&address).then_some(known)
    }

    fn empty_if_full(&mut self) {
        if self.bytes > MAX_TABLE_BYTES {
            (self.by_start, self.bytes) = Default::default();
        }
    }

    fn insert(&mut self, new: KnownCode) {
        self.empty_if_full();
        let Range { start, end } = new.instructions;
        let first = self.holding(start).map_or(start, |old| old.instructions.start);
        for (_, old) in self.by_start.extract_if(first..end, |_, _| true) {
            self.bytes -= old.bytes();
        }
        self.bytes += new.bytes();
        self.by_start.insert(start, new);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::names::heap::{Memory, layout::CodeLayout, object::Cage};

    const LAYOUT: CodeLayout =
        CodeLayout { trusted_base: 0, header_bytes: 8, stream_map: 0x1235, stream: 8, size: 4 };
    const FLOOR: u64 = 1 << 20;
    const START: u64 = FLOOR + (900 << 10);
    const FILLER: u8 = 0xcc;

    impl Memory for Vec<u8> {
        fn read_into(&self, address: u64, bytes: &mut [u8]) -> bool {
            let part = self.get(address as usize..address as usize + bytes.len());
            part.map(|part| bytes.copy_from_slice(part)).is_some()
        }
    }

    /// One piece of code lies at `START`, with its Code at the address 64.
    fn memory_of(byte: u8) -> MemoryReader {
        let mut memory = vec![byte; 2 * FLOOR as usize];
        let words = [(68, 256), (72, START as u32 - 7)];
        let header = [(START - 8, LAYOUT.stream_map), (START - 4, 65)];
        memory[START as usize..][..256].fill(FILLER);
        for (place, word) in words.into_iter().chain(header) {
            memory[place as usize..][..4].copy_from_slice(&word.to_le_bytes());
        }
        MemoryReader::new(Box::new(memory), crate::arch::X86_64)
    }

    /// Each search down to the floor takes a 600th of the allowance.
    fn assert_code_is_found_after(addresses: impl Iterator<Item = u64>, reader: &MemoryReader) {
        let (cage, layout) =
            (Cage { reader, base: 0 }, Layout { code: Some(LAYOUT), ..Layout::default() });
        let reader = CodeReader {
            cages: Cages { main: cage, trusted: cage },
            layout: &layout,
            operand_counts: &[],
        };
        let mut table = CodeTable::default();
        for address in addresses {
            assert!(table.find(address, FLOOR, reader).is_none());
        }
        let found = table.find(START + 200, FLOOR, reader).map(|code| code.instructions.clone());
        assert_eq!(found, Some(START..START + 256));
    }

    #[test]
    fn a_search_ends_where_an_earlier_one_found_nothing() {
        assert_code_is_found_after(START - 2000..START, &memory_of(FILLER));
    }

    #[test]
    fn a_search_ends_at_memory_that_was_given_back() {
        assert_code_is_found_after((START - 2000..START).rev(), &memory_of(0));
    }
}
