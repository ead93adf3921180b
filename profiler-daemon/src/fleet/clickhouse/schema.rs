//! The tables. `docs/clickhouse.md` explains each column.
//!
//! A row's key follows from history alone, so a row that is sent again replaces itself.

use super::{Database, Failure};
use std::collections::BTreeSet;

pub const VERSION: u64 = 2;

pub(super) struct Table {
    name: &'static str,
    /// In the order in which they are written.
    columns: &'static [&'static [&'static str]],
    /// Those that version 2 has added, after the others.
    added_columns: &'static [&'static str],
    /// Of two rows with one key, the one with more in this column stays.
    version: Option<&'static str>,
    keys: &'static str,
    /// A row that is sent again must reach the same shard.
    shard: &'static str,
}

const THREAD: &[&str] = &[
    "pid UInt32",
    "tid UInt32",
    "started_ns Int64",
    "process_name String",
    "process_type String",
    "thread_name String",
    "page String",
    "label_keys Array(String)",
    "label_values Array(String)",
];

pub(super) const FRAMES: Table = Table {
    name: "frames",
    columns: &[&[
        "id UInt64",
        "function_id UInt64",
        "last_seen Date",
        "name String",
        "url String",
        "line_number UInt32",
        "column_number UInt32",
        "json String",
    ]],
    added_columns: &[],
    version: Some("last_seen"),
    keys: "ORDER BY id",
    shard: "id",
};

pub(super) const SAMPLES: Table = Table {
    name: "samples",
    columns: &[
        &["minute DateTime", "host String", "slice UInt64"],
        THREAD,
        &[
            "time_ns Int64",
            "weight_ns UInt32",
            "category String",
            "handler String",
            "function_id UInt64",
            "stack Array(UInt64)",
        ],
    ],
    added_columns: &[
        "kind String DEFAULT 'running'",
        "duration_ns UInt64 DEFAULT toUInt64(weight_ns)",
        "task_id UInt64",
        "task_kind String",
        "task_posted_from String",
        "task_interface String",
    ],
    version: None,
    keys: "PARTITION BY toDate(minute) ORDER BY (minute, host, tid, time_ns, slice)",
    shard: "cityHash64(host)",
};

pub(super) const ROLLUPS: Table = Table {
    name: "rollups",
    columns: &[
        &["minute DateTime", "host String", "slice UInt64"],
        THREAD,
        &[
            "row_id UInt64",
            "version Int64",
            "lost UInt64",
            "weight_ns UInt32",
            "samples UInt32",
            "v8_samples UInt32",
            "unnamed_samples UInt32",
            "cut_samples UInt32",
            "handler_names Array(String)",
            "handler_samples Array(UInt32)",
            "category_names Array(String)",
            "category_samples Array(UInt32)",
            "tier_names Array(String)",
            "tier_samples Array(UInt32)",
            "self_functions Array(UInt64)",
            "self_tiers Array(UInt8)",
            "self_samples Array(UInt32)",
            "total_functions Array(UInt64)",
            "total_samples Array(UInt32)",
        ],
    ],
    added_columns: &[
        "task_names Array(String)",
        "task_samples Array(UInt32)",
        "waiting_ns UInt64",
        "blocked_ns UInt64",
        "starved_ns UInt64",
        "throttled_ns UInt64",
        "off_cpu_ns UInt64",
    ],
    version: Some("version"),
    keys: "PARTITION BY toDate(minute) ORDER BY (minute, host, slice, row_id)",
    shard: "cityHash64(host)",
};

/// Version 2 has added it.
pub(super) const VITALS: Table = Table {
    name: "vitals",
    columns: &[
        &["minute DateTime", "host String", "slice UInt64"],
        THREAD,
        &[
            "time_ns Int64",
            "memory_bytes UInt64",
            "peak_memory_bytes UInt64",
            "left_behind UInt8",
            "exit_reason String",
            "exit_status Int64",
            "exit_signal UInt32",
            "sender_pid UInt32",
            "sender_name String",
            "sender_is_chrome UInt8",
            "function_id UInt64",
        ],
    ],
    added_columns: &[],
    version: None,
    keys: "PARTITION BY toDate(minute) ORDER BY (minute, host, pid, started_ns, time_ns, slice)",
    shard: "cityHash64(host)",
};

/// How the tables are spread over servers.
#[derive(Default)]
pub struct Layout {
    pub cluster: Option<String>,
    pub is_replicated: bool,
}

const TABLES: [Table; 4] = [FRAMES, SAMPLES, ROLLUPS, VITALS];

fn name_of(column: &str) -> &str {
    column.split(' ').next().unwrap_or_default()
}

impl Table {
    /// Version 18.16 has no `IF NOT EXISTS` for a column, so `lacks` must say.
    fn add_columns(
        &self,
        database: &str,
        layout: &Layout,
        lacks: impl Fn(&str) -> bool,
    ) -> Vec<String> {
        let missing = self.added_columns.iter().filter(|column| lacks(name_of(column)));
        // A replica may have got the column from another.
        let add = if layout.is_replicated { "ADD COLUMN IF NOT EXISTS" } else { "ADD COLUMN" };
        let actions = Vec::from_iter(missing.map(|column| format!("{add} {column}"))).join(", ");
        let endings = layout.cluster.iter().map(|_| "_local").chain([""]);
        let alter = |ending| format!("ALTER TABLE {database}.{}{ending} {actions}", self.name);
        endings.filter(|_| !actions.is_empty()).map(alter).collect()
    }

    fn columns(&self) -> impl Iterator<Item = &'static str> {
        self.columns.iter().copied().flatten().chain(self.added_columns).copied()
    }

    pub(super) fn insert(&self, database: &str) -> String {
        let names = Vec::from_iter(self.columns().map(name_of));
        format!("INSERT INTO {database}.{} ({}) FORMAT RowBinary", self.name, names.join(", "))
    }

    fn create(&self, database: &str, Layout { cluster, is_replicated }: &Layout) -> Vec<String> {
        let Self { name, version, keys, shard, .. } = self;
        let local = if cluster.is_some() { &format!("{name}_local") } else { *name };
        let replica = format!("'/clickhouse/tables/{{shard}}/{database}/{name}', '{{replica}}'");
        let arguments =
            Vec::from_iter(is_replicated.then_some(&*replica).into_iter().chain(*version));
        let family = if *is_replicated { "Replicated" } else { "" };
        let columns = Vec::from_iter(self.columns()).join(",\n    ");
        // A row of rollups is tens of kilobytes, and a query reads whole granules.
        let granule = if *name == ROLLUPS.name { " SETTINGS index_granularity = 256" } else { "" };
        let own = format!(
            "CREATE TABLE IF NOT EXISTS {database}.{local} (\n    {columns}\n) \
             ENGINE = {family}ReplacingMergeTree({}) {keys}{granule}",
            arguments.join(", ")
        );
        let all = cluster.iter().map(|cluster| {
            format!(
                "CREATE TABLE IF NOT EXISTS {database}.{name} AS {database}.{local} \
                 ENGINE = Distributed({cluster}, {database}, {local}, {shard})"
            )
        });
        [own].into_iter().chain(all).collect()
    }
}

/// What makes the tables that are missing. Each statement may be run again, as by two hosts at once.
fn creation(database: &str, layout: &Layout) -> Vec<String> {
    let first = [
        format!("CREATE DATABASE IF NOT EXISTS {database}"),
        format!(
            "CREATE TABLE IF NOT EXISTS {database}.schema_versions (version UInt64) \
             ENGINE = ReplacingMergeTree ORDER BY version"
        ),
    ];
    first
        .into_iter()
        .chain(TABLES.iter().flat_map(|table| table.create(database, layout)))
        .collect()
}

/// It fails unless the tables have the columns of this version.
fn note_of_version(database: &str, layout: &Layout) -> String {
    let ending = if layout.cluster.is_some() { "_local" } else { "" };
    format!(
        "INSERT INTO {database}.schema_versions SELECT toUInt64({VERSION} + count()) \
         FROM {database}.rollups{ending} WHERE minute < toDateTime(1) AND off_cpu_ns > 0"
    )
}

/// What brings a database from a version to the current one, where 0 is an empty one.
pub fn migration(from: u64, database: &str, layout: &Layout) -> Vec<String> {
    let mut statements = match from {
        0 => creation(database, layout),
        1 => {
            let columns =
                TABLES.iter().flat_map(|table| table.add_columns(database, layout, |_| true));
            VITALS.create(database, layout).into_iter().chain(columns).collect()
        }
        _ => return Vec::new(),
    };
    statements.push(note_of_version(database, layout));
    statements
}

impl Database {
    /// Zero if it has no tables. One from a newer version is an error.
    pub fn version(&self) -> Result<u64, Failure> {
        let name = &self.name;
        let tables = format!(
            "SELECT count() FROM system.tables WHERE database = '{name}' AND name = 'schema_versions'"
        );
        let mut answer = self.select(&tables)?;
        let version = match answer.number()? {
            _ if answer.has_row()? => {
                return Err(Failure::Passing("it does not answer like ClickHouse".into()));
            }
            0 => 0,
            _ => self
                .select(&format!("SELECT max(version) FROM {name}.schema_versions"))?
                .number()?,
        };
        match version {
            ..=VERSION => Ok(version),
            _ => Err(Failure::Passing(format!(
                "its tables have version {version}, and this renderprof knows up to {VERSION}: upgrade it"
            ))),
        }
    }

    /// Each as its table's name, a dot and its own.
    fn columns(&self) -> Result<BTreeSet<String>, Failure> {
        let mut rows = self.select(&format!(
            "SELECT concat(table, '.', name) FROM system.columns WHERE database = '{}'",
            self.name
        ))?;
        let mut columns = BTreeSet::new();
        while rows.has_row()? {
            columns.insert(rows.text()?);
        }
        Ok(columns)
    }

    /// It goes by what is there. So a table that was dropped is made again, and a migration that was
    /// cut off goes on.
    pub(super) fn migrate(&self) -> Result<(), Failure> {
        let (version, columns) = (self.version()?, self.columns()?);
        let has = |table: &str, column: &str| columns.contains(&format!("{table}.{column}"));
        if has("samples_local", "minute") {
            return (version == VERSION).then_some(()).ok_or_else(|| {
                Failure::Passing(format!(
                    "its cluster's tables have version {version}: on each server, run the SQL of \
                     `renderprof clickhouse-schema --cluster NAME --from-version {version}`"
                ))
            });
        }
        let (name, layout) = (&self.name, &Layout::default());
        let exists =
            |table: &&Table| table.columns().any(|column| has(table.name, name_of(column)));
        let is_whole = version > 0 && TABLES.iter().all(|table| exists(&table));
        let mut statements = if is_whole { Vec::new() } else { creation(name, layout) };
        for table in TABLES.iter().filter(exists) {
            statements.extend(table.add_columns(name, layout, |column| !has(table.name, column)));
        }
        statements.extend((version < VERSION).then(|| note_of_version(name, layout)));
        statements.iter().try_for_each(|statement| self.execute(statement))
    }
}
