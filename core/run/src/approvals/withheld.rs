//! The page's own writes that the proxy has withheld, and which of them the agent has not been told of.

use hb_api::step::WithheldView;
use hb_control::Withheld;

/// How many shapes of write are kept. The one that was withheld longest ago is forgotten first.
const MAX_SHAPES: usize = 50;

#[derive(Clone, Debug, Default)]
pub(super) struct WithheldWrites {
    /// In the order in which each was last withheld.
    entries: Vec<Entry>,
}

#[derive(Clone, Debug)]
struct Entry {
    view: WithheldView,
    is_unreported: bool,
}

/// Who may be told of a withheld write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Audience {
    Everyone,
    /// It came during a takeover, so its URL may reveal what the user typed.
    User,
}

impl WithheldWrites {
    pub(super) fn add(&mut self, withheld: Withheld, audience: Audience) {
        self.entries.retain(|entry| entry.view.id != withheld.id);
        if self.entries.len() == MAX_SHAPES {
            self.entries.remove(0);
        }
        let is_unreported = audience == Audience::Everyone;
        self.entries.push(Entry { view: withheld.into(), is_unreported });
    }

    /// All of them, in the order of their ids, so that a list does not reshuffle with each heartbeat.
    pub(super) fn list(&self) -> Vec<WithheldView> {
        let mut all: Vec<_> = self.entries.iter().map(|entry| entry.view.clone()).collect();
        all.sort_by_key(|view| (view.id.len(), view.id.clone()));
        all
    }

    pub(super) fn has_unreported(&self) -> bool {
        self.entries.iter().any(|entry| entry.is_unreported)
    }

    /// Those that were withheld since the last call. Any that carries typed text comes first.
    pub(super) fn take_unreported(&mut self) -> Vec<WithheldView> {
        let take = |entry: &mut Entry| {
            std::mem::take(&mut entry.is_unreported).then(|| entry.view.clone())
        };
        let mut unreported: Vec<_> = self.entries.iter_mut().filter_map(take).collect();
        unreported.sort_by_key(|view| !view.has_typed_text);
        unreported
    }
}
