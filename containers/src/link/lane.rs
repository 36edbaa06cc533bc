//! One stream's account: what has come and is unread, and how much more may pass each way.

use std::collections::VecDeque;
use std::io;
use std::task::Waker;

use tokio::io::ReadBuf;
use tokio::sync::OwnedSemaphorePermit;

use super::Breach;
use super::frame::Frame;

/// What a new stream may carry before it is read.
pub(super) const FIRST_WINDOW: usize = 32 << 10;

/// What that may grow to, for a reader that keeps up.
const MAX_WINDOW: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Lane {
    /// One buffer, so that a flood of tiny frames costs no more than its bytes.
    pub(super) unread: VecDeque<u8>,
    pub(super) window: usize,
    may_come: usize,
    /// What has been read, and not yet given back as credit.
    owed: usize,
    pub(super) may_send: usize,
    /// When it last had its turn to send.
    pub(super) sent_at: u64,
    pub(super) awaits_turn: bool,
    pub(super) ours: Half,
    pub(super) theirs: Half,
    pub(super) reader: Option<Waker>,
    pub(super) writer: Option<Waker>,
    /// Held if this end opened it.
    _slot: Option<OwnedSemaphorePermit>,
}

#[derive(Default)]
pub(super) struct Half {
    pub(super) ended: bool,
    pub(super) dropped: bool,
}

impl Lane {
    pub(super) fn new(slot: Option<OwnedSemaphorePermit>) -> Self {
        let window = FIRST_WINDOW;
        Self { window, may_come: window, may_send: window, _slot: slot, ..Self::default() }
    }

    /// Takes in a frame's head.
    pub(super) fn hear(&mut self, frame: Frame) -> Result<(), Breach> {
        match frame {
            _ if self.theirs.dropped => return Err("it used a stream that it had dropped"),
            Frame::Open(_) => return Err("it opened a stream twice"),
            Frame::Data(_) if self.theirs.ended => return Err("it sent data after the end"),
            Frame::Data(length) => {
                self.may_come = self
                    .may_come
                    .checked_sub(length)
                    .ok_or("it sent more than there was room for")?;
            }
            Frame::Credit(length) if length > MAX_WINDOW - self.may_send => {
                return Err("it gave more credit than a stream can have");
            }
            Frame::Credit(length) => {
                self.may_send += length;
                wake(&mut self.writer);
            }
            Frame::End => {
                self.theirs.ended = true;
                wake(&mut self.reader);
            }
            Frame::Drop => {
                self.theirs.dropped = true;
                self.wake_both();
            }
        }
        Ok(())
    }

    /// Takes in data that `hear` has made room for.
    pub(super) fn store(&mut self, data: &[u8]) {
        if self.ours.dropped {
            return;
        }
        let needed = self.unread.len() + data.len();
        if needed > self.unread.capacity() {
            // A window is a power of two, so the buffer never outgrows it.
            self.unread.reserve_exact(needed.next_power_of_two() - self.unread.len());
        }
        self.unread.extend(data);
        wake(&mut self.reader);
    }

    /// Moves unread bytes to `buffer`, and gives the credit to send. A window grows out of `spare`.
    pub(super) fn take(
        &mut self,
        buffer: &mut ReadBuf<'_>,
        spare: &mut usize,
    ) -> io::Result<Option<usize>> {
        use io::BufRead;
        while buffer.remaining() > 0 && !self.unread.is_empty() {
            let front = self.unread.fill_buf()?;
            let length = front.len().min(buffer.remaining());
            buffer.put_slice(front.get(..length).unwrap_or_default());
            self.unread.consume(length);
            self.owed += length;
        }
        if self.owed < self.window / 2 || self.theirs.ended || self.theirs.dropped {
            return Ok(None);
        }
        let mut credit = std::mem::take(&mut self.owed);
        if self.unread.is_empty() && self.window < MAX_WINDOW && self.window <= *spare {
            *spare -= self.window;
            credit += self.window;
            self.window *= 2;
        }
        self.may_come += credit;
        Ok(Some(credit))
    }

    pub(super) fn wake_both(&mut self) {
        wake(&mut self.reader);
        wake(&mut self.writer);
    }
}

pub(super) fn wake(waker: &mut Option<Waker>) {
    if let Some(waker) = waker.take() {
        waker.wake();
    }
}
