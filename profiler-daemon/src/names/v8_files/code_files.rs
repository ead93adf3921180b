//! One process's perf map and jitdump, either alone or both. The jitdump has times and lines
//! and can't be forged by a page; the map is never behind the process.

use super::{
    LoggedCode, Lookup, cleaner::Cleaner, jitdump::Jitdump, perf_map::PerfMap,
    stdio_buffer::StdioBuffer,
};
use crate::{clock::MonotonicNs, names::native::Binaries, process::Life};
use renderprof_core::profile::{Position, Redactor, UnixNs};
use renderprof_helper::{Refusal, V8File, V8FileKind};
use renderprof_proto::NameSource;
use std::{
    io,
    sync::{Arc, Once},
};

#[derive(Default)]
pub struct CodeFiles {
    map: Option<PerfMap>,
    dump: Option<Jitdump>,
    /// A file that was found but is not read, and why.
    pub refused: Option<(String, Refusal)>,
    /// The map's and the jitdump's, if what has been read is to be freed.
    cleaners: [Option<Cleaner>; 2],
}

fn cannot_free(cause: Refusal) {
    static WARNING: Once = Once::new();
    if cause.kind() != io::ErrorKind::NotFound {
        WARNING.call_once(|| {
            let fix = match cause.kind() {
                io::ErrorKind::PermissionDenied => {
                    "; for other users' files that takes CAP_DAC_OVERRIDE and CAP_FOWNER"
                }
                io::ErrorKind::Unsupported => {
                    "; `renderprof doctor` tells whether openat2 is blocked"
                }
                _ => "",
            };
            tracing::warn!("cannot free one of V8's files: {cause}{fix}");
        });
    }
}

impl CodeFiles {
    /// Starts to follow the process's files that are new, and says whether there were any.
    pub fn search(&mut self, life: &Life, binaries: &mut Binaries) -> bool {
        let before = self.count();
        let (host, start_is_exact) = (&life.dir.host, life.start_is_exact());
        for kind in [V8FileKind::PerfMap, V8FileKind::Jitdump] {
            let is_dump = kind == V8FileKind::Jitdump;
            let is_new = if is_dump { self.dump.is_none() } else { self.map.is_none() };
            let find = || host.v8_file(life.dir.id, kind, life.started.into(), start_is_exact);
            let Some((V8File { name, descriptor, refusal, ticket }, file)) =
                is_new.then(find).flatten()
            else {
                continue;
            };
            let ticket = ticket.and_then(|ticket| ticket.map_err(cannot_free).ok());
            self.cleaners[usize::from(is_dump)] =
                ticket.map(|it| Cleaner::new(Arc::clone(host), it));
            match (file, refusal) {
                (Some(file), _) if is_dump => {
                    let writer =
                        descriptor.and_then(|held| StdioBuffer::open(life, held, binaries));
                    self.dump = Some(Jitdump::with_writer(file, writer, host.clock().clone()));
                }
                (Some(file), _) => self.map = Some(PerfMap::new(file, host.clock().clone())),
                (None, Some(refusal)) => self.refused = Some((name, refusal)),
                (None, None) => {}
            }
        }
        self.count() > before
    }

    pub fn free_what_was_read(&mut self) {
        let positions =
            [self.map.as_ref().map(PerfMap::position), self.dump.as_ref().map(Jitdump::position)];
        for (cleaner, position) in self.cleaners.iter_mut().zip(positions) {
            let freed = cleaner.as_mut().zip(position).map(|(it, end)| it.free_until(end));
            freed.into_iter().filter_map(Result::err).for_each(cannot_free);
        }
    }

    /// Only if they are to be freed.
    pub fn delete(&mut self, process_ended: UnixNs) {
        for cleaner in std::mem::take(&mut self.cleaners).into_iter().flatten() {
            cleaner.delete(process_ended.into()).unwrap_or_else(cannot_free);
        }
    }

    pub fn count(&self) -> usize {
        usize::from(self.map.is_some()) + usize::from(self.dump.is_some())
    }

    pub fn has_map(&self) -> bool {
        self.map.is_some()
    }

    /// Whether either file has been read, and had an entry.
    pub fn has_code(&self) -> bool {
        self.map.as_ref().is_some_and(|map| map.code.bytes() > 0)
            || self.dump.as_ref().is_some_and(|dump| dump.code.bytes() > 0)
    }

    pub fn has_handlers(&self) -> bool {
        self.map.as_ref().is_some_and(|map| map.code.has_handlers())
            || self.dump.as_ref().is_some_and(|dump| dump.code.has_handlers())
    }

    /// Neither file has been read up to `time`, so any generated code may have been replaced.
    pub fn is_behind(&self, time: MonotonicNs) -> bool {
        self.count() > 0
            && self.map.as_ref().is_none_or(|map| !map.is_complete_at(time))
            && self.dump.as_ref().is_none_or(Jitdump::is_behind)
    }

    /// The map, if there is no jitdump to give times to its lines.
    pub fn lone_map(&mut self) -> Option<&mut PerfMap> {
        self.map.as_mut().filter(|_| self.dump.is_none())
    }

    /// The map repeats what a sound jitdump says, so beside one it is read only if `thorough`.
    pub fn advance(
        &mut self,
        time: MonotonicNs,
        thorough: bool,
        on_load: &mut dyn FnMut(&LoggedCode),
    ) {
        let dump_suffices = self.dump.as_mut().is_some_and(|dump| {
            dump.advance(time, on_load);
            dump.is_complete_at(time)
                && !dump.is_behind()
                && dump.damaged == 0
                && dump.code.has_handlers()
        });
        let [map_is_freed, _] = self.cleaners.each_ref().map(Option::is_some);
        if let Some(map) = self.map.as_mut().filter(|_| thorough || map_is_freed || !dump_suffices)
        {
            map.advance(time, on_load);
        }
    }

    /// The generated code that held `address` at `time`.
    pub fn find(&self, address: u64, time: MonotonicNs) -> Option<&LoggedCode> {
        // A file that is behind is asked all the same, so that it learns which code to keep.
        let in_dump = self.dump.as_ref().map(|dump| (dump.code.find(address, time), dump));
        let in_dump = match in_dump.filter(|(_, dump)| !dump.is_behind()) {
            Some((Lookup::Found(code), dump)) if dump.is_complete_at(time) => return Some(code),
            Some((Lookup::Found(code), _)) => Some(code),
            _ => None,
        };
        let in_map = self.map.as_ref().map(|map| (map.code.find(address, time), map));
        match in_map
            .filter(|(_, map)| map.is_complete_at(time))
            .map_or(Lookup::Missing, |(found, _)| found)
        {
            Lookup::Found(code) => in_dump.filter(|same| same.is_same_as(code)).or(Some(code)),
            Lookup::Unsure => None,
            Lookup::Missing => in_dump,
        }
    }

    /// A builtin or handler in the executable. They are logged first and never move, so it does
    /// not matter how far the files have been read.
    pub fn find_built_in(&self, address: u64) -> Option<&LoggedCode> {
        let tables =
            [self.dump.as_ref().map(|dump| &dump.code), self.map.as_ref().map(|map| &map.code)];
        tables.into_iter().flatten().find_map(|table| match table.find(address, MonotonicNs::MAX) {
            Lookup::Found(code) => Some(code),
            _ => None,
        })
    }

    /// The source text that the instruction at `address` was compiled from.
    pub fn position(
        &mut self,
        address: u64,
        time: MonotonicNs,
        redactor: &Redactor,
    ) -> Option<Position> {
        let code = self.find(address, time)?;
        let (place, code_size, offset) = (code.line_table?, code.size, address - code.start);
        let (url, line, column) = self.dump.as_mut()?.line_table(place, code_size).find(offset)?;
        Some(Position { url: redactor.url(url).0, line, column })
    }

    pub fn sources(&self) -> Vec<NameSource> {
        let map = self.map.as_ref().map(|map| ("perf-map", map.size(), map.damaged));
        let dump = self.dump.as_ref().map(|dump| ("jitdump", dump.size(), dump.damaged));
        let sources = map.into_iter().chain(dump);
        sources
            .map(|(format, bytes, damaged_records)| NameSource {
                format: format.to_owned(),
                bytes,
                damaged_records,
            })
            .collect()
    }
}
