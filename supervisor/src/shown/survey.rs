//! Decides what to cover in a shown folder.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use hb_guest::message::Access;

use super::autorun::Snapshot;
use super::covers::{Cover, Covers};
use super::exposed::Exposed;
use super::git::{IndexMarks, Repositories};
use super::inventory::{self, Inventory};
use super::way::Way;
use super::{Request, listed};
use crate::failure::Failure;

pub(super) struct Survey {
    pub(super) folder: PathBuf,
    pub(super) access: Access,
    pub(super) exposed: Exposed,
    pub(super) repositories: Repositories,
    pub(super) covers: Covers,
    /// hb's own files and folders.
    pub(super) own: Vec<PathBuf>,
    /// The files that cannot be read for their secrets.
    pub(super) secrets: BTreeSet<PathBuf>,
    /// The files that show without their credentials.
    pub(super) redacted: BTreeSet<PathBuf>,
    pub(super) index_marks: Vec<IndexMarks>,
    pub(super) has_read_only_git_config: bool,
    pub(super) autorun: Option<Snapshot>,
}

impl Survey {
    pub(super) fn of(request: &Request) -> Result<Self, Failure> {
        let Request { access, own, .. } = request;
        let unusable = |error| {
            Failure::new(
                format!("cannot use --work {}: {error}", request.folder.display()),
                "give a folder that you can read",
            )
        };
        let folder = request.folder.canonicalize().map_err(unusable)?;
        folder.read_dir().map_err(unusable)?;
        if *access == Access::Writable {
            own.make_missing_in(&folder).map_err(unusable)?;
        }
        let private = own.unreadable();
        if let Some(private) = private.iter().find(|private| folder.starts_with(private)) {
            let cause =
                format!("the work folder is, or is inside, hb's state in {}", private.display());
            return Err(Failure::new(cause, "give --work or --state another folder"));
        }
        let exposed = Exposed::new(request, &folder)?;
        let mounted = inventory::mount_points_below(&folder).map_err(unusable)?;
        let skipped = [mounted.as_slice(), &private].concat();
        let inventory = Inventory::of(&folder, &skipped).map_err(unusable)?;
        let repositories = Repositories::find(&folder, &inventory);
        let autorun = (*access == Access::Writable)
            .then(|| Snapshot::new(&folder, &skipped, &inventory, &repositories));
        let mut survey = Self {
            covers: Covers::new(&folder, *access),
            folder,
            access: *access,
            exposed,
            repositories,
            own: Vec::new(),
            secrets: BTreeSet::new(),
            redacted: BTreeSet::new(),
            index_marks: Vec::new(),
            has_read_only_git_config: false,
            autorun,
        };
        for path in mounted.iter().chain(&inventory.special).chain(&inventory.closed) {
            survey.covers.add_unwatched(path, Cover::Empty);
        }
        survey.cover_own_files(own, &inventory.states)?;
        survey.cover_policies(&inventory.policies);
        survey.cover_what_git_runs()?;
        if request.target != survey.folder {
            survey.move_git_pointers_to(&request.target);
        }
        survey.cover_git_credentials(&inventory.git_settings);
        survey.let_submodules_update();
        survey.cover_secrets(&inventory, survey.repositories.credential_files());
        survey.cover_hard_links(&private, &skipped).map_err(unusable)?;
        for path in survey.exposed.paths() {
            if !survey.covers.is_writable(path) {
                survey.covers.add(path, Cover::Exposed);
            }
        }
        survey.keep_covers_out_of_commits();
        Ok(survey)
    }

    /// Those of other projects in the folder, which their own runs trust.
    fn cover_policies(&mut self, policies: &[PathBuf]) {
        for policy in policies.iter().filter(|policy| !self.exposed.includes(policy)) {
            self.covers.add_with_way(&Way::to(policy), Cover::ReadOnly);
        }
    }

    /// Another name of a covered file, or of one of hb's `private` ones, would be a way round its cover.
    fn cover_hard_links(&mut self, private: &[PathBuf], skipped: &[PathBuf]) -> io::Result<()> {
        let covered = self.covers.all().filter(|(_, cover)| **cover != Cover::Pinned);
        let mut guarded: Vec<_> =
            covered.map(|(path, cover)| (path.to_owned(), cover.hides())).collect();
        // These may be outside the folder.
        guarded.extend(self.own.iter().map(|path| (path.clone(), private.contains(path))));
        // Of two claims on one inode, the later and stronger wins.
        guarded.sort_by_key(|(path, hides)| (*hides, self.own.contains(path)));
        let mut linked = HashMap::new();
        for (path, hides) in
            guarded.into_iter().filter(|(_, hides)| *hides || self.access == Access::Writable)
        {
            if let Some(file) =
                path.metadata().ok().filter(|file| file.is_file() && file.nlink() > 1)
            {
                linked.insert(file.ino(), (file.dev(), path, hides));
            }
        }
        if linked.is_empty() {
            return Ok(());
        }
        inventory::walk(&self.folder, skipped, |folder, entries| {
            for entry in entries.iter().filter(|entry| entry.kind.is_file()) {
                let Some((device, original, hides)) = linked.get(&entry.inode) else { continue };
                let path = folder.join(&entry.name);
                let is_own = self.own.contains(original);
                let is_twin =
                    path != *original && path.metadata().is_ok_and(|file| file.dev() == *device);
                if !is_twin || self.exposed.includes(&path) && !is_own {
                    continue;
                }
                self.covers.add(&path, if *hides { Cover::Unreadable } else { Cover::ReadOnly });
                self.secrets.extend(Some(path).filter(|_| *hides && !is_own));
            }
        })?;
        Ok(())
    }

    /// Names what is hidden for its secrets, and says if git cannot work.
    pub(super) fn tell(&self) {
        if self.repositories.is_git_folder_elsewhere() {
            tracing::warn!(
                "git will not work in the sandbox, since the folder's .git leads out of it. For git, show a clone"
            );
        }
        let stored = self.repositories.stored(&self.secrets);
        for (paths, fate) in [
            (
                &(&self.secrets - &stored),
                "may hold secrets, so the program cannot read them. To lift that, give --expose PATH",
            ),
            (&self.redacted, "show without their credentials. To lift that, give --expose PATH"),
            (
                &stored,
                "may hold secrets and are hidden, but the program can get them from git, where they were \
                 once staged, stashed or committed. Change those secrets, or show a fresh clone",
            ),
        ] {
            let paths = paths.iter().map(PathBuf::as_path);
            let paths: Vec<_> = paths.filter(|path| self.covers.is_visible(path)).collect();
            if !paths.is_empty() {
                let paths = listed(&self.folder, &paths);
                tracing::warn!("these files {fate}:{paths}");
            }
        }
    }
}
