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
use crate::usage::Share;

/// What may wait on one socket. Later messages are dropped.
const MAX_MESSAGES: usize = 256;
const MAX_BYTES: u64 = 1 << 20;

/// The waiting messages of all sockets may take one part in this many of `hold_total_bytes`.
const SHARE_OF_BUDGET: u64 = 8;

pub(crate) struct WithheldMessages<'a> {
    gate: &'a MessageGate,
    /// Oldest first.
    waiting: VecDeque<(Message, Share)>,
    asks: watch::Receiver<()>,
}

impl<'a> WithheldMessages<'a> {
    pub(crate) fn new(gate: &'a MessageGate) -> Self {
        let asks = gate.watch().tenant().withheld.subscribe_to_asks();
        Self { gate, waiting: VecDeque::new(), asks }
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
        let answered = [Cause::Page, Cause::Unknown];
        let answered = answered.map(|cause| self.has_answer_for(cause).then_some(cause));
        let (mut due, waiting): (VecDeque<_>, _) =
            self.waiting.drain(..).partition(|(message, _)| {
                let cause = message.attributed.as_ref().and_then(|attributed| attributed.cause);
                answered.contains(&cause)
            });
        self.waiting = waiting;
        if self.waiting.front_mut().is_some_and(|(oldest, _)| is_wanted(self.gate, oldest)) {
            due.extend(self.waiting.pop_front());
        }
        due.into_iter().map(|(message, _)| message).collect()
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
        let share = tenant.withheld.waiting_bytes.take(body.size() + attributed.size());
        let waiting_bytes: u64 = self.waiting.iter().map(|(_, share)| share.amount()).sum();
        let budget = tenant.settings.current().limits.hold_total_bytes / SHARE_OF_BUDGET;
        if self.waiting.len() < MAX_MESSAGES
            && waiting_bytes + share.amount() <= MAX_BYTES
            && tenant.withheld.waiting_bytes.total() <= budget
        {
            self.waiting.push_back((message, share));
        } else {
            drop(watch.refuse(refusal));
        }
    }
}

/// A message gets its audit line once it is known that it will never be sent.
impl Drop for WithheldMessages<'_> {
    fn drop(&mut self) {
        let watch = self.gate.watch();
        for _ in self.waiting.drain(..) {
            drop(watch.refuse(withholding::refusal(watch, "Its WebSocket has closed.")));
        }
    }
}

fn is_wanted(gate: &MessageGate, message: &mut Message) -> bool {
    let withheld = &gate.watch().tenant().withheld;
    message.attributed.as_mut().is_none_or(|write| withheld.is_wanted(&gate.subject, write))
}
