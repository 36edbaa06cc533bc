//! The pending holds, and the rule that only the first answer in time counts.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use hb_control::{Detail, Encoding, Event, Hold, Outcome, Scope};
use hb_policy::Request;
use hyper::HeaderMap;
use tokio::sync::{broadcast, watch};
use tokio::time::Instant;

use super::answers::{Answer, Answers, Subject};
use super::intake::Room;
use crate::digest::random_id;
use crate::lock;
use crate::refusal::{Code, Refusal};

const MAX_PENDING: usize = 2048;

/// How many writes back a repeat is recognised.
const REPEAT_MEMORY: usize = 1024;

pub(crate) struct Holds {
    run: String,
    pub(super) answers: Answers,
    /// Whether there is anywhere to ask.
    pub(super) attended: bool,
    pub(super) held_bytes: Arc<AtomicU64>,
    state: Mutex<State>,
}

struct State {
    /// Oldest first.
    pending: Vec<Pending>,
    /// The tickets of pending first visits, which later requests to the same site join.
    visits: HashMap<Subject, Weak<Ticket>>,
    /// The subject, body hash and id of the latest writes.
    recent: VecDeque<(Subject, String, String)>,
    events: Option<broadcast::Sender<Event>>,
}

struct Pending {
    hold: Hold,
    subject: Subject,
    held: Arc<Held>,
    deadline: Instant,
    answer: watch::Sender<Option<Answer>>,
}

/// The request itself, for a person who wants to see all of it.
pub(crate) struct Held {
    url: String,
    headers: HeaderMap,
    body: Bytes,
    _room: Room,
}

pub(super) enum Opened {
    Waiting(Arc<Ticket>),
    /// An earlier answer covers the request, so nobody is asked.
    Answered(Answer),
}

/// A waiting request's claim on its hold. When the last is dropped, the hold is withdrawn.
pub(super) struct Ticket {
    pub(super) id: String,
    holds: Arc<Holds>,
    deadline: Instant,
    answer: watch::Receiver<Option<Answer>>,
    /// Set for a write until `settled` is sent, since after a yes that waits for the origin.
    owes_outcome: AtomicBool,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum AnswerError {
    #[error("no hold with this id is pending: it was answered, expired or withdrawn")]
    Settled,
    #[error("a write takes the scope once or run, and a first visit always or run")]
    Scope,
}

impl Holds {
    pub(crate) fn new(run: String, answers: Answers, attended: bool) -> Arc<Self> {
        let state = State {
            pending: Vec::new(),
            visits: HashMap::new(),
            recent: VecDeque::new(),
            events: attended.then(|| broadcast::Sender::new(2 * MAX_PENDING)),
        };
        Arc::new(Self {
            run,
            answers,
            attended,
            held_bytes: Arc::default(),
            state: Mutex::new(state),
        })
    }

    /// The pending holds, and every event after them. `None` once the proxy is stopping.
    pub(crate) fn subscribe(&self) -> Option<(Vec<Hold>, broadcast::Receiver<Event>)> {
        let state = lock(&self.state);
        Some((state.list(), state.events.as_ref()?.subscribe()))
    }

    pub(crate) fn list(&self) -> Vec<Hold> {
        lock(&self.state).list()
    }

    pub(crate) fn held(&self, id: &str) -> Result<Arc<Held>, AnswerError> {
        Ok(lock(&self.state).find(id)?.held.clone())
    }

    pub(crate) fn answer(
        &self,
        id: &str,
        allow: bool,
        scope: Option<Scope>,
    ) -> Result<(), AnswerError> {
        let mut state = lock(&self.state);
        let pending = state.find(id)?;
        let (scope, outcome) = match (&pending.subject, scope) {
            (Subject::Write(_), None | Some(Scope::Once | Scope::Run)) => {
                (scope.or(allow.then_some(Scope::Once)), None)
            }
            (Subject::Visit(_), None | Some(Scope::Always | Scope::Run)) => {
                (scope.or(allow.then_some(Scope::Always)), Some(Outcome::Allowed))
            }
            _ => return Err(AnswerError::Scope),
        };
        let scope = if allow && pending.hold.once_only { Some(Scope::Once) } else { scope };
        let (subject, answer) = (pending.subject.clone(), Answer { allow, scope });
        self.answers.remember(&subject, answer);
        // An answer for the run is also the answer to the like writes that wait already.
        let covered = |other: &Pending| {
            let counts = !(allow && other.hold.once_only) && Instant::now() < other.deadline;
            other.hold.id == id || scope == Some(Scope::Run) && other.subject == subject && counts
        };
        while let Some(pending) = state.pending.iter().find(|other| covered(other)) {
            pending.answer.send_replace(Some(answer));
            let id = pending.hold.id.clone();
            state.remove(&id, if allow { outcome } else { Some(Outcome::Denied) });
        }
        Ok(())
    }

    /// Ends the events, so that each subscriber finishes once it has passed on the last.
    pub(crate) fn close(&self) {
        lock(&self.state).events = None;
    }

    /// The earlier answer that counts. A no always does.
    pub(super) fn recall(&self, subject: &Subject, yes_counts: bool) -> Option<Answer> {
        self.answers.recall(subject).filter(|answer| yes_counts || !answer.allow)
    }

    pub(super) fn open(
        self: &Arc<Self>,
        subject: &Subject,
        mut hold: Hold,
        held: Held,
        patience: Duration,
    ) -> Result<Opened, Refusal> {
        let mut state = lock(&self.state);
        // An answer may have come since the caller looked. Under this lock, none can slip between.
        if let Some(answer) = self.recall(subject, !hold.once_only) {
            return Ok(Opened::Answered(answer));
        }
        if let Some(shared) = state.visits.get(subject).and_then(Weak::upgrade) {
            return Ok(Opened::Waiting(shared));
        }
        if state.pending.len() >= MAX_PENDING {
            return Err(overloaded(&format!("{MAX_PENDING} holds already wait")));
        }
        hold.id = random_id(32);
        hold.run.clone_from(&self.run);
        hold.expires_at = format!("{:.3}", jiff::Timestamp::now() + patience);
        let deadline = Instant::now() + patience;
        let (sender, answer) = watch::channel(None);
        let is_write = matches!(subject, Subject::Write(_));
        let (id, holds) = (hold.id.clone(), self.clone());
        let ticket =
            Arc::new(Ticket { id, holds, deadline, answer, owes_outcome: is_write.into() });
        if is_write {
            hold.repeat_of = state.note_write(subject, &hold);
        } else {
            state.visits.insert(subject.clone(), Arc::downgrade(&ticket));
        }
        state.emit(Event::Hold(Box::new(hold.clone())));
        let (subject, held) = (subject.clone(), Arc::new(held));
        state.pending.push(Pending { hold, subject, held, deadline, answer: sender });
        Ok(Opened::Waiting(ticket))
    }
}

impl State {
    fn list(&self) -> Vec<Hold> {
        self.pending.iter().map(|pending| pending.hold.clone()).collect()
    }

    fn find(&self, id: &str) -> Result<&Pending, AnswerError> {
        let found = self.pending.iter().find(|pending| pending.hold.id == id);
        found.filter(|pending| Instant::now() < pending.deadline).ok_or(AnswerError::Settled)
    }

    /// Takes a hold off the list if it is still there, and announces `outcome`.
    fn remove(&mut self, id: &str, outcome: Option<Outcome>) {
        let Some(at) = self.pending.iter().position(|pending| pending.hold.id == id) else {
            return;
        };
        let pending = self.pending.remove(at);
        // A newer hold of the same site may have taken the place while this one was being dropped.
        if !self.pending.iter().any(|other| other.subject == pending.subject) {
            self.visits.remove(&pending.subject);
        }
        if let Some(outcome) = outcome {
            self.emit(Event::Settled { id: id.into(), outcome });
        }
    }

    /// Remembers a write, and gives the id of the latest one just like it.
    fn note_write(&mut self, subject: &Subject, hold: &Hold) -> Option<String> {
        let same = self
            .recent
            .iter()
            .find(|(earlier, body, _)| earlier == subject && *body == hold.sha256);
        let repeat_of = same.map(|(.., id)| id.clone());
        self.recent.truncate(REPEAT_MEMORY - 1);
        self.recent.push_front((subject.clone(), hold.sha256.clone(), hold.id.clone()));
        repeat_of
    }

    fn emit(&self, event: Event) {
        // With no subscriber, the hold simply waits for one.
        let _ = self.events.as_ref().map(|events| events.send(event));
    }
}

impl Ticket {
    /// The answer, or `None` if the time ran out first.
    pub(super) async fn wait(&self) -> Option<Answer> {
        let mut answer = self.answer.clone();
        if tokio::time::timeout_at(self.deadline, answer.changed()).await.is_err() {
            lock(&self.holds.state).remove(&self.id, Some(Outcome::Expired));
        }
        *answer.borrow()
    }

    /// Announces what became of an approved write. Only the first call counts.
    pub(super) fn settle(&self, outcome: Outcome) {
        let approved = self.answer.borrow().is_some_and(|answer| answer.allow);
        if approved && self.owes_outcome.swap(false, Ordering::Relaxed) {
            lock(&self.holds.state).emit(Event::Settled { id: self.id.clone(), outcome });
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        lock(&self.holds.state).remove(&self.id, Some(Outcome::Withdrawn));
        // The client may have left in the instant after a yes.
        self.settle(Outcome::NotSent);
    }
}

impl Held {
    pub(super) fn new(request: &Request, headers: &HeaderMap, body: Bytes, room: Room) -> Self {
        Self { url: request.target().to_string(), headers: headers.clone(), body, _room: room }
    }

    pub(crate) fn detail(&self) -> Detail {
        let mut detail = Detail::default();
        detail.url.clone_from(&self.url);
        for (name, value) in &self.headers {
            detail
                .headers
                .push((name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
        }
        (detail.body, detail.encoding) = match str::from_utf8(&self.body) {
            Ok(text) => (text.to_owned(), Encoding::Utf8),
            Err(_) => (BASE64_STANDARD.encode(&self.body), Encoding::Base64),
        };
        detail
    }
}

pub(super) fn overloaded(state: &str) -> Refusal {
    let next = "Wait until the person has answered some, then send it again.";
    Refusal::new(Code::Overloaded, format!("{state}, so this request was not sent."), next)
}
