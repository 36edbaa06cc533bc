//! Reads the requests of the Git LFS API. A field that is unknown or repeated makes a body unreadable,
//! since a server might find another operation in it.

use std::io::BufRead;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::GitBody;

/// A batch of 100 objects takes about 10 KB.
const MAX_BODY_BYTES: u64 = 1 << 20;

/// A batch of objects that a client wants to upload.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LfsUpload {
    /// The ref that they are said to belong to.
    pub ref_name: Option<String>,
    /// The objects.
    pub objects: Vec<LfsObject>,
}

/// The content of one large file.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct LfsObject {
    /// Its SHA-256, in hex.
    pub oid: String,
    /// Its size in bytes.
    pub size: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Batch {
    operation: String,
    objects: Vec<LfsObject>,
    #[serde(rename = "ref")]
    git_ref: Option<Ref>,
    #[serde(rename = "transfers")]
    _transfers: Option<Vec<String>>,
    #[serde(rename = "hash_algo")]
    _hash_algorithm: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LockCheck {
    #[serde(rename = "ref")]
    _git_ref: Option<Ref>,
    #[serde(rename = "cursor")]
    _cursor: Option<String>,
    #[serde(rename = "limit")]
    _limit: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Ref {
    name: Option<String>,
}

pub(super) fn read_batch(body: impl BufRead) -> Option<GitBody> {
    let Batch { operation, objects, git_ref, .. } = parse(body)?;
    let is_sha256 = |LfsObject { oid, .. }: &LfsObject| {
        oid.len() == 64 && oid.bytes().all(|digit| b"0123456789abcdef".contains(&digit))
    };
    match operation.as_str() {
        "download" => Some(GitBody::LfsDownload),
        "upload" if objects.iter().all(is_sha256) => {
            let ref_name = git_ref.and_then(|git_ref| git_ref.name);
            Some(GitBody::LfsUpload(LfsUpload { ref_name, objects }))
        }
        _ => None,
    }
}

pub(super) fn read_lock_check(body: impl BufRead) -> Option<GitBody> {
    parse::<LockCheck>(body).map(|_| GitBody::LfsLockCheck)
}

fn parse<T: DeserializeOwned>(body: impl BufRead) -> Option<T> {
    let mut body = body.take(MAX_BODY_BYTES);
    // serde would also read a struct from an array.
    body.fill_buf().ok().filter(|start| start.trim_ascii_start().starts_with(b"{"))?;
    serde_json::from_reader(&mut body).ok().filter(|_| body.limit() > 0)
}
