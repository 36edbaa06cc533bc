//! Hashes and random ids, as hex.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::hmac;
use aws_lc_rs::rand::{SystemRandom, generate};

pub(crate) fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA256, bytes).as_ref())
}

/// The HMAC-SHA-256 of `bytes`. Without `key`, nobody can check a guess at the bytes against it.
pub(crate) fn hmac_hex(key: &str, bytes: &[u8]) -> String {
    hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()), bytes).as_ref())
}

/// An id that is the same for the same `text` in this process, and that reveals nothing about it.
pub(crate) fn opaque_id(text: &str) -> String {
    static KEY: LazyLock<String> = LazyLock::new(|| random_id(32));
    format!("{:.32}", hmac_hex(&KEY, text.as_bytes()))
}

/// Sixteen bytes that nobody can guess, and that never repeat.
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
    let mut id = hex::encode(random_bytes());
    id.truncate(digits);
    id
}
