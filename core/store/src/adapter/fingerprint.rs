//! Recognises a repeated `hb site run` by a text that can be stored without revealing secret arguments.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use aws_lc_rs::{hmac, rand};
use hb_api::{Fault, Result};
use hb_policy::mask::is_secret;
use serde::Serialize;

use crate::hash::sha256;

/// This key exists only in the daemon's memory, so a guessed secret cannot be checked against a stored fingerprint.
static KEY: LazyLock<Option<hmac::Key>> =
    LazyLock::new(|| hmac::Key::generate(hmac::HMAC_SHA256, &rand::SystemRandom::new()).ok());

pub struct Fingerprint {
    /// The hash of everything but the secret values. The stored text starts with it.
    pub plain: String,
    /// Present if there are secret values.
    keyed: Option<KeyedHash>,
}

struct KeyedHash {
    key_id: String,
    hash: String,
}

impl Fingerprint {
    /// `context` is everything besides `args` that distinguishes this command from another.
    pub fn of(context: &impl Serialize, args: &BTreeMap<String, String>) -> Result<Self> {
        let (secret, plain): (Vec<_>, Vec<_>) = args.iter().partition(|(name, _)| is_secret(name));
        let secret_names: Vec<_> = secret.iter().map(|(name, _)| name).collect();
        let plain = sha256(&to_json(&(context, plain, secret_names))?);
        if secret.is_empty() {
            return Ok(Self { plain, keyed: None });
        }
        let key = KEY.as_ref().ok_or_else(|| Fault::system("make a key", "no random numbers"))?;
        let sign = |bytes: &[u8]| sha256(hmac::sign(key, bytes).as_ref());
        let keyed = KeyedHash { key_id: sign(b""), hash: sign(&to_json(&(&plain, secret))?) };
        Ok(Self { plain, keyed: Some(keyed) })
    }

    /// The text that the records store.
    pub fn stored(&self) -> String {
        match &self.keyed {
            Some(KeyedHash { key_id, hash }) => format!("{} {key_id} {hash}", self.plain),
            None => self.plain.clone(),
        }
    }

    /// Whether `stored` was made with an earlier daemon's key, so that its secret values cannot be compared.
    pub fn cannot_tell_from(&self, stored: &str) -> bool {
        self.keyed.as_ref().is_some_and(|keyed| stored.split(' ').nth(1) != Some(&keyed.key_id))
    }
}

fn to_json(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(|error| Fault::system("hash the command", error))
}
