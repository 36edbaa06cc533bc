//! Shares a folder of the host with a sandbox, without making it a way out or leaking its secrets.
//!
//! A [`ProtectionPlan`] decides what to hide or make read-only. [`SharedFolder`] applies that for
//! one run. It gives the back end a plain [`Share`], watches that the protections stay in place,
//! and undoes its changes to the host at the end.

mod changes;
mod exposed;
mod files;
mod git;
mod hard_links;
mod inventory;
mod notice;
mod own_files;
mod placeholder;
mod plan;
mod protections;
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
pub(crate) use self::exposed::Exposures;
use self::files::{FileId, open_exactly};
use self::git::IndexMarks;
pub(crate) use self::own_files::OwnFiles;
use self::plan::ProtectionPlan;
pub(crate) use self::plan::ShareRequest;
use self::protections::{Protection, Protections};
use self::substitutes::Substitutes;
use self::undo::UndoLog;
pub(crate) use self::undo::undo;
use self::watch::Watch;
use crate::cleanup::{CleanerSender, FolderChange};
use crate::failure::Failure;
use crate::spec::{Mount, Share, Source};

/// Each mount takes several arguments, and bubblewrap limits their number.
const MAX_MOUNTS: usize = 2000;

pub(crate) struct SharedFolder {
    share: Share,
    expected_mounts: Vec<ExpectedMount>,
    has_read_only_git_config: bool,
    watch: Watch,
    substitutes: Substitutes,
    /// `None` if the folder is read-only.
    snapshot: Option<Snapshot>,
    index_marks: Vec<IndexMarks>,
    undo_log: UndoLog,
}

impl SharedFolder {
    /// Blocks for as long as a walk of the folder takes.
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
        let mut shared = Self {
            share: Share {
                source: plan.protections.folder().into(),
                target: request.target.clone(),
                access: request.access,
                overlays: Vec::new(),
                pinned_links: Vec::new(),
            },
            expected_mounts: Vec::new(),
            has_read_only_git_config: plan.has_read_only_git_config,
            watch: Watch::default(),
            substitutes: Substitutes::new(&request.substitutes_folder)
                .map_err(Failure::state_folder)?,
            snapshot: plan.snapshot.take(),
            index_marks: std::mem::take(&mut plan.index_marks),
            undo_log,
        };
        for (path, protection) in plan.protections.to_mount() {
            shared.add_overlay(path, protection, &plan.protections).map_err(|error| {
                Failure::new(
                    format!("cannot protect {}: {error}", path.display()),
                    "check that the disk has room and nothing is changing it, and try again",
                )
            })?;
        }
        for (link, destination) in plan.protections.links() {
            shared.share.pinned_links.push(shared.target_of(link));
            shared.watch.add_link(link, destination);
            let change = FolderChange::Link { path: link.into(), destination: destination.into() };
            shared.undo_log.add(change);
        }
        plan.report();
        Ok(shared)
    }

    pub(crate) fn share(&self) -> &Share {
        &self.share
    }

    /// The mounts that the guest must verify, since another run could swap a path while this one starts.
    pub(crate) fn expected_mounts(&self) -> &[ExpectedMount] {
        &self.expected_mounts
    }

    /// The environment variables that let git work in the folder.
    pub(crate) fn git_variables(&self) -> Vec<(OsString, OsString)> {
        // git refuses a repository whose owner is not the sandbox's user.
        let mut settings = vec![("safe.directory", self.share.target.as_os_str())];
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
        self.index_marks.iter().for_each(IndexMarks::report_stale_files);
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
        let target = self.target_of(path);
        if all.is_watched(path) {
            let id = FileId::of(&original);
            let inode = (!protection.hides()).then_some(id.inode());
            self.expected_mounts.push(ExpectedMount { path: target.clone().into(), inode });
            self.watch.add(path, id, protection);
        }
        self.share.overlays.push(Mount::new(target, source));
        Ok(())
    }

    /// The sandbox's path for a host path in the folder.
    fn target_of(&self, path: &Path) -> PathBuf {
        self.share.target.join(path.strip_prefix(&self.share.source).unwrap_or(path))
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
