//! The state machine for all streams of a link. It does no I/O: it consumes bytes from the pipe,
//! and produces bytes for it.

use std::collections::HashMap;
use std::io::{self, ErrorKind, IoSlice};
use std::task::{Context, Poll, Waker};

use tokio::io::ReadBuf;
use tokio::sync::OwnedSemaphorePermit;

use super::frame::{Frame, HEADER_BYTES, MAX_DATA, Purpose};
use super::stream_state::{INITIAL_WINDOW, StreamState, wake};
use super::{MAX_STREAMS, Side, Violation};

/// The total by which all receive windows may grow.
const SPARE_WINDOW: usize = 32 << 20;

/// Data waits while this much is queued for the pipe.
const BATCH: usize = 256 << 10;

/// Control frames are queued without waiting. This many bytes accumulate only if the other end
/// writes without reading.
const MAX_QUEUED: usize = 2 << 20;

pub(super) struct Multiplexer {
    side: Side,
    streams: HashMap<u32, StreamState>,
    opened_by_them: usize,
    next_id: u32,
    spare: usize,
    header: Vec<u8>,
    /// The stream whose payload is being received, and how many bytes of it remain.
    incoming: (u32, usize),
    queued: Vec<u8>,
    batches: u64,
    awaiting_turn: Vec<u32>,
    sender: Option<Waker>,
    has_ended: bool,
    /// How many heartbeats were sent since anything last arrived.
    unanswered: u32,
    pub(super) violation: Option<Violation>,
}

impl Multiplexer {
    pub(super) fn new(side: Side) -> Self {
        Self {
            side,
            streams: HashMap::new(),
            opened_by_them: 0,
            next_id: side as u32,
            spare: SPARE_WINDOW,
            header: Vec::new(),
            incoming: (0, 0),
            queued: Vec::new(),
            batches: 0,
            awaiting_turn: Vec::new(),
            sender: None,
            has_ended: false,
            unanswered: 0,
            violation: None,
        }
    }

    /// Consumes bytes from the pipe, and returns the streams that they open.
    pub(super) fn receive(&mut self, mut bytes: &[u8]) -> Result<Vec<(u32, Purpose)>, Violation> {
        let mut opened = Vec::new();
        while !bytes.is_empty() {
            let (id, length) = self.incoming;
            self.unanswered = 0;
            let wanted = if length > 0 { length } else { HEADER_BYTES - self.header.len() };
            let part;
            (part, bytes) = bytes.split_at(wanted.min(bytes.len()));
            if length > 0 {
                self.incoming.1 -= part.len();
                self.streams.entry(id).and_modify(|stream| stream.store(part));
                continue;
            }
            self.header.extend(part);
            if let Ok(header) = self.header.as_slice().try_into() {
                self.header.clear();
                let (id, frame) =
                    Frame::read(header).ok_or("it sent a frame that cannot be read")?;
                opened.extend(self.on_frame(id, frame)?.map(|purpose| (id, purpose)));
            }
        }
        if self.queued.len() > MAX_QUEUED {
            Err("it writes, but does not read")
        } else {
            Ok(opened)
        }
    }

    fn on_frame(&mut self, id: u32, frame: Frame) -> Result<Option<Purpose>, Violation> {
        match (self.streams.get_mut(&id), frame) {
            (_, Frame::Heartbeat) => {}
            (Some(stream), _) => stream.on_frame(frame)?,
            (None, Frame::Open(purpose)) => {
                if self.is_ours(id) || purpose.opener() == self.side {
                    return Err("it opened a stream that only the other end may open");
                } else if self.opened_by_them == MAX_STREAMS {
                    return Err("it opened too many streams");
                }
                self.opened_by_them += 1;
                self.streams.insert(id, StreamState::new(None));
                return Ok(Some(purpose));
            }
            (None, _) => return Err("it used a stream that is not open"),
        }
        match frame {
            Frame::Data(length) => self.incoming = (id, length),
            Frame::Drop => self.forget_if_done(id),
            _ => {}
        }
        Ok(None)
    }

    /// Swaps the empty `batch` for what is queued for the pipe.
    pub(super) fn poll_batch(&mut self, cx: &mut Context<'_>, batch: &mut Vec<u8>) -> Poll<()> {
        if self.queued.is_empty() {
            self.sender = Some(cx.waker().clone());
            return Poll::Pending;
        }
        std::mem::swap(&mut self.queued, batch);
        self.batches += 1;
        // Whoever has waited longest goes first, so that no busy stream starves another.
        self.awaiting_turn.sort_by_key(|id| self.streams.get(id).map(|stream| stream.sent_at));
        for id in self.awaiting_turn.drain(..) {
            if let Some(stream) = self.streams.get_mut(&id) {
                stream.awaits_turn = false;
                wake(&mut stream.writer);
            }
        }
        Poll::Ready(())
    }

    pub(super) fn open(&mut self, purpose: Purpose, slot: OwnedSemaphorePermit) -> u32 {
        while self.streams.contains_key(&self.next_id) {
            self.next_id = self.next_id.wrapping_add(2);
        }
        let id = self.next_id;
        self.next_id = id.wrapping_add(2);
        self.streams.insert(id, StreamState::new(Some(slot)));
        self.queue(id, Frame::Open(purpose));
        id
    }

    pub(super) fn poll_read(
        &mut self,
        id: u32,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let stream = self.streams.get_mut(&id).ok_or(ErrorKind::NotConnected)?;
        if stream.unread.is_empty() && !stream.theirs.ended {
            if stream.theirs.dropped || self.has_ended {
                return Poll::Ready(Err(ErrorKind::ConnectionReset.into()));
            }
            stream.reader = Some(cx.waker().clone());
            return Poll::Pending;
        }
        if let Some(credit) = stream.take(buffer, &mut self.spare)? {
            self.queue(id, Frame::Credit(credit));
        }
        Poll::Ready(Ok(()))
    }

    pub(super) fn poll_write(
        &mut self,
        id: u32,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let stream = self.streams.get_mut(&id).ok_or(ErrorKind::NotConnected)?;
        if stream.ours.ended || stream.theirs.dropped || self.has_ended {
            return Poll::Ready(Err(ErrorKind::BrokenPipe.into()));
        }
        let is_batch_full = self.queued.len() >= BATCH;
        if is_batch_full && !std::mem::replace(&mut stream.awaits_turn, true) {
            self.awaiting_turn.push(id);
        }
        if is_batch_full || stream.send_credit == 0 {
            stream.writer = Some(cx.waker().clone());
            return Poll::Pending;
        }
        let length = parts.iter().map(|part| part.len()).sum::<usize>();
        let length = length.min(stream.send_credit).min(MAX_DATA);
        stream.send_credit -= length;
        stream.sent_at = self.batches;
        if length > 0 {
            self.queue(id, Frame::Data(length));
            let end = self.queued.len() + length;
            for part in parts {
                self.queued.extend(part.get(..end - self.queued.len()).unwrap_or(part));
            }
        }
        Poll::Ready(Ok(length))
    }

    pub(super) fn shut_down(&mut self, id: u32) {
        if self
            .streams
            .get_mut(&id)
            .is_some_and(|stream| !std::mem::replace(&mut stream.ours.ended, true))
        {
            self.queue(id, Frame::End);
        }
    }

    pub(super) fn drop_stream(&mut self, id: u32) {
        if let Some(stream) = self.streams.get_mut(&id) {
            stream.ours.dropped = true;
            stream.unread = Default::default();
            self.spare += stream.window - INITIAL_WINDOW;
            self.queue(id, Frame::Drop);
            self.forget_if_done(id);
        }
    }

    /// Queues a heartbeat, and returns how many have gone out since anything last arrived.
    pub(super) fn beat(&mut self) -> u32 {
        self.queue(0, Frame::Heartbeat);
        self.unanswered += 1;
        self.unanswered
    }

    /// Marks the pipe as closed. Data that was already received can still be read.
    pub(super) fn end(&mut self) {
        self.has_ended = true;
        self.streams.values_mut().for_each(StreamState::wake_both);
    }

    /// A stream counts until both ends have dropped it, so neither can exceed the other's count.
    fn forget_if_done(&mut self, id: u32) {
        if self.streams.get(&id).is_some_and(|stream| stream.ours.dropped && stream.theirs.dropped)
        {
            self.streams.remove(&id);
            self.opened_by_them -= usize::from(!self.is_ours(id));
        }
    }

    fn is_ours(&self, id: u32) -> bool {
        id % 2 == self.side as u32
    }

    fn queue(&mut self, id: u32, frame: Frame) {
        if !self.has_ended {
            self.queued.extend(frame.header(id));
            wake(&mut self.sender);
        }
    }
}
