//! Runs the host's git on a repository's data, without any of its configuration.
//!
//! git takes configuration and hooks from `GIT_COMMON_DIR`, which is set to a new temporary folder.
//! So it finds no fsmonitor, filter, hook or promisor remote, nor any setting that a later git may
//! add.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::fs::{MemfdFlags, memfd_create};
use tempfile::TempDir;

use super::Repository;
use crate::projects::{find_program, is_trusted_program};

/// A FIFO among git's files would block it forever.
const TIMEOUT: Duration = Duration::from_secs(10);

/// This many paths fit on any command line.
const PATHS_PER_CALL: usize = 250;

pub(super) struct Git<'a> {
    program: PathBuf,
    repository: &'a Repository,
    work_tree: &'a Path,
    common: TempDir,
    /// The user to run git as. Root runs it as the repository's owner.
    user: Option<(u32, u32)>,
    pub(super) index: PathBuf,
}

/// One line of `ls-tree` or `ls-files`.
pub(super) struct Row {
    /// The fields before the path.
    pub(super) fields: Vec<String>,
    /// The path, relative to the work tree.
    pub(super) path: PathBuf,
}

impl<'a> Git<'a> {
    pub(super) fn new(
        repository: &'a Repository,
        work_tree: &'a Path,
        shared: &[PathBuf],
    ) -> io::Result<Self> {
        let owner = repository.git_folder.metadata()?;
        let user = rustix::process::geteuid().is_root().then(|| (owner.uid(), owner.gid()));
        let common = tempfile::Builder::new().prefix("hb-git-").tempdir()?;
        let mut config = String::from("[core]\nrepositoryformatversion = 1\n[extensions]\n");
        for (name, value) in [("objectformat", "sha256"), ("refstorage", "reftable")] {
            let mut settings = repository.configuration.settings();
            if settings.any(|setting| setting.is("extensions", name) && setting.text() == value) {
                config += &format!("{name} = {value}\n");
            }
        }
        let program = find_git(&[shared, &[work_tree.into()]].concat())
            .ok_or_else(|| io::Error::other("git is not installed"))?;
        let index = repository.git_folder.join("index");
        let git = Self { program, repository, work_tree, common, user, index };
        fs::create_dir(git.common.path().join("refs"))?;
        fs::set_permissions(git.common.path().join("refs"), Permissions::from_mode(0o755))?;
        git.add_file("config", config.as_bytes())?;
        fs::set_permissions(git.common.path(), Permissions::from_mode(0o755))?;
        Ok(git)
    }

    fn add_file(&self, name: &str, content: &[u8]) -> io::Result<File> {
        let mut file = File::create_new(self.common.path().join(name))?;
        file.set_permissions(Permissions::from_mode(0o644))?;
        file.write_all(content).map(|()| file)
    }

    /// From now on git works on a copy of the index.
    pub(super) fn copy_index(&mut self, content: &[u8]) -> io::Result<()> {
        // git compares this time with those of the files, to know which entries it can trust.
        self.add_file("index", content)?.set_modified(self.index.metadata()?.modified()?)?;
        self.index = self.common.path().join("index");
        self.user.map_or(Ok(()), |(uid, gid)| chown(self.common.path(), Some(uid), Some(gid)))
    }

    /// The rows that a command with `-z` prints for `paths`, which are relative to the work tree.
    pub(super) fn list(&self, arguments: &[&str], paths: &[&Path]) -> io::Result<Vec<Row>> {
        let row = |line: &[u8]| {
            let mut halves = line.splitn(2, |byte| *byte == b'\t');
            let fields =
                String::from_utf8_lossy(halves.next()?).split(' ').map(String::from).collect();
            Some(Row { fields, path: OsStr::from_bytes(halves.next()?).into() })
        };
        let mut rows = Vec::new();
        for paths in paths.chunks(PATHS_PER_CALL) {
            let output = self.run(self.command().args(arguments).arg("--").args(paths), b"")?;
            rows.extend(output.split(|byte| *byte == 0).filter_map(row));
        }
        Ok(rows)
    }

    /// The index entries for `paths`. Their fields are a status tag, a mode, an object id and a stage.
    pub(super) fn index_entries(&self, paths: &[&Path]) -> io::Result<Vec<Row>> {
        self.list(&["ls-files", "-z", "-t", "--stage"], paths)
    }

    /// A line for each id, with the object's type or `missing`.
    pub(super) fn describe_objects<'b>(
        &self,
        ids: impl Iterator<Item = &'b String>,
    ) -> io::Result<String> {
        let input: Vec<_> = ids.flat_map(|id| id.bytes().chain([b'\n'])).collect();
        let output = self.run(self.command().args(["cat-file", "--batch-check"]), &input)?;
        Ok(String::from_utf8_lossy(&output).into())
    }

    /// Sets or clears a `flag` of entries in the index.
    pub(super) fn update_index(&self, flag: &str, paths: &[PathBuf]) -> io::Result<()> {
        self.run(
            self.command().args(["update-index", flag, "-z", "--stdin"]),
            &nul_separated(paths),
        )
        .map(drop)
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.env_clear().current_dir(self.work_tree).process_group(0);
        command.envs([
            ("GIT_COMMON_DIR", self.common.path()),
            ("GIT_DIR", &self.repository.git_folder),
            ("GIT_OBJECT_DIRECTORY", &self.repository.common.join("objects")),
            ("GIT_INDEX_FILE", &self.index),
            ("GIT_WORK_TREE", self.work_tree),
        ]);
        // With no `HOME`, there is no global configuration either.
        let switches = ["GIT_CONFIG_NOSYSTEM", "GIT_NO_REPLACE_OBJECTS", "GIT_LITERAL_PATHSPECS"];
        command.envs(switches.map(|name| (name, "1")));
        if let Some((uid, gid)) = self.user {
            command.uid(uid).gid(gid);
        }
        command
    }

    fn run(&self, command: &mut Command, input: &[u8]) -> io::Result<Vec<u8>> {
        let memory = || memfd_create("hb-git", MemfdFlags::CLOEXEC).map(File::from);
        let (mut stdin, stdout, stderr) = (memory()?, memory()?, memory()?);
        stdin.write_all(input).and_then(|()| stdin.rewind())?;
        let mut child =
            command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).spawn()?;
        let started = Instant::now();
        let status = loop {
            match child.try_wait()? {
                Some(status) => break status,
                None if started.elapsed() < TIMEOUT => std::thread::sleep(Duration::from_millis(1)),
                None => {
                    let _ = child.kill().and_then(|()| child.wait());
                    return Err(io::Error::new(io::ErrorKind::TimedOut, "git did not exit"));
                }
            }
        };
        let mut file = if status.success() { stdout } else { stderr };
        let mut output = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut output))?;
        if status.success() {
            return Ok(output);
        }
        let stderr = String::from_utf8_lossy(&output);
        Err(io::Error::other(format!(
            "git failed: {:.300}",
            stderr.lines().next().unwrap_or_default()
        )))
    }
}

/// Each path with a zero byte after it.
pub(super) fn nul_separated(paths: &[PathBuf]) -> Vec<u8> {
    paths.iter().flat_map(|path| path.as_os_str().as_bytes().iter().chain(&[0])).copied().collect()
}

/// Finds a git outside the `untrusted` folders. Without one, committed files would count as secret, so
/// the usual place is tried even if the `PATH` lacks it.
pub(super) fn find_git(untrusted: &[PathBuf]) -> Option<PathBuf> {
    let usual = Some("/usr/bin/git".into());
    find_program("git", untrusted)
        .or_else(|| usual.filter(|usual: &PathBuf| is_trusted_program(usual, untrusted)))
}
