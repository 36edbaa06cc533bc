//! Shares folders of the host with a sandbox, without making them a way out or leaking their secrets.
//!
//! [`Roots`] says what is shared. A [`ProtectionPlan`] decides what to hide or make read-only, for all
//! of it at once, since a repository in one folder can run a file in another. [`SharedFolders`] applies
//! that for one run. It gives the back end plain [`Share`]s, watches that the protections stay in place,
//! and undoes its changes to the host at the end.

mod changes;
mod copy;
mod exposed;
mod files;
mod git;
mod hard_links;
mod home_secrets;
mod inventory;
mod notice;
mod own_files;
mod placeholder;
mod plan;
mod protections;
mod roots;
mod secrets;
mod substitutes;
mod undo;
mod walk;
mod watch;

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use hb_guest::message::{Access, ExpectedMount};

use self::changes::Snapshot;
pub(crate) use self::changes::report_unchecked;
pub(crate) use self::copy::Copies;
pub(crate) use self::exposed::Exposures;
use self::files::{FileId, open_exactly};
use self::git::IndexMarks;
pub(crate) use self::git::user_settings as git_user_settings;
pub(crate) use self::own_files::OwnFiles;
use self::plan::ProtectionPlan;
pub(crate) use self::plan::ShareRequest;
use self::protections::{Protection, Protections};
use self::roots::Root;
pub(crate) use self::roots::{Requested, Role, Roots};
pub(crate) use self::secrets::{is_secret_script, looks_secret};
use self::substitutes::Substitutes;
use self::undo::UndoLog;
pub(crate) use self::undo::undo;
use self::watch::Watch;
use crate::cleanup::{CleanerSender, FolderChange};
use crate::failure::Failure;
use crate::spec::{Mount, Share, Source};

/// Each mount takes several arguments, and bubblewrap limits their number.
const MAX_MOUNTS: usize = 2000;

pub(crate) struct SharedFolders {
    roots: Roots,
    /// One for each root.
    shares: Vec<Share>,
    expected_mounts: Vec<ExpectedMount>,
    has_read_only_git_config: bool,
    watch: Watch,
    substitutes: Substitutes,
    /// `None` if nothing is writable.
    snapshot: Option<Snapshot>,
    index_marks: Vec<IndexMarks>,
    undo_log: UndoLog,
}

impl SharedFolders {
    /// Blocks for as long as a walk of the folders takes.
    pub(crate) fn new(request: &ShareRequest, cleaner: CleanerSender) -> Result<Self, Failure> {
        let mut plan = ProtectionPlan::new(request)?;
        plan.protections.check_count(MAX_MOUNTS)?;
        let mut undo_log = UndoLog::new(cleaner);
        create_placeholders(&mut plan.protections, &mut undo_log)?;
        for marks in &plan.index_marks {
            undo_log.add(marks.change());
            undo_log.keep_locked(marks.record()?);
            marks.set()?;
        }
        undo_log.add(FolderChange::Substitutes(request.substitutes_folder.clone().into()));
        let share = |root: &Root| Share {
            source: root.path.clone(),
            target: root.target.clone(),
            aliases: root.aliases.clone(),
            access: root.access,
            overlays: Vec::new(),
            pinned_links: Vec::new(),
        };
        let mut shared = Self {
            roots: request.roots.clone(),
            shares: request.roots.iter().map(share).collect(),
            expected_mounts: Vec::new(),
            has_read_only_git_config: plan.has_read_only_git_config,
            watch: Watch::default(),
            substitutes: Substitutes::new(&request.substitutes_folder)
                .map_err(Failure::state_folder)?,
            snapshot: plan.snapshot.take(),
            index_marks: std::mem::take(&mut plan.index_marks),
            undo_log,
        };
        let cannot_protect = |path: &Path, error| {
            Failure::new(
                format!("cannot protect {}: {error}", path.display()),
                "check that the disk has room and nothing is changing it, and try again",
            )
        };
        for root in request.roots.iter().filter(|root| !plan.protections.has(&root.path)) {
            let found = open_exactly(&root.path).and_then(|file| file.metadata());
            let inode =
                FileId::of(&found.map_err(|error| cannot_protect(&root.path, error))?).inode();
            // An alias is a link under bubblewrap, and `.` follows it.
            let aliases =
                root.aliases.iter().filter(|_| !root.is_file).map(|alias| alias.join("."));
            let paths = aliases.chain([root.target.clone()]);
            shared
                .expected_mounts
                .extend(paths.map(|path| ExpectedMount { path: path.into(), inode: Some(inode) }));
        }
        for (path, protection) in plan.protections.to_mount() {
            shared
                .add_overlay(path, protection, &plan.protections)
                .map_err(|error| cannot_protect(path, error))?;
        }
        for (link, destination) in plan.protections.links() {
            if let Some((share, target)) = shared.place_of(link) {
                share.pinned_links.push(target);
            }
            shared.watch.add_link(link, destination);
            let change = FolderChange::Link { path: link.into(), destination: destination.into() };
            shared.undo_log.add(change);
        }
        plan.report();
        Ok(shared)
    }

    pub(crate) fn shares(&self) -> &[Share] {
        &self.shares
    }

    /// The mounts that the guest must verify, since another run could swap a path while this one starts.
    pub(crate) fn expected_mounts(&self) -> &[ExpectedMount] {
        &self.expected_mounts
    }

    /// The environment variables that let git work in the folder.
    pub(crate) fn git_variables(&self) -> Vec<(OsString, OsString)> {
        // git refuses a repository whose owner is not the sandbox's user.
        let folders =
            self.shares.iter().flat_map(|share| share.aliases.iter().chain([&share.target]));
        let mut settings: Vec<_> =
            folders.map(|folder| ("safe.directory", folder.as_os_str())).collect();
        if self.has_read_only_git_config {
            // Otherwise `git switch` to a remote's branch fails, since it cannot record the upstream.
            settings.push(("branch.autoSetupMerge", "false".as_ref()));
        }
        let mut variables = vec![("GIT_CONFIG_COUNT".into(), settings.len().to_string().into())];
        for (number, (key, value)) in settings.into_iter().enumerate() {
            variables.push((format!("GIT_CONFIG_KEY_{number}").into(), key.into()));
            variables.push((format!("GIT_CONFIG_VALUE_{number}").into(), value.into()));
        }
        variables
    }

    /// Waits until a protection is no longer in place, after which the run must end.
    pub(crate) async fn protection_lost(&self) -> Failure {
        self.watch.protection_lost().await
    }

    /// Undoes hb's changes to the folder. Call it only after the sandbox is gone.
    ///
    /// Returns the state of a writable folder from before the run, to compare with.
    pub(crate) fn release(self) -> Option<Snapshot> {
        self.substitutes.write_back();
        drop(self.undo_log);
        self.index_marks.iter().for_each(|marks| marks.report_stale_files(self.roots.base()));
        self.snapshot
    }

    fn add_overlay(
        &mut self,
        path: &Path,
        protection: &Protection,
        all: &Protections,
    ) -> io::Result<()> {
        let original = match open_exactly(path).and_then(|file| file.metadata()) {
            Err(error) if error.kind() == ErrorKind::NotFound && protection.hides() => {
                return Ok(());
            }
            original => original?,
        };
        let source = match protection {
            Protection::Pinned | Protection::Exposed => Source::Bind(path.into(), Access::Writable),
            Protection::ReadOnly => Source::Bind(path.into(), Access::ReadOnly),
            Protection::Copy(content, access) => {
                Source::Bind(self.substitutes.copy(path, &original, content, *access)?, *access)
            }
            Protection::Empty if original.is_dir() => Source::EmptyFolder,
            Protection::Empty => Source::Bind(self.substitutes.empty(), Access::ReadOnly),
            Protection::Unreadable => Source::Bind(self.substitutes.unreadable(), Access::ReadOnly),
        };
        let (share, target) = self.place_of(path).ok_or(ErrorKind::NotFound)?;
        share.overlays.push(Mount::new(&target, source));
        let id = FileId::of(&original);
        if all.is_watched(path) || matches!(protection, Protection::ReadOnly) {
            let inode = (!protection.hides()).then_some(id.inode());
            // Under an alias, an engine mounts it a second time.
            let copies = self.shares.iter().filter_map(|share| {
                let below = target
                    .strip_prefix(&share.target)
                    .ok()
                    .filter(|below| below.file_name().is_some())?;
                Some(share.aliases.iter().map(move |alias| alias.join(below)))
            });
            let paths = copies.flatten().chain([target.clone()]);
            self.expected_mounts
                .extend(paths.map(|path| ExpectedMount { path: path.into(), inode }));
        }
        if all.is_watched(path) {
            self.watch.add(path, id, protection);
        }
        Ok(())
    }

    /// The share that has the host's `path`, and its path in the sandbox.
    fn place_of(&mut self, path: &Path) -> Option<(&mut Share, PathBuf)> {
        let root = self.roots.nearest(path)?;
        Some((
            self.shares.iter_mut().find(|share| share.source == root.path)?,
            root.target_of(path),
        ))
    }
}

/// A mount needs an existing target, so each missing path that is protected gets a placeholder.
fn create_placeholders(
    protections: &mut Protections,
    undo_log: &mut UndoLog,
) -> Result<(), Failure> {
    for (path, kind) in protections.placeholders() {
        if !protections.is_writable(&path) {
            continue;
        }
        undo_log.add(FolderChange::Placeholder(path.clone().into()));
        match placeholder::hold(&path, kind) {
            Ok(lock) => undo_log.keep_locked(lock),
            // The workload may be able to change the folder's mode, and then create the file itself.
            Err(error) if files::is_denied(&error) && protections.make_parent_read_only(&path) => {}
            Err(error) => {
                return Err(Failure::new(
                    format!("cannot reserve {}, which git would read: {error}", path.display()),
                    "check that you can write there and the disk has room, or leave out :rw",
                ));
            }
        }
    }
    Ok(())
}
