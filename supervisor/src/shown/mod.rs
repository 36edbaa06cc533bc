//! A folder of the host that a sandbox sees, and what keeps it from being a way out.
//!
//! A [`Survey`] only reads, and decides what to cover. [`Shown`] puts that into effect for one run,
//! as plain [`Mount`]s that either back end can make, and undoes it at the end.

mod autorun;
mod covers;
mod exposed;
mod files;
mod git;
mod inventory;
mod leftovers;
mod own;
mod placeholder;
mod secrets;
mod stand_ins;
mod survey;
mod watch;
mod way;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use hb_guest::message::{Access, ExpectedMount};
use hb_policy::inert;

pub(crate) use self::autorun::{runs_by_itself, tell_unchecked};
use self::covers::{Cover, Covers};
use self::files::{Identity, open_exactly};
pub(crate) use self::leftovers::Leftover;
use self::leftovers::Leftovers;
pub(crate) use self::own::OwnFiles;
use self::stand_ins::StandIns;
use self::survey::Survey;
use self::watch::Watch;
pub(crate) use self::way::Way;
use crate::failure::Failure;
use crate::sweeper::SweepList;

/// bubblewrap takes only so many arguments.
const MAX_MOUNTS: usize = 2000;

/// Further paths of a notice are only counted.
const MAX_NAMED: usize = 200;

/// What to show, and how.
pub(crate) struct Request {
    /// As the person wrote it.
    pub(crate) folder: PathBuf,
    /// Where the sandbox has it.
    pub(crate) target: PathBuf,
    pub(crate) access: Access,
    pub(crate) expose: Vec<PathBuf>,
    pub(crate) expose_dotenv: bool,
    pub(crate) own: OwnFiles,
    /// A new folder, out of the sandbox's sight, for the files that stand in for covered ones.
    pub(crate) stand_ins: PathBuf,
}

pub(crate) struct Mount {
    pub(crate) target: PathBuf,
    pub(crate) source: Source,
}

pub(crate) enum Source {
    Host(PathBuf, Access),
    EmptyFolder,
}

pub(crate) struct Shown {
    pub(crate) folder: PathBuf,
    pub(crate) access: Access,
    /// The folder itself and then its covers, outermost first.
    pub(crate) mounts: Vec<Mount>,
    /// What the guest must find, since another run could swap a path while this one starts.
    pub(crate) expected: Vec<ExpectedMount>,
    /// Links that must stay as they are, by their paths in the sandbox.
    pub(crate) links: Vec<PathBuf>,
    pub(crate) has_read_only_git_config: bool,
    watch: Watch,
    stand_ins: StandIns,
    autorun: Option<autorun::Snapshot>,
    index_marks: Vec<git::IndexMarks>,
    leftovers: Leftovers,
}

impl Shown {
    /// It blocks, for as long as a walk of the folder takes.
    pub(crate) fn new(request: &Request, sweep_list: SweepList) -> Result<Self, Failure> {
        let mut survey = Survey::of(request)?;
        let mut leftovers = Leftovers::new(sweep_list);
        survey.covers.check_count(MAX_MOUNTS)?;
        make_placeholders(&mut survey.covers, &mut leftovers)?;
        for marks in &survey.index_marks {
            marks.set(&mut leftovers)?;
        }
        let Survey { folder, covers, autorun, index_marks, has_read_only_git_config, .. } =
            &mut survey;
        let mut shown = Self {
            folder: folder.clone(),
            access: request.access,
            mounts: vec![Mount {
                target: request.target.clone(),
                source: Source::Host(folder.clone(), request.access),
            }],
            expected: Vec::new(),
            links: Vec::new(),
            has_read_only_git_config: *has_read_only_git_config,
            watch: Watch::default(),
            stand_ins: StandIns::new(&request.stand_ins, &mut leftovers)?,
            autorun: autorun.take(),
            index_marks: std::mem::take(index_marks),
            leftovers,
        };
        let target = |path: &Path| request.target.join(path.strip_prefix(&*folder).unwrap_or(path));
        for (path, cover) in covers.in_effect() {
            shown.mount(path, cover, target(path), covers)?;
        }
        for (link, destination) in covers.links() {
            shown.links.push(target(link));
            shown.watch.add_link(link, destination);
            shown.leftovers.add(Leftover::Link(link.into(), destination.into()));
        }
        survey.tell();
        Ok(shown)
    }

    fn mount(
        &mut self,
        path: &Path,
        cover: &Cover,
        target: PathBuf,
        covers: &Covers,
    ) -> Result<(), Failure> {
        let failed = |error| {
            let cause = format!("cannot protect {}: {error}", path.display());
            Failure::new(
                cause,
                "check that the disk has room and nothing is changing it, and try again",
            )
        };
        let found = match open_exactly(path).and_then(|file| file.metadata()) {
            Err(error) if error.kind() == ErrorKind::NotFound && cover.hides() => return Ok(()),
            found => found.map_err(failed)?,
        };
        let itself = |access| Source::Host(path.into(), access);
        let stand_in = |file| Source::Host(file, Access::ReadOnly);
        let source = match cover {
            Cover::Pinned | Cover::Exposed => itself(Access::Writable),
            Cover::ReadOnly => itself(Access::ReadOnly),
            Cover::Copy(content, access) => {
                let copy = self.stand_ins.copy(path, &found, content, *access);
                Source::Host(copy.map_err(failed)?, *access)
            }
            Cover::Empty if found.is_dir() => Source::EmptyFolder,
            Cover::Empty => stand_in(self.stand_ins.empty()),
            Cover::Unreadable => stand_in(self.stand_ins.unreadable()),
        };
        if covers.is_watched(path) {
            let identity = Identity::of(&found);
            let inode = (!cover.hides()).then_some(identity.inode());
            self.expected.push(ExpectedMount { path: target.clone().into(), inode });
            self.watch.add(path, identity, cover);
        }
        self.mounts.push(Mount { target, source });
        Ok(())
    }

    /// Waits until something that was covered no longer is.
    pub(crate) async fn until_uncovered(&self) -> Failure {
        self.watch.until_uncovered().await
    }

    /// Undoes what was done to the folder. The sandbox must have gone.
    ///
    /// It gives what is needed to name the files that the host's tools would run.
    pub(crate) fn release(self) -> Option<autorun::Snapshot> {
        self.stand_ins.write_back();
        drop(self.leftovers);
        self.index_marks.iter().for_each(git::IndexMarks::tell_of_stale_files);
        self.autorun
    }
}

/// Only what exists can be mounted on.
fn make_placeholders(covers: &mut Covers, leftovers: &mut Leftovers) -> Result<(), Failure> {
    for (path, kind) in covers.placeholders() {
        if !covers.is_writable(&path) {
            continue;
        }
        leftovers.add(Leftover::Placeholder(path.clone().into()));
        match placeholder::hold(&path, kind) {
            Ok(held) => leftovers.keep_open(held),
            // The workload may be able to change the folder's mode, and then make the file itself.
            Err(error) if files::is_denied(&error) && covers.close_parent_of(&path) => {}
            Err(error) => {
                return Err(Failure::new(
                    format!("cannot reserve {}, which git would obey: {error}", path.display()),
                    "check that you can write there and the disk has room, or leave out :rw",
                ));
            }
        }
    }
    Ok(())
}

/// Paths below `folder`, for a notice.
fn listed(folder: &Path, paths: &[&Path]) -> String {
    let name = |path: &&Path| {
        let inside = path.strip_prefix(folder).unwrap_or(path);
        format!("\n  {}", inert(&inside.to_string_lossy()))
    };
    let names: String = paths.iter().take(MAX_NAMED).map(name).collect();
    match paths.len().saturating_sub(MAX_NAMED) {
        0 => names,
        more => format!("{names}\n  and {more} more"),
    }
}
