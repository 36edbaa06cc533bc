//! What the pages have sent, each with its cause, until the proxy asks about it or the reply comes.
//!
//! The browser and the proxy have no id in common, so a request is known by its method, URL and body.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};

use url::{Position, Url};

use super::inputs::WriteCause;
use crate::cdp::types::RequestId;

const MAX_SENT: usize = 4096;

/// Identifies a request apart from its body. All WebSocket messages have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Destination(u64);

pub(crate) struct Sent {
    /// `None` for a WebSocket message.
    pub(crate) request: Option<RequestId>,
    pub(crate) destination: Destination,
    /// The SHA-256 of the body in hex, unless the browser has left part of the body out.
    pub(crate) sha256: Option<String>,
    pub(crate) cause: WriteCause,
    pub(crate) is_write: bool,
    pub(crate) manner: Manner,
    /// In seconds on hb's clock.
    pub(crate) at: f64,
    /// The proxy's id for it, once the proxy has asked.
    pub(crate) claimed_by: Option<String>,
}

/// How a request was sent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Manner {
    /// Whether it came by way of timers, as a page's debounced telemetry and layout do.
    pub is_debounced: bool,
    pub is_beacon: bool,
}

/// Oldest first.
#[derive(Default)]
pub(crate) struct SentLog(VecDeque<Sent>);

impl Destination {
    pub(crate) const SOCKET: Self = Self(0);

    pub(crate) fn of(method: &str, url: &str) -> Self {
        let mut hasher = DefaultHasher::new();
        method.hash(&mut hasher);
        if let Ok(url) = Url::parse(url) {
            let host = url.host_str().unwrap_or_default().trim_end_matches('.');
            let rest = &url[Position::BeforePath..Position::AfterQuery];
            (host, url.port_or_known_default(), rest).hash(&mut hasher);
        }
        Self(hasher.finish())
    }
}

impl SentLog {
    pub(crate) fn add(&mut self, sent: Sent) {
        if self.0.len() == MAX_SENT {
            // A busy socket must not push out the write that the user is being asked about.
            let unclaimed = self.0.iter().position(|old| old.claimed_by.is_none());
            self.0.remove(unclaimed.unwrap_or(0));
        }
        self.0.push_back(sent);
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = &Sent> {
        self.0.iter()
    }

    pub(crate) fn remove(&mut self, request: &RequestId) -> Option<Sent> {
        let index = self.0.iter().rposition(|sent| sent.request.as_ref() == Some(request))?;
        self.0.remove(index)
    }

    /// Finds what the proxy knows as `id`, and returns its cause. `None` if the browser has not reported it.
    ///
    /// If it cannot be told from a request with another cause, it counts as the action's, so that the user is asked.
    pub(crate) fn claim(
        &mut self,
        id: &str,
        destination: Destination,
        sha256: &str,
        is_current: impl Fn(&Sent) -> bool,
    ) -> Option<WriteCause> {
        let fits = |sent: &Sent| {
            sent.destination == destination
                && sent.claimed_by.is_none()
                && sent.sha256.as_ref().is_none_or(|known| known == sha256)
                && is_current(sent)
        };
        let mut candidates: Vec<_> =
            self.0.iter().enumerate().filter(|(_, sent)| fits(sent)).collect();
        if candidates.iter().any(|(_, sent)| sent.sha256.is_some()) {
            candidates.retain(|(_, sent)| sent.sha256.is_some());
        }
        if destination == Destination::SOCKET {
            // Messages reach the proxy in the order in which they were sent.
            let (index, _) = *candidates.first()?;
            return self.0.remove(index).map(|message| message.cause);
        }
        let rank = |(_, sent): &&(usize, &Sent)| match sent.cause {
            WriteCause::Page => 0,
            WriteCause::Unknown => 1,
            WriteCause::Action(_) => 2,
        };
        let cause = candidates.iter().rev().max_by_key(rank)?.1.cause.clone();
        // The action's entry is claimed last, or else its own request might find only the page's.
        let (index, _) = *candidates.iter().min_by_key(rank)?;
        self.0.get_mut(index)?.claimed_by = Some(id.into());
        Some(cause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::ActionRecord;

    const URL: &str = "http://shop.test/save?x=1";

    fn log(destination: Destination, entries: &[(Option<&str>, Option<u32>)]) -> SentLog {
        let mut log = SentLog::default();
        for (sha256, step) in entries {
            let record = |step| {
                WriteCause::Action(ActionRecord { step: Some(step), ..Default::default() }.into())
            };
            log.add(Sent {
                request: None,
                destination,
                sha256: sha256.map(String::from),
                cause: step.map_or(WriteCause::Page, record),
                is_write: true,
                manner: Manner::default(),
                at: 0.0,
                claimed_by: None,
            });
        }
        log
    }

    fn claim(log: &mut SentLog, destination: Destination, sha256: &str) -> Option<Option<u32>> {
        let cause = log.claim("id", destination, sha256, |_| true)?;
        Some(cause.action().and_then(|action| action.step))
    }

    #[test]
    fn writes_to_one_url_are_told_apart_by_their_bodies() {
        let save = Destination::of("POST", URL);
        let mut log = log(save, &[(Some("autosave"), None), (Some("publish"), Some(7))]);
        assert_eq!(claim(&mut log, Destination::of("PUT", URL), "publish"), None);
        assert_eq!(claim(&mut log, save, "other"), None);
        assert_eq!(claim(&mut log, save, "publish"), Some(Some(7)));
        assert_eq!(claim(&mut log, save, "autosave"), Some(None));
        assert_eq!(claim(&mut log, save, "autosave"), None);
    }

    #[test]
    fn writes_that_cannot_be_told_apart_all_count_as_the_actions() {
        let save = Destination::of("POST", URL);
        let mut log = log(save, &[(None, Some(7)), (None, None)]);
        assert_eq!([claim(&mut log, save, "a"), claim(&mut log, save, "b")], [Some(Some(7)); 2]);
    }

    #[test]
    fn equal_messages_keep_their_order() {
        let socket = Destination::SOCKET;
        let mut log = log(socket, &[(Some("go"), None), (Some("go"), Some(7))]);
        assert_eq!(claim(&mut log, socket, "go"), Some(None));
        assert_eq!(claim(&mut log, socket, "go"), Some(Some(7)));
    }

    #[test]
    fn the_browser_and_the_proxy_may_spell_a_url_differently() {
        let spelled = Destination::of("POST", "http://me@Shop.test.:80/save?x=1#top");
        assert_eq!(spelled, Destination::of("POST", URL));
    }
}
