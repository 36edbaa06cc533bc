//! The messages that a page sent by itself on one WebSocket. They wait, for as long as the socket is open.
//!
//! A message that leaves here is not cleared: it goes through [`MessageGate::authorize`] like any other.

use std::collections::VecDeque;

use hb_control::Cause;
use hyper::HeaderMap;
use tokio::sync::watch;

use super::message::{Message, MessageGate};
use super::withholding::{self, Write};
use crate::hold::{Reuse, Topic};
use crate::refusal::{Code, Refusal};
use crate::usage::Share;

/// What may wait on one socket. Later messages are dropped.
const MAX_MESSAGES: usize = 256;
const MAX_BYTES: u64 = 1 << 20;

/// The waiting messages of all sockets may take one part in this many of `hold_total_bytes`.
const SHARE_OF_BUDGET: u64 = 8;

pub(crate) struct WithheldMessages<'a> {
    gate: &'a MessageGate,
    /// Oldest first.
    waiting: VecDeque<Waiting>,
    /// How many of those are older than the last message that the user may approve the socket by.
    overtaken: usize,
    /// Whether a message was dropped for lack of room.
    has_gap: bool,
    asks: watch::Receiver<()>,
}

struct Waiting {
    message: Message,
    size: Share,
}

impl<'a> WithheldMessages<'a> {
    pub(crate) fn new(gate: &'a MessageGate) -> Self {
        let asks = gate.watch().tenant().withheld.subscribe_to_asks();
        Self { gate, waiting: VecDeque::new(), overtaken: 0, has_gap: false, asks }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Waits until something has been asked for, after which [`Self::release`] may find a message.
    pub(crate) async fn until_asked(&mut self) {
        // The sender lives as long as the gate.
        let _ = self.asks.changed().await;
    }

    /// Takes a new message. Returns those that are now due for admission, in order.
    pub(crate) async fn sort(&mut self, mut message: Message) -> Vec<Message> {
        let pages_own = message.attributed.as_ref().filter(|attributed| attributed.is_pages_own());
        let cause = pages_own.and_then(|attributed| attributed.cause);
        // This comes before the release, so that an approval which covers this message covers the older ones too.
        let is_answered = cause.is_none_or(|cause| self.has_answer_for(cause));
        let mut due = self.release();
        if is_answered || is_wanted(self.gate, &mut message) {
            let may_approve_socket =
                if cause.is_some() { !is_answered } else { message.cause() == Some(Cause::User) };
            if may_approve_socket {
                self.overtaken = self.waiting.len();
            }
            due.push(message);
        } else {
            self.withhold(message).await;
        }
        due
    }

    /// The waiting messages that an answer for the socket now covers, or else the oldest if it has been asked for.
    pub(crate) fn release(&mut self) -> Vec<Message> {
        if self.waiting.is_empty() {
            return Vec::new();
        }
        let mut due = Vec::new();
        if self.has_answer_for(Cause::Page) {
            if self.has_gap {
                return due;
            }
            // An approval covers the message that was shown and later ones.
            self.drop_oldest(self.overtaken);
            self.overtaken = 0;
            let is_pages = |waiting: &Waiting| waiting.message.cause() == Some(Cause::Page);
            let (pages, others): (VecDeque<_>, _) = self.waiting.drain(..).partition(is_pages);
            self.waiting = others;
            due.extend(pages.into_iter().map(|waiting| waiting.message));
        }
        if self.waiting.front_mut().is_some_and(|oldest| is_wanted(self.gate, &mut oldest.message))
        {
            self.overtaken = 0;
            due.extend(self.waiting.pop_front().map(|oldest| oldest.message));
        }
        due
    }

    /// Refuses once the page's messages are approved, if some were dropped: the site would get them with a gap.
    pub(crate) fn refuse_gap(&self) -> Result<(), Refusal> {
        if !self.has_gap || !self.has_answer_for(Cause::Page) || self.gate.is_muted() {
            return Ok(());
        }
        let cause = "More of the page's messages were withheld than could wait, so some are lost.";
        Err(self.gate.watch().refuse(Refusal::new(Code::Overloaded, cause, "Connect again.")))
    }

    /// A message gets its audit line once it is known that it will never be sent.
    fn drop_oldest(&mut self, count: usize) {
        let watch = self.gate.watch();
        for _ in self.waiting.drain(..count.min(self.waiting.len())) {
            drop(watch.refuse(withholding::refusal(watch, "It waits no longer.")));
        }
    }

    fn has_answer_for(&self, cause: Cause) -> bool {
        let topic = Topic::message(self.gate.subject.clone(), Reuse::AnyAnswer);
        self.gate.watch().tenant().answers.covering(&topic.caused_by(Some(cause))).is_some()
    }

    async fn withhold(&mut self, message: Message) {
        let watch = self.gate.watch();
        let tenant = watch.tenant();
        let Some(attributed) = &message.attributed else { return };
        let body = message.body();
        let is_in_takeover = tenant.takeover.is_active();
        let write = Write { headers: &HeaderMap::new(), body, attributed, is_in_takeover };
        let refusal = withholding::announce(watch, &self.gate.subject, write).await;
        let share = tenant.withheld.waiting_bytes.take(body.size());
        let waiting_bytes: u64 = self.waiting.iter().map(|waiting| waiting.size.amount()).sum();
        let budget = tenant.settings.current().limits.hold_total_bytes / SHARE_OF_BUDGET;
        if self.waiting.len() < MAX_MESSAGES
            && waiting_bytes + share.amount() <= MAX_BYTES
            && tenant.withheld.waiting_bytes.total() <= budget
        {
            self.waiting.push_back(Waiting { message, size: share });
        } else {
            self.has_gap = true;
            drop(watch.refuse(refusal));
        }
    }
}

impl Drop for WithheldMessages<'_> {
    fn drop(&mut self) {
        self.drop_oldest(self.waiting.len());
    }
}

fn is_wanted(gate: &MessageGate, message: &mut Message) -> bool {
    let withheld = &gate.watch().tenant().withheld;
    message.attributed.as_mut().is_none_or(|write| withheld.is_wanted(&gate.subject, write))
}
