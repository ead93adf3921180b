//! Gets one process's layout: checks each layer that its build is known to have against the
//! process's own samples, and discovers it if there is none or the check fails.

use super::{
    CodeSpace, Heap,
    code::{Cages, CodeObject},
    discover,
    failure::LayoutFailure,
    is_whole_code_range,
    isolate::{self, Isolate},
    layout::{CodeLayout, FunctionLayout},
    object::fields,
    text::{HeapString, StringTable},
    trial::Trial,
    trusted_cage,
    witness::Witness,
};
use crate::{
    clock::MonotonicNs,
    event::{Identity, RawSample},
};
use std::collections::BTreeMap;

const MAX_WITNESSES: usize = 32;
const MAX_ISOLATES: usize = 256;

impl Heap {
    /// Learns what these samples can teach.
    pub(super) fn learn(
        &mut self,
        samples: &[&RawSample],
        space: &dyn CodeSpace,
        now: MonotonicNs,
    ) {
        // The newest are the least likely to have gone stale.
        let witnesses = || samples.iter().rev().flat_map(|sample| Witness::all(sample, space));
        let newest = witnesses().next().map(|it| MonotonicNs(it.sample.header.time_ns));
        self.trials.note_newest_sample(newest);
        if self.trials.functions.is_due(now) {
            self.learn_functions(witnesses().take(64 * MAX_WITNESSES).collect(), now);
        }
        let Some(layout) = self.layout.functions else { return };
        self.find_isolates(samples, space, &layout, now);

        // Strings are read through their own isolate, so the rest is learned from one thread.
        let has_isolate =
            |witness: &Witness<'_>| self.isolates.contains_key(&witness.sample.header.tid);
        let Some(first) = witnesses().find(has_isolate) else { return };
        let tid = first.sample.header.tid;
        let Some(isolate) = self.isolates.get(&tid).map(|isolate| isolate.address) else { return };
        let own = || witnesses().filter(|it| it.sample.header.tid == tid).take(64 * MAX_WITNESSES);
        let is_function = |witness: Witness<'_>| {
            witness.function(&self.reader, &layout).is_some_and(|it| !it.is_top_level())
        };
        if self.knows_only_top_levels && own().any(is_function) {
            self.trials.sources = Trial::default();
        }
        if self.trials.sources.is_due(now) || self.trials.strings.is_due(now) {
            self.learn_names(own().collect(), isolate, &layout, now);
        }
        let floor = |address| Some(space.generated_code(address)?.start);
        if self.trials.code.is_due(now) {
            let addresses =
                samples.iter().rev().flat_map(|sample| sample.user_addresses().iter().take(8));
            let generated = addresses.filter_map(|address| Some((*address, floor(*address)?)));
            let generated = spread(BTreeMap::from_iter(generated.take(16 * MAX_WITNESSES)));
            // Wasm's code has no such objects, so only JavaScript's can fail the check.
            let is_script =
                |address| space.generated_code(address).is_some_and(|it| is_whole_code_range(&it));
            let must_pass = generated.iter().any(|(address, _)| is_script(*address))
                || witnesses().take(64 * MAX_WITNESSES).any(|it| floor(it.address).is_some());
            self.learn_code(&generated, must_pass, isolate, now);
        }
        if self.trials.deopt.is_due(now)
            || self.layout.deopt.is_some() && self.trials.translations.is_due(now)
        {
            let generated = witnesses()
                .take(256 * MAX_WITNESSES)
                .filter_map(|witness| Some((witness.address, (witness, floor(witness.address)?))));
            let generated = BTreeMap::from_iter(generated).into_values().take(4 * MAX_WITNESSES);
            self.learn_deopt(generated.collect(), isolate, now);
        }
    }

    fn learn_functions(&mut self, witnesses: Vec<Witness<'_>>, now: MonotonicNs) {
        let (reader, Some(first)) = (&self.reader, witnesses.first()) else { return };
        let holds = |layout: &FunctionLayout| {
            witnesses.iter().take(4 * MAX_WITNESSES).any(|witness| {
                witness.function(reader, layout).is_some_and(|function| {
                    discover::functions::holds(layout, function.script, &witness.sample.header)
                })
            })
        };
        let words = witnesses.iter().filter_map(|witness| match witness.function.identity {
            Identity::Words(words) => Some((&witness.sample.header, words)),
            Identity::Known(_) => None,
        });
        let find = || discover::functions::find(first.cage(reader), &words.collect::<Vec<_>>());
        self.layout.functions =
            self.trials.functions.run(now, self.of_build.functions, holds, find);
    }

    fn find_isolates(
        &mut self,
        samples: &[&RawSample],
        space: &dyn CodeSpace,
        layout: &FunctionLayout,
        now: MonotonicNs,
    ) {
        let mut attempts: BTreeMap<u32, usize> = BTreeMap::new();
        for sample in samples.iter().rev() {
            let header = &sample.header;
            if self.isolates.contains_key(&header.tid) || self.isolates.len() >= MAX_ISOLATES {
                continue;
            }
            let mut functions = Witness::all(sample, space)
                .filter_map(|witness| witness.function(&self.reader, layout));
            let Some(function) = functions.next().filter(|_| self.trials.isolates.is_due(now))
            else {
                continue;
            };
            let attempts = attempts.entry(header.tid).or_default();
            *attempts += 1;
            if *attempts <= 8
                && let Some(address) = isolate::find(function.script, header, layout.script_list)
            {
                self.isolates.insert(header.tid, Isolate::new(address, header.heap.cage, now));
            }
        }
        if let Some(&tid) = attempts.keys().find(|tid| !self.isolates.contains_key(tid)) {
            self.trials.isolates.fail(now, LayoutFailure::Isolate { tid });
        } else if !attempts.is_empty() {
            self.trials.isolates = Trial::default();
        }
    }

    fn learn_names(
        &mut self,
        witnesses: Vec<Witness<'_>>,
        isolate: u64,
        layout: &FunctionLayout,
        now: MonotonicNs,
    ) {
        let reader = &self.reader;
        let functions = witnesses.iter().filter_map(|witness| witness.function(reader, layout));
        let functions = BTreeMap::from_iter(functions.map(|function| (function.id, function)));
        let functions: Vec<_> =
            spread(functions).into_iter().map(|(_, function)| function).collect();
        let scripts = BTreeMap::from_iter(
            functions.iter().map(|function| (function.id.script, function.script)),
        );
        let strings: Vec<_> = (scripts.into_values().take(4))
            .flat_map(|script| {
                fields(discover::sources::SOURCE_BYTES)
                    .filter_map(move |field| HeapString::of(script.field(field)?))
            })
            .filter(|string| string.is_external() && string.length > 8)
            .collect();
        if self.trials.strings.is_due(now) && !strings.is_empty() {
            self.layout.strings = self.trials.strings.run(
                now,
                self.of_build.strings,
                |layout| discover::strings::holds(*layout, isolate, &strings),
                || discover::strings::find(isolate, &strings),
            );
        }
        if self.trials.sources.is_due(now) && !functions.is_empty() {
            self.knows_only_top_levels = functions.iter().all(|function| function.is_top_level());
            let table =
                self.layout.strings.and_then(|layout| StringTable::of(reader, isolate, layout));
            self.layout.sources = self.trials.sources.run(
                now,
                self.of_build.sources,
                |layout| discover::sources::holds(layout, &functions, table),
                || discover::sources::find(&functions, table),
            );
        }
    }

    /// Takes addresses in generated code, each with the start of its mapping.
    fn learn_code(
        &mut self,
        addresses: &[(u64, u64)],
        must_pass: bool,
        isolate: u64,
        now: MonotonicNs,
    ) {
        let reader = &self.reader;
        let first_code = |layout: &CodeLayout| {
            let trusted = trusted_cage(reader, isolate, layout)?;
            addresses
                .iter()
                .find_map(|(address, floor)| CodeObject::holding(trusted, *address, *floor, layout))
        };
        if !addresses.is_empty() {
            let (holds, find) = (
                |layout: &_| first_code(layout).is_some(),
                || discover::code::find(reader, isolate, addresses),
            );
            self.layout.code = self.trials.code.run(now, self.of_build.code, holds, find);
            self.first_code =
                self.layout.code.as_ref().and_then(first_code).map(|code| code.instructions.start);
            self.trials.code.failure.take_if(|_| !must_pass);
        }
    }

    /// Takes frames in generated code, each with the start of its mapping.
    fn learn_deopt(
        &mut self,
        witnesses: Vec<(Witness<'_>, u64)>,
        isolate: u64,
        now: MonotonicNs,
    ) -> Option<()> {
        let (reader, layout, functions) = (&self.reader, self.layout.code?, self.layout.functions?);
        let (cage, trusted) =
            (witnesses.first()?.0.cage(reader), trusted_cage(reader, isolate, &layout)?);
        let mut optimized = witnesses.iter().filter_map(|(witness, floor)| {
            let code = CodeObject::holding(trusted, witness.address, *floor, &layout)?;
            let function = witness.function(reader, &functions).filter(|_| !code.is_sparkplug())?;
            Some((code.instructions.start, (code, function.id)))
        });
        let (cages, operand_counts) = (Cages { main: cage, trusted }, &*self.operand_counts);
        let first = optimized.next()?;
        let code = vec![first.1.clone()];
        let mut witnesses = discover::deopt::Witnesses { code, cages, functions, operand_counts };
        // One piece of code can confirm what is known of the build, but a search needs many.
        let known = self.of_build.deopt.zip(self.of_build.translations);
        if !known.is_some_and(|(exits, layout)| witnesses.confirm_translations(&exits, &layout)) {
            let all = spread(BTreeMap::from_iter(optimized.chain([first])));
            witnesses.code = all.into_iter().map(|(_, code)| code).collect();
        }
        if self.trials.deopt.is_due(now) {
            let holds = |layout: &_| witnesses.confirm_exits(layout);
            self.layout.deopt =
                self.trials.deopt.run(now, self.of_build.deopt, holds, || witnesses.find_exits());
        }
        // Without the operand counts, it is the executable that has failed.
        let exits = self
            .layout
            .deopt
            .filter(|exits| !operand_counts.is_empty() && witnesses.confirm_exits(exits))?;
        let holds = |layout: &_| witnesses.confirm_translations(&exits, layout);
        let find = || witnesses.find_translations(&exits);
        self.layout.translations =
            self.trials.translations.run(now, self.of_build.translations, holds, find);
        Some(())
    }
}

/// A few from all over the map.
fn spread<Key, Value>(all: BTreeMap<Key, Value>) -> Vec<(Key, Value)> {
    let step = all.len().div_ceil(MAX_WITNESSES).max(1);
    all.into_iter().step_by(step).collect()
}
