//! Buffers held bodies: small ones in memory, and large ones in an anonymous file.

use std::fs::{File, Permissions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::digest::{Context, SHA256};
use bytes::Bytes;
use futures_util::{Stream, stream};
use hb_policy::Limits;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::workers::Workers;
use crate::budget::{HELD_MEMORY_BYTES, SharedLimits, descriptor_quarter};
use crate::http::body::{Body, of_length, whole};
use crate::refusal::{Code, Refusal};
use crate::usage::{Share, Usage};

/// A body over this size goes to a file, which is written and read in chunks of this size.
const CHUNK_BYTES: usize = 64 << 10;

/// What keeping any body in memory costs, besides its bytes.
const OVERHEAD_BYTES: u64 = 256;

/// A gRPC call whose body takes longer is taken for a stream.
const GRPC_BODY_TIMEOUT: Duration = Duration::from_secs(3);

/// Accounts for all held bodies of one tenant.
#[derive(Debug)]
pub(crate) struct SpoolStore {
    folder: PathBuf,
    total_bytes: Usage,
    memory_bytes: Usage,
    descriptors: Usage,
    workers: Workers,
}

/// Decides how large a body may be, and how long it may take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum BodyKind {
    Ordinary,
    /// A git push, or an upload of Git LFS.
    Push,
    /// A gRPC call. A streaming one may not end until it gets a reply.
    Grpc,
}

/// A body that is being buffered.
pub(crate) struct SpoolWriter<'a> {
    store: &'a SpoolStore,
    limits: &'a Limits,
    kind: BodyKind,
    unwritten: Vec<u8>,
    file: Option<Arc<File>>,
    hash: Context,
    size: Share,
    descriptor: Share,
}

/// A whole body, which can no longer change.
#[derive(Clone)]
pub(crate) struct Spool(Arc<Content>);

struct Content {
    storage: Storage,
    sha256: String,
    size: Share,
    _descriptor: Share,
    workers: Workers,
}

enum Storage {
    Memory { bytes: Bytes, _memory: Share },
    File(Arc<File>),
}

struct FileReader<'a> {
    file: &'a File,
    at: u64,
}

impl SpoolStore {
    pub(crate) fn new(folder: &Path, shared: Option<&SharedLimits>) -> Self {
        Self {
            folder: folder.into(),
            total_bytes: Usage::within(shared.map(|all| &all.held_bytes)),
            memory_bytes: Usage::within(shared.map(|all| &all.held_memory)),
            descriptors: Usage::within(shared.map(|all| &all.held_files)),
            workers: if shared.is_some() { Workers::for_one_of_many() } else { Workers::all() },
        }
    }

    pub(crate) fn total_bytes(&self) -> u64 {
        self.total_bytes.total()
    }

    pub(crate) fn writer<'a>(&'a self, limits: &'a Limits) -> SpoolWriter<'a> {
        SpoolWriter {
            store: self,
            limits,
            kind: BodyKind::Ordinary,
            unwritten: Vec::new(),
            file: None,
            hash: Context::new(&SHA256),
            size: self.total_bytes.take(0),
            descriptor: self.descriptors.take(0),
        }
    }

    /// Buffers all of a request's body.
    pub(crate) async fn buffer(
        &self,
        mut body: Body,
        kind: BodyKind,
        limits: &Limits,
    ) -> Result<Spool, Refusal> {
        let mut writer = SpoolWriter { kind, ..self.writer(limits) };
        writer.check_size(body.size_hint().lower())?;
        let reading = async {
            while let Some(frame) = timeout(limits.idle_time, body.frame()).await.map_err(broken)? {
                // Trailers are not shown to the user, so they are not sent.
                if let Ok(data) = frame.map_err(broken)?.into_data() {
                    writer.add(&data).await?;
                }
            }
            Ok::<_, Refusal>(())
        };
        match kind {
            BodyKind::Grpc => {
                timeout(GRPC_BODY_TIMEOUT, reading).await.map_err(|_| streaming())??
            }
            BodyKind::Ordinary | BodyKind::Push => reading.await?,
        }
        writer.finish().await
    }
}

impl SpoolWriter<'_> {
    /// Refuses at once if `more` bytes would be too many.
    pub(crate) fn check_size(&self, more: u64) -> Result<(), Refusal> {
        let (limit, key) = match self.kind {
            BodyKind::Push => (self.limits.hold_push_bytes, "hold_push_bytes"),
            BodyKind::Ordinary | BodyKind::Grpc => (self.limits.hold_body_bytes, "hold_body_bytes"),
        };
        if self.size.amount().saturating_add(more) <= limit {
            return Ok(());
        }
        Err(Refusal::new(
            Code::BodyTooLarge,
            format!(
                "The body is over the {limit} bytes that can be held, and none of it was sent."
            ),
            format!("Send less, or ask the policy's owner to raise {key} under [limits]."),
        ))
    }

    pub(crate) async fn add(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        self.check_size(bytes.len() as u64)?;
        let total = self.limits.hold_total_bytes;
        if self.size.grow(bytes.len() as u64).is_overdrawn(total) {
            return Err(Refusal::too_many_holds(&format!(
                "Held bodies fill the {total} bytes of hold_total_bytes"
            )));
        }
        self.hash.update(bytes);
        self.unwritten.extend_from_slice(bytes);
        if self.unwritten.len() > CHUNK_BYTES {
            self.write_out().await?;
        }
        Ok(())
    }

    pub(crate) async fn finish(mut self) -> Result<Spool, Refusal> {
        let mut memory = self.store.memory_bytes.take(0);
        let fits =
            !memory.grow(self.size.amount() + OVERHEAD_BYTES).is_overdrawn(HELD_MEMORY_BYTES);
        let storage = if self.file.is_none() && fits {
            Storage::Memory { bytes: self.unwritten.into_boxed_slice().into(), _memory: memory }
        } else {
            drop(memory);
            Storage::File(self.write_out().await?)
        };
        Ok(Spool(Arc::new(Content {
            storage,
            sha256: hex::encode(self.hash.finish()),
            size: self.size,
            _descriptor: self.descriptor,
            workers: self.store.workers.clone(),
        })))
    }

    async fn write_out(&mut self) -> Result<Arc<File>, Refusal> {
        // Three quarters of the descriptors stay free for connections, so that other clients are still served.
        if self.file.is_none() && self.descriptor.grow(1).is_overdrawn(descriptor_quarter()) {
            return Err(Refusal::too_many_holds(
                "Held bodies have a quarter of the proxy's file descriptors",
            ));
        }
        let bytes = std::mem::take(&mut self.unwritten);
        let file = self.file.clone();
        let folder = self.store.folder.clone();
        let written = spawn_blocking(move || {
            let file = file.map_or_else(|| private_file(&folder).map(Arc::new), Ok)?;
            (&*file).write_all(&bytes).map(|()| file)
        });
        let file = written.await.unwrap_or_else(|error| Err(error.into())).map_err(|error| {
            Refusal::new(
                Code::Overloaded,
                format!("The body cannot be kept in the state folder ({error}), and none of it was sent."),
                "Ask the user to free disk space or raise `ulimit -n`, then send it again.",
            )
        })?;
        Ok(self.file.insert(file).clone())
    }
}

impl Spool {
    pub(crate) fn size(&self) -> u64 {
        self.0.size.amount()
    }

    /// Where slow work on this body runs.
    pub(super) fn workers(&self) -> Workers {
        self.0.workers.clone()
    }

    /// The body's hash, in hex.
    pub(crate) fn sha256(&self) -> &str {
        &self.0.sha256
    }

    /// Reads the body from its start. Reading may block.
    pub(crate) fn reader(&self) -> Box<dyn BufRead + '_> {
        match &self.0.storage {
            Storage::Memory { bytes, .. } => Box::new(bytes.as_ref()),
            Storage::File(file) => {
                Box::new(BufReader::with_capacity(CHUNK_BYTES, FileReader { file, at: 0 }))
            }
        }
    }

    /// The bytes in order, a chunk at a time.
    pub(crate) fn chunks(self) -> impl Stream<Item = io::Result<Bytes>> + Send {
        stream::try_unfold((self, 0), async |(spool, at): (Self, u64)| {
            let chunk = match &spool.0.storage {
                _ if at >= spool.size() => return Ok(None),
                Storage::Memory { bytes, .. } => bytes.clone(),
                Storage::File(file) => {
                    let left = usize::try_from(spool.size() - at).unwrap_or(usize::MAX);
                    let file = file.clone();
                    let mut chunk = vec![0; left.min(4 * CHUNK_BYTES)];
                    spawn_blocking(move || {
                        file.read_exact_at(&mut chunk, at).map(|()| chunk.into())
                    })
                    .await??
                }
            };
            let next = at + chunk.len() as u64;
            Ok(Some((chunk, (spool, next))))
        })
    }

    pub(crate) fn into_body(self) -> Body {
        match &self.0.storage {
            Storage::Memory { bytes, .. } => whole(bytes.clone()),
            Storage::File(_) => of_length(self.size(), self.chunks()),
        }
    }
}

impl Read for FileReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read_at(buffer, self.at)?;
        self.at += length as u64;
        Ok(length)
    }
}

fn private_file(folder: &Path) -> io::Result<File> {
    let file = tempfile::tempfile_in(folder)?;
    file.set_permissions(Permissions::from_mode(0o600))?;
    Ok(file)
}

fn streaming() -> Refusal {
    Refusal::new(
        Code::Streaming,
        "This gRPC call is a stream, so it cannot be shown to the user before it is sent. Nothing was sent.",
        "Ask the policy's owner for a [[rule]] that allows this method's path, or to make the site writable.",
    )
}

fn broken(error: impl std::fmt::Display) -> Refusal {
    let cause = format!("The request's body broke off, and none of it was sent: {error}.");
    Refusal::malformed(cause, "Send the request again, with a correct length or correct chunks.")
}
