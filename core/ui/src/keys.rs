//! The single-use tokens of links, and the keys that browsers get for them. Only hashes are kept.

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
const TOKEN_LIFE: SignedDuration = SignedDuration::from_mins(5);
const KEY_LIFE: SignedDuration = SignedDuration::from_hours(30 * 24);
const MAX_KEPT: usize = 32;

pub(crate) struct Keys {
    file: PathBuf,
    kept: Mutex<Kept>,
    tokens: Mutex<Vec<Secret>>,
    /// Tells open pages that their key may be gone.
    pub(crate) forgotten: watch::Sender<()>,
}

#[derive(Default, Serialize, Deserialize)]
struct Kept {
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
    /// A file that cannot be read lets nobody in, and `hb ui` then starts afresh.
    pub(crate) fn read(file: &Path) -> Self {
        let kept =
            std::fs::read(file).ok().and_then(|bytes| serde_json::from_slice::<Kept>(&bytes).ok());
        let kept = Mutex::new(kept.filter(|kept| kept.version == VERSION).unwrap_or_default());
        Self {
            file: file.into(),
            kept,
            tokens: Mutex::default(),
            forgotten: watch::Sender::default(),
        }
    }

    pub(crate) fn port(&self) -> u16 {
        lock(&self.kept).port
    }

    /// Whoever has the old port now can read the keys that browsers hold for it, so they end.
    pub(crate) fn move_to(&self, port: u16) {
        if std::mem::replace(&mut lock(&self.kept).port, port) != port && self.any() {
            let _ = self.forget();
        }
    }

    pub(crate) fn any(&self) -> bool {
        lock(&self.kept).keys.iter().any(Secret::is_valid)
    }

    pub(crate) fn has_tokens(&self) -> bool {
        lock(&self.tokens).iter().any(Secret::is_valid)
    }

    pub(crate) fn new_token(&self) -> io::Result<String> {
        add(&mut lock(&self.tokens), TOKEN_LIFE)
    }

    /// Spends a token, and gives a new key for it.
    pub(crate) fn redeem(&self, token: &str) -> io::Result<Option<String>> {
        if lock(&self.tokens).extract_if(.., |it| it.is(token)).count() == 0 {
            return Ok(None);
        }
        let mut kept = lock(&self.kept);
        let key = add(&mut kept.keys, KEY_LIFE)?;
        self.save(&mut kept).map(|()| Some(key))
    }

    pub(crate) fn admits(&self, key: &str) -> bool {
        lock(&self.kept).keys.iter().any(|it| it.is(key))
    }

    pub(crate) fn forget(&self) -> io::Result<()> {
        lock(&self.tokens).clear();
        let mut kept = lock(&self.kept);
        kept.keys.clear();
        self.forgotten.send_replace(());
        self.save(&mut kept)
    }

    fn save(&self, kept: &mut Kept) -> io::Result<()> {
        kept.version = VERSION;
        let mut draft = tempfile::NamedTempFile::new_in(self.file.parent().unwrap_or(&self.file))?;
        draft.write_all(&serde_json::to_vec(kept)?)?;
        // Or a power cut could undo `forget`.
        draft.as_file().sync_all()?;
        Ok(draft.persist(&self.file).map(drop)?)
    }
}

impl Secret {
    fn is_valid(&self) -> bool {
        self.expires > Timestamp::now()
    }

    /// Hashes are compared, so the time that it takes tells nothing of the secret.
    fn is(&self, shown: &str) -> bool {
        self.is_valid() && self.sha256 == hash(shown)
    }
}

fn add(secrets: &mut Vec<Secret>, life: SignedDuration) -> io::Result<String> {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| io::Error::other("no random numbers"))?;
    let secret = BASE64_URL_SAFE_NO_PAD.encode(bytes);
    let expires = Timestamp::now().checked_add(life).map_err(io::Error::other)?;
    secrets.truncate(MAX_KEPT - 1);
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
    fn token_works_once_and_only_in_time_and_a_key_ends_with_its_port() {
        let folder = tempfile::tempdir().unwrap();
        let keys = Keys::read(&folder.path().join("page.json"));
        keys.move_to(1);
        let late = add(&mut lock(&keys.tokens), -TOKEN_LIFE).unwrap();
        let token = keys.new_token().unwrap();
        let key = keys.redeem(&token).unwrap().unwrap();
        assert!([&late, &token, &key].iter().all(|it| keys.redeem(it).unwrap().is_none()));
        assert!(!std::fs::read_to_string(&keys.file).unwrap().contains(&key));
        for (port, is_admitted) in [(1, true), (2, false), (1, false)] {
            let next = Keys::read(&keys.file);
            next.move_to(port);
            assert_eq!((next.admits(&key), next.admits(&token)), (is_admitted, false));
        }
    }
}
