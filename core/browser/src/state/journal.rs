//! A tab's latest requests, console messages and uncaught errors.

use std::collections::VecDeque;

use hb_api::browser::{JournalEntry, JournalItem, JournalPage, LoggedRequest};
use hb_api::{MAX_CHARS, clip};

const MAX_MESSAGE_CHARS: usize = 2000;

pub(crate) struct Journal {
    pub(crate) network: Ring,
    pub(crate) console: Ring,
    pub(crate) errors: Ring,
}

/// The latest entries, in the order of their sequence numbers.
pub(crate) struct Ring {
    capacity: usize,
    entries: VecDeque<JournalEntry>,
    /// The sequence number of the latest entry that was discarded to make room.
    last_dropped: u64,
}

impl Default for Journal {
    fn default() -> Self {
        let ring = |capacity| Ring { capacity, entries: VecDeque::new(), last_dropped: 0 };
        Self { network: ring(500), console: ring(200), errors: ring(100) }
    }
}

impl Ring {
    pub(super) fn push(&mut self, seq: u64, item: JournalItem) {
        if self.entries.len() == self.capacity {
            self.last_dropped = self.entries.pop_front().map_or(0, |entry| entry.seq);
        }
        self.entries.push_back(JournalEntry { seq, item });
    }

    pub(crate) fn push_message(&mut self, seq: u64, level: &str, text: &str) {
        let level = clip(level, 20).into();
        self.push(seq, JournalItem::Message { level, text: clip(text, MAX_MESSAGE_CHARS).into() });
    }

    pub(super) fn request(&mut self, seq: u64) -> Option<&mut LoggedRequest> {
        let index = self.entries.binary_search_by_key(&seq, |entry| entry.seq).ok()?;
        match &mut self.entries.get_mut(index)?.item {
            JournalItem::Request(request) => Some(request),
            JournalItem::Message { .. } => None,
        }
    }

    /// The entries after `since`, as many as fit in a result. `now` is the current sequence number.
    pub(crate) fn page(&self, since: u64, now: u64) -> JournalPage {
        let dropped = self.last_dropped > since;
        let mut entries: Vec<JournalEntry> = Vec::new();
        let mut chars = 0;
        for entry in self.entries.iter().filter(|entry| entry.seq > since) {
            chars += serde_json::to_string(entry).unwrap_or_default().chars().count();
            if chars > MAX_CHARS {
                let seq = entries.last().map_or(since, |last| last.seq);
                return JournalPage { entries, seq, more: true, dropped };
            }
            entries.push(entry.clone());
        }
        JournalPage { entries, seq: now, more: false, dropped }
    }
}
