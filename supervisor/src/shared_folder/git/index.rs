//! Keeps git in the sandbox from treating a protection as a change to commit.
//!
//! A tracked file gets git's `skip-worktree` mark for the length of the run. Any other is ignored,
//! through a copy of `info/exclude` that only the sandbox sees.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hb_guest::message::Access;
use hb_policy::inert;
use hb_policy::secret_files::is_secret_file;
use rustix::fs::OFlags;

use super::command::{Git, Row, nul_separated};
use super::objects::blob_id;
use super::{MAX_FILE_BYTES, Repositories, Repository};
use crate::cleanup::FolderChange;
use crate::failure::Failure;
use crate::paths::{ResolvedPath, fd_path};
use crate::shared_folder::files::{open, read_start};
use crate::shared_folder::notice::path_list;
use crate::shared_folder::placeholder::{self, NOTE, PlaceholderKind};
use crate::shared_folder::protections::{Protection, Protections};

/// The file in a git folder that lists the marks that runs have set, so that the last run can clear
/// them.
const MARK_LIST: &str = "hb-skipped";

const MAX_INDEX_BYTES: u64 = 1 << 30;

/// How often to try, 100 ms apart, while another git has the index locked.
const ATTEMPTS: usize = 20;

/// The entries of one index that are to be marked.
pub(in crate::shared_folder) struct IndexMarks {
    /// Where a workload could have put a program named git.
    shared: Vec<PathBuf>,
    git_folder: PathBuf,
    work_tree: PathBuf,
    /// The entries as they were when the run started.
    rows: Vec<Row>,
}

/// Plans how git in the sandbox will ignore the protected files. Returns the marks to set on the host.
pub(in crate::shared_folder) fn keep_out_of_commits(
    repositories: &Repositories,
    protections: &mut Protections,
) -> Vec<IndexMarks> {
    let mut protected = BTreeSet::new();
    let mut hidden = BTreeSet::new();
    for (path, protection) in protections.to_mount() {
        protected.extend(
            (protection.hides() || *protection == Protection::ReadOnly).then(|| path.to_owned()),
        );
        hidden.extend(protection.hides().then(|| path.to_owned()));
    }
    let mut groups = repositories.by_work_tree(protected.iter().map(PathBuf::as_path));
    // git does not work in the sandbox for the other repositories.
    groups.retain(|work_tree, (repository, _)| {
        protections.roots().covers(work_tree)
            && protections.is_visible(&repository.git_folder.join("index"))
    });
    // Join an existing list too: another run may be using it, or a killed run left it to be cleared.
    for repository @ Repository { git_folder, work_trees, .. } in &repositories.all {
        if let Some(work_tree) = work_trees.first()
            && git_folder.join(MARK_LIST).exists()
            && protections.contains(git_folder)
        {
            groups.entry(work_tree).or_insert((repository, Vec::new()));
        }
    }
    let mut all_marks = Vec::new();
    let mut excludes = BTreeMap::<_, Vec<u8>>::new();
    for (work_tree, (repository, paths)) in groups {
        let ignored = paths.iter().filter(|path| {
            let path = work_tree.join(path);
            protections.is_placeholder(&path)
                || path.ancestors().any(|above| hidden.contains(above))
        });
        let patterns = excludes.entry(repository.common.join("info/exclude")).or_default();
        patterns.extend(ignored.flat_map(|path| ignore_pattern(path)));
        all_marks.extend(plan_marks(repository, work_tree, &paths, protections));
    }
    for (file, patterns) in excludes.into_iter().filter(|(_, patterns)| !patterns.is_empty()) {
        let resolved = ResolvedPath::of(&file);
        // If this is a link to a file that has its own protection, a copy would reveal that file.
        if protections.is_writable(&resolved.end)
            && !protections.has(&resolved.end)
            && !resolved.end.is_dir()
        {
            let content =
                [read_start(&resolved.end, MAX_FILE_BYTES), b"\n".into(), patterns].concat();
            protections.reserve(&resolved, Protection::Pinned, PlaceholderKind::Note);
            protections.add_unwatched(&resolved.end, Protection::Copy(content, Access::ReadOnly));
        }
    }
    all_marks
}

/// Finds the tracked files among `paths` that need a mark. A read-only folder gets a marked copy
/// of its index instead, and nothing is returned for it.
fn plan_marks(
    repository: &Repository,
    work_tree: &Path,
    paths: &[&Path],
    protections: &mut Protections,
) -> Option<IndexMarks> {
    // Another run's marks count as missing, since that run may clear them before this one starts.
    let list = repository.git_folder.join(MARK_LIST);
    let marked_by_runs = read_mark_list(&list);
    // git cannot write a read-only file when it stashes or switches, and would then commit the old content.
    let needs_mark = |row: &Row| match row.fields.as_slice() {
        [tag, _, _, stage]
            if stage == "0" && (tag != "S" || marked_by_runs.contains(&row.path)) =>
        {
            protections.is_immutable(&work_tree.join(&row.path))
        }
        _ => false,
    };
    let git = Git::new(repository, work_tree, &protections.roots().paths()).ok();
    let rows = git.as_ref().and_then(|git| git.index_entries(paths).ok());
    let rows: Vec<_> = rows.into_iter().flatten().filter(needs_mark).collect();
    if !protections.roots().is_writable_at(&repository.git_folder) {
        let index = marked_copy(git.filter(|_| !rows.is_empty())?, &paths_of(&rows)).ok()?;
        protections.add_unwatched(
            &repository.git_folder.join("index"),
            Protection::Copy(index, Access::ReadOnly),
        );
        return None;
    }
    if rows.is_empty() && !list.is_file() {
        return None;
    }
    protections.add(&list, Protection::ReadOnly);
    Some(IndexMarks {
        shared: protections.roots().paths(),
        git_folder: repository.git_folder.clone(),
        work_tree: work_tree.into(),
        rows,
    })
}

fn paths_of(rows: &[Row]) -> Vec<PathBuf> {
    rows.iter().map(|row| row.path.clone()).collect()
}

/// The line of an ignore file that matches exactly this path.
fn ignore_pattern(path: &Path) -> Vec<u8> {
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

/// A copy of the index with `paths` marked.
fn marked_copy(mut git: Git, paths: &[PathBuf]) -> io::Result<Vec<u8>> {
    git.copy_index(&read_start(&git.index, MAX_INDEX_BYTES))?;
    git.update_index("--skip-worktree", paths)?;
    std::fs::read(&git.index)
}

impl IndexMarks {
    /// Reports protected files whose index entry changed, as on a switch of branch, while git could
    /// not write them.
    pub(in crate::shared_folder) fn report_stale_files(&self, base: &Path) {
        let Self { shared, git_folder, work_tree, rows } = self;
        let paths: Vec<_> = rows.iter().map(|row| row.path.as_path()).collect();
        let before: BTreeMap<_, _> =
            rows.iter().map(|row| (&row.path, row.fields.get(2))).collect();
        let repository = Repository::at(git_folder);
        let now = Git::new(&repository, work_tree, shared)
            .and_then(|git| git.index_entries(&paths))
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
                path_list(base, &stale)
            );
        }
    }

    pub(in crate::shared_folder) fn change(&self) -> FolderChange {
        FolderChange::IndexMarks {
            shared: self.shared.iter().cloned().map(Into::into).collect(),
            git_folder: self.git_folder.clone().into(),
            work_tree: self.work_tree.clone().into(),
        }
    }

    /// Appends the paths to the repository's list of marks. No run clears them while the returned lock is open.
    pub(in crate::shared_folder) fn record(&self) -> Result<File, Failure> {
        let record = || {
            let list = placeholder::hold(&self.git_folder.join(MARK_LIST), PlaceholderKind::Note)?;
            let mut appending = open(&fd_path(&list), OFlags::WRONLY | OFlags::APPEND)?;
            appending.write_all(&nul_separated(&paths_of(&self.rows)))?;
            appending.sync_data().map(|()| list)
        };
        record().map_err(|error| self.failure(&error))
    }

    /// Sets the marks in the index. Call it after [`record`](Self::record).
    pub(in crate::shared_folder) fn set(&self) -> Result<(), Failure> {
        let repository = Repository::at(&self.git_folder);
        Git::new(&repository, &self.work_tree, &self.shared)
            .and_then(|git| update_with_retries(&git, "--skip-worktree", &paths_of(&self.rows)))
            .map_err(|error| self.failure(&error))
    }

    fn failure(&self, error: &io::Error) -> Failure {
        Failure::new(
            format!(
                "cannot keep git in {} from committing the files that hb protects: {error}",
                self.work_tree.display()
            ),
            "let other git commands finish, and remove index.lock from the git folder if it stays. Or leave out :rw",
        )
    }
}

fn read_mark_list(list: &Path) -> BTreeSet<PathBuf> {
    let content = read_start(list, MAX_INDEX_BYTES);
    let paths = content.strip_prefix(NOTE).unwrap_or_default().split(|byte| *byte == 0);
    paths.filter(|path| !path.is_empty()).map(|path| OsStr::from_bytes(path).into()).collect()
}

/// Clears the marks that runs have set, unless one of them still needs them.
pub(in crate::shared_folder) fn clear_marks(
    shared: &[PathBuf],
    git_folder: &Path,
    work_tree: &Path,
) {
    let list = git_folder.join(MARK_LIST);
    let Some(_lock) = placeholder::lock_exclusive(&list) else { return };
    let listed = read_mark_list(&list);
    let listed: Vec<_> = listed.iter().map(PathBuf::as_path).collect();
    let clear = || {
        let repository = Repository::at(git_folder);
        let git = Git::new(&repository, work_tree, shared)?;
        // Some may have left the index since.
        let rows = git.index_entries(&listed)?;
        let marked =
            rows.into_iter().filter(|row| row.fields.first().is_some_and(|tag| tag == "S"));
        update_with_retries(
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
            path_list(work_tree, &listed)
        );
    }
}

fn update_with_retries(git: &Git, flag: &str, paths: &[PathBuf]) -> io::Result<()> {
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
