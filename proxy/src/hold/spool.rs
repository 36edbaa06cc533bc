//! Where held bodies wait: small ones in memory, and large ones in a file that has no name.

use std::fs::{File, Permissions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use futures_util::{Stream, stream};
use hb_policy::Limits;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use rustix::process::{Resource, getrlimit};
use tokio::task::spawn_blocking;

use super::registry::overloaded;
use crate::body::{Body, of_length, whole};
use crate::digest::Hasher;
use crate::refusal::{Code, Refusal};

/// A body over this size goes to a file, which is written and read in pieces of this size.
const PIECE: usize = 64 << 10;

/// Once this much is in memory, small bodies go to files too.
const MEMORY_BYTES: u64 = 64 << 20;

/// What keeping any body in memory costs, besides its bytes.
const OVERHEAD_BYTES: u64 = 256;

/// The room for all held bodies of one proxy.
#[derive(Debug)]
pub(crate) struct Store {
    folder: PathBuf,
    total: Arc<AtomicU64>,
    in_memory: Arc<AtomicU64>,
    files: Arc<AtomicU64>,
}

/// A body that is being taken in.
pub(crate) struct Intake<'a> {
    store: &'a Store,
    limits: &'a Limits,
    unwritten: Vec<u8>,
    file: Option<Arc<File>>,
    hasher: Hasher,
    room: Share,
    descriptor: Share,
}

/// A whole body, which can no longer change.
#[derive(Clone)]
pub(crate) struct Spool(Arc<Content>);

struct Content {
    place: Place,
    sha256: String,
    room: Share,
    _descriptor: Share,
}

enum Place {
    Memory { bytes: Bytes, _room: Share },
    File(Arc<File>),
}

/// A part of a sum, given back on drop.
struct Share {
    sum: Arc<AtomicU64>,
    own: u64,
}

struct FileReader<'a> {
    file: &'a File,
    at: u64,
}

impl Store {
    pub(crate) fn new(folder: &Path) -> Self {
        Self {
            folder: folder.into(),
            total: Arc::default(),
            in_memory: Arc::default(),
            files: Arc::default(),
        }
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.total.load(Relaxed)
    }

    pub(crate) fn intake<'a>(&'a self, limits: &'a Limits) -> Intake<'a> {
        let (hasher, room) = (Hasher::default(), Share::of(&self.total));
        Intake {
            store: self,
            limits,
            unwritten: Vec::new(),
            file: None,
            hasher,
            room,
            descriptor: Share::of(&self.files),
        }
    }

    /// Takes in all of a request's body.
    pub(crate) async fn take_in(&self, mut body: Body, limits: &Limits) -> Result<Spool, Refusal> {
        let mut intake = self.intake(limits);
        intake.expect(body.size_hint().lower())?;
        while let Some(frame) =
            tokio::time::timeout(limits.idle_time, body.frame()).await.map_err(broken)?
        {
            // Trailers are not shown to the person, so they are not sent.
            if let Ok(data) = frame.map_err(broken)?.into_data() {
                intake.add(&data).await?;
            }
        }
        intake.finish().await
    }
}

impl Intake<'_> {
    /// Refuses at once if `more` bytes would be too many.
    pub(crate) fn expect(&self, more: u64) -> Result<(), Refusal> {
        let limit = self.limits.hold_body_bytes;
        if self.room.own.saturating_add(more) <= limit {
            return Ok(());
        }
        Err(Refusal::new(
            Code::BodyTooLarge,
            format!(
                "The body is over the {limit} bytes that can be held, and none of it was sent."
            ),
            "Send less, or ask the policy's owner to raise hold_body_bytes under [limits].",
        ))
    }

    pub(crate) async fn add(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        self.expect(bytes.len() as u64)?;
        let total = self.limits.hold_total_bytes;
        if self.room.grow(bytes.len() as u64) > total {
            return Err(overloaded(&format!(
                "Held bodies fill the {total} bytes of hold_total_bytes"
            )));
        }
        self.hasher.add(bytes);
        self.unwritten.extend_from_slice(bytes);
        if self.unwritten.len() > PIECE {
            self.write_out().await?;
        }
        Ok(())
    }

    pub(crate) async fn finish(mut self) -> Result<Spool, Refusal> {
        let mut memory = Share::of(&self.store.in_memory);
        let fits = memory.grow(self.room.own + OVERHEAD_BYTES) <= MEMORY_BYTES;
        let place = if self.file.is_none() && fits {
            Place::Memory { bytes: self.unwritten.into_boxed_slice().into(), _room: memory }
        } else {
            drop(memory);
            Place::File(self.write_out().await?)
        };
        Ok(Spool(Arc::new(Content {
            place,
            sha256: self.hasher.hex(),
            room: self.room,
            _descriptor: self.descriptor,
        })))
    }

    async fn write_out(&mut self) -> Result<Arc<File>, Refusal> {
        // The rest are for connections, so that other clients are still served.
        let most = getrlimit(Resource::Nofile).current.map_or(u64::MAX, |all| all / 4);
        if self.file.is_none() && self.descriptor.grow(1) > most {
            return Err(overloaded("Held bodies have a quarter of the proxy's file descriptors"));
        }
        let (bytes, file) = (std::mem::take(&mut self.unwritten), self.file.clone());
        let folder = self.store.folder.clone();
        let written = spawn_blocking(move || {
            let file = file.map_or_else(|| private_file(&folder).map(Arc::new), Ok)?;
            (&*file).write_all(&bytes).map(|()| file)
        });
        let file = written.await.unwrap_or_else(|error| Err(error.into())).map_err(|error| {
            Refusal::new(
                Code::Overloaded,
                format!("The body cannot be kept in the state folder ({error}), and none of it was sent."),
                "Ask the person to free disk space or raise `ulimit -n`, then send it again.",
            )
        })?;
        Ok(self.file.insert(file).clone())
    }
}

impl Spool {
    pub(crate) fn size(&self) -> u64 {
        self.0.room.own
    }

    /// In hex.
    pub(crate) fn sha256(&self) -> &str {
        &self.0.sha256
    }

    /// Reads it from the start. This may block.
    pub(crate) fn reader(&self) -> Box<dyn BufRead + '_> {
        match &self.0.place {
            Place::Memory { bytes, .. } => Box::new(bytes.as_ref()),
            Place::File(file) => {
                Box::new(BufReader::with_capacity(PIECE, FileReader { file, at: 0 }))
            }
        }
    }

    /// The bytes in order, a piece at a time.
    pub(crate) fn pieces(self) -> impl Stream<Item = io::Result<Bytes>> + Send {
        stream::try_unfold((self, 0), async |(spool, at): (Self, u64)| {
            let piece = match &spool.0.place {
                _ if at >= spool.size() => return Ok(None),
                Place::Memory { bytes, .. } => bytes.clone(),
                Place::File(file) => {
                    let left = usize::try_from(spool.size() - at).unwrap_or(usize::MAX);
                    let (file, mut piece) = (file.clone(), vec![0; left.min(4 * PIECE)]);
                    spawn_blocking(move || {
                        file.read_exact_at(&mut piece, at).map(|()| piece.into())
                    })
                    .await??
                }
            };
            let next = at + piece.len() as u64;
            Ok(Some((piece, (spool, next))))
        })
    }

    pub(crate) fn into_body(self) -> Body {
        match &self.0.place {
            Place::Memory { bytes, .. } => whole(bytes.clone()),
            Place::File(_) => of_length(self.size(), self.pieces()),
        }
    }
}

impl Share {
    fn of(sum: &Arc<AtomicU64>) -> Self {
        Self { sum: sum.clone(), own: 0 }
    }

    /// Gives the new sum.
    fn grow(&mut self, bytes: u64) -> u64 {
        self.own += bytes;
        self.sum.fetch_add(bytes, Relaxed) + bytes
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.sum.fetch_sub(self.own, Relaxed);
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

fn broken(fault: impl std::fmt::Display) -> Refusal {
    let cause = format!("The request's body broke off, and none of it was sent: {fault}.");
    Refusal::malformed(cause, "Send the request again, with a correct length or correct chunks.")
}
