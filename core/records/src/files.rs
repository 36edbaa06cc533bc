//! The files in a run's folder, with their hashes.

use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;

use aws_lc_rs::digest::{Context, Digest, SHA256, digest};
use rusqlite::params;

use crate::{Records, Result};

/// File systems take 255 bytes, and a number may be added.
const MAX_NAME_BYTES: usize = 200;

/// The SHA-256 of `bytes`, in hex.
pub fn sha256(bytes: &[u8]) -> String {
    hex(&digest(&SHA256, bytes))
}

impl Records {
    /// Makes a new file in `folder` of the run, with no run bit, and gives its path below the run's folder.
    ///
    /// Anyone may have chosen `name`. It is made plain, and numbered if it is taken.
    pub fn create_file(&self, run: &str, folder: &str, name: &str) -> Result<(File, String)> {
        DirBuilder::new().recursive(true).mode(0o700).create(self.folder(run).join(folder))?;
        let name = plain(name);
        let (stem, extension) = name.split_at(name.find('.').unwrap_or(name.len()));
        for number in 1.. {
            let mark = if number == 1 { String::new() } else { format!("-{number}") };
            let path = format!("{folder}/{stem}{mark}{extension}");
            let mut options = File::options();
            match options
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(self.folder(run).join(&path))
            {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                opened => return Ok((opened?, path)),
            }
        }
        Err(io::Error::from(ErrorKind::AlreadyExists).into())
    }

    /// Writes and records such a file.
    pub fn save_file(&self, run: &str, folder: &str, name: &str, bytes: &[u8]) -> Result<String> {
        let (mut file, path) = self.create_file(run, folder, name)?;
        file.write_all(bytes)?;
        self.note_file(run, &path, bytes.len(), &sha256(bytes)).map(|()| path)
    }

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
        self.date_files()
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

    fn note_file(&self, run: &str, path: &str, size: usize, sha256: &str) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO files (run, path, size, sha256) VALUES (?, ?, ?, ?)";
        self.execute(sql, params![run, path, size as i64, sha256])
    }
}

/// A name that needs no quoting in a shell, is not hidden, and cannot pass for an option.
fn plain(name: &str) -> String {
    let is_plain = |it: char| it.is_alphanumeric() || matches!(it, '.' | '-' | '_');
    let name: String = name.chars().map(|it| if is_plain(it) { it } else { '_' }).collect();
    let end = name.get(name.ceil_char_boundary(name.len().saturating_sub(MAX_NAME_BYTES))..);
    match end.unwrap_or_default().trim_start_matches(['.', '-']) {
        "" => "file".into(),
        name => name.into(),
    }
}

fn hex(digest: &Digest) -> String {
    digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn name_from_a_page_stays_in_its_folder_and_keeps_its_kind() {
        for (name, kept) in [
            ("../../.bashrc", "_.._.bashrc"),
            ("..", "file"),
            ("-rf $(x).txt", "rf___x_.txt"),
            ("請求書\u{202e}.pdf", "請求書_.pdf"),
        ] {
            assert_eq!(plain(name), kept);
        }
        let long = plain(&format!("{}.pdf", "書".repeat(200)));
        assert!(long.len() <= MAX_NAME_BYTES && long.ends_with("書.pdf"));
    }
}
