//! One stream's receive buffer and flow-control state.

use std::collections::VecDeque;
use std::io;
use std::task::Waker;

use tokio::io::ReadBuf;
use tokio::sync::OwnedSemaphorePermit;

use super::Violation;
use super::frame::Frame;

/// The initial receive window.
pub(super) const INITIAL_WINDOW: usize = 32 << 10;

/// The largest receive window, which is 80 MiB a second or more at a round trip of 50 ms. A window
/// grows only while its reader keeps up.
pub(super) const MAX_WINDOW: usize = 8 << 20;

#[derive(Default)]
pub(super) struct StreamState {
    /// One buffer, so that a flood of tiny frames costs no more than its bytes.
    pub(super) unread: VecDeque<u8>,
    pub(super) window: usize,
    receive_credit: usize,
    /// Bytes that were read, and not yet returned to the sender as credit.
    unacknowledged: usize,
    pub(super) send_credit: usize,
    /// The number of the last batch that it sent in.
    pub(super) sent_at: u64,
    pub(super) awaits_turn: bool,
    pub(super) ours: Half,
    pub(super) theirs: Half,
    pub(super) reader: Option<Waker>,
    pub(super) writer: Option<Waker>,
    /// The stream's slot in the limit of open streams, if this end opened it.
    _slot: Option<OwnedSemaphorePermit>,
}

#[derive(Default)]
pub(super) struct Half {
    pub(super) ended: bool,
    pub(super) dropped: bool,
}

impl StreamState {
    pub(super) fn new(slot: Option<OwnedSemaphorePermit>) -> Self {
        let window = INITIAL_WINDOW;
        Self { window, receive_credit: window, send_credit: window, _slot: slot, ..Self::default() }
    }

    /// Applies a received frame header.
    pub(super) fn on_frame(&mut self, frame: Frame) -> Result<(), Violation> {
        match frame {
            _ if self.theirs.dropped => return Err("it used a stream that it had dropped"),
            Frame::Open(_) => return Err("it opened a stream twice"),
            Frame::Data(_) if self.theirs.ended => return Err("it sent data after the end"),
            Frame::Data(length) => {
                self.receive_credit = self
                    .receive_credit
                    .checked_sub(length)
                    .ok_or("it sent more than its credit allows")?;
            }
            Frame::Credit(length) if length > MAX_WINDOW - self.send_credit => {
                return Err("it gave more credit than a stream can have");
            }
            Frame::Credit(length) => {
                self.send_credit += length;
                wake(&mut self.writer);
            }
            Frame::Heartbeat => {}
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

    /// Buffers the payload of a frame that `on_frame` has accepted.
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

    /// Moves unread bytes to `buffer`, and returns the credit to send, if any. Growth of the window
    /// is taken from `spare`.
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
            self.unacknowledged += length;
        }
        if self.unacknowledged < self.window / 2 || self.theirs.ended || self.theirs.dropped {
            return Ok(None);
        }
        let mut credit = std::mem::take(&mut self.unacknowledged);
        if self.unread.is_empty() && self.window < MAX_WINDOW && self.window <= *spare {
            *spare -= self.window;
            credit += self.window;
            self.window *= 2;
        }
        self.receive_credit += credit;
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
