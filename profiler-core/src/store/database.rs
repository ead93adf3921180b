//! What all of renderprof's SQLite files have in common.

use super::Error;
use rusqlite::{Connection, OpenFlags, OptionalExtension, config::DbConfig};
use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

/// Ends the name of a file that is being made.
pub const UNFINISHED: &str = ".new";
/// SQLite adds these to a database's name.
pub const SIDECARS: [&str; 3] = ["-wal", "-shm", "-journal"];
pub(super) const PAGE_BYTES: u64 = 1024;
const META: &str = "CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;";

pub struct Format {
    /// In the header of the database.
    pub application_id: i32,
    pub version: i32,
    pub schema: &'static str,
}

pub fn with_ending(path: &Path, ending: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

impl Format {
    fn accept(&self, application_id: i32, version: i32) -> Result<(), Error> {
        match version {
            _ if application_id != self.application_id || version < 1 => Err(Error::Foreign),
            found if found > self.version => Err(Error::Newer { found, known: self.version }),
            _ => Ok(()),
        }
    }

    /// Goes by the header alone, since SQLite may write to a file merely to open it. No
    /// connection to the file may be open, as closing it here would drop that one's locks.
    pub fn check_file(&self, path: &Path) -> Result<(), Error> {
        let mut header = Vec::new();
        File::open(path)?.take(100).read_to_end(&mut header)?;
        let field = |offset: usize| {
            let bytes = header.get(offset..).and_then(<[u8]>::first_chunk);
            bytes.map_or(0, |bytes| i32::from_be_bytes(*bytes))
        };
        self.accept(field(68), field(60))
    }

    /// For a database that may be damaged or made by an enemy.
    pub(super) fn guard(&self, database: Connection) -> Result<Connection, Error> {
        // A view in a table's place could compute forever.
        database.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
        database.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
        // Besides its usual meaning, this lets SQLite open a file that was cut short.
        database.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, true)?;
        let header = |field| database.pragma_query_value(None, field, |row| row.get::<_, i32>(0));
        self.accept(header("application_id")?, header("user_version")?)?;
        Ok(database)
    }

    pub(super) fn read(&self, path: &Path) -> Result<Connection, Error> {
        self.guard(Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?)
    }

    /// It is left with no journal on disk, and never syncs.
    pub(super) fn set_up(&self, database: &Connection) -> Result<(), Error> {
        let Self { application_id, version, schema } = self;
        Ok(database.execute_batch(&format!(
            "PRAGMA page_size = {PAGE_BYTES};
             PRAGMA journal_mode = MEMORY;
             PRAGMA synchronous = OFF;
             {schema} {META}
             PRAGMA application_id = {application_id};
             PRAGMA user_version = {version};"
        ))?)
    }

    /// The file appears whole or not at all, whenever the process is killed.
    pub(super) fn create(&self, path: &Path, meta: &[(&str, String)]) -> Result<(), Error> {
        let unfinished = with_ending(path, UNFINISHED);
        remove(&unfinished)?;
        let make = || {
            let database = Connection::open(&unfinished)?;
            self.set_up(&database)?;
            meta.iter().try_for_each(|(key, value)| set_meta(&database, key, value))?;
            drop(database);
            File::open(&unfinished)?.sync_all()?;
            Ok(fs::rename(&unfinished, path)?)
        };
        make().inspect_err(|_| _ = remove(&unfinished))
    }
}

/// How changes are made safe against a crash or a power cut.
#[derive(Clone, Copy)]
pub(super) enum Journal {
    /// It syncs seldom, and readers don't hold up the writer.
    Ahead,
    /// Between changes there is no sidecar.
    Rollback,
}

/// This also undoes a change that a crash left half made.
pub(super) fn open_to_write(path: &Path, journal: Journal) -> Result<Connection, Error> {
    let database = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    let mode = match journal {
        Journal::Ahead => "WAL",
        Journal::Rollback => "DELETE",
    };
    database.execute_batch(&format!(
        "PRAGMA synchronous = NORMAL;
         PRAGMA journal_mode = {mode};
         PRAGMA wal_autocheckpoint = 128;
         PRAGMA journal_size_limit = 262144;
         PRAGMA cache_size = -256;"
    ))?;
    Ok(database)
}

/// Makes a file of history whole after a crash, and frees it of its sidecars.
pub fn settle(path: &Path) -> Result<(), Error> {
    open_to_write(path, Journal::Rollback).map(drop)
}

/// With its sidecars. A file that is not there is no error.
pub fn remove(path: &Path) -> io::Result<()> {
    SIDECARS.iter().chain(&[""]).try_for_each(|ending| {
        match fs::remove_file(with_ending(path, ending)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        }
    })
}

/// With its sidecars.
pub fn bytes_on_disk(path: &Path) -> u64 {
    let files = SIDECARS.iter().chain(&[""]).map(|ending| with_ending(path, ending));
    files.filter_map(|file| fs::metadata(file).ok()).map(|file| file.len()).sum()
}

pub(super) fn set_meta(database: &Connection, key: &str, value: &str) -> Result<(), Error> {
    database
        .prepare_cached("INSERT OR REPLACE INTO meta VALUES (?1, ?2)")?
        .execute([key, value])?;
    Ok(())
}

pub(super) fn meta(database: &Connection, key: &str) -> Result<Option<String>, Error> {
    let query = "SELECT value FROM meta WHERE key = ?1";
    Ok(database.query_row(query, [key], |row| row.get(0)).optional()?)
}

pub(super) fn meta_number(database: &Connection, key: &str) -> Result<i64, Error> {
    meta(database, key)?.and_then(|value| value.parse().ok()).ok_or(Error::Undecodable)
}
