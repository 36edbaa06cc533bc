//! The connection to `records.db`. Opening creates a missing database, and refuses a damaged one.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, Params, Row, Statement};

use super::error::{Damage, RecordsError, Result};
use crate::sync::lock;

/// The folder in hb's home that has a folder for each run.
pub(crate) const RUNS_FOLDER: &str = "runs";

const FILE_NAME: &str = "records.db";
const SCHEMA: &str = include_str!("schema.sql");
const SCHEMA_VERSION: u32 = 3;

/// How long a write waits for another process to release its lock.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

/// How long a passed integrity check stays valid. The daemon checks at startup and again before it expires
/// records, and this saves the second read of the whole file.
const CHECK_VALIDITY: Duration = Duration::from_secs(60);

/// What all tables share: the connection, and the location of the runs' folders.
pub(super) struct Database {
    connection: Mutex<Connection>,
    runs_folder: PathBuf,
    last_passed_check: Mutex<Option<Instant>>,
    /// The instructions that SQLite has executed. Tests measure work by this, since time is not repeatable.
    #[cfg(test)]
    pub(super) instructions: Mutex<u64>,
}

impl Database {
    pub(super) fn open(home: &Path) -> Result<Self> {
        let path = home.join(FILE_NAME);
        create_if_new(home, &path)?;
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(&path, flags)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        check_header(&connection, &path)?;
        // The journal mode is stored in the file, so if another process blocks the change, a later start makes it.
        if connection.pragma_update(None, "journal_mode", "wal").is_ok() {
            connection.pragma_update(None, "synchronous", "normal")?;
        }
        connection.pragma_update(None, "foreign_keys", true)?;
        Ok(Self {
            connection: Mutex::new(connection),
            runs_folder: home.join(RUNS_FOLDER),
            last_passed_check: Mutex::default(),
            #[cfg(test)]
            instructions: Mutex::default(),
        })
    }

    pub(super) fn run_folder(&self, run: &str) -> PathBuf {
        self.runs_folder.join(run)
    }

    /// Reads the whole database, and fails if any of it is damaged.
    pub(super) fn check_integrity(&self) -> Result<()> {
        let mut last_passed = lock(&self.last_passed_check);
        if last_passed.is_some_and(|time| time.elapsed() < CHECK_VALIDITY) {
            return Ok(());
        }
        let verdict = self.first("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))?;
        *last_passed = (verdict.as_deref() == Some("ok")).then(Instant::now);
        last_passed.map(drop).ok_or(RecordsError::Damaged(Damage::Corrupt))
    }

    /// Exclusive use of the connection, for a transaction.
    pub(super) fn connection(&self) -> MutexGuard<'_, Connection> {
        lock(&self.connection)
    }

    pub(super) fn execute(&self, sql: &str, params: impl Params) -> Result<()> {
        let connection = self.connection();
        let mut statement = connection.prepare(sql)?;
        let result = statement.execute(params);
        self.count_instructions(&statement);
        // Once a write has timed out, later ones fail at once until one succeeds. Otherwise a program that keeps
        // the lock would stall the daemon for the whole timeout at every write.
        let error_code = result.as_ref().err().and_then(rusqlite::Error::sqlite_error_code);
        let is_locked = error_code == Some(ErrorCode::DatabaseBusy);
        connection.busy_timeout(if is_locked { Duration::ZERO } else { BUSY_TIMEOUT })?;
        Ok(result.map(drop)?)
    }

    /// Every row of a query.
    pub(super) fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let connection = self.connection();
        let mut statement = connection.prepare(sql)?;
        let rows = statement.query_map(params, read)?.collect::<rusqlite::Result<_>>()?;
        self.count_instructions(&statement);
        Ok(rows)
    }

    /// The first row of a query, if it has one.
    pub(super) fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.connection().query_row(sql, params, read).optional()?)
    }

    pub(super) fn has_row(&self, sql: &str, params: impl Params) -> Result<bool> {
        Ok(self.first(sql, params, |_| Ok(()))?.is_some())
    }

    fn count_instructions(&self, _statement: &Statement<'_>) {
        #[cfg(test)]
        {
            let count = _statement.get_status(rusqlite::StatementStatus::VmStep);
            *lock(&self.instructions) += count as u64;
        }
    }
}

fn create_if_new(home: &Path, path: &Path) -> Result<()> {
    // These are read before the database is, because another process creates the database before it creates them.
    let was_used = home.join(RUNS_FOLDER).read_dir().is_ok_and(|mut runs| runs.next().is_some())
        || home.join(format!("{FILE_NAME}-wal")).metadata().is_ok_and(|log| log.len() > 0);
    match path.metadata() {
        // SQLite would treat an empty file as a new database, and delete its write-ahead log.
        Ok(file) if file.len() == 0 => Err(RecordsError::Damaged(Damage::Empty)),
        Ok(_) => Ok(()),
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
        Err(_) if was_used => Err(RecordsError::Damaged(Damage::Missing)),
        Err(_) => create(home, path),
    }
}

/// Builds the database under a temporary name and then renames it, so an empty `records.db` always means damage.
fn create(home: &Path, path: &Path) -> Result<()> {
    let temporary = tempfile::NamedTempFile::new_in(home)?.into_temp_path();
    Connection::open(&temporary)?.execute_batch(&format!(
        "BEGIN; {SCHEMA} PRAGMA user_version = {SCHEMA_VERSION}; COMMIT"
    ))?;
    match temporary.persist_noclobber(path) {
        Err(failed) if failed.error.kind() != ErrorKind::AlreadyExists => Err(failed.error.into()),
        _ => Ok(()),
    }
}

fn check_header(connection: &Connection, path: &Path) -> Result<()> {
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, u32>(0));
    let page_size = pragma("page_size")?;
    let version = pragma("user_version")?;
    // SQLite would read the missing end of a truncated last page as zeros.
    if !path.metadata()?.len().is_multiple_of(page_size.into()) {
        return Err(RecordsError::Damaged(Damage::Corrupt));
    }
    match version {
        0 => Err(RecordsError::Damaged(Damage::NoTables)),
        1..SCHEMA_VERSION => Err(RecordsError::Unreleased(version)),
        SCHEMA_VERSION => Ok(()),
        _ => Err(RecordsError::Newer(version)),
    }
}

#[cfg(test)]
mod tests {
    use hb_api::Fault;

    use super::*;

    #[test]
    fn other_schema_versions_are_refused_and_left_unchanged() {
        for (version, cause, advice) in [
            (1, "a development build wrote them, in version 1", "move `records.db*`"),
            (2, "a development build wrote them, in version 2", "move `records.db*`"),
            (99, "a newer hb wrote them, in version 99", "Upgrade hb"),
        ] {
            let home = tempfile::tempdir().unwrap();
            let set_version = format!("PRAGMA user_version = {version}");
            Database::open(home.path()).unwrap().execute(&set_version, []).unwrap();
            let before = std::fs::read(home.path().join(FILE_NAME)).unwrap();
            let fault = Fault::from(Database::open(home.path()).err().unwrap());
            assert!(fault.message.contains(cause) && fault.next.contains(advice), "{fault:?}");
            assert_eq!(std::fs::read(home.path().join(FILE_NAME)).unwrap(), before);
        }
    }
}
