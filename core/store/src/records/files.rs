//! The files in a run's folder, and the table of their sizes and hashes.
//!
//! All paths here are relative to the run's folder.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, PoisonError, RwLock};

use hb_api::record::FileRecord;
use rusqlite::params;

use super::column::Columns;
use super::database::Database;
use super::error::Result;
use super::expiry::Expiry;
use super::part_file::{PartFile, is_part};
use crate::hash::{sha256, sha256_of_file};

pub struct FileTable {
    database: Arc<Database>,
    expiry: Arc<Expiry>,
    /// Writers share this while they rename and record a file. A scan of the folder takes it exclusively, so that it
    /// does not report such a file as incomplete or unrecorded.
    completing: RwLock<()>,
}

/// Whether a screenshot may show a login or a payment form. Sharing a run warns about those that may.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sensitivity {
    Ordinary,
    MayShowLogin,
}

impl FileTable {
    pub(super) fn new(database: Arc<Database>, expiry: Arc<Expiry>) -> Self {
        Self { database, expiry, completing: RwLock::default() }
    }

    /// Creates an incomplete file in `folder` of the run, or with an empty `folder` in the run's own folder.
    ///
    /// `name` may be untrusted. It is made safe, and numbered if it is taken. The file is not executable.
    pub fn create(&self, run: &str, folder: &str, name: &str) -> Result<(File, PartFile)> {
        Ok(PartFile::create(run, &self.database.run_folder(run), folder, name)?)
    }

    /// Moves an incomplete file to another name, which is chosen as in [`create`](Self::create).
    pub fn rename(&self, part: PartFile, folder: &str, name: &str) -> Result<PartFile> {
        let (_, renamed) = self.create(&part.run, folder, name)?;
        fs::rename(&part.location, &renamed.location)?;
        Ok(renamed)
    }

    /// Gives a finished file its real name, and records it. Returns its path.
    pub fn complete(&self, part: PartFile) -> Result<String> {
        // Without the sync, a power cut could leave the real name on a truncated file.
        File::open(&part.location)?.sync_data()?;
        let _completing = self.completing.read().unwrap_or_else(PoisonError::into_inner);
        fs::rename(&part.location, self.database.run_folder(&part.run).join(&part.final_path))?;
        // The file is complete even if the database fails now. `add_unrecorded` then records it at the run's end.
        let _ = self.add(&part.run, &part.final_path);
        Ok(part.final_path)
    }

    /// Writes and records a file in one call. Returns its path.
    pub fn save(&self, run: &str, folder: &str, name: &str, bytes: &[u8]) -> Result<String> {
        let _completing = self.completing.read().unwrap_or_else(PoisonError::into_inner);
        let (mut file, part) = self.create(run, folder, name)?;
        file.write_all(bytes).inspect_err(|error| part.free_space_after(error))?;
        fs::rename(&part.location, self.database.run_folder(run).join(&part.final_path))?;
        self.insert(run, &part.final_path, bytes.len() as u64, &sha256(bytes))?;
        Ok(part.final_path)
    }

    /// Records a file that is in the run's folder already.
    pub fn add(&self, run: &str, path: &str) -> Result<()> {
        let (size, hash) = sha256_of_file(&self.database.run_folder(run).join(path))?;
        self.insert(run, path, size, &hash)?;
        // The run may have ended long ago, as when the user shares it.
        self.expiry.set_dates_after_end(run)
    }

    /// Records the incomplete files, and the complete ones that a crash or a full disk kept out of the table.
    pub fn add_unrecorded(&self, run: &str) -> Result<()> {
        let recorded: HashSet<_> =
            self.of_run(run)?.into_iter().map(|file| file.path.into_data()).collect();
        let mut unrecorded = self.scan(run);
        unrecorded.retain(|path| !recorded.contains(path));
        // The top level also holds the sandbox's working files, which are not part of the record.
        unrecorded.retain(|path| path.contains('/') || is_part(path));
        unrecorded.iter().try_for_each(|path| self.add(run, path))
    }

    /// Marks a screenshot. One that was once marked as sensitive stays so.
    pub fn set_sensitivity(&self, run: &str, path: &str, sensitivity: Sensitivity) -> Result<()> {
        let sql = "UPDATE files SET login = max(?, coalesce(login, 0)) WHERE run = ? AND path = ?";
        self.database.execute(sql, params![sensitivity == Sensitivity::MayShowLogin, run, path])
    }

    /// The absolute path of a recorded file. Any other `path` gives `None`, so `path` may be untrusted.
    pub fn locate(&self, run: &str, path: &str) -> Result<Option<PathBuf>> {
        let sql = "SELECT 1 FROM files WHERE run = ? AND path = ?";
        let is_recorded = self.database.has_row(sql, [run, path])?;
        Ok(is_recorded.then(|| self.database.run_folder(run).join(path)))
    }

    /// The recorded files of a run, oldest first.
    pub fn of_run(&self, run: &str) -> Result<Vec<FileRecord>> {
        let sql =
            "SELECT path, size, sha256, expires, login FROM files WHERE run = ? ORDER BY rowid";
        self.database.all(sql, [run], |row| {
            Ok(FileRecord {
                path: row.parsed("path")?,
                size: row.get::<_, i64>("size")?.unsigned_abs(),
                sha256: row.get("sha256")?,
                expires: row.optional("expires")?,
                login: row.get("login")?,
            })
        })
    }

    /// The paths of the run's incomplete files. This works even if the database does not.
    pub fn incomplete(&self, run: &str) -> Vec<String> {
        self.scan(run).into_iter().filter(|path| is_part(path)).collect()
    }

    fn insert(&self, run: &str, path: &str, size: u64, sha256: &str) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO files (run, path, size, sha256) VALUES (?, ?, ?, ?)";
        self.database.execute(sql, params![run, path, size as i64, sha256])
    }

    /// The paths of all regular files in the run's folder, sorted.
    fn scan(&self, run: &str) -> Vec<String> {
        let _exclusive = self.completing.write().unwrap_or_else(PoisonError::into_inner);
        let root = self.database.run_folder(run);
        let mut folders = vec![String::new()];
        let mut paths = Vec::new();
        while let Some(folder) = folders.pop() {
            for entry in root.join(&folder).read_dir().into_iter().flatten().flatten() {
                match (entry.file_type(), entry.file_name().to_str()) {
                    (Ok(kind), Some(name)) if kind.is_dir() => {
                        folders.push(format!("{folder}{name}/"))
                    }
                    (Ok(kind), Some(name)) if kind.is_file() => {
                        paths.push(format!("{folder}{name}"))
                    }
                    _ => {}
                }
            }
        }
        paths.sort();
        paths
    }
}
