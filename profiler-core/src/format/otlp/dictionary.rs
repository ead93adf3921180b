//! The tables that all profiles of a request share. Each begins with a zero value, and has no entry twice.

use super::attributes::{self, Value};
use crate::profile::{Chunk, Frame, FrameId, FrameKind, FrameTable, label};
use foldhash::{HashMap, fast::RandomState};
use indexmap::{Equivalent, IndexSet};
use opentelemetry_proto::tonic::profiles::v1development::{
    Function, KeyValueAndUnit, Line, Link, Location, Mapping, ProfilesDictionary, Stack,
};
use std::hash::Hash;

/// At most, on the wire: an entry without its lists and texts, and a number in a list.
const ENTRY_BYTES: usize = 32;
const INDEX_BYTES: usize = 3;

/// It leaves out the zero value, so its indices count from 1.
struct Table<Entry>(IndexSet<Entry, RandomState>);

impl<Entry> Default for Table<Entry> {
    fn default() -> Self {
        Self(IndexSet::default())
    }
}

impl<Entry: Hash + Eq> Table<Entry> {
    /// Adds `size` to `bytes` if the entry is new.
    fn index<Key: ?Sized + Hash + Equivalent<Entry> + ToOwned<Owned = Entry>>(
        &mut self,
        key: &Key,
        size: usize,
        bytes: &mut usize,
    ) -> i32 {
        let index = self.0.get_index_of(key).unwrap_or_else(|| {
            *bytes += ENTRY_BYTES + size;
            self.0.insert_full(key.to_owned()).0
        });
        1 + index as i32
    }

    fn finish<Message: Default>(self, convert: impl FnMut(Entry) -> Message) -> Vec<Message> {
        [Message::default()].into_iter().chain(self.0.into_iter().map(convert)).collect()
    }
}

/// A [`Location`], which can't be hashed.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Place {
    mapping: i32,
    address: u64,
    lines: Vec<Line>,
    attributes: Vec<i32>,
}

#[derive(Default)]
pub struct Dictionary {
    pub bytes: usize,
    strings: Table<String>,
    attributes: Table<(i32, Value)>,
    mappings: Table<Mapping>,
    functions: Table<Function>,
    places: Table<Place>,
    stacks: Table<Vec<i32>>,
    frames: FrameTable,
    /// The location of each frame that has no others inlined into it, or else 0.
    of_frames: Vec<i32>,
    /// By the inlined frames, and then the one that holds them.
    of_chains: HashMap<Vec<FrameId>, i32>,
    stack: Vec<i32>,
    chain: Vec<FrameId>,
}

impl Dictionary {
    pub fn string(&mut self, text: &str) -> i32 {
        if text.is_empty() { 0 } else { self.strings.index(text, text.len(), &mut self.bytes) }
    }

    pub fn attribute(&mut self, key: &str, value: Value) -> i32 {
        let (size, key) = (value.bytes(), self.string(key));
        self.attributes.index(&(key, value), size, &mut self.bytes)
    }

    /// `known` has the ids here of the chunk's frames, as far as they were needed before.
    pub fn stack(
        &mut self,
        chunk: &Chunk,
        leaf_first: &[FrameId],
        known: &mut [Option<(FrameId, bool)>],
    ) -> i32 {
        self.stack.clear();
        for (depth, id) in leaf_first.iter().enumerate() {
            let (own, is_inlined) = *known[id.index()].get_or_insert_with(|| {
                let frame = &chunk.frames()[id.index()];
                (self.frames.intern_shared(frame), frame.inlined)
            });
            self.chain.push(own);
            if !is_inlined || depth + 1 == leaf_first.len() {
                let location = self.location_of_chain();
                self.stack.push(location);
                self.chain.clear();
            }
        }
        match self.stack.len() {
            0 => 0,
            depth => self.stacks.index(&*self.stack, INDEX_BYTES * depth, &mut self.bytes),
        }
    }

    fn location_of_chain(&mut self) -> i32 {
        if let [frame] = self.chain[..] {
            self.of_frames.resize(self.frames.frames().len(), 0);
            if self.of_frames[frame.index()] == 0 {
                self.of_frames[frame.index()] = self.new_location();
            }
            return self.of_frames[frame.index()];
        }
        self.of_chains.get(&self.chain).copied().unwrap_or_else(|| {
            let location = self.new_location();
            self.of_chains.insert(self.chain.clone(), location);
            location
        })
    }

    fn new_location(&mut self) -> i32 {
        let frames =
            Vec::from_iter(self.chain.iter().map(|id| self.frames.frames()[id.index()].clone()));
        let Some(outermost) = frames.last() else { return 0 };
        let attributes = attributes::of_frame(outermost).into_iter();
        let place = Place {
            mapping: self.mapping(outermost),
            address: outermost.address,
            lines: frames.iter().map(|frame| self.line(frame)).collect(),
            attributes: attributes.map(|(key, value)| self.attribute(&key, value)).collect(),
        };
        self.places.index(&place, ENTRY_BYTES / 2 * frames.len(), &mut self.bytes)
    }

    /// A frame's address is the one that its file's symbols use, so the mapping starts at 0.
    fn mapping(&mut self, Frame { module, build_id, .. }: &Frame) -> i32 {
        if module.is_empty() {
            return 0;
        }
        let id = (!build_id.is_empty()).then(|| {
            self.attribute("process.executable.build_id.gnu", Value::Text(build_id.to_string()))
        });
        let mapping = Mapping {
            memory_limit: i64::MAX as u64,
            filename_strindex: self.string(module),
            attribute_indices: Vec::from_iter(id),
            ..Mapping::default()
        };
        self.mappings.index(&mapping, 0, &mut self.bytes)
    }

    fn line(&mut self, frame: &Frame) -> Line {
        // Receivers add up functions by their names, so an anonymous one has its place in its name.
        let name_strindex = match frame.kind {
            FrameKind::Javascript | FrameKind::Kernel if !frame.name.is_empty() => {
                self.string(&frame.name)
            }
            _ => self.string(&label::label(frame)),
        };
        let (filename_strindex, start_line) = (self.string(&frame.url), frame.line.into());
        let function =
            Function { name_strindex, system_name_strindex: 0, filename_strindex, start_line };
        let (line, column) =
            frame.own_position().map_or((frame.line, frame.column), |at| (at.line, at.column));
        let function_index = self.functions.index(&function, 0, &mut self.bytes);
        Line { function_index, line: line.into(), column: column.into() }
    }

    pub fn finish(self) -> ProfilesDictionary {
        ProfilesDictionary {
            mapping_table: self.mappings.finish(|mapping| mapping),
            location_table: self.places.finish(|place| Location {
                mapping_index: place.mapping,
                address: place.address,
                lines: place.lines,
                attribute_indices: place.attributes,
            }),
            function_table: self.functions.finish(|function| function),
            // Some decoders insist on ids of these lengths.
            link_table: vec![Link { trace_id: vec![0; 16], span_id: vec![0; 8] }],
            string_table: self.strings.finish(|text| text),
            attribute_table: self.attributes.finish(|(key_strindex, value)| KeyValueAndUnit {
                key_strindex,
                value: Some(value.into()),
                unit_strindex: 0,
            }),
            stack_table: self.stacks.finish(|location_indices| Stack { location_indices }),
        }
    }
}
