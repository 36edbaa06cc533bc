//! The writes that were held last, so that a hold can say that it repeats one, or how it differs from one.

use std::collections::VecDeque;
use std::sync::Arc;

use super::request::HoldRequest;
use crate::preview::Outline;

/// How many writes back a repeat is recognised.
const MAX_WRITES: usize = 1024;

/// How many URLs have the outline of their last body kept.
const MAX_OUTLINES: usize = 32;

/// Each list has the newest first.
#[derive(Default)]
pub(super) struct RecentWrites {
    writes: VecDeque<RecentWrite>,
    outlines: VecDeque<(String, Arc<Outline>)>,
}

struct RecentWrite {
    subject_id: String,
    body_sha256: String,
    hold_id: String,
}

impl RecentWrites {
    /// Remembers a write, and returns the id of the latest hold with the same subject and body.
    pub(super) fn note(&mut self, request: &mut HoldRequest) -> Option<String> {
        let HoldRequest { topic, hold, outline, .. } = request;
        if let Some(outline) = outline.take() {
            self.outlines.retain(|(url_id, _)| url_id != topic.url_id());
            self.outlines.truncate(MAX_OUTLINES - 1);
            self.outlines.push_front((topic.url_id().into(), outline));
        }
        let is_same = |earlier: &&RecentWrite| {
            earlier.subject_id == topic.subject.id && earlier.body_sha256 == hold.sha256
        };
        let repeat_of = self.writes.iter().find(is_same).map(|same| same.hold_id.clone());
        self.writes.truncate(MAX_WRITES - 1);
        self.writes.push_front(RecentWrite {
            subject_id: topic.subject.id.clone(),
            body_sha256: hold.sha256.clone(),
            hold_id: hold.id.clone(),
        });
        repeat_of
    }

    /// The body of the last held write with the method and URL of `request`.
    pub(super) fn outline_before(&self, request: &HoldRequest) -> Option<Arc<Outline>> {
        let found = self.outlines.iter().find(|(url_id, _)| url_id == request.topic.url_id());
        found.map(|(_, outline)| outline.clone())
    }
}
