//! All streams of a link. It does no I/O: bytes from the pipe go in, and bytes for the pipe come out.

use std::collections::HashMap;
use std::io::{self, ErrorKind, IoSlice};
use std::task::{Context, Poll, Waker};

use tokio::io::ReadBuf;
use tokio::sync::OwnedSemaphorePermit;

use super::frame::{Frame, HEAD_BYTES, MAX_DATA, Purpose};
use super::lane::{FIRST_WINDOW, Lane, wake};
use super::{Breach, MAX_STREAMS, Side};

/// What all windows together may grow by.
const SPARE_WINDOW: usize = 32 << 20;

/// Data waits while this much is queued for the pipe.
const BATCH: usize = 256 << 10;

/// Other frames never wait. This many pile up only if the other end writes and does not read.
const MAX_QUEUED: usize = 2 << 20;

pub(super) struct Lanes {
    side: Side,
    lanes: HashMap<u32, Lane>,
    opened_by_them: usize,
    next_id: u32,
    spare: usize,
    head: Vec<u8>,
    /// The stream whose data is coming, and how much of it.
    coming: (u32, usize),
    queued: Vec<u8>,
    batches: u64,
    awaiting_turn: Vec<u32>,
    sender: Option<Waker>,
    has_ended: bool,
    pub(super) breach: Option<Breach>,
}

impl Lanes {
    pub(super) fn new(side: Side) -> Self {
        Self {
            side,
            lanes: HashMap::new(),
            opened_by_them: 0,
            next_id: side as u32,
            spare: SPARE_WINDOW,
            head: Vec::new(),
            coming: (0, 0),
            queued: Vec::new(),
            batches: 0,
            awaiting_turn: Vec::new(),
            sender: None,
            has_ended: false,
            breach: None,
        }
    }

    /// Takes in bytes from the pipe, and gives the streams that they open.
    pub(super) fn receive(&mut self, mut bytes: &[u8]) -> Result<Vec<(u32, Purpose)>, Breach> {
        let mut opened = Vec::new();
        while !bytes.is_empty() {
            let (id, length) = self.coming;
            let wanted = if length > 0 { length } else { HEAD_BYTES - self.head.len() };
            let part;
            (part, bytes) = bytes.split_at(wanted.min(bytes.len()));
            if length > 0 {
                self.coming.1 -= part.len();
                self.lanes.entry(id).and_modify(|lane| lane.store(part));
                continue;
            }
            self.head.extend(part);
            if let Ok(head) = self.head.as_slice().try_into() {
                self.head.clear();
                let (id, frame) = Frame::read(head).ok_or("it sent a frame that cannot be read")?;
                opened.extend(self.hear(id, frame)?.map(|purpose| (id, purpose)));
            }
        }
        if self.queued.len() > MAX_QUEUED {
            Err("it writes, but does not read")
        } else {
            Ok(opened)
        }
    }

    fn hear(&mut self, id: u32, frame: Frame) -> Result<Option<Purpose>, Breach> {
        match (self.lanes.get_mut(&id), frame) {
            (Some(lane), _) => lane.hear(frame)?,
            (None, Frame::Open(purpose)) => {
                if self.is_ours(id) || purpose.opener() == self.side {
                    return Err("it opened a stream that is not for it to open");
                } else if self.opened_by_them == MAX_STREAMS {
                    return Err("it opened too many streams");
                }
                self.opened_by_them += 1;
                self.lanes.insert(id, Lane::new(None));
                return Ok(Some(purpose));
            }
            (None, _) => return Err("it used a stream that is not open"),
        }
        match frame {
            Frame::Data(length) => self.coming = (id, length),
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
        self.awaiting_turn.sort_by_key(|id| self.lanes.get(id).map(|lane| lane.sent_at));
        for id in self.awaiting_turn.drain(..) {
            if let Some(lane) = self.lanes.get_mut(&id) {
                lane.awaits_turn = false;
                wake(&mut lane.writer);
            }
        }
        Poll::Ready(())
    }

    pub(super) fn open(&mut self, purpose: Purpose, slot: OwnedSemaphorePermit) -> u32 {
        while self.lanes.contains_key(&self.next_id) {
            self.next_id = self.next_id.wrapping_add(2);
        }
        let id = self.next_id;
        self.next_id = id.wrapping_add(2);
        self.lanes.insert(id, Lane::new(Some(slot)));
        self.queue(id, Frame::Open(purpose));
        id
    }

    pub(super) fn poll_read(
        &mut self,
        id: u32,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let lane = self.lanes.get_mut(&id).ok_or(ErrorKind::NotConnected)?;
        if lane.unread.is_empty() && !lane.theirs.ended {
            if lane.theirs.dropped || self.has_ended {
                return Poll::Ready(Err(ErrorKind::ConnectionReset.into()));
            }
            lane.reader = Some(cx.waker().clone());
            return Poll::Pending;
        }
        if let Some(credit) = lane.take(buffer, &mut self.spare)? {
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
        let lane = self.lanes.get_mut(&id).ok_or(ErrorKind::NotConnected)?;
        if lane.ours.ended || lane.theirs.dropped || self.has_ended {
            return Poll::Ready(Err(ErrorKind::BrokenPipe.into()));
        }
        let is_crowded = self.queued.len() >= BATCH;
        if is_crowded && !std::mem::replace(&mut lane.awaits_turn, true) {
            self.awaiting_turn.push(id);
        }
        if is_crowded || lane.may_send == 0 {
            lane.writer = Some(cx.waker().clone());
            return Poll::Pending;
        }
        let length = parts.iter().map(|part| part.len()).sum::<usize>();
        let length = length.min(lane.may_send).min(MAX_DATA);
        (lane.may_send, lane.sent_at) = (lane.may_send - length, self.batches);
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
            .lanes
            .get_mut(&id)
            .is_some_and(|lane| !std::mem::replace(&mut lane.ours.ended, true))
        {
            self.queue(id, Frame::End);
        }
    }

    pub(super) fn drop_stream(&mut self, id: u32) {
        if let Some(lane) = self.lanes.get_mut(&id) {
            (lane.ours.dropped, lane.unread) = (true, Default::default());
            self.spare += lane.window - FIRST_WINDOW;
            self.queue(id, Frame::Drop);
            self.forget_if_done(id);
        }
    }

    /// The pipe has gone. What has come can still be read.
    pub(super) fn end(&mut self) {
        self.has_ended = true;
        self.lanes.values_mut().for_each(Lane::wake_both);
    }

    /// A stream counts until both ends have dropped it, so neither can exceed the other's count.
    fn forget_if_done(&mut self, id: u32) {
        if self.lanes.get(&id).is_some_and(|lane| lane.ours.dropped && lane.theirs.dropped) {
            self.lanes.remove(&id);
            self.opened_by_them -= usize::from(!self.is_ours(id));
        }
    }

    fn is_ours(&self, id: u32) -> bool {
        id % 2 == self.side as u32
    }

    fn queue(&mut self, id: u32, frame: Frame) {
        if !self.has_ended {
            self.queued.extend(frame.head(id));
            wake(&mut self.sender);
        }
    }
}
