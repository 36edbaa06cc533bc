//! Decides which folders and files of the host a sandbox gets, and at which paths.
//!
//! Nothing that a sandbox can write chooses one of them: a path that leads through a link in a
//! writable place is refused, and a repository counts only if it points back to its work tree.

use std::path::{Component, Path, PathBuf};

use hb_guest::message::{Access, WORKSPACE};

use super::git;
use crate::failure::Failure;
use crate::paths::{ResolvedPath, host_home};
use crate::spec::{SYSTEM_FOLDERS, can_mount_at};

/// A path that the user has asked to show, as they wrote it.
#[derive(Clone)]
pub(crate) struct Requested {
    pub(crate) path: PathBuf,
    pub(crate) access: Access,
}

/// The work folder comes first, if there is one.
#[derive(Clone, Default)]
pub(crate) struct Roots(Vec<Root>);

#[derive(Clone)]
pub(crate) struct Root {
    /// Its real path on the host.
    pub(crate) path: PathBuf,
    /// Its path in the sandbox. Only a work folder's can differ.
    pub(crate) target: PathBuf,
    pub(crate) aliases: Vec<PathBuf>,
    pub(crate) access: Access,
    pub(crate) role: Role,
    pub(crate) is_file: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Work,
    Mount,
    /// The git folder that a linked work tree shares with the main one.
    Repository,
}

impl Role {
    pub(crate) fn flag(self) -> &'static str {
        if self == Self::Mount { "--mount" } else { "--work" }
    }
}

impl Root {
    fn new(Requested { path: given, access }: &Requested, role: Role) -> Result<Self, Failure> {
        let unusable = |why: &dyn std::fmt::Display, help| {
            Failure::new(format!("cannot use {} {}: {why}", role.flag(), given.display()), help)
        };
        let help = if role == Role::Work {
            "give a folder that you can read"
        } else {
            "give a folder or file that exists"
        };
        let path = given.canonicalize().map_err(|error| unusable(&error, help))?;
        let is_file = role == Role::Mount && !path.is_dir();
        if !is_file {
            path.read_dir().map_err(|error| unusable(&error, help))?;
        } else if !path.is_file() {
            let help = "hb shows no socket or device, since it would be a way out. For SSH, mount and expose a key";
            return Err(unusable(&"it is neither a folder nor a regular file", help));
        }
        Ok(Self { target: path.clone(), path, aliases: Vec::new(), access: *access, role, is_file })
    }

    /// The sandbox's path for a host path in this root.
    pub(super) fn target_of(&self, path: &Path) -> PathBuf {
        self.target
            .components()
            .chain(path.strip_prefix(&self.path).unwrap_or(path).components())
            .collect()
    }
}

impl Roots {
    pub(crate) fn resolve(work: Option<&Requested>, mounts: &[Requested]) -> Result<Self, Failure> {
        let requests = work.iter().map(|work| (*work, Role::Work));
        let requests: Vec<_> =
            requests.chain(mounts.iter().map(|mount| (mount, Role::Mount))).collect();
        let mut roots = Self::default();
        for (request, role) in &requests {
            roots.add(Root::new(request, *role)?)?;
        }
        requests.iter().try_for_each(|(request, role)| roots.check_links(request, *role))?;
        roots.add_repository()?;
        roots.place_work_folder();
        roots.check_targets()?;
        requests.iter().for_each(|(request, _)| roots.add_alias(&request.path));
        Ok(roots)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Root> {
        self.0.iter()
    }

    pub(crate) fn work(&self) -> Option<&Root> {
        self.0.first().filter(|root| root.role == Role::Work)
    }

    /// The innermost root that is, or has, `path`.
    pub(crate) fn nearest(&self, path: &Path) -> Option<&Root> {
        self.iter()
            .filter(|root| path.starts_with(&root.path))
            .max_by_key(|root| root.path.as_os_str().len())
    }

    pub(crate) fn covers(&self, path: &Path) -> bool {
        self.nearest(path).is_some()
    }

    pub(super) fn is_writable_at(&self, path: &Path) -> bool {
        self.nearest(path).is_some_and(|root| root.access == Access::Writable)
    }

    /// Whether this run's workload could have put `path` there, or most likely an earlier one.
    pub(crate) fn is_untrusted(&self, path: &Path) -> bool {
        self.iter().any(|root| {
            (root.role == Role::Work || root.access == Access::Writable)
                && path.starts_with(&root.path)
        })
    }

    pub(super) fn paths(&self) -> Vec<PathBuf> {
        self.iter().map(|root| root.path.clone()).collect()
    }

    pub(super) fn writable(&self) -> impl Iterator<Item = &Root> {
        self.iter().filter(|root| root.access == Access::Writable)
    }

    /// Messages give paths relative to this folder.
    pub(super) fn base(&self) -> &Path {
        self.work().map_or(Path::new(""), |work| &work.path)
    }

    /// For each mount from the user's home folder, its path relative to that, and its whole path.
    pub(crate) fn in_host_home(&self) -> Vec<(PathBuf, PathBuf)> {
        let homes: Vec<_> = host_home().into_iter().chain(std::env::home_dir()).collect();
        let mounts = self.iter().filter(|root| root.role == Role::Mount);
        let relative = |root: &Root| {
            let mut names = root.aliases.iter().chain([&root.path]);
            let below = names
                .find_map(|name| homes.iter().find_map(|home| name.strip_prefix(home).ok()))?;
            below.file_name().map(|_| (below.to_owned(), root.path.clone()))
        };
        let mut links: Vec<_> = mounts.filter_map(relative).collect();
        links.sort();
        links
    }

    fn add(&mut self, root: Root) -> Result<(), Failure> {
        let earlier = self.iter().find(|earlier| earlier.path == root.path);
        match earlier.map(|earlier| earlier.access) {
            None => self.0.push(root),
            Some(access) if access == root.access => {}
            Some(_) => {
                let cause = format!("{} is given both with and without :rw", root.path.display());
                return Err(Failure::new(cause, "give it once"));
            }
        }
        Ok(())
    }

    fn check_links(&self, request: &Requested, role: Role) -> Result<(), Failure> {
        // The current folder may have been another run's work folder. The user's home hardly was.
        let current = std::env::current_dir().ok().filter(|current| {
            current.parent().is_some() && host_home().is_none_or(|home| !home.starts_with(current))
        });
        let resolved = ResolvedPath::of(&request.path);
        let is_planted = |step: &&PathBuf| {
            step.is_symlink()
                && (self.is_untrusted(step)
                    || current.as_ref().is_some_and(|current| step.starts_with(current)))
        };
        resolved.steps.iter().find(is_planted).map_or(Ok(()), |link| {
            Err(Failure::new(
                format!(
                    "{} leads through the link {}, to {}, and a sandbox may have made that link",
                    role.flag(),
                    link.display(),
                    resolved.end.display()
                ),
                "if you made it, give the real path",
            ))
        })
    }

    fn add_repository(&mut self) -> Result<(), Failure> {
        let Some(work) = self.work() else { return Ok(()) };
        let path = git::repository_of_linked_work_tree(&work.path)
            .filter(|path| !self.covers(path) && can_mount_at(path));
        let Some(path) = path else { return Ok(()) };
        let request = Requested { path, access: work.access };
        self.add(Root::new(&request, Role::Repository)?)
    }

    /// `/workspace` always leads to the work folder, which is also at its own path if it can be.
    fn place_work_folder(&mut self) {
        let Some(work) = self.0.first_mut().filter(|root| root.role == Role::Work) else { return };
        if can_mount_at(&work.path) && !work.path.starts_with(WORKSPACE) {
            work.aliases.push(WORKSPACE.into());
        } else if work.path != Path::new(WORKSPACE) {
            tracing::warn!(
                "the work folder is only at {WORKSPACE} in the sandbox, which needs the folder's own path for itself"
            );
            work.target = WORKSPACE.into();
        }
    }

    fn check_targets(&self) -> Result<(), Failure> {
        let mut others = self.iter().filter(|root| root.role != Role::Work);
        others.find(|root| !self.is_free(&root.path)).map_or(Ok(()), |root| {
            Err(Failure::new(
                format!(
                    "cannot show {}, since the sandbox needs that path for itself",
                    root.path.display()
                ),
                "mount a smaller part of it, or a copy in another place",
            ))
        })
    }

    /// Whether the host's `path` can be at the same path in the sandbox.
    pub(crate) fn is_free(&self, path: &Path) -> bool {
        let has_workspace = self.work().is_some_and(|work| work.path != Path::new(WORKSPACE));
        can_mount_at(path) && !(has_workspace && path.starts_with(WORKSPACE))
    }

    /// Makes the path that the user typed work too, if it goes through a link that the sandbox lacks.
    fn add_alias(&mut self, given: &Path) {
        let Ok((typed, real)) =
            std::path::absolute(given).and_then(|typed| Ok((typed, given.canonicalize()?)))
        else {
            return;
        };
        let typed: PathBuf = typed.components().collect();
        let overlaps = |other: &PathBuf| typed.starts_with(other) || other.starts_with(&typed);
        let is_taken =
            self.iter().any(|root| root.aliases.iter().chain([&root.path]).any(overlaps))
                || SYSTEM_FOLDERS.iter().chain(&["/etc"]).any(|folder| typed.starts_with(folder));
        if !is_taken
            && self.is_free(&typed)
            && !typed.components().any(|part| part == Component::ParentDir)
        {
            let root = self.0.iter_mut().find(|root| root.path == real);
            root.into_iter().for_each(|root| root.aliases.push(typed.clone()));
        }
    }
}
