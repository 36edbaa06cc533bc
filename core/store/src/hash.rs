//! SHA-256 hashes in hex, which identify stored files and approved content.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use aws_lc_rs::digest::{Context, Digest, SHA256, digest};

pub fn sha256(bytes: &[u8]) -> String {
    hex(&digest(&SHA256, bytes))
}

/// The size and the hash of a file, from one pass over it.
pub(crate) fn sha256_of_file(path: &Path) -> io::Result<(u64, String)> {
    let mut file = File::open(path)?;
    let mut hash = Context::new(&SHA256);
    let mut buffer = vec![0; 64 << 10];
    let mut size = 0;
    while let length @ 1.. = file.read(&mut buffer)? {
        hash.update(buffer.get(..length).unwrap_or_default());
        size += length as u64;
    }
    Ok((size, hex(&hash.finish())))
}

fn hex(digest: &Digest) -> String {
    digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}
