//! Writes a log. There is one writer, under a file lock, and the chain survives crashes and rotation.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::chain::{ChainEvent, ChainedLine, Link, PolicyEvent, PolicyInForce, SkippedLines, trim};
use crate::files::{folder_of, identity, rotated_files, rotated_path, rotation_numbers};
use crate::line::{Decision, Header, Line};

const PATH_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// The limits on a log's size.
#[derive(Clone, Copy, Debug)]
pub struct Rotation {
    /// The size at which a new file is started.
    pub file_bytes: u64,
    /// How many rotated files are kept. `None` keeps all.
    pub kept_files: Option<usize>,
    /// How much may be appended before [`Writer::check_quota`] fails.
    pub quota_bytes: u64,
}

/// When to check that the open file is still the one at the log's path. The check costs a system call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathCheck {
    /// Before this line, which must not go to a deleted file.
    Now,
    /// Only if the last check was over a second ago.
    Periodic,
}

/// Appends lines to a log.
#[derive(Debug)]
pub struct Writer {
    path: PathBuf,
    rotation: Rotation,
    /// Whether the path is a regular file. A pipe, a device or a symbolic link is never rotated.
    rotates: bool,
    current: Mutex<CurrentFile>,
    appended_bytes: AtomicU64,
    /// The lines that could not be written since the last `resumed` line.
    lost_lines: AtomicU64,
}

/// A line that has been written, but may not be on disk yet.
#[derive(Debug)]
pub struct Unsynced(Arc<File>);

#[derive(Debug)]
struct CurrentFile {
    file: Arc<File>,
    identity: (u64, u64),
    /// The bytes written since the file was started, or since a rotation last failed.
    size: u64,
    last: Link,
    /// Set after a failed write, when the file may end inside a line.
    has_failed: bool,
    path_checked: Instant,
}

/// What stands at the end of a file.
struct Tail {
    last: Option<Link>,
    /// The lines after `last`.
    skipped: SkippedLines,
    ends_inside_line: bool,
}

impl Rotation {
    /// One file, of any size.
    pub const NEVER: Self = Self { file_bytes: u64::MAX, kept_files: None, quota_bytes: u64::MAX };
}

impl Writer {
    /// Opens or creates the log. Fails with `WouldBlock` if another process is writing it.
    pub fn open(path: &Path, rotation: Rotation) -> io::Result<Self> {
        let mut current = CurrentFile::open(path, Link::origin())?;
        let rotates = path.symlink_metadata()?.is_file();
        if let Some(newest) = rotated_files(path).pop().filter(|_| rotates && current.size == 0) {
            current.last = Tail::read(&File::open(newest)?)?.last.unwrap_or_else(Link::origin);
            current.write_continued()?;
        } else if current.file.metadata()?.is_file() {
            current.recover()?;
        }
        sync_folder(path);
        Ok(Self {
            path: path.into(),
            rotation,
            rotates,
            current: Mutex::new(current),
            appended_bytes: 0.into(),
            lost_lines: 0.into(),
        })
    }

    /// Adds `line` to the chain.
    pub fn append(
        &self,
        line: &Line<&Header, &Decision>,
        check: PathCheck,
    ) -> io::Result<Unsynced> {
        let mut object = Vec::with_capacity(512);
        serde_json::to_writer(&mut object, line)?;
        self.append_object(&object, check)
    }

    /// Adds a line that says which policy is in force from here on.
    pub fn append_policy(&self, event: PolicyEvent, policy: PolicyInForce) -> io::Result<Unsynced> {
        let event = match event {
            PolicyEvent::Start => ChainEvent::Start(policy),
            PolicyEvent::Reload => ChainEvent::Reload(policy),
        };
        self.append_object(&event.to_json()?, PathCheck::Periodic)
    }

    fn append_object(&self, object: &[u8], check: PathCheck) -> io::Result<Unsynced> {
        let written = self.write(&mut self.current(), object, check);
        if written.is_err() {
            self.lost_lines.fetch_add(1, Relaxed);
        }
        written
    }

    /// Fails with `QuotaExceeded` once this writer has appended [`Rotation::quota_bytes`].
    pub fn check_quota(&self) -> io::Result<()> {
        if self.appended_bytes.load(Relaxed) < self.rotation.quota_bytes {
            return Ok(());
        }
        let cause = format!("it has reached its limit of {} bytes", self.rotation.quota_bytes);
        Err(io::Error::new(io::ErrorKind::QuotaExceeded, cause))
    }

    /// After a failure, tries to continue with a `resumed` line that says how many lines are missing.
    pub fn resume(&self) -> io::Result<()> {
        let mut current = self.current();
        if !current.has_failed {
            return Ok(());
        }
        self.reopen_if_replaced(&mut current).inspect_err(|_| current.has_failed = true)?;
        self.record_gap(&mut current)
    }

    /// The link of the last line written.
    pub fn head(&self) -> Link {
        self.current().last.clone()
    }

    /// Whether the latest line could not be written.
    pub fn is_failing(&self) -> bool {
        self.current().has_failed
    }

    fn current(&self) -> MutexGuard<'_, CurrentFile> {
        // `has_failed` already covers a write that was interrupted, so poisoning adds nothing.
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn record_gap(&self, current: &mut CurrentFile) -> io::Result<()> {
        if current.has_failed {
            current.recover()?;
        }
        let lost_lines = self.lost_lines.load(Relaxed);
        if lost_lines > 0 || current.has_failed {
            current.write_event(ChainEvent::Resumed { lost_lines })?;
            self.lost_lines.fetch_sub(lost_lines, Relaxed);
        }
        Ok(())
    }

    fn write(
        &self,
        current: &mut CurrentFile,
        object: &[u8],
        check: PathCheck,
    ) -> io::Result<Unsynced> {
        if check == PathCheck::Now
            || current.has_failed
            || current.path_checked.elapsed() > PATH_CHECK_INTERVAL
        {
            self.reopen_if_replaced(current).inspect_err(|_| current.has_failed = true)?;
        }
        self.record_gap(current)?;
        if self.rotates
            && current.size >= self.rotation.file_bytes
            && let Err(error) = self.rotate(current)
        {
            tracing::warn!(
                "{} keeps growing, because it cannot be rotated: {error}",
                self.path.display()
            );
            current.size = 0;
        }
        let size_before = current.size;
        current.write(object)?;
        self.appended_bytes.fetch_add(current.size - size_before, Relaxed);
        Ok(Unsynced(current.file.clone()))
    }

    /// Opens the path again if the file was deleted, moved or replaced, so that later lines can be found.
    ///
    /// The chain continues from the last line that was written, so whatever was lost shows as a break.
    fn reopen_if_replaced(&self, current: &mut CurrentFile) -> io::Result<()> {
        let is_open = |found| identity(found) == current.identity;
        if self.rotates && !self.path.metadata().is_ok_and(is_open) {
            *current = CurrentFile::continuing(&self.path, current.last.clone())?;
            sync_folder(&self.path);
            tracing::warn!(
                "the audit log {} was removed or replaced while it was written",
                self.path.display()
            );
        }
        current.path_checked = Instant::now();
        Ok(())
    }

    /// The new file is ready and locked before the old one is renamed, so a crash at any step leaves a valid log.
    fn rotate(&self, current: &mut CurrentFile) -> io::Result<()> {
        let mut numbers = rotation_numbers(&self.path);
        let number = numbers.last().map_or(1, |last| last.saturating_add(1));
        let rotated = rotated_path(&self.path, number);
        let draft = self.path.with_added_extension("next");
        let _ = fs::remove_file(&draft);
        let next = CurrentFile::continuing(&draft, current.last.clone())?;
        let swap = || {
            sync(&current.file)?;
            fs::rename(&self.path, &rotated)?;
            fs::rename(&draft, &self.path).inspect_err(|_| drop(fs::rename(&rotated, &self.path)))
        };
        swap().inspect_err(|_| drop(fs::remove_file(&draft)))?;
        *current = next;
        sync_folder(&self.path);
        numbers.push(number);
        let surplus = numbers.len().saturating_sub(self.rotation.kept_files.unwrap_or(usize::MAX));
        for number in numbers.into_iter().take(surplus) {
            let _ = fs::remove_file(rotated_path(&self.path, number));
        }
        Ok(())
    }
}

impl Unsynced {
    /// Blocks until the line is on disk.
    pub fn sync(self) -> io::Result<()> {
        sync(&self.0)
    }
}

impl CurrentFile {
    fn open(path: &Path, last: Link) -> io::Result<Self> {
        // Opening a pipe for reading too would hide that its reader has gone.
        let is_regular = !path.exists() || path.is_file();
        let open =
            || OpenOptions::new().read(is_regular).append(true).create(true).mode(0o600).open(path);
        let file = own_socket_at(path).map_or_else(open, Ok)?;
        // Several runs may share a terminal or a pipe, so those are not locked.
        match if is_regular { file.try_lock() } else { Ok(()) } {
            Ok(()) => Ok(Self {
                size: file.metadata()?.len(),
                identity: identity(file.metadata()?),
                file: file.into(),
                last,
                has_failed: false,
                path_checked: Instant::now(),
            }),
            Err(TryLockError::WouldBlock) => Err(io::ErrorKind::WouldBlock.into()),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Opens the file at `path`, and continues the chain there from `last`.
    fn continuing(path: &Path, last: Link) -> io::Result<Self> {
        let mut next = Self::open(path, last)?;
        if Tail::read(&next.file)?.ends_inside_line {
            (&*next.file).write_all(b"\n")?;
        }
        next.write_continued()?;
        Ok(next)
    }

    fn write_continued(&mut self) -> io::Result<()> {
        self.write_event(ChainEvent::Continued { prev: self.last.hash.clone() })?;
        sync(&self.file)
    }

    /// Finds the last chained line, and writes a `recovered` line for anything after it.
    fn recover(&mut self) -> io::Result<()> {
        let tail = if self.file.metadata()?.is_file() {
            Tail::read(&self.file)?
        } else {
            Tail { last: None, skipped: SkippedLines::default(), ends_inside_line: true }
        };
        if tail.ends_inside_line {
            (&*self.file).write_all(b"\n")?;
        }
        if let Some(last) = tail.last {
            self.last = last;
        }
        let Some(recovered) = tail.skipped.into_event() else { return Ok(()) };
        self.write_event(recovered)?;
        tracing::warn!(
            "the audit log ended in lines outside its chain: `hb-proxy audit verify` has the details"
        );
        Ok(())
    }

    fn write_event(&mut self, event: ChainEvent) -> io::Result<()> {
        self.write(&event.to_json()?)
    }

    fn write(&mut self, object: &[u8]) -> io::Result<()> {
        let (line, link) = self.last.chain_next(object);
        self.has_failed = true;
        (&*self.file).write_all(&line)?;
        self.has_failed = false;
        self.last = link;
        self.size += line.len() as u64;
        Ok(())
    }
}

impl Tail {
    /// Reads more and more of the file's end, until it finds a chained line.
    fn read(file: &File) -> io::Result<Self> {
        let size = file.metadata()?.len();
        let mut length = size.min(16 << 10);
        loop {
            let mut end = vec![0; usize::try_from(length).map_err(io::Error::other)?];
            file.read_exact_at(&mut end, size - length)?;
            // Unless this is the whole file, it may start in the middle of a line.
            let lines = end.split(|byte| *byte == b'\n').skip((length < size).into()).map(trim);
            let mut tail = Self {
                last: None,
                skipped: SkippedLines::default(),
                ends_inside_line: end.last().is_some_and(|last| *last != b'\n'),
            };
            for line in lines.filter(|line| !line.is_empty()) {
                match ChainedLine::parse(line) {
                    Some(chained) => {
                        tail.last = Some(chained.link);
                        tail.skipped = SkippedLines::default();
                    }
                    None => tail.skipped.add(line),
                }
            }
            if tail.last.is_some() || length == size {
                return Ok(tail);
            }
            length = size.min(length * 8);
        }
    }
}

/// This process's stdout or stderr, if `path` leads to it and it is a socket, as journald's is. A socket cannot be opened.
fn own_socket_at(path: &Path) -> Option<File> {
    let wanted = identity(path.metadata().ok().filter(|file| file.file_type().is_socket())?);
    let own =
        [io::stdout().as_fd().try_clone_to_owned(), io::stderr().as_fd().try_clone_to_owned()];
    own.into_iter()
        .flatten()
        .map(File::from)
        .find(|file| file.metadata().is_ok_and(|file| identity(file) == wanted))
}

fn sync(file: &File) -> io::Result<()> {
    match file.sync_data() {
        // A pipe or a terminal has no disk behind it.
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
        result => result,
    }
}

/// Makes the file's directory entry durable. A file system that cannot sync a directory does not need to.
fn sync_folder(file: &Path) {
    let _ = File::open(folder_of(file)).and_then(|folder| folder.sync_all());
}
