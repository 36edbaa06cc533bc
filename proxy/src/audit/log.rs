//! Writes a log: one writer under a lock, in a chain that lasts through crashes and rotation.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::Serialize;

use super::chain::{Joint, Link, Sealed, Skipped, bare};
use super::files::{folder_of, numbered, rotated};
use crate::lock;

/// How often a line that is not a write's makes sure that the file is still in its place.
const GLANCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Rotation {
    /// The size at which a new file is begun.
    pub(crate) bytes: u64,
    /// How many rotated files stay. With none, all do.
    pub(crate) keep: Option<usize>,
    /// The bytes after which this writer takes no further request.
    pub(crate) most: u64,
}

#[derive(Debug)]
pub(super) struct Log {
    path: PathBuf,
    rotation: Rotation,
    /// Whether the path itself is a plain file. A pipe, a device or a link is never rotated.
    rotates: bool,
    current: Mutex<Current>,
    /// The bytes of all entries since it was opened.
    written: AtomicU64,
    /// The lines that could not be written since that was last noted.
    lost: AtomicU64,
}

#[derive(Debug)]
struct Current {
    file: Arc<File>,
    /// The bytes written since the file was begun, or since a rotation last failed.
    size: u64,
    last: Link,
    /// Set after a failed write, when the file may end inside a line.
    failed: bool,
    last_seen_in_place: Instant,
}

impl Log {
    /// Fails with `WouldBlock` if another process writes the log.
    pub(super) fn open(path: &Path, rotation: Rotation) -> io::Result<Self> {
        let mut current = Current::open(path, Link::origin())?;
        let rotates = path.symlink_metadata()?.is_file();
        if let Some((_, newest)) = rotated(path).pop().filter(|_| rotates && current.size == 0) {
            current.last = tail(&File::open(newest)?)?.0.unwrap_or_else(Link::origin);
            current.begin()?;
        } else if current.file.metadata()?.is_file() {
            current.recover()?;
        }
        sync_folder(path);
        Ok(Self {
            path: path.into(),
            rotation,
            rotates,
            current: Mutex::new(current),
            written: 0.into(),
            lost: 0.into(),
        })
    }

    /// Adds `entry`, and gives the file that it went to.
    pub(super) fn append(&self, entry: &impl Serialize, is_write: bool) -> io::Result<Arc<File>> {
        let mut object = Vec::with_capacity(512);
        serde_json::to_writer(&mut object, entry)?;
        let written = self.write(&mut lock(&self.current), &object, is_write);
        if written.is_err() {
            self.lost.fetch_add(1, Relaxed);
        }
        written
    }

    /// Fails once the log has had as much as it may.
    pub(super) fn require_room(&self) -> io::Result<()> {
        if self.written.load(Relaxed) < self.rotation.most {
            return Ok(());
        }
        let cause = format!("it has reached its limit of {} bytes", self.rotation.most);
        Err(io::Error::new(io::ErrorKind::QuotaExceeded, cause))
    }

    /// Goes on after a failure, with a line that says how many are missing.
    pub(super) fn resume(&self) -> io::Result<()> {
        let mut current = lock(&self.current);
        if !current.failed {
            return Ok(());
        }
        self.stay_in_place(&mut current).inspect_err(|_| current.failed = true)?;
        self.note_gap(&mut current)
    }

    fn note_gap(&self, current: &mut Current) -> io::Result<()> {
        if current.failed {
            current.recover()?;
        }
        let lost_lines = self.lost.load(Relaxed);
        if lost_lines > 0 || current.failed {
            current.join(Joint::Resumed { lost_lines })?;
            self.lost.fetch_sub(lost_lines, Relaxed);
        }
        Ok(())
    }

    fn write(&self, current: &mut Current, object: &[u8], is_write: bool) -> io::Result<Arc<File>> {
        if is_write || current.failed || current.last_seen_in_place.elapsed() > GLANCE {
            self.stay_in_place(current).inspect_err(|_| current.failed = true)?;
        }
        self.note_gap(current)?;
        if self.rotates
            && current.size >= self.rotation.bytes
            && let Err(error) = self.rotate(current)
        {
            tracing::warn!(
                "{} goes on growing, since it cannot be rotated: {error}",
                self.path.display()
            );
            current.size = 0;
        }
        let before = current.size;
        current.write(object)?;
        self.written.fetch_add(current.size - before, Relaxed);
        Ok(current.file.clone())
    }

    /// The last line written.
    pub(super) fn head(&self) -> Link {
        lock(&self.current).last.clone()
    }

    pub(super) fn is_failing(&self) -> bool {
        lock(&self.current).failed
    }

    /// Goes on at the path if the file was deleted, moved or replaced, so that no line is written in vain.
    ///
    /// The chain goes on from the last line that was written, so whatever was lost shows as a break.
    fn stay_in_place(&self, current: &mut Current) -> io::Result<()> {
        let ours = current.file.metadata()?;
        let is_ours = |found: fs::Metadata| (found.dev(), found.ino()) == (ours.dev(), ours.ino());
        if self.rotates && !self.path.metadata().is_ok_and(is_ours) {
            *current = Current::continuing(&self.path, current.last.clone())?;
            sync_folder(&self.path);
            tracing::warn!(
                "the audit log {} was removed or replaced while it was written",
                self.path.display()
            );
        }
        current.last_seen_in_place = Instant::now();
        Ok(())
    }

    /// The new file is ready and locked before the old one moves, so no step leaves the log broken.
    fn rotate(&self, current: &mut Current) -> io::Result<()> {
        let older = rotated(&self.path);
        let aside =
            numbered(&self.path, older.last().map_or(1, |(last, _)| last.saturating_add(1)));
        let draft = self.path.with_added_extension("next");
        let _ = fs::remove_file(&draft);
        let next = Current::continuing(&draft, current.last.clone())?;
        let moved =
            sync(&current.file).and_then(|()| fs::rename(&self.path, &aside)).and_then(|()| {
                fs::rename(&draft, &self.path).inspect_err(|_| drop(fs::rename(&aside, &self.path)))
            });
        moved.inspect_err(|_| drop(fs::remove_file(&draft)))?;
        *current = next;
        sync_folder(&self.path);
        let surplus = (older.len() + 1).saturating_sub(self.rotation.keep.unwrap_or(usize::MAX));
        for file in older.into_iter().map(|(_, file)| file).chain([aside]).take(surplus) {
            let _ = fs::remove_file(file);
        }
        Ok(())
    }
}

impl Current {
    fn open(path: &Path, last: Link) -> io::Result<Self> {
        // Holding a pipe open for reading too would hide that its reader has gone.
        let plain = !path.exists() || path.is_file();
        let file =
            OpenOptions::new().read(plain).append(true).create(true).mode(0o600).open(path)?;
        // A terminal or a pipe may well take the lines of several runs.
        match if plain { file.try_lock() } else { Ok(()) } {
            Ok(()) => Ok(Self {
                size: file.metadata()?.len(),
                file: file.into(),
                last,
                failed: false,
                last_seen_in_place: Instant::now(),
            }),
            Err(TryLockError::WouldBlock) => Err(io::ErrorKind::WouldBlock.into()),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// The file at `path`, whose chain goes on from `last`.
    fn continuing(path: &Path, last: Link) -> io::Result<Self> {
        let mut next = Self::open(path, last)?;
        if tail(&next.file)?.2 {
            (&*next.file).write_all(b"\n")?;
        }
        next.begin()?;
        Ok(next)
    }

    fn begin(&mut self) -> io::Result<()> {
        self.join(Joint::Continued { prev: self.last.hash.clone() })?;
        sync(&self.file)
    }

    /// Finds the last link, and accounts for whatever stands after it.
    fn recover(&mut self) -> io::Result<()> {
        let (found, skipped, ends_inside_line) = match self.file.metadata()?.is_file() {
            true => tail(&self.file)?,
            false => (None, Skipped::default(), true),
        };
        if ends_inside_line {
            (&*self.file).write_all(b"\n")?;
        }
        if let Some(found) = found {
            self.last = found;
        }
        let Some(joint) = skipped.joint() else { return Ok(()) };
        self.join(joint)?;
        tracing::warn!(
            "the audit log ended in something outside its chain: `hb-proxy audit verify` says what"
        );
        Ok(())
    }

    fn join(&mut self, joint: Joint) -> io::Result<()> {
        #[derive(Serialize)]
        struct Line {
            time: Timestamp,
            #[serde(flatten)]
            joint: Joint,
        }
        self.write(&serde_json::to_vec(&Line { time: Timestamp::now(), joint })?)
    }

    fn write(&mut self, object: &[u8]) -> io::Result<()> {
        let (line, link) = self.last.seal_next(object);
        self.failed = true;
        (&*self.file).write_all(&line)?;
        (self.last, self.failed) = (link, false);
        self.size += line.len() as u64;
        Ok(())
    }
}

/// The last link in `file`, the lines after it, and whether the file ends inside a line.
fn tail(file: &File) -> io::Result<(Option<Link>, Skipped, bool)> {
    let size = file.metadata()?.len();
    let mut length = size.min(16 << 10);
    loop {
        let mut end = vec![0; usize::try_from(length).map_err(io::Error::other)?];
        file.read_exact_at(&mut end, size - length)?;
        // The first line may have been entered halfway.
        let lines = end.split(|byte| *byte == b'\n').skip((length < size).into()).map(bare);
        let (mut found, mut skipped) = (None, Skipped::default());
        for line in lines.filter(|line| !line.is_empty()) {
            match Sealed::parse(line) {
                Some(sealed) => (found, skipped) = (Some(sealed.link), Skipped::default()),
                None => skipped.add(line),
            }
        }
        if found.is_some() || length == size {
            return Ok((found, skipped, end.last().is_some_and(|last| *last != b'\n')));
        }
        length = size.min(length * 8);
    }
}

/// Waits until all lines are on disk.
pub(super) fn sync(file: &File) -> io::Result<()> {
    match file.sync_data() {
        // A pipe or a terminal has no disk behind it.
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
        result => result,
    }
}

/// Makes a file's name last. Not every file system can, and those need not.
fn sync_folder(file: &Path) {
    let _ = File::open(folder_of(file)).and_then(|folder| folder.sync_all());
}
