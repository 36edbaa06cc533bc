//! Tells a repeated `hb site run` from another, by a text that is stored and gives no secret argument away.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use aws_lc_rs::{hmac, rand};
use hb_browser::{Fault, Result};
use hb_policy::mask::is_secret;
use hb_records::sha256;
use serde_json::{Value, json};

/// It is only in this daemon's memory, so no guess can be checked against what is stored.
static KEY: LazyLock<Option<hmac::Key>> =
    LazyLock::new(|| hmac::Key::generate(hmac::HMAC_SHA256, &rand::SystemRandom::new()).ok());

pub(crate) struct Fingerprint {
    /// The hash of all but the secret values. The stored text begins with it.
    pub(crate) plain: String,
    /// With secret values, a mark of the key and their hash under it.
    keyed: Option<(String, String)>,
}

impl Fingerprint {
    /// `context` is all else that makes the command what it is.
    pub(crate) fn of(context: &Value, args: &BTreeMap<String, String>) -> Result<Self> {
        let (secret, plain): (Vec<_>, Vec<_>) = args.iter().partition(|(name, _)| is_secret(name));
        let names: Vec<_> = secret.iter().map(|(name, _)| name).collect();
        let plain = sha256(json!([context, plain, names]).to_string().as_bytes());
        if secret.is_empty() {
            return Ok(Self { plain, keyed: None });
        }
        let key = KEY.as_ref().ok_or_else(|| Fault::system("make a key", "no random numbers"))?;
        let sign = |text: &str| sha256(hmac::sign(key, text.as_bytes()).as_ref());
        let keyed = Some((sign(""), sign(&json!([plain, secret]).to_string())));
        Ok(Self { plain, keyed })
    }

    pub(crate) fn stored(&self) -> String {
        match &self.keyed {
            Some((key_mark, hash)) => format!("{} {key_mark} {hash}", self.plain),
            None => self.plain.clone(),
        }
    }

    /// Whether an earlier daemon stored that, so that its secret values cannot be compared with these.
    pub(crate) fn cannot_tell_from(&self, stored: &str) -> bool {
        self.keyed.as_ref().is_some_and(|(key_mark, _)| stored.split(' ').nth(1) != Some(key_mark))
    }
}
