//! The files in a run's folder, with their hashes.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use aws_lc_rs::digest::{Context, Digest, SHA256, digest};
use rusqlite::params;

use crate::{Records, Result};

/// The SHA-256 of `bytes`, in hex.
pub fn sha256(bytes: &[u8]) -> String {
    hex(&digest(&SHA256, bytes))
}

impl Records {
    /// Records a file that is in the run's folder already.
    pub fn add_file(&self, run: &str, path: &str) -> Result<()> {
        let mut file = File::open(self.folder(run).join(path))?;
        let (mut hash, mut size, mut buffer) = (Context::new(&SHA256), 0, vec![0; 64 << 10]);
        while let length @ 1.. = file.read(&mut buffer)? {
            hash.update(buffer.get(..length).unwrap_or_default());
            size += length;
        }
        self.note_file(run, path, size, &hex(&hash.finish()))?;
        // Its run may have ended long ago.
        self.date_files_after(run)
    }

    /// Notes whether a picture may show a login. One that has been so stays so.
    pub fn set_login(&self, run: &str, path: &str, is_login: bool) -> Result<()> {
        let sql = "UPDATE files SET login = max(?, coalesce(login, 0)) WHERE run = ? AND path = ?";
        self.execute(sql, params![is_login, run, path])
    }

    /// Where a recorded file is. No other path gives one.
    pub fn file(&self, run: &str, path: &str) -> Result<Option<PathBuf>> {
        let found = self.rows("SELECT size FROM files WHERE run = ? AND path = ?", [run, path])?;
        Ok(found.first().map(|_| self.folder(run).join(path)))
    }

    pub(crate) fn note_file(&self, run: &str, path: &str, size: usize, sha256: &str) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO files (run, path, size, sha256) VALUES (?, ?, ?, ?)";
        self.execute(sql, params![run, path, size as i64, sha256])
    }
}

fn hex(digest: &Digest) -> String {
    digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}
