//! What a model may read of a project, and the files that its edits would make. Nothing here writes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use hb_browser::clip;
use hb_model::Edit;

use super::{Patch, baselines};
use crate::git;

const MAX_BYTES: usize = 200_000;
const MAX_EDITS: usize = 50;

/// The files that git tracks. What it ignores may hold secrets.
pub(crate) struct Sources {
    folder: PathBuf,
    pub(crate) names: BTreeSet<String>,
}

impl Sources {
    pub(crate) async fn of(folder: &Path) -> Result<Self, String> {
        let listed = git::bytes(&mut git::command(folder, &["ls-files", "-z"])).await?;
        let names = listed.split(|it| *it == 0).filter_map(|it| str::from_utf8(it).ok());
        let is_source = |name: &&str| {
            let is_barred = |part: &str| {
                part.starts_with('.')
                    || ["node_modules", baselines::FOLDER, "hb-policy.toml"].contains(&part)
            };
            !name.is_empty() && !name.split('/').any(is_barred)
        };
        let names: BTreeSet<_> = names.filter(is_source).map(String::from).collect();
        if names.is_empty() {
            Err("git tracks no file there.".into())
        } else {
            Ok(Self { folder: folder.into(), names })
        }
    }

    pub(crate) fn read(&self, name: &str) -> Result<String, String> {
        let path = self.folder.join(name);
        let is_own =
            self.names.contains(name) && path.canonicalize().is_ok_and(|real| real == path);
        let bytes = is_own
            .then(|| hb_store::disk::read_regular_file(&path, MAX_BYTES as u64).ok())
            .flatten();
        bytes.and_then(|it| String::from_utf8(it).ok()).ok_or_else(|| {
            format!("{} is not among the listed files, is a link, or is no text of up to {MAX_BYTES} bytes.", clip(name, 200))
        })
    }

    pub(crate) fn patch(&self, edits: &[Edit]) -> Result<Patch, String> {
        if !(1..=MAX_EDITS).contains(&edits.len()) {
            return Err(format!("A patch has 1 to {MAX_EDITS} edits."));
        }
        let mut patch = Patch::new();
        for Edit { path, old, new } in edits {
            let text = patch.remove(path).map_or_else(|| self.read(path), Ok)?;
            // A model writes LF, whatever the file has.
            let [old, new] = [old, new].map(|it| {
                if text.contains("\r\n") {
                    it.replace("\r\n", "\n").replace('\n', "\r\n")
                } else {
                    it.clone()
                }
            });
            match text.matches(&old).count() {
                1 => patch.insert(path.clone(), text.replacen(&old, &new, 1)),
                count => {
                    return Err(format!(
                        "`old` must be in {path} once, and is there {count} times."
                    ));
                }
            };
        }
        Ok(patch)
    }
}
