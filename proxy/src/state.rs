//! The state folder, which holds remembered answers, logs and the CA of `serve`.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, utf8_percent_encode};

use crate::digest::sha256_hex;
use crate::error::Error;
use crate::options::Options;

/// The files are named one by one, because the folder may also have the user's own files. The supervisor
/// recognises a state folder by the first line.
const IGNORED: &str = "# hb's state\n\
                       /.gitignore\n/answers.*\n/audit.jsonl*\n/ca-key.pem\n/clients/\n/own-policies/\n/runs/\n";
const IGNORED_KEY: &str = "/ca-key.pem";

/// What is percent-encoded in a client's name, so that it is the name of a file.
const NOT_IN_FILE_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'@');

/// A folder with an entry for each of some clients.
pub(crate) struct ByClient(pub(crate) PathBuf);

impl ByClient {
    pub(crate) fn entry(&self, name: &str) -> PathBuf {
        self.0.join(utf8_percent_encode(name, NOT_IN_FILE_NAMES).to_string())
    }

    /// A missing folder has none.
    pub(crate) fn names(&self) -> std::io::Result<Vec<String>> {
        let name = |entry: std::fs::DirEntry| {
            percent_decode(entry.file_name().as_bytes()).decode_utf8_lossy().into_owned()
        };
        match self.0.read_dir() {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Vec::new()),
            entries => entries?.map(|entry| entry.map(name)).collect(),
        }
    }
}

/// Where each client's answers are.
pub(crate) fn clients(state: &Path) -> ByClient {
    ByClient(state.join("clients"))
}

/// Has an empty file for each client that has had a policy of its own.
pub(crate) fn own_policies(state: &Path) -> ByClient {
    ByClient(state.join("own-policies"))
}

/// Makes sure that git ignores the CA's key, even if the folder has the user's own `.gitignore`.
pub(crate) fn keep_out_of_git(folder: &Path) -> Result<(), Error> {
    let path = folder.join(".gitignore");
    let listed = std::fs::read(&path).unwrap_or_default();
    if String::from_utf8_lossy(&listed).lines().any(|line| line == IGNORED_KEY) {
        return Ok(());
    }
    let file = OpenOptions::new().append(true).create(true).open(&path);
    let written = file.and_then(|mut file| write!(file, "\n{IGNORED_KEY}\n"));
    written.map_err(|error| Error::file("write", &path, error, "--state"))
}

/// The state folder, made if it is missing.
pub(crate) fn folder(options: &Options) -> Result<PathBuf, Error> {
    let folder =
        options.state.clone().map_or_else(|| project_folder(options.policy.file.as_deref()), Ok)?;
    create_private(&folder)?;
    // A failure matters only once the folder has a key in it, and `keep_out_of_git` checks then.
    let _ = File::create_new(folder.join(".gitignore"))
        .and_then(|mut file| file.write_all(IGNORED.as_bytes()));
    std::path::absolute(&folder).map_err(|error| Error::file("find", &folder, error, "--state"))
}

/// Makes a folder, and any that are missing above it, for this user alone.
pub(crate) fn create_private(folder: &Path) -> Result<(), Error> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    made.map_err(|error| Error::file("make the folder", folder, error, "--state"))
}

/// Where `serve` leaves its CA's certificate.
pub(crate) fn ca_path(state: &Path) -> PathBuf {
    state.join("ca.pem")
}

/// Where the state folders of all projects are.
pub fn home() -> Option<PathBuf> {
    let chosen = std::env::var_os("HB_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
    chosen.or_else(|| Some(directories::BaseDirs::new()?.data_dir().join("hb")))
}

/// A project is the folder of its policy file, or with no file the current folder.
pub(crate) fn project_folder(policy: Option<&Path>) -> Result<PathBuf, Error> {
    let unknown = |what: &str| Error::system(format!("cannot find {what}"), "give --state DIR");
    // A policy that comes through a pipe, as with `<(…)`, has no folder.
    let beside_policy = policy.filter(|path| path.is_file()).and_then(Path::parent);
    let project =
        beside_policy.filter(|path| !path.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let project = project.canonicalize().map_err(|_| unknown("the project's folder"))?;
    let name = project.file_name().unwrap_or_default().to_string_lossy();
    let name: String =
        name.chars().filter(|letter| letter.is_alphanumeric() || *letter == '-').take(32).collect();
    let hash = sha256_hex(project.as_os_str().as_bytes());
    let home = home().ok_or_else(|| unknown("a home folder"))?;
    Ok(home.join("projects").join(format!("{name}-{hash:.16}")))
}
