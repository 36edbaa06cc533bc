//! The records of hb's runs: SQLite, beside a folder for each run. Nothing here is an interface for other programs.
#![doc(hidden)]

mod adapters;
mod agreements;
mod files;
mod handovers;
mod mask;
mod retention;
mod runs;
mod schedules;
mod steps;

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Params, TransactionBehavior};
use serde_json::Value;

pub use crate::adapters::Grant;
pub use crate::files::sha256;
pub use crate::mask::{mask_arguments, mask_link, mask_part, mask_strings, mask_text, mask_typed};
pub use crate::retention::Retention;
pub use crate::runs::{NewRun, Run, State};
pub use crate::schedules::Schedule;
pub use crate::steps::{NewHold, NewStep};

/// Each brings the schema up by one version.
const MIGRATIONS: [&str; 3] =
    [include_str!("schema.sql"), include_str!("adapters.sql"), include_str!("routines.sql")];

/// Why the records cannot be read or written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// SQLite failed.
    #[error(transparent)]
    Database(#[from] rusqlite::Error),
    /// A file or folder failed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// A later release has changed the schema.
    #[error("a newer hb wrote them, in version {0} of their format, so upgrade hb")]
    Newer(u32),
}

type Result<T> = std::result::Result<T, Error>;

/// The records in one home folder. Several processes may have them open.
pub struct Records {
    database: Mutex<Connection>,
    runs: PathBuf,
    retention: Mutex<Retention>,
}

impl Records {
    /// Opens the records in `home`, which must exist, and makes or upgrades them if need be.
    pub fn open(home: &Path) -> Result<Self> {
        let path = home.join("records.db");
        // SQLite would make the file readable by all. Closing a second descriptor of an open
        // database would drop this process's locks on it.
        if !path.exists() {
            File::options().create(true).append(true).mode(0o600).open(&path)?;
        }
        let mut database = Connection::open(path)?;
        database.busy_timeout(Duration::from_secs(10))?;
        let version = |database: &Connection| {
            database.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))
        };
        if version(&database)? as usize != MIGRATIONS.len() {
            let change = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let found = version(&change)?;
            for migration in MIGRATIONS.get(found as usize..).ok_or(Error::Newer(found))? {
                change.execute_batch(migration)?;
            }
            change.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
            change.commit()?;
        }
        // The mode lasts, so if another process is in the way, a later start sets it.
        if database.pragma_update(None, "journal_mode", "wal").is_ok() {
            database.pragma_update(None, "synchronous", "normal")?;
        }
        database.pragma_update(None, "foreign_keys", true)?;
        Ok(Self {
            database: Mutex::new(database),
            runs: home.join("runs"),
            retention: Mutex::default(),
        })
    }

    /// Where the files of a run are.
    pub fn folder(&self, run: &str) -> PathBuf {
        self.runs.join(run)
    }

    fn database(&self) -> MutexGuard<'_, Connection> {
        self.database.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn execute(&self, sql: &str, params: impl Params) -> Result<()> {
        Ok(self.database().execute(sql, params).map(drop)?)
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
        Ok(rows.collect::<rusqlite::Result<_>>()?)
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_of_version_1_open_whole() {
        let home = tempfile::tempdir().unwrap();
        let old = Connection::open(home.path().join("records.db")).unwrap();
        old.execute_batch(MIGRATIONS[0]).unwrap();
        old.execute_batch(
            r#"PRAGMA user_version = 1;
            INSERT INTO consents VALUES ('browse', 1, 1, 'p', 'm', '2027-01-01T00:00:00.000Z');
            INSERT INTO runs (run, name, feature, asked, asked_by, state, plan, started) VALUES
              ('r', 'n', 'browse', 'open', 'p', 'done', '{"sites":["a.test"]}', '2027-01-01T00:00:00.000Z')"#,
        )
        .unwrap();
        drop(old);
        let records = Records::open(home.path()).unwrap();
        assert_eq!(records.consent(("browse", 1)).unwrap(), Some(true));
        assert_eq!(records.opened_sites().unwrap(), [("a.test".into(), 1)]);
        records.approve_adapter("a/b", "code", "p").unwrap();
        assert_eq!(records.approved_adapter("a/b").unwrap().unwrap(), "code");
    }

    #[test]
    fn records_of_a_newer_release_are_refused_and_left_as_they_are() {
        let home = tempfile::tempdir().unwrap();
        Records::open(home.path()).unwrap().execute("PRAGMA user_version = 99", []).unwrap();
        let before = std::fs::read(home.path().join("records.db")).unwrap();
        assert!(matches!(Records::open(home.path()), Err(Error::Newer(99))));
        assert_eq!(std::fs::read(home.path().join("records.db")).unwrap(), before);
    }
}
