//! The files of a project that a model may read, and the patch that its edits make. Nothing here writes.
//!
//! The errors are text for the model.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use hb_api::clip;
use hb_model::Edit;
use hb_store::disk::read_regular_file;
use hb_store::git;
use hb_store::playwright::{Patch, baselines};

const MAX_FILE_BYTES: u64 = 200_000;
const MAX_EDITS: usize = 50;
const MAX_LISTED: usize = 2000;

/// Only files that git tracks are included, because those that it ignores may hold secrets.
pub(super) struct Sources {
    folder: PathBuf,
    names: BTreeSet<String>,
}

impl Sources {
    pub(super) async fn of(folder: &Path) -> Result<Self, String> {
        let tracked = git::bytes(&mut git::command(folder, &["ls-files", "-z"])).await?;
        let names = tracked.split(|byte| *byte == 0).filter_map(|name| str::from_utf8(name).ok());
        let is_excluded = |component: &str| {
            component.starts_with('.')
                || ["node_modules", baselines::FOLDER, "hb-policy.toml"].contains(&component)
        };
        let is_source = |name: &&str| !name.is_empty() && !name.split('/').any(is_excluded);
        let names: BTreeSet<_> = names.filter(is_source).map(String::from).collect();
        if names.is_empty() {
            return Err("git tracks no file there.".into());
        }
        Ok(Self { folder: folder.into(), names })
    }

    /// The names, one on each line.
    pub(super) fn listing(&self) -> String {
        let mut lines: Vec<_> = self.names.iter().take(MAX_LISTED).cloned().collect();
        let unlisted = self.names.len() - lines.len();
        lines.extend(
            (unlisted > 0).then(|| format!("[And {unlisted} more, which you can read too.]")),
        );
        lines.join("\n")
    }

    pub(super) fn read(&self, name: &str) -> Result<String, String> {
        let path = self.folder.join(name);
        let is_allowed =
            self.names.contains(name) && path.canonicalize().is_ok_and(|real| real == path);
        let bytes = is_allowed.then(|| read_regular_file(&path, MAX_FILE_BYTES).ok()).flatten();
        bytes.and_then(|bytes| String::from_utf8(bytes).ok()).ok_or_else(|| {
            let name = clip(name, 200);
            format!("{name} is not among the listed files, is a link, or is not text of up to {MAX_FILE_BYTES} bytes.")
        })
    }

    pub(super) fn patch(&self, edits: &[Edit]) -> Result<Patch, String> {
        if !(1..=MAX_EDITS).contains(&edits.len()) {
            return Err(format!("A patch has 1 to {MAX_EDITS} edits."));
        }
        let mut patch = Patch::new();
        for Edit { path, old, new } in edits {
            let text = patch.remove(path).map_or_else(|| self.read(path), Ok)?;
            // A model writes LF, whatever the file has.
            let with_line_ends = |part: &String| match text.contains("\r\n") {
                true => part.replace("\r\n", "\n").replace('\n', "\r\n"),
                false => part.clone(),
            };
            let [old, new] = [old, new].map(with_line_ends);
            let count = text.matches(&old).count();
            if count != 1 {
                return Err(format!("`old` must be in {path} once, and is there {count} times."));
            }
            patch.insert(path.clone(), text.replacen(&old, &new, 1));
        }
        Ok(patch)
    }
}
