//! The sections of a profile, as its JSON has them.

use super::table::Table;
use crate::format::json::Any;
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub start_time: Any,
    pub interval: Any,
    pub categories: Option<Vec<CategoryName>>,
    pub sample_units: Option<SampleUnits>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CategoryName {
    pub name: String,
    pub subcategories: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SampleUnits {
    #[serde(rename = "threadCPUDelta")]
    pub cpu: String,
}

/// A thread, or the tables that all threads share.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ThreadTables {
    pub name: Any,
    pub process_name: Any,
    pub process_type: Any,
    pub pid: Any,
    pub tid: Any,
    pub samples: Table,
    pub markers: Table,
    pub stack_table: Option<Table>,
    pub frame_table: Table,
    pub func_table: Option<Table>,
    pub resource_table: Table,
    pub sources: Table,
    #[serde(alias = "stringTable")]
    pub string_array: Option<Vec<String>>,
}
