//! Opens `records.db`: makes it, upgrades it, or refuses one that is damaged.

use std::io::ErrorKind;
use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use crate::{Error, Records, Result, lock};

pub(crate) const RUNS: &str = "runs";
pub(crate) const DAMAGED: &str = "is cut short or damaged";

const FILE_NAME: &str = "records.db";

/// Each brings the schema up by one version.
const MIGRATIONS: [&str; 3] =
    [include_str!("schema.sql"), include_str!("adapters.sql"), include_str!("routines.sql")];

/// How long a write waits for another process's lock.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

/// How long a check counts, so that a start reads the database once and not again for its retention.
const CHECK_LIFE: Duration = Duration::from_secs(60);

pub(crate) fn open(home: &Path) -> Result<Connection> {
    let path = home.join(FILE_NAME);
    // Looked at first: another process makes the database before it makes any of these.
    let was_used = home.join(RUNS).read_dir().is_ok_and(|mut runs| runs.next().is_some())
        || home.join(format!("{FILE_NAME}-wal")).metadata().is_ok_and(|log| log.len() > 0);
    match path.metadata() {
        // SQLite would take it for a new database, and delete its write-ahead log.
        Ok(file) if file.len() == 0 => return Err(Error::Damaged("is empty")),
        Ok(_) => {}
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
        Err(_) if was_used => return Err(Error::Damaged("is missing, though it has been in use")),
        Err(_) => create(home, &path)?,
    }
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut database = Connection::open_with_flags(&path, flags)?;
    database.busy_timeout(BUSY_TIMEOUT)?;
    // SQLite reads the missing end of a last page as zeros.
    let page_size: u32 = database.pragma_query_value(None, "page_size", |row| row.get(0))?;
    match version(&database)? {
        _ if !path.metadata()?.len().is_multiple_of(page_size.into()) => {
            return Err(Error::Damaged(DAMAGED));
        }
        0 => return Err(Error::Damaged("has none of hb's tables")),
        found if found as usize == MIGRATIONS.len() => {}
        _ => migrate(&mut database)?,
    }
    // The mode lasts, so if another process is in the way, a later start sets it.
    if database.pragma_update(None, "journal_mode", "wal").is_ok() {
        database.pragma_update(None, "synchronous", "normal")?;
    }
    database.pragma_update(None, "foreign_keys", true)?;
    Ok(database)
}

/// The database appears whole and private, so an empty one is always a damaged one.
fn create(home: &Path, path: &Path) -> Result<()> {
    let draft = tempfile::NamedTempFile::new_in(home)?.into_temp_path();
    migrate(&mut Connection::open(&draft)?)?;
    match draft.persist_noclobber(path) {
        Err(failed) if failed.error.kind() != ErrorKind::AlreadyExists => Err(failed.error.into()),
        _ => Ok(()),
    }
}

fn version(database: &Connection) -> rusqlite::Result<u32> {
    database.pragma_query_value(None, "user_version", |row| row.get(0))
}

fn migrate(database: &mut Connection) -> Result<()> {
    let change = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let found = version(&change)?;
    for migration in MIGRATIONS.get(found as usize..).ok_or(Error::Newer(found))? {
        change.execute_batch(migration)?;
    }
    change.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
    Ok(change.commit()?)
}

/// After one write has waited in vain, the next ones fail at once, until the lock is free again.
///
/// Otherwise a program that keeps the lock would stall the daemon once for each of its writes.
pub(crate) fn adapt_busy_timeout(
    database: &Connection,
    failure: Option<&rusqlite::Error>,
) -> rusqlite::Result<()> {
    let is_locked =
        failure.and_then(rusqlite::Error::sqlite_error_code) == Some(ErrorCode::DatabaseBusy);
    database.busy_timeout(if is_locked { Duration::ZERO } else { BUSY_TIMEOUT })
}

impl Records {
    /// Reads the whole database, and fails if any of it is damaged.
    pub fn check(&self) -> Result<()> {
        let mut checked = lock(&self.checked);
        if checked.is_some_and(|time| time.elapsed() < CHECK_LIFE) {
            return Ok(());
        }
        let verdict: String =
            self.database().query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        *checked = (verdict == "ok").then(Instant::now);
        checked.map(drop).ok_or(Error::Damaged(DAMAGED))
    }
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
