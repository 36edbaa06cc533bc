//! What the person has agreed to: each feature's notice, and each policy's content.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rusqlite::{OptionalExtension, params};

use crate::{Records, Result, now};

impl Records {
    /// Records an answer to a notice. Earlier ones stay, and the latest counts.
    pub fn add_consent(
        &self,
        (feature, version): (&str, u32),
        agreed: bool,
        person: &str,
        machine: &str,
    ) -> Result<()> {
        let sql = "INSERT INTO consents VALUES (?, ?, ?, ?, ?, ?)";
        self.execute(sql, params![feature, version, agreed, person, machine, now()])
    }

    /// The latest answer to this version of a notice.
    pub fn consent(&self, (feature, version): (&str, u32)) -> Result<Option<bool>> {
        let sql =
            "SELECT agreed FROM consents WHERE feature = ? AND version = ? ORDER BY rowid DESC";
        let latest = self.database().query_row(sql, params![feature, version], |row| row.get(0));
        Ok(latest.optional()?)
    }

    /// Records that `person` accepts this content for the policy at `path`, in place of any other.
    pub fn trust_policy(&self, path: &Path, content: &[u8], person: &str) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO policies VALUES (?, ?, ?, ?)";
        self.execute(sql, params![path.as_os_str().as_bytes(), content, person, now()])
    }

    /// Records that the person lets the project of the policy at `path` do without it.
    pub fn forget_policy(&self, path: &Path) -> Result<()> {
        self.execute("DELETE FROM policies WHERE path = ?", [path.as_os_str().as_bytes()])
    }

    /// The paths of the policies that have been accepted.
    pub fn trusted_policies(&self) -> Result<Vec<PathBuf>> {
        let database = self.database();
        let mut statement = database.prepare("SELECT path FROM policies ORDER BY path")?;
        let paths = statement.query_map([], |row| Ok(OsString::from_vec(row.get(0)?).into()))?;
        Ok(paths.collect::<rusqlite::Result<_>>()?)
    }

    /// The content that was last accepted for the policy at `path`.
    pub fn trusted_policy(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        let (sql, path) =
            ("SELECT content FROM policies WHERE path = ?", path.as_os_str().as_bytes());
        Ok(self.database().query_row(sql, [path], |row| row.get(0)).optional()?)
    }
}
