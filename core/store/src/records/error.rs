//! Errors of the records, and the advice that goes with each.

use hb_api::Fault;
use rusqlite::ErrorCode;

pub(super) type Result<T> = std::result::Result<T, RecordsError>;

/// Why the records cannot be read or written.
#[derive(Debug, thiserror::Error)]
pub enum RecordsError {
    /// SQLite failed, for example because the disk is full or another program holds the lock.
    #[error(transparent)]
    Database(rusqlite::Error),
    /// The database file is damaged. hb then changes and removes nothing.
    #[error("records.db {0}")]
    Damaged(Damage),
    /// A file or folder of a run could not be used.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// A later release has changed the schema.
    #[error("a newer hb wrote them, in version {0} of their format, so upgrade hb")]
    Newer(u32),
    /// The schema is older than that of the first release.
    #[error(
        "a development build wrote them, in version {0} of their format, which no release reads"
    )]
    Unreleased(u32),
}

/// What is wrong with the database file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    #[error("is empty")]
    Empty,
    #[error("is missing, though it has been in use")]
    Missing,
    #[error("is cut short or damaged")]
    Corrupt,
    #[error("is not a database")]
    NotADatabase,
    #[error("has none of hb's tables")]
    NoTables,
}

impl From<rusqlite::Error> for RecordsError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt) => Self::Damaged(Damage::Corrupt),
            Some(ErrorCode::NotADatabase) => Self::Damaged(Damage::NotADatabase),
            _ => Self::Database(error),
        }
    }
}

impl From<RecordsError> for Fault {
    fn from(error: RecordsError) -> Self {
        let next = match error {
            RecordsError::Damaged(_) => {
                "Nothing has been removed. Run `hb daemon stop`, and restore records.db from a backup. \
                Or, to start afresh, move `records.db*` and `runs` out of HB_HOME."
            }
            RecordsError::Newer(_) => "Upgrade hb.",
            RecordsError::Unreleased(_) => {
                "Nothing has been removed. To start afresh, move `records.db*` and `runs` out of HB_HOME."
            }
            RecordsError::Database(_) | RecordsError::Io(_) => {
                "Check the free space and the permissions in HB_HOME, and that no other program has records.db locked."
            }
        };
        Self { next: next.into(), ..Self::system("use hb's records", error) }
    }
}
