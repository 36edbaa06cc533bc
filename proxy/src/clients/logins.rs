//! The file of `--client-auth`.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::is_usable_name;
use crate::error::Error;
use crate::tenant::read_credentials;

/// Failed logins are not rate-limited, so a password must be too long to guess.
pub(crate) const MIN_PASSWORD_BYTES: usize = 16;

/// Enough for 100,000 logins.
const MAX_FILE_BYTES: u64 = 8 << 20;

const HASH_PREFIXES: [&str; 7] = ["$apr1$", "$2y$", "$2a$", "$2b$", "$5$", "$6$", "{SHA}"];

const FORM: &str = "write one user:password on each line. `openssl rand -hex 16` makes a password";

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Logins {
    by_hash: HashMap<LoginHash, String>,
    names: HashSet<String>,
}

/// The hash of `user:password`. The time taken to compare hashes reveals nothing about a password.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LoginHash([u8; 32]);

impl LoginHash {
    /// A header that is not Basic authentication gets a hash that no login has.
    pub(super) fn of_header(header: &[u8]) -> Self {
        let (scheme, token) = header.split_at_checked("basic ".len()).unwrap_or_default();
        let login = BASE64_STANDARD.decode(token.trim_ascii()).ok();
        Self::of(&login.filter(|_| scheme.eq_ignore_ascii_case(b"basic ")).unwrap_or_default())
    }

    fn of(login: &[u8]) -> Self {
        Self(digest(&SHA256, login).as_ref().try_into().unwrap_or_default())
    }
}

impl Logins {
    /// At the start, a file with no login is a mistake. Later it means that the last client was removed.
    pub(super) fn read_some(path: &Path) -> Result<Self, Error> {
        Some(Self::read(path)?)
            .filter(|logins| !logins.names.is_empty())
            .ok_or_else(|| Error::usage(format!("{} has no login", path.display()), FORM))
    }

    pub(super) fn read(path: &Path) -> Result<Self, Error> {
        let mut logins = Self::default();
        for (line, number) in
            read_credentials(path, MAX_FILE_BYTES)?.lines().map(str::trim).zip(1..)
        {
            let fault = match line
                .split_once(':')
                .map(|(user, password)| (user.trim(), password.trim()))
            {
                _ if line.is_empty() || line.starts_with('#') => continue,
                None => "has no colon",
                Some((user, _)) if !is_usable_name(user) => {
                    "has a user's name that is empty, is over 64 bytes, or has a control character"
                }
                Some((_, password))
                    if HASH_PREFIXES.iter().any(|hash| password.starts_with(hash)) =>
                {
                    "has a hash as htpasswd makes them, not a password"
                }
                Some((_, password)) if password.len() < MIN_PASSWORD_BYTES => {
                    "has a password of under 16 characters"
                }
                Some((user, password)) => {
                    let hash = LoginHash::of(format!("{user}:{password}").as_bytes());
                    logins.by_hash.insert(hash, user.into());
                    logins.names.insert(user.into());
                    continue;
                }
            };
            return Err(Error::usage(format!("{}:{number} {fault}", path.display()), FORM));
        }
        Ok(logins)
    }

    pub(super) fn name_of(&self, hash: &LoginHash) -> Option<&str> {
        self.by_hash.get(hash).map(String::as_str)
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.names.contains(name)
    }
}
