//! Hashes and random ids, as hex.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use aws_lc_rs::digest::{Context, SHA256, digest};
use aws_lc_rs::hmac;
use aws_lc_rs::rand::{SystemRandom, generate};

/// A SHA-256 in the making.
#[derive(Clone)]
pub(crate) struct Hasher(Context);

impl Default for Hasher {
    fn default() -> Self {
        Self(Context::new(&SHA256))
    }
}

impl Hasher {
    pub(crate) fn add(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub(crate) fn with(mut self, bytes: &[u8]) -> Self {
        self.add(bytes);
        self
    }

    pub(crate) fn hex(self) -> String {
        hex(self.0.finish().as_ref())
    }
}

pub(crate) fn sha256_hex(bytes: &[u8]) -> String {
    hex(digest(&SHA256, bytes).as_ref())
}

/// The HMAC-SHA-256 of `bytes`. Without `key`, no guess at them can be checked against it.
pub(crate) fn hmac_hex(key: &str, bytes: &[u8]) -> String {
    hex(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()), bytes).as_ref())
}

/// An id that is the same for the same `text` in this process, and that tells nothing about it.
pub(crate) fn opaque_id(text: &str) -> String {
    static KEY: LazyLock<String> = LazyLock::new(|| random_id(32));
    format!("{:.32}", hmac_hex(&KEY, text.as_bytes()))
}

/// Sixteen bytes that nobody can guess, and that never come again.
pub(crate) fn random_bytes() -> [u8; 16] {
    #[expect(clippy::expect_used, reason = "with no random source there is no TLS either")]
    static SEED: LazyLock<[u8; 32]> =
        LazyLock::new(|| generate(&SystemRandom::new()).expect("no random source").expose());
    static COUNT: AtomicU64 = AtomicU64::new(0);
    let count = COUNT.fetch_add(1, Ordering::Relaxed).to_be_bytes();
    let hash = digest(&SHA256, &[SEED.as_slice(), &count].concat());
    hash.as_ref().first_chunk().copied().unwrap_or_default()
}

/// A random id of `digits` hex digits, 32 at most.
pub(crate) fn random_id(digits: usize) -> String {
    let mut id = hex(&random_bytes());
    id.truncate(digits);
    id
}

fn hex(bytes: &[u8]) -> String {
    let digit = |half: u8| half + if half < 10 { b'0' } else { b'a' - 10 };
    let pairs: Vec<_> = bytes.iter().map(|byte| [digit(byte >> 4), digit(byte & 0x0f)]).collect();
    String::from_utf8(pairs.into_flattened()).unwrap_or_default()
}
