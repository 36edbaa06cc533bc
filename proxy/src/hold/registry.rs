//! The pending holds, and the rule that only the first answer in time counts.

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use hb_control::{Event, Hold, Kind, Outcome, Scope};
use hb_policy::Limits;
use jiff::Timestamp;
use tokio::sync::{broadcast, watch};
use tokio::time::Instant;

use super::answers::{Answer, Answers, Approver, Subject};
use super::held::Held;
use super::spool::Store;
use crate::digest::random_id;
use crate::lock;
use crate::refusal::{Code, Refusal};

/// How many writes back a repeat is recognised.
const REPEAT_MEMORY: usize = 1024;

/// What no page has sent is asked about singly, until this many like it wait.
const SINGLE_QUESTIONS: usize = 3;

pub(crate) struct Holds {
    run: String,
    pub(crate) answers: Answers,
    pub(crate) store: Store,
    /// Whether there is anywhere to ask.
    pub(super) attended: bool,
    state: Mutex<State>,
}

struct State {
    /// Oldest first.
    pending: Vec<Pending>,
    /// The tickets of pending first visits, which later requests to the same site join. One that a
    /// narrowing policy asks about is for its host alone.
    visits: HashMap<(String, bool), Weak<Ticket>>,
    /// The subject, body hash and id of the latest writes.
    recent: VecDeque<(String, String, String)>,
    events: Option<broadcast::Sender<Event>>,
}

/// All that it takes to open a hold.
pub(super) struct Case {
    pub(super) hold: Hold,
    pub(super) subject: Subject,
    pub(super) held: Held,
    pub(super) kin: Kin,
}

/// The holds that this one may be shown with.
pub(super) enum Kin {
    None,
    /// The other first visits of this page, or of no page.
    Page(Option<String>),
    /// None: it opens a page on a known site, after a login elsewhere.
    WithLogin,
    /// The other writes to this endpoint.
    Writes {
        endpoint: Subject,
        url: Subject,
        is_beacon: bool,
    },
}

struct Pending {
    case: Case,
    deadline: Instant,
    answer: watch::Sender<Option<Answer>>,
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
    /// Set when a new policy has refused the request.
    pub(super) overruled: AtomicBool,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum AnswerError {
    #[error("no hold with this id is pending: it was answered, expired or withdrawn")]
    Settled,
    #[error(
        "a write takes the scope once or run, a message once or socket, and a first visit always or run"
    )]
    Scope,
}

impl Holds {
    pub(crate) fn new(
        run: String,
        folder: &Path,
        attended: bool,
        limits: &Limits,
        answer_days: Option<u16>,
    ) -> Arc<Self> {
        let state = State {
            pending: Vec::new(),
            visits: HashMap::new(),
            recent: VecDeque::new(),
            events: attended.then(|| broadcast::Sender::new(2 * limits.pending_holds.max(2048))),
        };
        let (answers, store) = (Answers::new(folder).lasting(answer_days), Store::new(folder));
        Arc::new(Self { run, answers, store, attended, state: Mutex::new(state) })
    }

    /// The pending holds, and every event after them. `None` once the proxy is stopping.
    pub(crate) fn subscribe(&self) -> Option<(Vec<Hold>, broadcast::Receiver<Event>)> {
        let state = lock(&self.state);
        Some((state.list(), state.events.as_ref()?.subscribe()))
    }

    pub(crate) fn list(&self) -> Vec<Hold> {
        lock(&self.state).list()
    }

    pub(crate) fn count(&self) -> usize {
        lock(&self.state).pending.len()
    }

    pub(crate) fn held(&self, id: &str) -> Result<Held, AnswerError> {
        Ok(lock(&self.state).find(id)?.held.clone())
    }

    pub(crate) fn answer(
        &self,
        id: &str,
        allow: bool,
        scope: Option<Scope>,
        by: Approver,
    ) -> Result<(), AnswerError> {
        let mut state = lock(&self.state);
        let case = state.find(id)?;
        let (usual, other, outcome) = match case.subject.kind {
            Kind::FirstVisit => (Scope::Always, Scope::Run, Some(Outcome::Allowed)),
            Kind::WebSocket => (Scope::Once, Scope::Socket, None),
            _ => (Scope::Once, Scope::Run, None),
        };
        let scope = match scope {
            Some(scope) if scope != usual && scope != other => return Err(AnswerError::Scope),
            _ if allow && case.hold.once_only => Some(Scope::Once),
            _ => scope.or(allow.then_some(usual)),
        };
        // Beacons differ in their query, so a no to one would otherwise stop none of the next.
        let subject = match &case.kin {
            Kin::Writes { endpoint, .. } if !allow && case.hold.group.is_some() => endpoint.clone(),
            Kin::Writes { url, .. } if !allow => url.clone(),
            _ => case.subject.clone(),
        };
        let digest_key = case.held.digest_key.clone();
        let answer = Answer { allow, scope, by: Some(by), at: Timestamp::now(), digest_key };
        self.answers.remember(&subject, &answer);
        // An answer for the run is also the answer to the like writes that wait already.
        let covered = |Pending { case, deadline, .. }: &Pending| {
            let counts = !(allow && case.hold.once_only) && Instant::now() < *deadline;
            let like = || case.subjects().any(|other| other.id == subject.id);
            case.hold.id == id || scope == Some(Scope::Run) && counts && like()
        };
        while let Some(pending) = state.pending.iter().find(|other| covered(other)) {
            let digest_key = pending.case.held.digest_key.clone();
            pending.answer.send_replace(Some(Answer { digest_key, ..answer.clone() }));
            let id = pending.case.hold.id.clone();
            state.remove(&id, if allow { outcome } else { Some(Outcome::Denied) });
        }
        Ok(())
    }

    /// Ends the events, so that each subscriber finishes once it has passed on the last.
    pub(crate) fn close(&self) {
        lock(&self.state).events = None;
    }

    /// The strictest earlier answer about any of `subjects`.
    pub(super) fn recall<'a>(
        &self,
        subjects: impl IntoIterator<Item = &'a Subject>,
        yes_counts: bool,
    ) -> Option<Answer> {
        let answers =
            subjects.into_iter().filter_map(|subject| self.answers.recall(subject, yes_counts));
        answers.min_by_key(|answer| answer.allow)
    }

    /// Refuses if no further hold could be opened now.
    pub(super) fn require_room(&self, limits: &Limits) -> Result<(), Refusal> {
        lock(&self.state).require_room(limits)
    }

    pub(super) fn open(
        self: &Arc<Self>,
        mut case: Case,
        limits: &Limits,
    ) -> Result<Opened, Refusal> {
        let mut state = lock(&self.state);
        // An answer may have come since the caller looked. Under this lock, none can slip between.
        if let Some(answer) = self.recall(case.subjects(), !case.hold.once_only) {
            return Ok(Opened::Answered(answer));
        }
        if let Some(shared) = state.visits.get(&case.visit()).and_then(Weak::upgrade) {
            return Ok(Opened::Waiting(shared));
        }
        state.require_room(limits)?;
        case.hold.id = random_id(32);
        case.hold.run.clone_from(&self.run);
        case.hold.expires_at = format!("{:.3}", Timestamp::now() + limits.hold_time);
        // Only a card of its own warns that a write claims another method, or is a mutation.
        case.hold.group = state
            .group_for(&case.kin)
            .filter(|_| case.hold.overrides.is_empty() && !mutates(&case.hold));
        let deadline = Instant::now() + limits.hold_time;
        let (sender, answer) = watch::channel(None);
        let is_visit = case.subject.kind == Kind::FirstVisit;
        let (id, holds) = (case.hold.id.clone(), self.clone());
        let (owes_outcome, overruled) = ((!is_visit).into(), false.into());
        let ticket = Arc::new(Ticket { id, holds, deadline, answer, owes_outcome, overruled });
        if is_visit {
            state.visits.insert(case.visit(), Arc::downgrade(&ticket));
        } else {
            case.hold.repeat_of = state.note_write(&case);
        }
        state.emit(Event::Hold(Box::new(case.hold.clone())));
        state.pending.push(Pending { case, deadline, answer: sender });
        Ok(Opened::Waiting(ticket))
    }
}

impl Case {
    fn visit(&self) -> (String, bool) {
        let site = match self.kin {
            // The answer is for one URL, so no other request joins it.
            Kin::WithLogin => self.held.url.clone(),
            _ => self.hold.site.clone().unwrap_or_default(),
        };
        (site, self.hold.once_only)
    }

    fn subjects(&self) -> impl Iterator<Item = &Subject> {
        self.kin.subjects(&self.subject)
    }
}

impl Kin {
    /// A hold's `own` subject, and the wider ones that a no may be about.
    pub(super) fn subjects<'a>(&'a self, own: &'a Subject) -> impl Iterator<Item = &'a Subject> {
        let wider = match self {
            Self::Writes { endpoint, url, .. } => Some([endpoint, url]),
            _ => None,
        };
        std::iter::once(own).chain(wider.into_iter().flatten())
    }
}

impl State {
    fn list(&self) -> Vec<Hold> {
        self.pending.iter().map(|pending| pending.case.hold.clone()).collect()
    }

    fn find(&self, id: &str) -> Result<&Case, AnswerError> {
        let found = self.pending.iter().find(|pending| pending.case.hold.id == id);
        let in_time = found.filter(|pending| Instant::now() < pending.deadline);
        in_time.map(|pending| &pending.case).ok_or(AnswerError::Settled)
    }

    fn require_room(&self, limits: &Limits) -> Result<(), Refusal> {
        match limits.pending_holds {
            most if self.pending.len() < most => Ok(()),
            most => Err(overloaded(&format!("The {most} holds of pending_holds already wait"))),
        }
    }

    /// A group lasts for as long as one of its holds waits.
    fn group_for(&self, kin: &Kin) -> Option<String> {
        let related = self.pending.iter().map(|pending| &pending.case).filter(|other| {
            match (kin, &other.kin) {
                (Kin::Page(ours), Kin::Page(theirs)) => ours == theirs,
                (Kin::Writes { endpoint: ours, .. }, Kin::Writes { endpoint: theirs, .. }) => {
                    ours.id == theirs.id
                }
                _ => false,
            }
        });
        let is_flood = related.clone().nth(SINGLE_QUESTIONS - 1).is_some();
        let grouped = match kin {
            Kin::None | Kin::WithLogin => false,
            Kin::Page(page) => page.is_some() || is_flood,
            Kin::Writes { is_beacon, .. } => *is_beacon || is_flood,
        };
        grouped.then(|| {
            { related }.find_map(|other| other.hold.group.clone()).unwrap_or_else(|| random_id(16))
        })
    }

    /// Takes a hold off the list if it is still there, and announces `outcome`.
    fn remove(&mut self, id: &str, outcome: Option<Outcome>) {
        let Some(at) = self.pending.iter().position(|pending| pending.case.hold.id == id) else {
            return;
        };
        let visit = self.pending.remove(at).case.visit();
        // A newer hold of the same site may have taken the place while this one was being dropped.
        if !self.pending.iter().any(|other| other.case.visit() == visit) {
            self.visits.remove(&visit);
        }
        if let Some(outcome) = outcome {
            self.emit(Event::Settled { id: id.into(), outcome });
        }
    }

    /// Remembers a write, and gives the id of the latest one just like it.
    fn note_write(&mut self, Case { subject, hold, .. }: &Case) -> Option<String> {
        let same = self
            .recent
            .iter()
            .find(|(earlier, body, _)| *earlier == subject.id && *body == hold.sha256);
        let repeat_of = same.map(|(.., id)| id.clone());
        self.recent.truncate(REPEAT_MEMORY - 1);
        self.recent.push_front((subject.id.clone(), hold.sha256.clone(), hold.id.clone()));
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
        answer.borrow().clone()
    }

    /// Announces what became of an approved write. Only the first call counts.
    pub(super) fn settle(&self, outcome: Outcome) {
        let approved = self.answer.borrow().as_ref().is_some_and(|answer| answer.allow);
        if approved && self.owes_outcome.swap(false, Relaxed) {
            lock(&self.holds.state).emit(Event::Settled { id: self.id.clone(), outcome });
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let outcome =
            if self.overruled.load(Relaxed) { Outcome::Denied } else { Outcome::Withdrawn };
        lock(&self.holds.state).remove(&self.id, Some(outcome));
        // The client may have left in the instant after a yes.
        self.settle(Outcome::NotSent);
    }
}

fn mutates(hold: &Hold) -> bool {
    hold.operation.as_ref().is_some_and(|operations| !operations.starts_with("query"))
}

pub(crate) fn overloaded(state: &str) -> Refusal {
    let next = "Wait until the person has answered some, then send it again.";
    Refusal::new(Code::Overloaded, format!("{state}, so this request was not sent."), next)
}
