//! The records of hb's runs: SQLite, beside a folder for each run. Nothing here is an interface for other programs.
#![doc(hidden)]

mod adapters;
mod agreements;
mod database;
mod drafts;
mod files;
mod handovers;
mod mask;
mod retention;
mod runs;
mod schedules;
mod steps;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock};

use jiff::Timestamp;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, Params, Statement};
use serde_json::Value;

pub use crate::adapters::Grant;
pub use crate::drafts::{Draft, plain_name};
pub use crate::files::sha256;
pub use crate::mask::{mask_arguments, mask_link, mask_part, mask_strings, mask_text, mask_typed};
pub use crate::retention::Retention;
pub use crate::runs::{NewRun, Run, State};
pub use crate::schedules::Schedule;
pub use crate::steps::{NewHold, NewStep};

/// Why the records cannot be read or written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// SQLite failed.
    #[error(transparent)]
    Database(rusqlite::Error),
    /// The database is not as hb left it. Nothing is changed or removed then.
    #[error("records.db {0}")]
    Damaged(&'static str),
    /// A file or folder failed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// A later release has changed the schema.
    #[error("a newer hb wrote them, in version {0} of their format, so upgrade hb")]
    Newer(u32),
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt) => Self::Damaged(database::DAMAGED),
            Some(ErrorCode::NotADatabase) => Self::Damaged("is not a database"),
            _ => Self::Database(error),
        }
    }
}

type Result<T> = std::result::Result<T, Error>;

/// The records in one home folder. Several processes may have them open.
pub struct Records {
    database: Mutex<Connection>,
    runs: PathBuf,
    retention: Mutex<Retention>,
    /// When the whole database was last found sound.
    checked: Mutex<Option<std::time::Instant>>,
    /// The ends that could not be written, by run. Reads show them as if they had been.
    unwritten_ends: Mutex<HashMap<String, runs::End>>,
    /// Shared while a file passes from its draft to its record, so that a survey never meets it half way.
    saving: RwLock<()>,
    /// The steps that SQLite's virtual machine has made, which is how tests measure work.
    #[cfg(test)]
    work: Mutex<u64>,
}

impl Records {
    /// Opens the records in `home`, which must exist, and makes or upgrades them if need be.
    pub fn open(home: &Path) -> Result<Self> {
        Ok(Self {
            database: Mutex::new(database::open(home)?),
            runs: home.join(database::RUNS),
            retention: Mutex::default(),
            checked: Mutex::default(),
            unwritten_ends: Mutex::default(),
            saving: RwLock::default(),
            #[cfg(test)]
            work: Mutex::default(),
        })
    }

    /// Where the files of a run are.
    pub fn folder(&self, run: &str) -> PathBuf {
        self.runs.join(run)
    }

    fn database(&self) -> MutexGuard<'_, Connection> {
        lock(&self.database)
    }

    fn execute(&self, sql: &str, params: impl Params) -> Result<()> {
        let database = self.database();
        let mut statement = database.prepare(sql)?;
        let result = statement.execute(params);
        self.count_work(&statement);
        database::adapt_busy_timeout(&database, result.as_ref().err())?;
        Ok(result.map(drop)?)
    }

    fn count_work(&self, _statement: &Statement<'_>) {
        #[cfg(test)]
        {
            *lock(&self.work) += _statement.get_status(rusqlite::StatementStatus::VmStep) as u64;
        }
    }

    /// Each row as an object with the columns' names.
    fn rows(&self, sql: &str, params: impl Params) -> Result<Vec<Value>> {
        let database = self.database();
        let mut statement = database.prepare(sql)?;
        let names: Vec<_> = statement.column_names().map(String::from).collect();
        let rows = statement.query_map(params, |row| {
            let field = |name: &String| Ok((name.clone(), json(name, row.get_ref(&**name)?)));
            names.iter().map(field).collect()
        })?;
        let rows = rows.collect::<rusqlite::Result<_>>()?;
        self.count_work(&statement);
        Ok(rows)
    }
}

/// No critical section here leaves its data half changed, so poison means nothing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn json(column: &str, value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(text)
            if matches!(column, "versions" | "arguments" | "plan" | "replay" | "terms") =>
        {
            serde_json::from_slice(text).unwrap_or_default()
        }
        ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
        ValueRef::Null | ValueRef::Blob(_) => Value::Null,
    }
}

fn written(time: Timestamp) -> String {
    format!("{time:.3}")
}

fn now() -> String {
    written(Timestamp::now())
}
