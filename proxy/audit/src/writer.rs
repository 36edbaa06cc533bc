//! Writes a log. There is one writer, under a file lock, and the chain survives crashes and rotation.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, io};

use crate::batch::{Batch, PathCheck, Queued, Shortfall, Unsynced};
use crate::chain::{ChainEvent, Link, PolicyEvent, PolicyInForce};
use crate::files::{rotated_files, rotated_path, rotation_numbers};
use crate::line::{Decision, Header, Line};
use crate::open_file::{OpenFile, sync, sync_folder};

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

/// Appends lines to a log.
#[derive(Debug)]
pub struct Writer {
    path: PathBuf,
    rotation: Rotation,
    /// Whether the path is a regular file. A pipe, a device or a symbolic link is never rotated.
    rotates: bool,
    /// The queued lines. Whoever writes them holds this lock, and then takes that of `current`.
    batch: Mutex<Batch>,
    current: Mutex<OpenFile>,
    appended_bytes: AtomicU64,
    /// The lines that could not be written since the last `resumed` line.
    lost_lines: AtomicU64,
}

impl Rotation {
    /// One file, of any size.
    pub const NEVER: Self = Self { file_bytes: u64::MAX, kept_files: None, quota_bytes: u64::MAX };
}

impl Writer {
    /// Opens or creates the log. Fails with `WouldBlock` if another process is writing it.
    pub fn open(path: &Path, rotation: Rotation) -> io::Result<Self> {
        let mut current = OpenFile::open(path, Link::origin())?;
        let rotates = path.symlink_metadata()?.is_file();
        if let Some(newest) = rotated_files(path).pop().filter(|_| rotates && current.size == 0) {
            current.continue_from(&newest)?;
        } else if current.file.metadata()?.is_file() {
            current.recover()?;
        }
        sync_folder(path);
        Ok(Self {
            path: path.into(),
            rotation,
            rotates,
            batch: Mutex::default(),
            current: Mutex::new(current),
            appended_bytes: 0.into(),
            lost_lines: 0.into(),
        })
    }

    /// Gives `line` its place in the log. If the lines before it fill a batch, this writes them.
    pub fn queue(&self, line: &Line<&Header, &Decision>, check: PathCheck) -> io::Result<Queued> {
        let mut object = Vec::with_capacity(512);
        serde_json::to_writer(&mut object, line)?;
        Ok(self.queue_object(object, check))
    }

    /// Writes `line` with all others that are queued, unless one of those has taken it along already.
    pub fn write(&self, line: Queued) -> io::Result<Unsynced> {
        let mut batch = self.batch();
        if line.result().is_none() {
            self.write_batch(&mut batch);
        }
        line.result().unwrap_or_else(|| Err(io::Error::other("its writer was interrupted")))
    }

    /// Adds a line that says which policy is in force from here on.
    pub fn append_policy(&self, event: PolicyEvent, policy: PolicyInForce) -> io::Result<Unsynced> {
        let event = match event {
            PolicyEvent::Start => ChainEvent::Start(policy),
            PolicyEvent::Reload => ChainEvent::Reload(policy),
        };
        self.write(self.queue_object(event.to_json()?, PathCheck::Periodic))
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

    fn batch(&self) -> MutexGuard<'_, Batch> {
        self.batch.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn current(&self) -> MutexGuard<'_, OpenFile> {
        // `has_failed` already covers a write that was interrupted, so poisoning adds nothing.
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn record_gap(&self, current: &mut OpenFile) -> io::Result<()> {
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

    fn queue_object(&self, object: Vec<u8>, check: PathCheck) -> Queued {
        let mut batch = self.batch();
        if !batch.objects.is_empty() && !batch.has_room_for(&object) {
            self.write_batch(&mut batch);
        }
        batch.push(object, check)
    }

    /// Leaves an empty batch in its place.
    fn write_batch(&self, batch: &mut Batch) {
        let batch = std::mem::take(batch);
        let current = &mut *self.current();
        let written = self.prepare(current, batch.check).map_err(Shortfall::from).and_then(|()| {
            let size_before = current.size;
            let written = current.write(&batch.objects);
            self.appended_bytes.fetch_add(current.size - size_before, Relaxed);
            written
        });
        if let Err(Shortfall { whole_lines, .. }) = &written {
            self.lost_lines.fetch_add((batch.objects.len() - whole_lines) as u64, Relaxed);
        }
        batch.finish(current.file.clone(), written);
    }

    /// Makes `current` the file for the next lines, and accounts for any that are missing before them.
    fn prepare(&self, current: &mut OpenFile, check: PathCheck) -> io::Result<()> {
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
        Ok(())
    }

    /// Opens the path again if the file was deleted, moved or replaced, so that later lines can be found.
    ///
    /// The chain continues from the last line that was written, so whatever was lost shows as a break.
    fn reopen_if_replaced(&self, current: &mut OpenFile) -> io::Result<()> {
        if self.rotates && !current.is_at(&self.path) {
            *current = OpenFile::continuing(&self.path, current.last.clone())?;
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
    fn rotate(&self, current: &mut OpenFile) -> io::Result<()> {
        let mut numbers = rotation_numbers(&self.path);
        let number = numbers.last().map_or(1, |last| last.saturating_add(1));
        let rotated = rotated_path(&self.path, number);
        let draft = self.path.with_added_extension("next");
        let _ = fs::remove_file(&draft);
        let next = OpenFile::continuing(&draft, current.last.clone())?;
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
