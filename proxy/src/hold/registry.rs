//! One tenant's pending holds. Only the first answer that arrives before the deadline counts.

use std::sync::{Arc, Mutex};

use hb_audit::Approver;
use hb_control::{Event, Hold, Kind, Outcome, Scope};
use hb_policy::Limits;
use jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::Instant;

use super::answers::{Answer, Answers};
use super::board::Board;
use super::recent::RecentWrites;
use super::request::{HeldRequest, HoldRequest};
use super::topic::{GroupKey, Reuse, Subject};
use crate::budget::SharedLimits;
use crate::digest::random_id;
use crate::lock;
use crate::redact::TextRedactor;
use crate::refusal::Refusal;
use crate::usage::{Share, Usage};

/// Requests that no page has sent are asked about one by one, until this many related ones are pending.
const MAX_UNGROUPED: usize = 3;

pub(crate) struct Holds {
    run: String,
    answers: Arc<Answers>,
    board: Arc<Board>,
    count: Usage,
    registry: Mutex<Registry>,
}

struct Registry {
    /// Oldest first.
    pending: Vec<Pending>,
    recent_writes: RecentWrites,
    board: Arc<Board>,
}

struct Pending {
    request: HoldRequest,
    deadline: Instant,
    answer: watch::Sender<Option<Answer>>,
    /// The number of unsettled tickets. Only a first visit can have several.
    tickets: usize,
    _counted: Share,
}

pub(crate) enum Opened {
    Pending(Ticket),
    /// A remembered answer covers the request, so nobody is asked.
    Remembered(Answer),
}

/// One request's place in a hold. Its owner must pass it to [`Holds::settle`].
#[must_use]
pub(crate) struct Ticket {
    id: String,
    kind: Kind,
    deadline: Instant,
    answer: watch::Receiver<Option<Answer>>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum AnswerError {
    #[error("no hold with this id is pending: it was answered, expired or withdrawn")]
    Settled,
    #[error(
        "a write takes the scope once or run, or always if its hold offers that pattern; a message once or socket; a connection once or run; and a first visit always or run"
    )]
    Scope,
}

impl Holds {
    pub(crate) fn new(
        run: String,
        answers: Arc<Answers>,
        board: Arc<Board>,
        shared: Option<&SharedLimits>,
    ) -> Self {
        let recent_writes = RecentWrites::default();
        let registry = Registry { pending: Vec::new(), recent_writes, board: board.clone() };
        let count = Usage::within(shared.map(|all| &all.holds));
        Self { run, answers, board, count, registry: Mutex::new(registry) }
    }

    pub(crate) fn has_approver(&self) -> bool {
        self.board.has_approver()
    }

    /// Tells every approver of something that opens no hold.
    pub(crate) fn announce(&self, event: Event) {
        self.board.announce(event);
    }

    pub(crate) fn count(&self) -> u64 {
        self.count.total()
    }

    pub(crate) fn held_request(&self, id: &str) -> Result<HeldRequest, AnswerError> {
        Ok(lock(&self.registry).answerable(id)?.held.clone())
    }

    /// Refuses if no further hold could be opened now.
    pub(crate) fn check_capacity(&self, limits: &Limits) -> Result<(), Refusal> {
        if self.board.is_draining() {
            return Err(Refusal::stopping());
        }
        if !self.count.is_full(limits.pending_holds as u64) {
            return Ok(());
        }
        let count = self.count();
        Err(Refusal::too_many_holds(&format!("The {count} holds of pending_holds already wait")))
    }

    /// Says in `request` how its body differs from that of the last held write to its URL.
    pub(crate) async fn add_difference(&self, request: &mut HoldRequest, redactor: &TextRedactor) {
        let earlier = lock(&self.registry).recent_writes.outline_before(request);
        if let Some(earlier) = earlier {
            request.compare_with(earlier, redactor).await;
        }
    }

    pub(crate) fn open(
        &self,
        mut request: HoldRequest,
        limits: &Limits,
    ) -> Result<Opened, Refusal> {
        let mut registry = lock(&self.registry);
        // An answer may have arrived since the caller looked. `answer` takes this lock, so none can arrive now.
        if let Some(answer) = self.answers.covering(&request.topic) {
            return Ok(Opened::Remembered(answer));
        }
        if request.share_key.is_some()
            && let Some(shared) = registry
                .pending
                .iter_mut()
                .find(|other| other.request.share_key == request.share_key)
        {
            return Ok(Opened::Pending(shared.issue_ticket()));
        }
        self.check_capacity(limits)?;
        request.hold.run.clone_from(&self.run);
        request.hold.client = self.answers.client().map(String::from);
        request.hold.expires_at = format!("{:.3}", Timestamp::now() + limits.hold_time);
        request.hold.group =
            registry.group_for(&request.topic.group).filter(|_| !request.needs_own_question);
        if !matches!(request.hold.kind, Kind::FirstVisit | Kind::Tcp) {
            request.hold.repeat_of = registry.recent_writes.note(&mut request);
        }
        self.board.announce(Event::Hold(Box::new(request.hold.clone())));
        let deadline = Instant::now() + limits.hold_time;
        let answer = watch::Sender::new(None);
        let pending =
            Pending { request, deadline, answer, tickets: 0, _counted: self.count.take(1) };
        Ok(Opened::Pending(registry.pending.push_mut(pending).issue_ticket()))
    }

    /// Waits for the answer. Returns `None` if the hold expires first.
    pub(crate) async fn wait(&self, ticket: &Ticket) -> Option<Answer> {
        let mut answer = ticket.answer.clone();
        if tokio::time::timeout_at(ticket.deadline, answer.changed()).await.is_err() {
            lock(&self.registry).remove(&ticket.id, Some(Outcome::Expired));
        }
        answer.borrow().clone()
    }

    pub(crate) fn answer(
        &self,
        id: &str,
        allow: bool,
        scope: Option<Scope>,
        by: Approver,
    ) -> Result<(), AnswerError> {
        let mut registry = lock(&self.registry);
        let request = registry.answerable(id)?;
        let scope = effective_scope(request, allow, scope)?;
        let subject = answered_subject(request, allow, scope).clone();
        let outcome = match request.hold.kind {
            _ if !allow => Some(Outcome::Denied),
            Kind::FirstVisit => Some(Outcome::Allowed),
            // An approved write is settled once it is known whether it was sent.
            _ => None,
        };
        let digest_key = request.held.digest_key.clone();
        let cause = request.topic.cause;
        let answer = Answer { allow, scope, by: Some(by), at: Timestamp::now(), digest_key, cause };
        let is_broad = match scope {
            Some(Scope::Run | Scope::Socket) => true,
            Some(Scope::Always) => subject.pattern.is_some(),
            _ => false,
        };
        self.answers.remember(&subject, &answer);
        // A broad answer also answers the pending holds that it would have covered.
        let is_covered = |Pending { request, deadline, .. }: &&Pending| {
            request.hold.id == id
                || is_broad
                    && answer.applies_to(&request.topic)
                    && Instant::now() < *deadline
                    && request.topic.subjects().any(|other| other.id == subject.id)
                    // A denial that is remembered already wins.
                    && (!allow || self.answers.covering(&request.topic).is_none_or(|known| known.allow))
        };
        while let Some(pending) = registry.pending.iter().find(is_covered) {
            let id = pending.request.hold.id.clone();
            self.board.note_answer(&id, &answer);
            pending.answer.send_replace(Some(answer.clone()));
            registry.remove(&id, outcome);
        }
        Ok(())
    }

    /// Ends a request's part in its hold.
    ///
    /// If the hold is still pending and has no other ticket, it is settled as `if_unanswered`. If it is a write that
    /// was approved, it is settled as `if_approved`. Any other hold was settled by its answer or its deadline.
    pub(crate) fn settle(&self, ticket: Ticket, if_unanswered: Outcome, if_approved: Outcome) {
        let mut registry = lock(&self.registry);
        let is_approved = ticket.answer.borrow().as_ref().is_some_and(|answer| answer.allow);
        let mut pending = registry.pending.iter_mut();
        match pending.find(|pending| pending.request.hold.id == ticket.id) {
            Some(shared) if shared.tickets > 1 => shared.tickets -= 1,
            Some(_) => registry.remove(&ticket.id, Some(if_unanswered)),
            None if is_approved && ticket.kind != Kind::FirstVisit => {
                self.board.announce(Event::Settled { id: ticket.id, outcome: if_approved });
            }
            None => {}
        }
    }
}

/// The scope that an answer gets, given the one that the approver asked for.
fn effective_scope(
    request: &HoldRequest,
    allow: bool,
    asked: Option<Scope>,
) -> Result<Option<Scope>, AnswerError> {
    let (default, alternative) = match request.hold.kind {
        Kind::FirstVisit => (Scope::Always, Scope::Run),
        Kind::WebSocket => (Scope::Once, Scope::Socket),
        _ => (Scope::Once, Scope::Run),
    };
    let Hold { read_pattern, refusal_pattern, .. } = &request.hold;
    let offered_pattern = if allow { read_pattern } else { refusal_pattern };
    match asked {
        Some(Scope::Always) if offered_pattern.is_some() => Ok(asked),
        Some(scope) if scope != default && scope != alternative => Err(AnswerError::Scope),
        _ if allow && request.topic.reuse == Reuse::DenialsOnly => Ok(Some(Scope::Once)),
        _ => Ok(asked.or(allow.then_some(default))),
    }
}

/// What an answer is remembered under. A denial of a write covers more than an approval does.
fn answered_subject(request: &HoldRequest, allow: bool, scope: Option<Scope>) -> &Subject {
    let pattern = if allow { &request.topic.read } else { &request.topic.refusal };
    if let Some(pattern) = pattern.as_ref().filter(|_| scope == Some(Scope::Always)) {
        return pattern;
    }
    match &request.topic.group {
        // Beacons differ in their query, so denying one URL would stop none of the next.
        GroupKey::Endpoint { endpoint, .. } if !allow && request.hold.group.is_some() => endpoint,
        GroupKey::Endpoint { url, .. } if !allow => url,
        _ => &request.topic.subject,
    }
}

impl Registry {
    fn answerable(&self, id: &str) -> Result<&HoldRequest, AnswerError> {
        let found = self.pending.iter().find(|pending| pending.request.hold.id == id);
        let in_time = found.filter(|pending| Instant::now() < pending.deadline);
        in_time.map(|pending| &pending.request).ok_or(AnswerError::Settled)
    }

    /// The id of the group that a new hold joins. A group lasts for as long as one of its holds is pending.
    fn group_for(&self, key: &GroupKey) -> Option<String> {
        let requests = self.pending.iter().map(|pending| &pending.request);
        let mut related = requests.filter(|other| match (key, &other.topic.group) {
            (GroupKey::Page(page), GroupKey::Page(other)) => page == other,
            (GroupKey::Endpoint { endpoint, .. }, GroupKey::Endpoint { endpoint: other, .. }) => {
                endpoint.id == other.id
            }
            _ => false,
        });
        let is_flood = related.clone().nth(MAX_UNGROUPED - 1).is_some();
        let is_grouped = match key {
            GroupKey::Alone | GroupKey::AfterLogin => false,
            GroupKey::Page(page) => page.is_some() || is_flood,
            GroupKey::Endpoint { is_beacon, .. } => *is_beacon || is_flood,
        };
        is_grouped.then(|| {
            related.find_map(|other| other.hold.group.clone()).unwrap_or_else(|| random_id(16))
        })
    }

    /// Removes a hold if it is still pending, and then announces `outcome`.
    fn remove(&mut self, id: &str, outcome: Option<Outcome>) {
        let Some(at) = self.pending.iter().position(|pending| pending.request.hold.id == id) else {
            return;
        };
        self.pending.remove(at);
        if let Some(outcome) = outcome {
            self.board.announce(Event::Settled { id: id.into(), outcome });
        }
    }
}

impl Pending {
    fn issue_ticket(&mut self) -> Ticket {
        self.tickets += 1;
        let Hold { id, kind, .. } = &self.request.hold;
        Ticket {
            id: id.clone(),
            kind: *kind,
            deadline: self.deadline,
            answer: self.answer.subscribe(),
        }
    }
}

impl Ticket {
    /// The id of the hold.
    pub(crate) fn id(&self) -> &str {
        &self.id
    }

    pub(crate) fn is_answered(&self) -> bool {
        self.answer.borrow().is_some()
    }
}
