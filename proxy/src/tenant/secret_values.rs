//! Reads the value of a secret, from where a policy may take it.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use hb_policy::SecretSource;
use rustix::fs::{Mode, OFlags};

use crate::error::Error;

pub(crate) const MAX_SECRET_BYTES: u64 = 64 << 10;

/// Where the secrets of a policy are.
pub(crate) enum SecretStore<'a> {
    /// In any variable or file. Relative paths start at `folder`.
    Machine { folder: Option<&'a Path> },
    /// In the files of `root`'s folder `client`, and nowhere else. A variable's name stands for a file too.
    Client { root: &'a Path, client: &'a str },
}

impl SecretStore<'_> {
    /// The file that has the value, if one does.
    pub(super) fn file_of(&self, source: &SecretSource) -> Option<PathBuf> {
        match (self, source) {
            (Self::Machine { .. }, SecretSource::Env(_)) => None,
            (Self::Machine { folder }, SecretSource::File(path)) => Some(locate(path, *folder)),
            (Self::Client { root, client }, SecretSource::Env(name) | SecretSource::File(name)) => {
                Some(root.join(client).join(name))
            }
        }
    }

    /// Says what is missing, if the secret is simply not there.
    pub(super) fn absence(&self, source: &SecretSource) -> Option<String> {
        match (self.file_of(source), source) {
            (Some(file), _) => (!file.exists()).then(|| format!("{} is missing", file.display())),
            (None, SecretSource::Env(name) | SecretSource::File(name)) => {
                let is_unset = std::env::var_os(name).is_none_or(|key| key.is_empty());
                is_unset.then(|| format!("${name} is not set"))
            }
        }
    }

    pub(super) fn read(&self, source: &SecretSource) -> Result<String, Error> {
        let (SecretSource::Env(name) | SecretSource::File(name)) = source;
        match (self.file_of(source), self) {
            (None, _) => from_env(name),
            (Some(path), Self::Machine { .. }) => from_file(&path, File::open(&path)),
            (Some(path), Self::Client { root, client }) => {
                let opened = open_inside(root, client, &path).map_err(|error| {
                    let folder = root.join(client);
                    Error::usage(
                        format!("cannot use the secret in {}: {error}", path.display()),
                        format!(
                            "a client's `file` or `env` is the name of a file in {}",
                            folder.display()
                        ),
                    )
                })?;
                from_file(&path, Ok(opened))
            }
        }
    }
}

/// Opens `path` if it really is a file in a folder called `client` below `root`.
///
/// Kubernetes mounts a Secret through links, so those are followed. What counts is where the open file is.
fn open_inside(root: &Path, client: &str, path: &Path) -> io::Result<File> {
    let handle = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let opened = PathBuf::from(format!("/proc/self/fd/{}", handle.as_raw_fd()));
    let real = opened.read_link()?;
    let below_root = real.strip_prefix(root.canonicalize()?).ok().and_then(Path::parent);
    let is_hidden = |folder: &&std::ffi::OsStr| folder.as_encoded_bytes().starts_with(b".");
    let is_own =
        below_root.is_some_and(|folder| folder.iter().filter(|name| !is_hidden(name)).eq([client]));
    if !is_own || !opened.is_file() {
        return Err(io::Error::other("it is not a file in this client's own folder"));
    }
    File::open(opened)
}

/// Reads a small file of credentials, in UTF-8 or UTF-16. No error quotes its content.
pub(crate) fn read_credentials(path: &Path, max_bytes: u64) -> Result<String, Error> {
    let file = File::open(path).map_err(|error| {
        Error::usage(format!("cannot read {}: {error}", path.display()), "check the path")
    })?;
    read_opened(path, Ok(file), max_bytes)
}

fn read_opened(path: &Path, file: io::Result<File>, max_bytes: u64) -> Result<String, Error> {
    let unusable = |why: &dyn std::fmt::Display, next: &str| {
        Error::usage(format!("cannot use the secret in {}: {why}", path.display()), next)
    };
    let mut bytes = Vec::new();
    file.and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes)).map_err(|error| {
        unusable(
            &error,
            "check the path. A relative path in a policy starts at the policy's folder",
        )
    })?;
    if bytes.len() as u64 > max_bytes {
        let why = format!("it is over {} KiB", max_bytes >> 10);
        return Err(unusable(&why, "check that it is the right file"));
    }
    hb_policy::decode_text(&bytes).map_err(|error| unusable(&error, "save it as UTF-8"))
}

fn from_env(name: &str) -> Result<String, Error> {
    // The user may have pasted a token in place of the variable's name, and that must not be printed.
    let looks_like_name =
        name.len() < 12 || name.contains('_') && !name.contains(char::is_lowercase);
    let shown =
        if looks_like_name { format!("${name}") } else { format!("the variable ${name:.4}…") };
    let value = std::env::var(name).map_err(|error| {
        let why =
            if error == std::env::VarError::NotPresent { "is not set" } else { "is not UTF-8" };
        let next =
            "export it before you start hb. The policy takes a variable's name, never its value";
        Error::usage(format!("the policy takes a secret from {shown}, which {why}"), next)
    })?;
    one_line(&value, &shown)
}

fn from_file(path: &Path, file: io::Result<File>) -> Result<String, Error> {
    let value = one_line(&read_opened(path, file, MAX_SECRET_BYTES)?, &path.to_string_lossy())?;
    let is_name = |name: &str| {
        name.contains('_') && name.bytes().all(|byte| byte == b'_' || byte.is_ascii_uppercase())
    };
    let assignment = value.trim_start_matches("export ").split_once('=');
    let is_quoted =
        ['"', '\''].into_iter().any(|quote| value.starts_with(quote) && value.ends_with(quote));
    if is_quoted
        || assignment
            .is_some_and(|(name, rest)| is_name(name) && !rest.trim_matches('=').is_empty())
    {
        let cause =
            format!("the secret in {} has quotes around it, or NAME= before it", path.display());
        return Err(Error::usage(
            cause,
            "put the value there alone. If that is the value, give it through `env`",
        ));
    }
    Ok(value)
}

fn one_line(text: &str, place: &str) -> Result<String, Error> {
    let fault = match text.trim() {
        "" => "is empty",
        value if value.contains(char::is_control) => "has several lines, or a control character",
        value => return Ok(value.into()),
    };
    Err(Error::usage(
        format!("the secret in {place} {fault}"),
        "put the value there alone, on one line",
    ))
}

fn locate(path: &str, folder: Option<&Path>) -> PathBuf {
    match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => folder.unwrap_or(Path::new("")).join(path),
    }
}
