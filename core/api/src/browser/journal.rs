//! The entries of a tab's three journals: its requests, its console messages and its uncaught errors.

use serde::{Deserialize, Serialize};

use crate::text::{Render, Text, Untrusted};

/// As many entries of one journal as fit in a result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JournalPage {
    pub entries: Vec<JournalEntry>,
    /// The value to give as `since` to get the entries that follow.
    pub seq: u64,
    /// Whether later entries did not fit.
    pub more: bool,
    /// Whether the journal has already discarded some of the entries that were asked for.
    pub dropped: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JournalEntry {
    /// All journals share one rising sequence, so that their entries can be merged in order.
    pub seq: u64,
    #[serde(flatten)]
    pub item: JournalItem,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum JournalItem {
    Request(LoggedRequest),
    Message { level: Untrusted, text: Untrusted },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoggedRequest {
    pub method: Untrusted,
    pub url: Untrusted,
    /// Chromium's resource type, in lower case.
    pub kind: Untrusted,
    pub status: Option<u64>,
    /// Chromium's network error.
    pub error: Option<Untrusted>,
    /// The reason code, if the proxy refused the request.
    pub reason: Option<Untrusted>,
}

impl Render for JournalPage {
    fn render(&self, text: &mut Text) {
        super::render_list("entries", &self.entries, text);
        text.fenced(|_| format!("Sequence number: {}", self.seq));
        if self.dropped {
            text.fenced(|_| "Older entries were dropped.".into());
        }
        if self.more {
            text.fenced(|_| "More come after that number.".into());
        }
    }
}

impl Render for JournalEntry {
    fn render(&self, text: &mut Text) {
        let seq = self.seq;
        text.fenced(|fence| match &self.item {
            JournalItem::Message { level, text } => {
                format!("{seq} {} {}", fence.open(level), fence.open(text))
            }
            JournalItem::Request(request) => format!(
                "{seq} {} {} {}{} {}",
                fence.open(&request.method),
                fence.open(&request.url),
                request.status.map(|status| status.to_string()).unwrap_or_default(),
                fence.open_or_empty(&request.error),
                fence.open_or_empty(&request.reason),
            ),
        });
    }
}
