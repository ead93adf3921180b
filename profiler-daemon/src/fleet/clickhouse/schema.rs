//! The tables. `docs/clickhouse.md` explains each column.
//!
//! A row's key follows from history alone, so a row that is sent again replaces itself.

use super::{Database, Failure};

pub const VERSION: u64 = 1;
const TABLES_OF_ONE_SERVER: u64 = 4;

pub(super) struct Table {
    name: &'static str,
    /// In the order in which they are written.
    columns: &'static [&'static [&'static str]],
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
    version: Some("version"),
    keys: "PARTITION BY toDate(minute) ORDER BY (minute, host, slice, row_id)",
    shard: "cityHash64(host)",
};

/// How the tables are spread over servers.
#[derive(Default)]
pub struct Layout {
    pub cluster: Option<String>,
    pub is_replicated: bool,
}

impl Table {
    fn columns(&self) -> impl Iterator<Item = &'static str> {
        self.columns.iter().copied().flatten().copied()
    }

    pub(super) fn insert(&self, database: &str) -> String {
        let names = Vec::from_iter(self.columns().filter_map(|column| column.split(' ').next()));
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

/// What brings a database from one version to the current one, where 0 is an empty one. Each
/// statement may be run again, as by two hosts at once.
pub fn migration(from: u64, database: &str, layout: &Layout) -> Vec<String> {
    let first = [
        format!("CREATE DATABASE IF NOT EXISTS {database}"),
        format!(
            "CREATE TABLE IF NOT EXISTS {database}.schema_versions (version UInt64) \
             ENGINE = ReplacingMergeTree ORDER BY version"
        ),
    ];
    let tables =
        [FRAMES, SAMPLES, ROLLUPS].into_iter().flat_map(|table| table.create(database, layout));
    let steps: [Vec<String>; VERSION as usize] = [first.into_iter().chain(tables).collect()];
    let due = (1..).zip(steps).filter(|(version, _)| *version > from);
    due.flat_map(|(version, step): (u64, _)| {
        step.into_iter()
            .chain([format!("INSERT INTO {database}.schema_versions VALUES ({version})")])
    })
    .collect()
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

    pub(super) fn migrate(&self) -> Result<(), Failure> {
        let (version, name) = (self.version()?, &self.name);
        let tables = format!("SELECT count() FROM system.tables WHERE database = '{name}'");
        // A table that was dropped is made again. A cluster has more of them, and is left alone.
        let lacks_a_table = self.select(&tables)?.number()? < TABLES_OF_ONE_SERVER;
        let statements =
            migration(if lacks_a_table { 0 } else { version }, name, &Layout::default());
        statements.iter().try_for_each(|statement| self.execute(statement))
    }
}
