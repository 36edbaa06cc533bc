//! Guesses the cause of a write from a desktop. hb cannot see into its apps, so this goes by time alone.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use hb_browser::{ActionRecord, WriteCause};
use hb_control::{Kind, Unattributed};
use tokio::time::Instant;

/// What is sent this soon after a click or a key follows from it.
const LINGER: Duration = Duration::from_secs(5);

/// A write that has come this often with no action before it is taken for a heartbeat, even just after a click.
const HEARTBEAT_COUNT: u32 = 2;

const MAX_PLACES: usize = 1000;
const MAX_TYPED_CHARS: usize = 200;

#[derive(Default)]
pub(super) struct DesktopCauses {
    /// The latest action that can cause writes, unless something has been typed since.
    action: Option<Arc<ActionRecord>>,
    /// When it ended. `None` while it is in progress.
    ended: Option<Instant>,
    /// Where it has written.
    places: HashSet<String>,
    /// How often the apps have written to each place by themselves.
    own_places: HashMap<String, u32>,
    typed: Option<String>,
}

impl DesktopCauses {
    pub(super) fn begin(&mut self, action: ActionRecord) {
        self.action = Some(action.into());
        self.ended = None;
        self.places.clear();
    }

    pub(super) fn end(&mut self, now: Instant) {
        self.ended = Some(now);
    }

    pub(super) fn note_typing(&mut self, text: &str) {
        self.action = None;
        self.typed = Some(text.trim().chars().take(MAX_TYPED_CHARS).collect());
    }

    pub(super) fn typed(&self) -> Vec<String> {
        Vec::from_iter(self.typed.clone())
    }

    pub(super) fn action(&self) -> Option<Arc<ActionRecord>> {
        self.action.clone()
    }

    /// `last_settled` is when a hold last ended. The reply to an approved write may lead to another, to a new place.
    pub(super) fn cause_of(
        &mut self,
        write: &Unattributed,
        last_settled: Option<Instant>,
        now: Instant,
    ) -> WriteCause {
        let place = format!("{} {:.500}", write.method, hb_audit::place_of(&write.url));
        let is_recent = |time: Instant| now < time + LINGER;
        let is_follow_up = last_settled.is_some_and(is_recent) && !self.places.contains(&place);
        let follows = self.ended.is_none_or(is_recent) || is_follow_up;
        let Some(action) = self.action.clone().filter(|_| follows) else {
            if write.kind == Kind::Write && self.own_places.len() < MAX_PLACES {
                *self.own_places.entry(place).or_default() += 1;
            }
            return WriteCause::Page;
        };
        if self.own_places.get(&place).is_some_and(|count| *count >= HEARTBEAT_COUNT) {
            // It may be the action's all the same, so an approval of the app's own writes must not cover it.
            return WriteCause::Unknown;
        }
        if self.places.len() < MAX_PLACES {
            self.places.insert(place);
        }
        WriteCause::Action(action)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn cause(
        causes: &mut DesktopCauses,
        path: &str,
        settled: Option<Instant>,
        now: Instant,
    ) -> &'static str {
        let url = format!("https://shop.test{path}");
        let write = Unattributed { method: "POST".into(), url, ..Unattributed::default() };
        match causes.cause_of(&write, settled, now) {
            WriteCause::Action(_) => "action",
            WriteCause::Page => "page",
            WriteCause::Unknown => "unknown",
        }
    }

    fn click(causes: &mut DesktopCauses, at: Instant) {
        causes.begin(ActionRecord::default());
        causes.end(at);
    }

    #[test]
    fn a_write_follows_from_a_click_for_five_seconds_and_from_a_reply_if_it_goes_elsewhere() {
        let (mut causes, start) = (DesktopCauses::default(), Instant::now());
        click(&mut causes, start);
        assert_eq!(cause(&mut causes, "/order", None, start + 4 * SECOND), "action");
        assert_eq!(cause(&mut causes, "/other", None, start + 6 * SECOND), "page");
        let answered = start + 60 * SECOND;
        assert_eq!(cause(&mut causes, "/confirm", Some(answered), answered + SECOND), "action");
        assert_eq!(cause(&mut causes, "/order", Some(answered), answered + SECOND), "page");
    }

    #[test]
    fn a_known_heartbeat_and_what_follows_typing_are_not_the_clicks() {
        let (mut causes, start) = (DesktopCauses::default(), Instant::now());
        for _ in 0..2 {
            assert_eq!(cause(&mut causes, "/ping?t=1", None, start), "page");
        }
        click(&mut causes, start);
        assert_eq!(cause(&mut causes, "/ping?t=2", None, start), "unknown");
        causes.note_typing("milk");
        assert_eq!(cause(&mut causes, "/draft", None, start), "page");
    }
}
