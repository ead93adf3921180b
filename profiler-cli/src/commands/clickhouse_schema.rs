//! `renderprof clickhouse-schema`

use renderprof_daemon::fleet::clickhouse::{
    USUAL_DATABASE, plain_name,
    schema::{self, Layout},
};
use std::io::{self, Write};

#[derive(clap::Args)]
pub struct Arguments {
    /// The database to make
    #[arg(long, value_name = "NAME", value_parser = plain_name, default_value = USUAL_DATABASE)]
    database: String,
    /// Spread the tables over this cluster; run the SQL on each of its servers
    #[arg(long, value_name = "NAME", value_parser = plain_name)]
    cluster: Option<String>,
    /// Replicate them, by the servers' {shard} and {replica} macros
    #[arg(long)]
    replicated: bool,
    /// Print what upgrades tables of this version instead
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=schema::VERSION))]
    from_version: Option<u64>,
}

pub fn run(Arguments { database, cluster, replicated, from_version }: Arguments) -> io::Result<()> {
    let statements = schema::migration(
        from_version.unwrap_or(0),
        &database,
        &Layout { cluster, is_replicated: replicated },
    );
    statements.iter().try_for_each(|statement| writeln!(io::stdout(), "{statement};"))
}
