//! Reads both forms: a list of `nodes`, and the old tree under `head`.

use super::{DeoptDetails, LineTicks};
use crate::format::json::{Any, Deep, each};
use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};
use std::fmt;

#[derive(Default, Deserialize, PartialEq, Eq, Hash)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct CallFrame {
    pub function_name: String,
    pub url: String,
    /// From 0.
    pub line_number: Option<i64>,
    pub column_number: Option<i64>,
    /// Our own addition. V8's builtins have no place either, but are functions, as in DevTools.
    pub native: bool,
}

/// The old form has the call frame's fields in the node, with lines and columns from 1.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Node {
    id: i64,
    call_frame: Option<CallFrame>,
    function_name: String,
    url: String,
    line_number: Option<i64>,
    column_number: Option<i64>,
    parent: Option<i64>,
    children: Vec<Any<Deep<Box<Node>, 1>>>,
    hit_count: u64,
    position_ticks: Vec<LineTicks>,
    #[serde(alias = "bailoutReason")]
    deopt_reason: String,
    deoptimizations: Option<DeoptDetails>,
}

/// What is kept of a node.
pub(super) struct Entry {
    pub id: i64,
    pub call_frame: u32,
    pub hit_count: u64,
    pub position_ticks: Box<[LineTicks]>,
}

/// Nodes repeat a few call frames, so each is kept once.
#[derive(Default)]
pub(super) struct Nodes {
    pub entries: Vec<Entry>,
    pub call_frames:
        indexmap::IndexMap<CallFrame, Option<DeoptDetails>, foldhash::fast::RandomState>,
    /// A node's id, and its parent's.
    pub links: Vec<(i64, i64)>,
}

impl Nodes {
    fn add(&mut self, node: Node) {
        let from_zero =
            |number: Option<i64>| number.map(|number| number.saturating_sub(1).max(number.min(0)));
        let call_frame = node.call_frame.unwrap_or_else(|| CallFrame {
            function_name: node.function_name,
            url: node.url,
            line_number: from_zero(node.line_number),
            column_number: from_zero(node.column_number),
            native: false,
        });
        let disabled =
            Some(node.deopt_reason).filter(|reason| !["", "no reason"].contains(&reason.as_str()));
        let deopts = node
            .deoptimizations
            .or(disabled.map(|disabled| DeoptDetails { disabled, ..Default::default() }));
        let entry = self.call_frames.entry(call_frame);
        let (id, call_frame, known) = (node.id, entry.index() as u32, entry.or_default());
        *known = known.take().or(deopts);
        let position_ticks = node.position_ticks.into();
        self.entries.push(Entry { id, call_frame, hit_count: node.hit_count, position_ticks });
        self.links.extend(node.parent.map(|parent| (id, parent)));
        for child in node.children {
            self.links.extend(child.number().map(|child| (child as i64, id)));
            if let Some(Deep(child)) = child.object() {
                self.add(Node { parent: Some(id), ..*child });
            }
        }
    }
}

#[derive(Default)]
pub struct CpuProfile {
    pub(super) nodes: Nodes,
    /// In microseconds, or with `head` in seconds.
    pub start_time: f64,
    pub(super) end_time: f64,
    pub(super) has_head: bool,
    pub(super) samples: Vec<i64>,
    pub time_deltas: Vec<f64>,
    pub(super) timestamps: Vec<f64>,
}

impl<'de> Deserialize<'de> for CpuProfile {
    fn deserialize<Source: Deserializer<'de>>(source: Source) -> Result<Self, Source::Error> {
        source.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for CpuProfile {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a CPU profile")
    }

    fn visit_map<Map: MapAccess<'de>>(mut self, mut map: Map) -> Result<Self, Map::Error> {
        while let Some(key) = map.next_key::<String>()? {
            if !self.take(&key, &mut map)? {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(self)
    }
}

impl CpuProfile {
    /// Reads the key's value, if the key is one of this format's.
    pub fn take<'de, Map: MapAccess<'de>>(
        &mut self,
        key: &str,
        map: &mut Map,
    ) -> Result<bool, Map::Error> {
        match key {
            "nodes" => map.next_value_seed(each(|node: Any<Node>| {
                node.object().into_iter().for_each(|node| self.nodes.add(node))
            }))?,
            "head" => {
                self.has_head = true;
                self.nodes.add(map.next_value()?);
            }
            "startTime" => self.start_time = map.next_value::<Any>()?.number().unwrap_or(0.0),
            "endTime" => self.end_time = map.next_value::<Any>()?.number().unwrap_or(0.0),
            // A trace may have a key of this name, with objects.
            "samples" => map.next_value_seed(each(|id: Any| {
                self.samples.push(id.number().map_or(-1, |id| id as i64))
            }))?,
            "timeDeltas" => self.time_deltas = map.next_value()?,
            "timestamps" => self.timestamps = map.next_value()?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub fn has_nodes(&self) -> bool {
        !self.nodes.entries.is_empty()
    }

    /// Whether it has samples, and every node that those refer to.
    pub fn has_its_nodes(&self) -> bool {
        let ids = foldhash::HashSet::from_iter(self.nodes.entries.iter().map(|entry| entry.id));
        let parents = self.nodes.links.iter().map(|(_, parent)| parent);
        !self.samples.is_empty() && self.samples.iter().chain(parents).all(|id| ids.contains(id))
    }

    /// Goes on with the next part of a profile that came in parts.
    pub fn extend(&mut self, part: Self) {
        let call_frames = part.nodes.call_frames.into_iter();
        let indices: Vec<_> = call_frames
            .map(|(frame, deopts)| self.nodes.call_frames.insert_full(frame, deopts).0 as u32)
            .collect();
        let entries = part.nodes.entries.into_iter();
        self.nodes.entries.extend(
            entries.map(|entry| Entry { call_frame: indices[entry.call_frame as usize], ..entry }),
        );
        self.nodes.links.extend(part.nodes.links);
        self.samples.extend(part.samples);
        self.time_deltas.extend(part.time_deltas);
    }
}
