//! What git has of the covered files, and how it is kept from taking a cover for a change.
//!
//! A tracked file gets git's `skip-worktree` mark for the length of the run. Any other is ignored,
//! through a copy of `info/exclude` that only the sandbox sees.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256};
use hb_guest::message::Access;
use hb_policy::inert;
use hb_policy::secret_files::is_secret_file;
use rustix::fs::OFlags;

use super::command::{Git, Row, joined};
use super::config::Setting;
use super::{Repositories, Repository};
use crate::failure::Failure;
use crate::shown::covers::Cover;
use crate::shown::files::{digest, open, open_plain, path_of, read_start};
use crate::shown::leftovers::{Leftover, Leftovers};
use crate::shown::placeholder::{self, Kind, NOTE};
use crate::shown::survey::Survey;
use crate::shown::way::Way;

/// The file in a git folder that lists the marks which runs have set, so that the last run clears them.
const MARK_LIST: &str = "hb-skipped";

const MAX_INDEX_BYTES: u64 = 1 << 30;

/// How often to try, 100 ms apart, while another git has the index locked.
const ATTEMPTS: usize = 20;

/// The entries of one index that are to be marked.
pub(in crate::shown) struct IndexMarks {
    shown: PathBuf,
    git_folder: PathBuf,
    work_tree: PathBuf,
    /// As they were at the start.
    rows: Vec<Row>,
}

/// Paths of one work tree, counted from its top.
type ByWorkTree<'a> = BTreeMap<&'a Path, (&'a Repository, Vec<&'a Path>)>;

impl Repositories {
    fn by_work_tree<'a>(&'a self, paths: impl IntoIterator<Item = &'a Path>) -> ByWorkTree<'a> {
        let mut groups = ByWorkTree::new();
        for path in paths {
            if let Some((repository, work_tree)) = self.tracking(path) {
                let (_, inside) = groups.entry(work_tree).or_insert((repository, Vec::new()));
                inside.extend(path.strip_prefix(work_tree));
            }
        }
        groups
    }

    /// Those of `files` whose bytes are among git's objects, as when they were once staged or stashed.
    pub(in crate::shown) fn stored(&self, files: &BTreeSet<PathBuf>) -> BTreeSet<PathBuf> {
        let mut stored = BTreeSet::new();
        for (work_tree, (repository, inside)) in
            self.by_work_tree(files.iter().map(PathBuf::as_path))
        {
            let is_wide = |setting: &Setting| {
                setting.is("extensions", "objectformat") && setting.text() == "sha256"
            };
            let digits = if repository.configuration.settings().any(is_wide) { 64 } else { 40 };
            let paths = inside.iter().map(|path| work_tree.join(path));
            let ids: Vec<_> =
                paths.filter_map(|path| Some((blob_id(&path, digits)?, path))).collect();
            let git = Git::new(repository, work_tree, &self.folder).ok();
            let git = git.filter(|_| repository.common.starts_with(&self.folder));
            let found = git
                .and_then(|git| git.describe_objects(ids.iter().map(|(id, _)| id)).ok())
                .unwrap_or_default();
            stored.extend(
                ids.into_iter()
                    .filter(|(id, _)| found.contains(&format!("{id} blob")))
                    .map(|(_, path)| path),
            );
        }
        stored
    }

    /// Those of `files` whose very bytes are at HEAD, as one of them or as one of the `templates`.
    ///
    /// Where git cannot tell, there are none.
    pub(in crate::shown) fn committed(
        &self,
        files: &BTreeSet<&Path>,
        templates: &[PathBuf],
    ) -> BTreeSet<PathBuf> {
        let templates = self.by_work_tree(templates.iter().map(PathBuf::as_path));
        let mut committed = BTreeSet::new();
        for (work_tree, (repository, inside)) in self.by_work_tree(files.iter().copied()) {
            let asked =
                [inside.as_slice(), templates.get(work_tree).map_or(&[], |(_, paths)| paths)]
                    .concat();
            let rows = Git::new(repository, work_tree, &self.folder)
                .and_then(|git| git.list(&["ls-tree", "-z", "HEAD"], &asked));
            let rows = rows
                .inspect_err(|error| tracing::debug!("cannot read HEAD: {error}"))
                .unwrap_or_default();
            let blobs: BTreeSet<_> = rows.iter().filter_map(|row| row.fields.get(2)).collect();
            let Some(digits) = blobs.first().map(|id| id.len()) else { continue };
            let is_committed =
                |file: &PathBuf| blob_id(file, digits).is_some_and(|id| blobs.contains(&id));
            committed.extend(inside.iter().map(|path| work_tree.join(path)).filter(is_committed));
        }
        committed
    }
}

/// The id, of so many hex `digits`, that git would give to the file's bytes.
fn blob_id(path: &Path, digits: usize) -> Option<String> {
    let file = open_plain(path)?;
    let algorithm = if digits == 64 { &SHA256 } else { &SHA1_FOR_LEGACY_USE_ONLY };
    digest(algorithm, format!("blob {}\0", file.metadata().ok()?.len()).as_bytes(), file)
}

impl Survey {
    pub(in crate::shown) fn keep_covers_out_of_commits(&mut self) {
        let covers = self
            .covers
            .in_effect()
            .filter(|(_, cover)| cover.hides() || **cover == Cover::ReadOnly);
        let covers: BTreeMap<_, _> =
            covers.map(|(path, cover)| (path.to_owned(), cover.hides())).collect();
        let placeholders = self.covers.placeholders();
        let mut excludes = BTreeMap::<_, Vec<u8>>::new();
        let mut groups = self.repositories.by_work_tree(covers.keys().map(PathBuf::as_path));
        // git does not work in the sandbox for any other.
        groups.retain(|work_tree, (repository, _)| {
            work_tree.starts_with(&self.folder)
                && self.covers.is_visible(&repository.git_folder.join("index"))
        });
        // A list that another run has begun is shared, and one that a killed run has left is cleared.
        for repository in
            self.repositories.all.iter().filter(|found| found.git_folder.join(MARK_LIST).exists())
        {
            if let Some(work_tree) = repository
                .work_trees
                .first()
                .filter(|_| self.covers.contains(&repository.git_folder))
            {
                groups.entry(work_tree).or_insert((repository, Vec::new()));
            }
        }
        for (work_tree, (repository, inside)) in groups {
            let is_hidden = |path: &Path| {
                work_tree.join(path).ancestors().any(|above| covers.get(above) == Some(&true))
            };
            let is_placeholder =
                |path: &Path| placeholders.iter().any(|(found, _)| *found == work_tree.join(path));
            let ignored = inside.iter().filter(|path| is_hidden(path) || is_placeholder(path));
            excludes
                .entry(repository.common.join("info/exclude"))
                .or_default()
                .extend(ignored.flat_map(|path| pattern(path)));

            // Another run's marks may be gone by the time that this one starts.
            let list = repository.git_folder.join(MARK_LIST);
            let marked_by_runs = read_mark_list(&list);
            // git cannot write a read-only file when it stashes or switches, and would then commit the old one.
            let needs_mark = |row: &Row| match row.fields.as_slice() {
                [tag, _, _, stage]
                    if stage == "0" && (tag != "S" || marked_by_runs.contains(&row.path)) =>
                {
                    self.covers.is_fixed(&work_tree.join(&row.path))
                }
                _ => false,
            };
            let git = Git::new(repository, work_tree, &self.folder);
            let rows = git
                .as_ref()
                .ok()
                .and_then(|git| git.list(&["ls-files", "-z", "-t", "--stage"], &inside).ok());
            let rows: Vec<_> = rows.into_iter().flatten().filter(needs_mark).collect();
            let paths: Vec<_> = rows.iter().map(|row| row.path.clone()).collect();
            if self.access == Access::ReadOnly {
                if let Some(index) = git
                    .ok()
                    .filter(|_| !paths.is_empty())
                    .and_then(|git| marked_copy(git, &paths).ok())
                {
                    self.covers.add_unwatched(
                        &repository.git_folder.join("index"),
                        Cover::Copy(index, Access::ReadOnly),
                    );
                }
            } else if !paths.is_empty() || list.is_file() {
                self.covers.add(&list, Cover::ReadOnly);
                let (shown, git_folder) = (self.folder.clone(), repository.git_folder.clone());
                self.index_marks.push(IndexMarks {
                    shown,
                    git_folder,
                    work_tree: work_tree.into(),
                    rows,
                });
            }
        }
        for (file, patterns) in excludes.into_iter().filter(|(_, patterns)| !patterns.is_empty()) {
            let way = Way::to(&file);
            // A file with a cover of its own is not to be shown as a part of this one.
            if self.covers.is_writable(&way.end) && !self.covers.has(&way.end) && !way.end.is_dir()
            {
                let content =
                    [read_start(&way.end, super::MAX_FILE_BYTES), b"\n".into(), patterns].concat();
                self.covers.reserve(&way, Cover::Pinned, Kind::Note);
                self.covers.add_unwatched(&way.end, Cover::Copy(content, Access::ReadOnly));
            }
        }
    }
}

/// The line that makes git ignore this very path.
fn pattern(path: &Path) -> Vec<u8> {
    let escape = |byte: &u8| match byte {
        b'\n' | b'\r' => vec![b'?'],
        b'\\' | b'*' | b'?' | b'[' | b' ' => vec![b'\\', *byte],
        _ => vec![*byte],
    };
    // The workload can move the folder of a file that is secret by its name alone.
    let name = path
        .file_name()
        .map(Path::new)
        .filter(|name| is_secret_file(name, || b"-----BEGIN ".into()));
    let (anchor, path) = name.map_or((b"/".as_slice(), path), |name| (b"**/", name));
    anchor
        .iter()
        .copied()
        .chain(path.as_os_str().as_bytes().iter().flat_map(escape))
        .chain([b'\n'])
        .collect()
}

/// A read-only folder is not changed, so its sandbox gets an index of its own.
fn marked_copy(mut git: Git, paths: &[PathBuf]) -> io::Result<Vec<u8>> {
    git.copy_index(&read_start(&git.index, MAX_INDEX_BYTES))?;
    git.update_index("--skip-worktree", paths)?;
    std::fs::read(&git.index)
}

impl IndexMarks {
    /// Names the files of which git has taken up another version, as for a branch, that it could not write.
    pub(in crate::shown) fn tell_of_stale_files(&self) {
        let Self { shown, git_folder, work_tree, rows } = self;
        let paths: Vec<_> = rows.iter().map(|row| row.path.as_path()).collect();
        let before: BTreeMap<_, _> =
            rows.iter().map(|row| (&row.path, row.fields.get(2))).collect();
        let repository = Repository::at(git_folder);
        let now = Git::new(&repository, work_tree, shown)
            .and_then(|git| git.list(&["ls-files", "-z", "-t", "--stage"], &paths))
            .unwrap_or_default();
        let is_stale = |row: &&Row| {
            row.fields.get(2).is_some_and(|id| {
                before.get(&row.path) != Some(&Some(id))
                    && blob_id(&work_tree.join(&row.path), id.len()).as_ref() != Some(id)
            })
        };
        let stale: Vec<_> =
            now.iter().filter(is_stale).map(|row| work_tree.join(&row.path)).collect();
        if !stale.is_empty() {
            tracing::error!(
                "git now has another version of these protected files, which were not changed. \
                 See `git diff` before you commit or restore them:{}",
                crate::shown::listed(
                    shown,
                    &stale.iter().map(PathBuf::as_path).collect::<Vec<_>>()
                )
            );
        }
    }

    pub(in crate::shown) fn set(&self, leftovers: &mut Leftovers) -> Result<(), Failure> {
        let Self { shown, git_folder, work_tree, rows } = self;
        let paths: &Vec<_> = &rows.iter().map(|row| row.path.clone()).collect();
        leftovers.add(Leftover::IndexMarks {
            shown: shown.into(),
            git_folder: git_folder.into(),
            work_tree: work_tree.into(),
        });
        let mut set = || {
            let list = placeholder::hold(&git_folder.join(MARK_LIST), Kind::Note)?;
            let mut appending = open(&path_of(&list), OFlags::WRONLY | OFlags::APPEND)?;
            leftovers.keep_open(list);
            appending.write_all(&joined(paths)).and_then(|()| appending.sync_data())?;
            let repository = Repository::at(git_folder);
            update_patiently(&Git::new(&repository, work_tree, shown)?, "--skip-worktree", paths)
        };
        set().map_err(|error| {
            Failure::new(
                format!("cannot keep git in {} from committing what hb covers: {error}", work_tree.display()),
                "let other git commands end, and remove index.lock from the git folder if it stays. Or leave out :rw",
            )
        })
    }
}

fn read_mark_list(list: &Path) -> BTreeSet<PathBuf> {
    let content = read_start(list, MAX_INDEX_BYTES);
    let paths = content.strip_prefix(NOTE).unwrap_or_default().split(|byte| *byte == 0);
    paths.filter(|path| !path.is_empty()).map(|path| OsStr::from_bytes(path).into()).collect()
}

/// Clears the marks that runs have set, unless one of them still needs them.
pub(in crate::shown) fn clear_marks(shown: &Path, git_folder: &Path, work_tree: &Path) {
    let list = git_folder.join(MARK_LIST);
    let Some(_lock) = placeholder::take_over(&list) else { return };
    let listed = read_mark_list(&list);
    let listed: Vec<_> = listed.iter().map(PathBuf::as_path).collect();
    let clear = || {
        let repository = Repository::at(git_folder);
        let git = Git::new(&repository, work_tree, shown)?;
        // Some may have left the index since.
        let rows = git.list(&["ls-files", "-z", "-t", "--stage"], &listed)?;
        let marked =
            rows.into_iter().filter(|row| row.fields.first().is_some_and(|tag| tag == "S"));
        update_patiently(
            &git,
            "--no-skip-worktree",
            &marked.map(|row| row.path).collect::<Vec<_>>(),
        )?;
        std::fs::remove_file(&list)
    };
    if let Err(error) = clear() {
        tracing::error!(
            "git overlooks changes to these files until the next writable run, or `git update-index \
             --no-skip-worktree FILE`, because hb could not clear its marks ({}):{}",
            inert(&error.to_string()),
            crate::shown::listed(work_tree, &listed)
        );
    }
}

fn update_patiently(git: &Git, flag: &str, paths: &[PathBuf]) -> io::Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    for _ in 1..ATTEMPTS {
        match git.update_index(flag, paths) {
            Err(error) if error.to_string().contains("File exists") => {
                std::thread::sleep(Duration::from_millis(100))
            }
            done => return done,
        }
    }
    git.update_index(flag, paths)
}
