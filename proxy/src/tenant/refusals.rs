//! A client's latest refusals, for the client itself to read. git, npm and pip show only a refusal's status.

use std::collections::VecDeque;
use std::sync::Mutex;

use crate::lock;

const MAX_KEPT: usize = 50;

#[derive(Default)]
pub(crate) struct RecentRefusals(Mutex<VecDeque<Refused>>);

/// Its texts must be masked, and tell no more than the refusal's own reply did.
pub(crate) struct Refused {
    /// The method and the URL.
    pub(crate) request: String,
    pub(crate) reason: &'static str,
    pub(crate) cause: String,
    pub(crate) next: String,
    pub(crate) time: jiff::Timestamp,
}

impl RecentRefusals {
    /// A retry replaces the earlier entry, so that it pushes no other out.
    pub(crate) fn add(&self, refused: Refused) {
        let mut all = lock(&self.0);
        all.retain(|earlier| earlier.request != refused.request || earlier.cause != refused.cause);
        all.truncate(MAX_KEPT - 1);
        all.push_front(refused);
    }

    /// Oldest first.
    pub(crate) fn to_text(&self) -> String {
        let all = lock(&self.0);
        if all.is_empty() {
            return "hb has refused nothing in this run.\n".into();
        }
        let describe = |Refused { request, reason, cause, next, time }: &Refused| {
            format!("{time:.0} {reason}: {}\n  cause: {cause}\n  next: {next}\n", request.trim())
        };
        all.iter().rev().map(describe).collect()
    }
}
