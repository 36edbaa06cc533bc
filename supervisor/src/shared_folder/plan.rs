//! Decides which paths of the shared folders to protect, and how.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::changes::Snapshot;
use super::exposed::{Exposed, Exposures};
use super::git::{self, GitProtector, IndexMarks, Repositories};
use super::hard_links::HardLinks;
use super::home_secrets::HomeSecrets;
use super::inventory::Inventory;
use super::notice::path_list;
use super::own_files::OwnFiles;
use super::protections::{Protection, Protections};
use super::roots::{Role, Roots};
use super::{secrets, walk};
use crate::failure::Failure;
use crate::paths::ResolvedPath;

pub(crate) struct ShareRequest {
    pub(crate) roots: Roots,
    pub(crate) exposures: Exposures,
    pub(crate) own_files: OwnFiles,
    /// A folder to create, hidden from the sandbox, for the files that are mounted over protected ones.
    pub(crate) substitutes_folder: PathBuf,
}

pub(super) struct ProtectionPlan {
    pub(super) protections: Protections,
    pub(super) index_marks: Vec<IndexMarks>,
    pub(super) has_read_only_git_config: bool,
    pub(super) snapshot: Option<Snapshot>,
    repositories: Repositories,
    /// The files that are unreadable because they may hold secrets.
    secret_files: BTreeSet<PathBuf>,
    /// The files that the sandbox sees without their credentials.
    redacted_files: BTreeSet<PathBuf>,
}

impl ProtectionPlan {
    pub(super) fn new(request: &ShareRequest) -> Result<Self, Failure> {
        let ShareRequest { roots, own_files, .. } = request;
        let unusable = |error| {
            Failure::new(
                format!("cannot search the folders to show: {error}"),
                "give folders that you can read",
            )
        };
        own_files.create_missing_in(roots).map_err(unusable)?;
        let private = own_files.unreadable();
        refuse_roots_in(&private, roots)?;
        let exposed = Exposed::new(&request.exposures, roots)?;
        let mount_points = walk::mount_points_below(roots).map_err(unusable)?;
        let home_secrets = HomeSecrets::find(roots, &exposed, &private);
        // A root inside another is walked by itself.
        let skipped =
            [mount_points.as_slice(), &private, &home_secrets.folders, &roots.paths()].concat();
        let inventory = Inventory::of(roots.iter(), &skipped).map_err(unusable)?;
        let repositories = Repositories::find(roots, &inventory.git_folders, &inventory.work_trees);
        let snapshot = roots
            .writable()
            .next()
            .map(|_| Snapshot::new(roots, &skipped, &inventory, &repositories));

        // The order matters: each step below looks at the protections that the earlier ones added.
        let mut protections = Protections::new(roots);
        // Otherwise the workload could put a link where a later run expects that root.
        roots.iter().for_each(|root| protections.pin(&ResolvedPath::of(&root.path)));
        let secret_folders = home_secrets.hide_folders(&mut protections);
        for path in mount_points.iter().chain(&inventory.special).chain(&inventory.unsearchable) {
            protections.add_unwatched(path, Protection::Empty);
        }
        let own = own_files.protect(&inventory.proxy_state, &exposed, &mut protections)?;
        // These belong to other projects in the folder, whose runs trust them.
        for policy in inventory.policies.iter().filter(|policy| !exposed.includes(policy)) {
            protections.add_and_pin(&ResolvedPath::of(policy), Protection::ReadOnly);
        }

        let mut git = GitProtector::new(&repositories, &exposed, &mut protections);
        git.protect_config_and_hooks()?;
        git.protect_other_work_trees();
        git.rewrite_absolute_pointers();
        let redacted_files = git.redact_credentials(&inventory.git_settings);
        git.drop_work_tree_settings();
        let has_read_only_git_config = git.has_read_only_config();

        let of_policies =
            inventory.policies.iter().flat_map(|policy| secrets::named_by_policy(policy));
        let candidates = inventory.secrets.iter().cloned().chain(repositories.credential_files());
        let mut candidates =
            exposed.resolve_others(candidates.chain(of_policies).chain(home_secrets.files));
        candidates.retain(|path| !own.contains(&path.end));
        let mut secret_files =
            secrets::hide(candidates, &inventory.templates, &repositories, &mut protections);
        secret_files.extend(secret_folders);
        let hard_links = HardLinks::of_protected_files(&protections, &own, &private);
        secret_files
            .extend(hard_links.protect(&skipped, &exposed, &mut protections).map_err(unusable)?);

        for path in exposed.paths() {
            if !protections.is_writable(path) {
                protections.add(path, Protection::Exposed);
            }
        }
        let index_marks = git::keep_out_of_commits(&repositories, &mut protections);
        Ok(Self {
            protections,
            index_marks,
            has_read_only_git_config,
            snapshot,
            repositories,
            secret_files,
            redacted_files,
        })
    }

    /// Tells the user which files are hidden or redacted, and if git will not work.
    pub(super) fn report(&self) {
        if self.repositories.is_git_folder_elsewhere() {
            tracing::warn!(
                "git will not work in the sandbox, since the folder's .git leads out of it, to no repository that \
                 points back. Run `git worktree repair`, or give --work the main folder"
            );
        }
        let in_git = self.repositories.stored(&self.secret_files);
        for (paths, notice) in [
            (
                &(&self.secret_files - &in_git),
                "may hold secrets, so the program cannot read them. To allow that, give --expose PATH",
            ),
            (
                &self.redacted_files,
                "appear without their credentials. To keep those, give --expose PATH",
            ),
            (
                &in_git,
                "may hold secrets and are hidden, but the program can get them from git, where they were \
                 once staged, stashed or committed. Change those secrets, or use a fresh clone",
            ),
        ] {
            let paths: Vec<_> =
                paths.iter().filter(|path| self.protections.is_visible(path)).collect();
            if !paths.is_empty() {
                tracing::warn!(
                    "these files {notice}:{}",
                    path_list(self.protections.roots().base(), &paths)
                );
            }
        }
    }
}

fn refuse_roots_in(private: &[PathBuf], roots: &Roots) -> Result<(), Failure> {
    for root in roots.iter() {
        if let Some(private) = private.iter().find(|private| root.path.starts_with(private)) {
            let what = if root.role == Role::Work {
                "the work folder".into()
            } else {
                root.path.to_string_lossy()
            };
            let cause = format!("{what} is, or is inside, hb's state in {}", private.display());
            return Err(Failure::new(
                cause,
                &format!("give {} or --state another folder", root.role.flag()),
            ));
        }
    }
    Ok(())
}
