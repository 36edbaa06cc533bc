//! Recognises the requests that git and Git LFS send over HTTP.

mod lfs;
mod push;
mod ref_pattern;

pub use self::lfs::{LfsObject, LfsUpload};
pub use self::push::{Push, RefChange, RefUpdate};
pub(crate) use self::ref_pattern::RefPattern;
use crate::request::Request;

const LFS_TYPE: &str = "application/vnd.git-lfs+json";

/// A `POST` of git's smart HTTP protocol, or of the Git LFS API.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GitRequest {
    /// Asks for commits.
    Fetch,
    /// Sends commits, and changes refs.
    Push,
    /// Asks where to download or upload LFS objects.
    LfsBatch,
    /// Lists LFS locks, as git does before each push.
    LfsLockCheck,
}

impl GitRequest {
    /// Each kind, with the end of its path and its content type.
    const ALL: [(Self, &str, &str); 4] = [
        (Self::Fetch, "/git-upload-pack", "application/x-git-upload-pack-request"),
        (Self::Push, "/git-receive-pack", "application/x-git-receive-pack-request"),
        (Self::LfsBatch, "/objects/batch", LFS_TYPE),
        (Self::LfsLockCheck, "/locks/verify", LFS_TYPE),
    ];

    /// The kind of `request`, if it is spelt just as git spells it.
    ///
    /// The end of a path is not enough. A git host's web editor may take `/new/main/git-upload-pack`
    /// as the name of a file to create, with its content in a form or in the query. Its REST API may do
    /// the same whatever the content type.
    pub fn of(request: &Request) -> Option<Self> {
        let target = request.target();
        let (kind, ..) = Self::ALL.into_iter().find(|(_, path_end, content_type)| {
            target.path_and_query().ends_with(path_end) && request.states_type(content_type)
        })?;
        let is_plain = request.is_plain_post()
            && target.query().is_empty()
            && request.paths().is_plain()
            && !is_rest_api(target.path());
        // git compresses only fetches.
        (is_plain && (kind == Self::Fetch || request.unambiguous_type().is_some())).then_some(kind)
    }
}

/// Git hosts keep their API below `/api` or `/rest`. One that is installed below a path has that before `/api/v1`.
fn is_rest_api(path: &str) -> bool {
    let path = path.to_ascii_lowercase();
    let has_version = |rest: &str| rest.starts_with(|first: char| first.is_ascii_digit());
    path.starts_with("/api/")
        || path.starts_with("/rest/")
        || path.split("/api/v").skip(1).any(has_version)
}

/// What the body of a [`GitRequest`] says.
#[derive(Clone, Debug)]
pub enum GitBody {
    /// An empty push, with which git checks its login before it sends a large one.
    Probe,
    /// The commands of a push.
    Push(Push),
    /// A batch of LFS objects to download.
    LfsDownload,
    /// A batch of LFS objects to upload.
    LfsUpload(LfsUpload),
    /// Which ref's locks to list.
    LfsLockCheck,
}

impl GitBody {
    /// Returns `None` unless the body is one that git would send, and that all servers read alike.
    pub(crate) fn read(kind: GitRequest, body: impl std::io::BufRead) -> Option<Self> {
        match kind {
            GitRequest::Fetch => None,
            GitRequest::Push => push::read(body),
            GitRequest::LfsBatch => lfs::read_batch(body),
            GitRequest::LfsLockCheck => lfs::read_lock_check(body),
        }
    }
}
