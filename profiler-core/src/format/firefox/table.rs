//! A table of either format: rows under a `schema`, or a column for each key.

use crate::format::json::{Any, each};
use foldhash::HashMap;
use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use std::fmt;

/// The others are skipped.
const COLUMNS: [&str; 25] = [
    "category",
    "column",
    "columnNumber",
    "endTime",
    "fileName",
    "filename",
    "frame",
    "func",
    "inlineDepth",
    "isJS",
    "line",
    "lineNumber",
    "name",
    "phase",
    "prefix",
    "prefixOffset",
    "resource",
    "source",
    "stack",
    "startTime",
    "subcategory",
    "threadCPUDelta",
    "time",
    "timeDeltas",
    "weight",
];

/// What is of use in a marker's payload.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Payload {
    pub name: Any,
    pub interval: Any,
    pub start_time: Any,
    pub end_time: Any,
}

/// Cells that are no numbers are NaN.
#[derive(Default)]
struct Cells {
    numbers: Vec<f64>,
    /// By their places among the numbers.
    payloads: HashMap<usize, Box<Payload>>,
}

impl Cells {
    fn push(&mut self, cell: Any<Box<Payload>>) {
        let place = self.numbers.len();
        self.numbers.push(cell.number().unwrap_or(f64::NAN));
        self.payloads.extend(cell.object().map(|payload| (place, payload)));
    }
}

/// Under `data`, which in the processed format is a plain column.
#[derive(Default)]
struct Rows {
    cells: Cells,
    ends: Vec<usize>,
}

impl<'de> Visitor<'de> for &mut Rows {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a table's rows")
    }

    fn visit_seq<List: SeqAccess<'de>>(self, mut list: List) -> Result<(), List::Error> {
        while list.next_element_seed(each(|cell| self.cells.push(cell)))?.is_some() {
            self.ends.push(self.cells.numbers.len());
        }
        Ok(())
    }
}

impl<'de> Deserialize<'de> for Rows {
    fn deserialize<Source: Deserializer<'de>>(source: Source) -> Result<Self, Source::Error> {
        let mut rows = Self::default();
        source.deserialize_seq(&mut rows).map(|()| rows)
    }
}

#[derive(Default)]
pub struct Table {
    schema: HashMap<String, usize>,
    rows: Rows,
    columns: HashMap<String, Vec<f64>>,
    pub weight_type: String,
}

impl<'de> Deserialize<'de> for Table {
    fn deserialize<Source: Deserializer<'de>>(source: Source) -> Result<Self, Source::Error> {
        source.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Table {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(
            "a table, as in Gecko's format from version 3 on or the processed one from 5 on",
        )
    }

    fn visit_map<Map: MapAccess<'de>>(mut self, mut map: Map) -> Result<Self, Map::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "schema" => self.schema = map.next_value()?,
                "data" => self.rows = map.next_value()?,
                "weightType" => self.weight_type = map.next_value::<Any>()?.text().to_owned(),
                name if COLUMNS.contains(&name) => {
                    let column = self.columns.entry(key).or_default();
                    map.next_value_seed(each(|cell: Any| {
                        column.push(cell.number().unwrap_or(f64::NAN))
                    }))?;
                }
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(self)
    }
}

#[derive(Clone, Copy)]
pub struct Column<'a> {
    numbers: &'a [f64],
    /// Where the rows end, and its place in each.
    in_rows: Option<(&'a [usize], usize)>,
}

impl Column<'_> {
    pub fn length(self) -> usize {
        self.in_rows.map_or(self.numbers.len(), |(ends, _)| ends.len())
    }

    /// A row leaves out its last cells if they are null.
    fn place(self, row: usize) -> Option<usize> {
        let Some((ends, offset)) = self.in_rows else { return Some(row) };
        let start = row.checked_sub(1).map_or(Some(&0), |previous| ends.get(previous))?;
        start.checked_add(offset).filter(|place| Some(place) < ends.get(row))
    }

    pub fn number(self, row: usize) -> Option<f64> {
        self.numbers.get(self.place(row)?).copied().filter(|number| !number.is_nan())
    }

    /// -1 means none too.
    pub fn index(self, row: usize) -> Option<usize> {
        self.number(row).filter(|number| *number >= 0.0).map(|number| number as usize)
    }
}

impl Table {
    /// It is empty if the table lacks it.
    pub fn column(&self, name: &str) -> Column<'_> {
        let offset = self
            .schema
            .get(name)
            .copied()
            .or((name == "data" && self.schema.is_empty()).then_some(0));
        match offset {
            Some(offset) => Column {
                numbers: &self.rows.cells.numbers,
                in_rows: Some((&self.rows.ends, offset)),
            },
            None => {
                Column { numbers: self.columns.get(name).map_or(&[], Vec::as_slice), in_rows: None }
            }
        }
    }

    pub fn payload(&self, row: usize) -> Option<&Payload> {
        Some(self.rows.cells.payloads.get(&self.column("data").place(row)?)?)
    }
}
