//! The holds of all tenants as approvers see them, and the events about them.

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, OnceLock};

use hb_control::{Event, Hold, Outcome};
use hb_policy::Limits;
use serde::Serialize;
use tokio::sync::broadcast;

use super::answers::Answer;
use crate::lock;

/// How many holds can still be looked up after their end, once [`Board::keep_endings`] was called.
const MAX_ENDED: usize = 4096;

pub(crate) struct Board {
    approvers: Approvers,
    state: Mutex<State>,
    observer: OnceLock<Observer>,
}

type Observer = Box<dyn Fn(&HoldStatus) + Send + Sync>;

/// Whether there is a terminal, a control socket or an approval page to ask at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Approvers {
    Available,
    None,
}

#[derive(Default)]
struct State {
    /// Those with no outcome yet, each with its place in the order of opening.
    open: HashMap<String, (u64, HoldStatus)>,
    opened_count: u64,
    /// By client.
    ended: Option<HashMap<Option<String>, VecDeque<HoldStatus>>>,
    /// `None` if there are no approvers, or the proxy has stopped.
    events: Option<broadcast::Sender<Event>>,
    is_draining: bool,
}

/// A hold, and what has become of it. Once it has ended, nothing of its body is kept.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct HoldStatus {
    pub(crate) hold: Hold,
    pub(crate) allow: Option<bool>,
    /// The name of whoever answered.
    pub(crate) by: Option<String>,
    pub(crate) outcome: Option<Outcome>,
}

impl Board {
    pub(crate) fn new(approvers: Approvers, limits: &Limits) -> Self {
        let events = (approvers == Approvers::Available)
            .then(|| broadcast::Sender::new(2 * limits.pending_holds.max(2048)));
        let state = State { events, ..State::default() };
        Self { approvers, state: state.into(), observer: OnceLock::new() }
    }

    pub(crate) fn has_approver(&self) -> bool {
        self.approvers == Approvers::Available
    }

    /// Has `observer` called when a hold opens, and when it ends. Unlike a subscriber, it misses none. It must not block.
    pub(crate) fn observe(&self, observer: impl Fn(&HoldStatus) + Send + Sync + 'static) {
        let _ = self.observer.set(Box::new(observer));
    }

    pub(crate) fn keep_endings(&self) {
        lock(&self.state).ended.get_or_insert_default();
    }

    /// The pending holds, and a receiver for every later event. `None` once the proxy has stopped.
    pub(crate) fn subscribe(&self) -> Option<(Vec<Hold>, broadcast::Receiver<Event>)> {
        let state = lock(&self.state);
        Some((state.pending(|_| true), state.events.as_ref()?.subscribe()))
    }

    /// Ends the events, so that each subscriber finishes once it has passed on the last one.
    pub(crate) fn close_events(&self) {
        lock(&self.state).events = None;
    }

    /// The holds that wait for an answer, oldest first.
    pub(crate) fn pending(&self, is_wanted: impl Fn(&Hold) -> bool) -> Vec<Hold> {
        lock(&self.state).pending(is_wanted)
    }

    pub(crate) fn status(&self, id: &str) -> Option<HoldStatus> {
        let state = lock(&self.state);
        let ended = || {
            state
                .ended
                .iter()
                .flat_map(HashMap::values)
                .flatten()
                .find(|status| status.hold.id == id)
        };
        state.open.get(id).map(|(_, status)| status).or_else(ended).cloned()
    }

    /// Takes no more holds. Returns whether each earlier one has its outcome.
    pub(crate) fn drain(&self) -> bool {
        let mut state = lock(&self.state);
        state.is_draining = true;
        state.open.is_empty()
    }

    pub(crate) fn is_draining(&self) -> bool {
        lock(&self.state).is_draining
    }

    /// Tells every approver.
    pub(crate) fn announce(&self, event: Event) {
        let mut state = lock(&self.state);
        let tell = |status: &HoldStatus| self.observer.get().map(|observer| observer(status));
        match &event {
            Event::Hold(hold) => {
                let hold = Hold::clone(hold);
                let status = HoldStatus { hold, allow: None, by: None, outcome: None };
                tell(&status);
                state.opened_count += 1;
                let place = state.opened_count;
                state.open.insert(status.hold.id.clone(), (place, status));
            }
            Event::Settled { id, outcome } => {
                if let Some((_, status)) = state.open.remove(id) {
                    let status = status.ended(*outcome);
                    tell(&status);
                    if let Some(ended) = &mut state.ended {
                        ended.entry(status.hold.client.clone()).or_default().push_back(status);
                        // Whoever has the most makes room, so that a flood costs no other client its own.
                        if ended.values().map(VecDeque::len).sum::<usize>() > MAX_ENDED {
                            ended.values_mut().max_by_key(|own| own.len()).map(VecDeque::pop_front);
                            ended.retain(|_, own| !own.is_empty());
                        }
                    }
                }
            }
            _ => {}
        }
        // With no subscriber, a hold simply waits for one.
        let _ = state.events.as_ref().map(|events| events.send(event));
    }

    pub(super) fn note_answer(&self, id: &str, answer: &Answer) {
        if let Some((_, status)) = lock(&self.state).open.get_mut(id) {
            status.allow = Some(answer.allow);
            status.by = answer.by.as_ref().and_then(|by| by.name.clone());
        }
    }
}

impl State {
    fn pending(&self, is_wanted: impl Fn(&Hold) -> bool) -> Vec<Hold> {
        let waits = |(_, status): &&(u64, HoldStatus)| status.allow.is_none();
        let mut pending: Vec<_> = self.open.values().filter(waits).collect();
        pending.sort_unstable_by_key(|(place, _)| place);
        let holds = pending.into_iter().map(|(_, status)| &status.hold);
        holds.filter(|hold| is_wanted(hold)).cloned().collect()
    }
}

impl HoldStatus {
    fn ended(self, outcome: Outcome) -> Self {
        let Hold { id, run, client, kind, method, url, size, expires_at, .. } = self.hold;
        let mut hold = Hold::default();
        (hold.id, hold.run, hold.client, hold.kind) = (id, run, client, kind);
        (hold.method, hold.url, hold.size, hold.expires_at) = (method, url, size, expires_at);
        Self { hold, outcome: Some(outcome), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flood_of_ended_holds_pushes_out_only_its_own() {
        let board = Board::new(Approvers::Available, &hb_policy::Policy::default().limits());
        board.keep_endings();
        for (number, client) in ["docs"].into_iter().chain(["ci"; MAX_ENDED]).enumerate() {
            let mut hold = Hold::default();
            (hold.id, hold.client) = (number.to_string(), Some(client.into()));
            board.announce(Event::Hold(hold.into()));
            board.announce(Event::Settled { id: number.to_string(), outcome: Outcome::Sent });
        }
        assert_eq!(["0", "1", "2"].map(|id| board.status(id).is_some()), [true, false, true]);
    }
}
