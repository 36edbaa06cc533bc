//! Writes a run's files so that each is whole under its real name, or else is named `NAME.part`.
//!
//! The mark is the file's name from its first byte on, so it needs no clean-up after a crash.

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::PoisonError;

use crate::{Records, Result, sha256};

/// How the name ends of a file that is not whole. No other file's does.
const PART: &str = ".part";

/// File systems take 255 bytes, and a number and the mark may be added.
const MAX_NAME_BYTES: usize = 200;

/// A file that is not whole yet. Unless it is [kept](Records::keep_draft), it stays a part.
pub struct Draft {
    run: String,
    /// The file's real path, below the run's folder.
    path: String,
    /// Where it is written.
    place: PathBuf,
}

impl Draft {
    /// Its path below the run's folder, for as long as it is not whole.
    pub fn part(&self) -> String {
        format!("{}{PART}", self.path)
    }

    /// Empties it, and opens it for writing.
    pub fn restart(&self) -> io::Result<File> {
        File::options().write(true).truncate(true).open(&self.place)
    }

    /// Call this after a write has failed. On a full disk it leaves only the name, since the records need the room.
    pub fn give_up(&self, error: &io::Error) {
        if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) {
            let _ = self.restart();
        }
    }

    /// Removes a file that nobody will miss.
    pub fn discard(self) {
        let _ = fs::remove_file(self.place);
    }
}

impl Records {
    /// Makes a new file in `folder` of the run, with no run bit. An empty `folder` is the run's own.
    ///
    /// Anyone may have chosen `name`. It is made plain, and numbered if it is taken.
    pub fn create_draft(&self, run: &str, folder: &str, name: &str) -> Result<(File, Draft)> {
        let root = self.folder(run);
        DirBuilder::new().recursive(true).mode(0o700).create(root.join(folder))?;
        let name = plain_name(name);
        let (stem, extension) = name.split_at(name.find('.').unwrap_or(name.len()));
        for number in 1.. {
            let mark = if number == 1 { String::new() } else { format!("-{number}") };
            let path =
                format!("{folder}/{stem}{mark}{extension}").trim_start_matches('/').to_owned();
            let is_taken = || root.join(&path).symlink_metadata().is_ok();
            if is_taken() {
                continue;
            }
            // Whoever has the part's name has the real one, once that is seen to be still free.
            let place = root.join(format!("{path}{PART}"));
            match File::options().write(true).create_new(true).mode(0o600).open(&place) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Ok(_) if is_taken() => fs::remove_file(place)?,
                opened => return Ok((opened?, Draft { run: run.into(), path, place })),
            }
        }
        Err(io::Error::from(ErrorKind::AlreadyExists).into())
    }

    /// Moves a draft to another name, as [`create_draft`](Self::create_draft) would choose it.
    pub fn rename_draft(&self, draft: Draft, folder: &str, name: &str) -> Result<Draft> {
        let (_, renamed) = self.create_draft(&draft.run, folder, name)?;
        Ok(fs::rename(&draft.place, &renamed.place).map(|()| renamed)?)
    }

    /// Gives a whole file its real name, and records it. Gives its path below the run's folder.
    pub fn keep_draft(&self, draft: Draft) -> Result<String> {
        // Otherwise a power cut could leave the new name on missing bytes.
        File::open(&draft.place)?.sync_data()?;
        let _saving = self.saving.read().unwrap_or_else(PoisonError::into_inner);
        fs::rename(&draft.place, self.folder(&draft.run).join(&draft.path))?;
        // The file is whole even if the database fails now. The run's end then records it.
        let _ = self.add_file(&draft.run, &draft.path);
        Ok(draft.path)
    }

    /// Writes and records a file in one go, and gives its path below the run's folder.
    pub fn save_file(&self, run: &str, folder: &str, name: &str, bytes: &[u8]) -> Result<String> {
        let _saving = self.saving.read().unwrap_or_else(PoisonError::into_inner);
        let (mut file, draft) = self.create_draft(run, folder, name)?;
        file.write_all(bytes).inspect_err(|error| draft.give_up(error))?;
        fs::rename(&draft.place, self.folder(run).join(&draft.path))?;
        self.note_file(run, &draft.path, bytes.len(), &sha256(bytes)).map(|()| draft.path)
    }

    /// The paths of the run's files that are not whole. It needs no database.
    pub fn parts(&self, run: &str) -> Vec<String> {
        self.survey(run).into_iter().filter(|path| path.ends_with(PART)).collect()
    }

    /// Records the parts, and the whole files that a crash or a full disk kept out of the record.
    pub fn add_unlisted_files(&self, run: &str) -> Result<()> {
        let rows = self.rows("SELECT path FROM files WHERE run = ?", [run])?;
        let listed: HashSet<_> = rows.iter().filter_map(|row| row.get("path")?.as_str()).collect();
        let mut unlisted = self.survey(run);
        unlisted.retain(|path| !listed.contains(&**path));
        // The run's own folder also has its working files.
        unlisted.retain(|path| path.contains('/') || path.ends_with(PART));
        unlisted.iter().try_for_each(|path| self.add_file(run, path))
    }

    /// The paths of all plain files of the run, in order.
    fn survey(&self, run: &str) -> Vec<String> {
        let _no_saving = self.saving.write().unwrap_or_else(PoisonError::into_inner);
        let (mut folders, mut paths) = (vec![String::new()], Vec::new());
        while let Some(folder) = folders.pop() {
            for entry in self.folder(run).join(&folder).read_dir().into_iter().flatten().flatten() {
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

/// A name that needs no quoting in a shell, is not hidden, and cannot pass for an option or a part.
pub fn plain_name(name: &str) -> String {
    let is_plain = |letter: char| letter.is_alphanumeric() || matches!(letter, '.' | '-' | '_');
    let name: String =
        name.chars().map(|letter| if is_plain(letter) { letter } else { '_' }).collect();
    let end = name.get(name.ceil_char_boundary(name.len().saturating_sub(MAX_NAME_BYTES))..);
    match end.unwrap_or_default().trim_start_matches(['.', '-']) {
        "" => "file".into(),
        name => name.strip_suffix(PART).map_or(name.into(), |stem| format!("{stem}_part")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn name_from_a_page_stays_in_its_folder_and_keeps_its_kind() {
        for (name, kept) in [
            ("../../.bashrc", "_.._.bashrc"),
            ("..", "file"),
            ("whole.zip.part", "whole.zip_part"),
            ("-rf $(x).txt", "rf___x_.txt"),
            ("請求書\u{202e}.pdf", "請求書_.pdf"),
        ] {
            assert_eq!(plain_name(name), kept);
        }
        let long = plain_name(&format!("{}.pdf", "書".repeat(200)));
        assert!(long.len() <= MAX_NAME_BYTES && long.ends_with("書.pdf"));
    }
}
