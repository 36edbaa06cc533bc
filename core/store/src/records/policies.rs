//! The table of trusted policies: for each policy file, the exact content that the user accepted.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::params;

use super::column::now;
use super::database::Database;
use super::error::Result;
use crate::user::current_user;

pub struct PolicyTable(pub(super) Arc<Database>);

impl PolicyTable {
    /// Records that the user accepts `content` for the policy at `path`, in place of any earlier content.
    pub fn trust(&self, path: &Path, content: &[u8]) -> Result<()> {
        let sql =
            "INSERT OR REPLACE INTO policies (path, content, person, time) VALUES (?, ?, ?, ?)";
        self.0.execute(sql, params![path.as_os_str().as_bytes(), content, current_user(), now()])
    }

    /// Records that the user accepts the deletion of the policy at `path`.
    pub fn forget(&self, path: &Path) -> Result<()> {
        self.0.execute("DELETE FROM policies WHERE path = ?", [path.as_os_str().as_bytes()])
    }

    /// The content that was last accepted for the policy at `path`.
    pub fn trusted_content(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        let sql = "SELECT content FROM policies WHERE path = ?";
        self.0.first(sql, [path.as_os_str().as_bytes()], |row| row.get(0))
    }

    /// The paths of all accepted policies, sorted.
    pub fn paths(&self) -> Result<Vec<PathBuf>> {
        let sql = "SELECT path FROM policies ORDER BY path";
        self.0.all(sql, [], |row| Ok(OsString::from_vec(row.get(0)?).into()))
    }
}
