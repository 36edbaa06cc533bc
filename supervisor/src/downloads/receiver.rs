//! Reads the guest's stream of downloads, within limits on their size, number, depth and time.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::time::Duration;

use hb_guest::downloads::{Entry, MAX_DEPTH, MAX_ENTRIES};
use hb_guest::message::{self, MAX_REPORT_BYTES};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, timeout};

use super::destination::{Destination, PartFile};
use super::names::FileName;

/// How long the guest may keep the supervisor waiting in total, and what each byte and entry adds.
const BASE_TIME: Duration = Duration::from_secs(5);
const TIME_PER_BYTE: Duration = Duration::from_micros(4);
const TIME_PER_ENTRY: Duration = Duration::from_millis(2);

/// A file of this size is synced before it gets its real name. Syncing many small ones would be slow.
const MIN_SYNCED_BYTES: u64 = 1 << 20;

pub(super) enum TransferError {
    /// The guest left out what was over a limit. Everything else was saved.
    OverLimit,
    /// The guest broke the protocol, stalled or went away.
    Guest(String),
    Disk(io::Error),
}

pub(super) struct Receiver<'a, S> {
    stream: S,
    destination: Destination<'a>,
    bytes_left: u64,
    time_left: TimeBudget,
}

/// The time that may still be spent waiting for the guest.
struct TimeBudget(Duration);

impl<'a, S: AsyncRead + AsyncWrite + Unpin> Receiver<'a, S> {
    pub(super) fn new(stream: S, destination: Destination<'a>, max_bytes: u64) -> Self {
        Self { stream, destination, bytes_left: max_bytes, time_left: TimeBudget(BASE_TIME) }
    }

    pub(super) async fn receive_all(mut self) -> Result<(), TransferError> {
        self.time_left.spend(self.stream.write_u64(self.bytes_left)).await?;
        let mut count = 0;
        let mut result = Ok(());
        loop {
            self.time_left.0 += TIME_PER_ENTRY;
            let entry = message::receive(&mut self.stream, MAX_REPORT_BYTES);
            let entry = self.time_left.spend(entry).await?;
            count += usize::from(!matches!(entry, Entry::Leave | Entry::TooMany));
            match entry {
                _ if count > MAX_ENTRIES => return Err(violation("too many files")),
                Entry::File(name, size) => {
                    let name = check_name(name)?;
                    let part = self.receive_file(&name, size).await?;
                    self.destination.persist(part, &name).map_err(TransferError::Disk)?;
                }
                Entry::Unfinished(name, size) => {
                    let name = check_name(name)?;
                    let part = self.receive_file(&name, size).await?;
                    self.destination.keep_unfinished(part, &name);
                }
                Entry::Enter(_) if self.destination.depth() == MAX_DEPTH => {
                    return Err(violation("too deep a folder"));
                }
                Entry::Enter(name) => {
                    self.destination.enter(&check_name(name)?).map_err(TransferError::Disk)?;
                }
                Entry::Leave if self.destination.depth() == 0 => return result,
                Entry::Leave => self.destination.leave(),
                Entry::Special(name) => {
                    self.destination.warn(&name, "is not a regular file, and was left out");
                }
                Entry::Lost(name) => {
                    self.destination.warn(&name, "is over a limit, and was left out");
                    result = Err(TransferError::OverLimit);
                }
                Entry::TooMany => return Err(TransferError::OverLimit),
            }
        }
    }

    async fn receive_file(
        &mut self,
        name: &FileName,
        size: u64,
    ) -> Result<PartFile, TransferError> {
        self.bytes_left =
            self.bytes_left.checked_sub(size).ok_or_else(|| violation("too many bytes"))?;
        let (part, file) = self.destination.create_part(name).map_err(TransferError::Disk)?;
        match self.copy(file, size).await {
            Ok(()) => Ok(part),
            // Bytes from a guest that misbehaves may not even be the start of the file.
            Err(error @ TransferError::Guest(_)) => {
                self.destination.discard(part, name);
                Err(error)
            }
            Err(error) => Err(error),
        }
    }

    async fn copy(&mut self, mut file: File, size: u64) -> Result<(), TransferError> {
        let mut content = (&mut self.stream).take(size);
        let mut buffer = Vec::with_capacity(size.min(256 << 10) as usize);
        while content.limit() > 0 {
            if self.time_left.spend(content.read_buf(&mut buffer)).await? == 0 {
                return Err(violation("a truncated file"));
            }
            file.write_all(&buffer).map_err(TransferError::Disk)?;
            self.time_left.0 += TIME_PER_BYTE * buffer.len() as u32;
            buffer.clear();
        }
        if size >= MIN_SYNCED_BYTES {
            let synced = tokio::task::spawn_blocking(move || file.sync_data()).await;
            synced.unwrap_or_else(|panic| Err(panic.into())).map_err(TransferError::Disk)?;
        }
        Ok(())
    }
}

impl TimeBudget {
    async fn spend<T>(
        &mut self,
        operation: impl Future<Output = io::Result<T>>,
    ) -> Result<T, TransferError> {
        // Writes to the disk block, so yield to let a signal or the time limit be handled.
        tokio::task::yield_now().await;
        let start = Instant::now();
        let result = timeout(self.0, operation).await;
        self.0 = self.0.saturating_sub(start.elapsed());
        let result = result.map_err(|_| violation("them too slowly"))?;
        result.map_err(|error| TransferError::Guest(error.to_string()))
    }
}

fn check_name(name: OsString) -> Result<FileName, TransferError> {
    FileName::new(name).ok_or_else(|| violation("a path in place of a name"))
}

fn violation(what: &str) -> TransferError {
    TransferError::Guest(format!("the sandbox sent {what}"))
}
