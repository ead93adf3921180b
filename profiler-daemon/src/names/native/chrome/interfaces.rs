//! Which DOM interface an installer is for. An installer is a function that hands an interface's
//! tables of members to V8. Each interface has a description in the data, with its name.

use super::{
    functions,
    pointers::{self, Pointers, is_identifier},
};
use crate::clock;
use rustc_hash::{FxHashMap, FxHashSet};
use std::{
    cell::{OnceCell, RefCell},
    ops::Range,
    time::Duration,
};

/// Where a description has its fields.
const INSTALL_FUNCTION: u64 = 8;
const NAME: u64 = 24;
const PARENT: u64 = 32;
/// Chromium has a fifth of that.
const MAX_DESCRIPTIONS: usize = 1 << 16;
/// For the calls of all install functions. Chromium takes a small part of each.
const MAX_CPU_TIME: Duration = Duration::from_secs(2);
const MAX_CALLEES: usize = 1 << 18;
const MAX_REFERENCES_IN_AN_INSTALLER: usize = 4096;

pub struct Interfaces<'a> {
    pointers: &'a Pointers<'a>,
    /// The name of each likely description, by the description's address.
    descriptions: FxHashMap<u64, u64>,
    names: FxHashSet<u64>,
    /// The name for each install function and all that it calls, or `None` if interfaces share it.
    by_caller: OnceCell<FxHashMap<u64, Option<u64>>>,
    /// An installer has several tables, which lie side by side.
    last_installer: RefCell<(Range<u64>, Option<String>)>,
}

impl<'a> Interfaces<'a> {
    pub fn find(pointers: &'a Pointers<'a>) -> Self {
        let Pointers { text, constants, .. } = pointers;
        let installs = |description: u64| {
            pointers.at(description + INSTALL_FUNCTION).is_some_and(|it| text.contains(&it))
        };
        let strings = pointers.iter().filter(|(_, target)| constants.contains(target));
        let descriptions: FxHashMap<_, _> = strings
            .filter_map(|(place, name)| Some((place.checked_sub(NAME)?, name)))
            .filter(|(description, _)| installs(*description))
            .take(MAX_DESCRIPTIONS)
            .collect();
        let names = descriptions.values().copied().collect();
        Self {
            pointers,
            descriptions,
            names,
            by_caller: OnceCell::new(),
            last_installer: RefCell::default(),
        }
    }

    pub fn likely_names(&self) -> usize {
        self.names.len()
    }

    /// Takes an address in the installer. In older versions that does not use the name.
    pub fn of_installer(&self, address: u64) -> Option<String> {
        let mut last = self.last_installer.borrow_mut();
        if !last.0.contains(&address) {
            let (start, code) = self.function_holding(address)?;
            *last = (start..start + code.len() as u64, self.of_code(start, &code));
        }
        last.1.clone()
    }

    fn of_code(&self, start: u64, code: &[u8]) -> Option<String> {
        let targets =
            self.pointers.elf.arch.references(start, code).into_iter().map(|(_, target)| target);
        let targets = Vec::from_iter(targets.take(MAX_REFERENCES_IN_AN_INSTALLER));
        (targets.iter().find_map(|target| self.named_at(*target)))
            .or_else(|| {
                self.name_at((*self.by_caller.get_or_init(|| self.callees()).get(&start)?)?)
            })
            .or_else(|| self.sole_description_among(&targets))
    }

    /// The string at this address, if it is an interface's name.
    pub fn named_at(&self, address: u64) -> Option<String> {
        self.name_at(*self.names.get(&address)?)
    }

    fn name_at(&self, address: u64) -> Option<String> {
        let name = pointers::string(self.pointers.elf, address)?;
        (is_identifier(&name) && name.starts_with(char::is_uppercase)).then_some(name)
    }

    fn function_holding(&self, address: u64) -> Option<(u64, Vec<u8>)> {
        let Pointers { elf, text, .. } = self.pointers;
        let extent = functions::extent(elf, text, address)?;
        Some((extent.start, elf.read(extent.start, extent.end - extent.start)?))
    }

    fn callees(&self) -> FxHashMap<u64, Option<u64>> {
        let mut names = FxHashMap::default();
        let deadline = clock::thread_cpu_time() + MAX_CPU_TIME;
        for (description, &name) in &self.descriptions {
            // With some callers left out, a shared installer could pass for one interface's.
            if names.len() > MAX_CALLEES || clock::thread_cpu_time() > deadline {
                return FxHashMap::default();
            }
            let function = self.pointers.function_at(description + INSTALL_FUNCTION);
            let function = function.filter(|_| self.name_at(name).is_some());
            let Some((start, code)) = function.and_then(|it| self.function_holding(it)) else {
                continue;
            };
            for callee in self.pointers.elf.arch.callees(start, &code).into_iter().chain([start]) {
                names.entry(callee).or_insert(Some(name)).take_if(|known| *known != name);
            }
        }
        names
    }

    /// An installer uses the description of its interface's parent too.
    fn sole_description_among(&self, targets: &[u64]) -> Option<String> {
        // A table of methods has the same shape, but its names are in lower case.
        let is_description = |target: &u64| {
            self.descriptions.get(target).is_some_and(|name| self.name_at(*name).is_some())
        };
        let used = FxHashSet::from_iter(targets.iter().copied().filter(is_description));
        let parents =
            FxHashSet::from_iter(used.iter().filter_map(|it| self.pointers.at(it + PARENT)));
        let [own] = Vec::from_iter(used.difference(&parents))[..] else { return None };
        self.name_at(*self.descriptions.get(own)?)
    }
}
