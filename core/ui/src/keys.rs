//! The single-use tokens in links, and the keys that browsers exchange them for. Only hashes are stored.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::lock;

const VERSION: u32 = 1;
const TOKEN_LIFETIME: SignedDuration = SignedDuration::from_mins(5);
const KEY_LIFETIME: SignedDuration = SignedDuration::from_hours(30 * 24);
const MAX_SECRETS: usize = 32;

pub(crate) struct Keys {
    file: PathBuf,
    stored: Mutex<KeyFile>,
    tokens: Mutex<Vec<Secret>>,
    /// Notifies the open feeds when all keys are revoked.
    pub(crate) revoked: watch::Sender<()>,
}

#[derive(Default, Serialize, Deserialize)]
struct KeyFile {
    version: u32,
    port: u16,
    keys: Vec<Secret>,
}

#[derive(Serialize, Deserialize)]
struct Secret {
    sha256: String,
    expires: Timestamp,
}

impl Keys {
    /// An unreadable file counts as empty, so every browser needs a new link.
    pub(crate) fn read(file: &Path) -> Self {
        let stored = std::fs::read(file)
            .ok()
            .and_then(|bytes| serde_json::from_slice::<KeyFile>(&bytes).ok());
        let stored =
            Mutex::new(stored.filter(|stored| stored.version == VERSION).unwrap_or_default());
        Self {
            file: file.into(),
            stored,
            tokens: Mutex::default(),
            revoked: watch::Sender::default(),
        }
    }

    pub(crate) fn port(&self) -> u16 {
        lock(&self.stored).port
    }

    /// Revokes all keys if the port changes: whoever now has the old port can read them from a browser.
    pub(crate) fn set_port(&self, port: u16) {
        if std::mem::replace(&mut lock(&self.stored).port, port) != port && self.has_keys() {
            let _ = self.revoke_all();
        }
    }

    pub(crate) fn has_keys(&self) -> bool {
        lock(&self.stored).keys.iter().any(Secret::is_live)
    }

    pub(crate) fn has_tokens(&self) -> bool {
        lock(&self.tokens).iter().any(Secret::is_live)
    }

    pub(crate) fn new_token(&self) -> io::Result<String> {
        add(&mut lock(&self.tokens), TOKEN_LIFETIME)
    }

    /// Consumes a token, and returns a new key in exchange.
    pub(crate) fn redeem(&self, token: &str) -> io::Result<Option<String>> {
        if lock(&self.tokens).extract_if(.., |secret| secret.matches(token)).count() == 0 {
            return Ok(None);
        }
        let mut stored = lock(&self.stored);
        let key = add(&mut stored.keys, KEY_LIFETIME)?;
        self.save(&mut stored).map(|()| Some(key))
    }

    pub(crate) fn is_valid(&self, key: &str) -> bool {
        lock(&self.stored).keys.iter().any(|secret| secret.matches(key))
    }

    pub(crate) fn revoke_all(&self) -> io::Result<()> {
        lock(&self.tokens).clear();
        let mut stored = lock(&self.stored);
        stored.keys.clear();
        self.revoked.send_replace(());
        self.save(&mut stored)
    }

    fn save(&self, stored: &mut KeyFile) -> io::Result<()> {
        stored.version = VERSION;
        let mut temporary =
            tempfile::NamedTempFile::new_in(self.file.parent().unwrap_or(&self.file))?;
        temporary.write_all(&serde_json::to_vec(stored)?)?;
        // Otherwise a power cut could bring revoked keys back.
        temporary.as_file().sync_all()?;
        Ok(temporary.persist(&self.file).map(drop)?)
    }
}

impl Secret {
    fn is_live(&self) -> bool {
        self.expires > Timestamp::now()
    }

    /// Compares hashes, so that the comparison's timing reveals nothing about the secret.
    fn matches(&self, presented: &str) -> bool {
        self.is_live() && self.sha256 == hash(presented)
    }
}

fn add(secrets: &mut Vec<Secret>, lifetime: SignedDuration) -> io::Result<String> {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| io::Error::other("no random numbers"))?;
    let secret = BASE64_URL_SAFE_NO_PAD.encode(bytes);
    let expires = Timestamp::now().checked_add(lifetime).map_err(io::Error::other)?;
    secrets.truncate(MAX_SECRETS - 1);
    secrets.insert(0, Secret { sha256: hash(&secret), expires });
    Ok(secret)
}

fn hash(secret: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, secret.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn token_works_once_before_it_expires_and_a_change_of_port_revokes_keys() {
        let folder = tempfile::tempdir().unwrap();
        let keys = Keys::read(&folder.path().join("page.json"));
        keys.set_port(1);
        let expired = add(&mut lock(&keys.tokens), -TOKEN_LIFETIME).unwrap();
        let token = keys.new_token().unwrap();
        let key = keys.redeem(&token).unwrap().unwrap();
        assert!(
            [&expired, &token, &key].iter().all(|secret| keys.redeem(secret).unwrap().is_none())
        );
        assert!(!std::fs::read_to_string(&keys.file).unwrap().contains(&key));
        for (port, is_valid) in [(1, true), (2, false), (1, false)] {
            let next = Keys::read(&keys.file);
            next.set_port(port);
            assert_eq!((next.is_valid(&key), next.is_valid(&token)), (is_valid, false));
        }
    }
}
