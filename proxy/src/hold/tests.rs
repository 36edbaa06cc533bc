//! The life of a hold, on a paused clock.

use std::sync::Arc;
use std::time::Duration;

use hb_audit::Approver;
use hb_control::{Event, Hold, Outcome, Scope};
use hb_policy::{Limits, Policy, Request, Target};
use hyper::HeaderMap;
use jiff::{SignedDuration, Timestamp};
use tokio::sync::broadcast;
use tokio::time::{Instant, advance};

use super::*;
use crate::redact::TextRedactor;
use crate::refusal::{Code, Refusal};

const TICK: Duration = Duration::from_millis(1);

struct Fixture {
    holds: Holds,
    board: Arc<Board>,
    answers: Arc<Answers>,
    events: broadcast::Receiver<Event>,
    limits: Limits,
    _state: tempfile::TempDir,
}

fn request(method: &str, url: &str) -> Request {
    Request::new(method, Target::parse(url).unwrap(), [], false).unwrap()
}

impl Fixture {
    fn new() -> Self {
        let state = tempfile::tempdir().unwrap();
        let answers = Arc::new(Answers::new(state.path(), Some(30)));
        let limits = Policy::default().limits();
        let board = Arc::new(Board::new(Approvers::Available, &limits));
        let holds = Holds::new("run".into(), answers.clone(), board.clone(), None);
        let events = board.subscribe().unwrap().1;
        Self { holds, board, answers, events, limits, _state: state }
    }

    async fn open(&self, topic: Topic, request: &Request) -> Result<Opened, Refusal> {
        let held = HeldRequest::new(request, &HeaderMap::new(), None);
        let described = held
            .describe(&topic, request, Circumstances::default(), &TextRedactor::default())
            .await;
        self.holds.open(described, &self.limits)
    }

    async fn open_write(&self, path: &str, reuse: Reuse) -> Result<Opened, Refusal> {
        let request = request("POST", &format!("https://shop.test{path}"));
        let topic = Topic::write(&request, &HeaderMap::new(), reuse, &TextRedactor::default());
        self.open(topic, &request).await
    }

    async fn write(&self, path: &str) -> Ticket {
        pending(self.open_write(path, Reuse::AnyAnswer).await)
    }

    async fn visit(&self, site: &str) -> Ticket {
        let topic = Topic::first_visit(site.into(), &HeaderMap::new(), Reuse::AnyAnswer);
        pending(self.open(topic, &request("GET", &format!("https://{site}/"))).await)
    }

    fn answer(
        &self,
        ticket: &Ticket,
        allow: bool,
        scope: Option<Scope>,
    ) -> Result<(), AnswerError> {
        self.holds.answer(ticket.id(), allow, scope, Approver::default())
    }

    fn withdraw(&self, ticket: Ticket) {
        self.holds.settle(ticket, Outcome::Withdrawn, Outcome::NotSent);
    }

    /// The outcomes that were announced since the last call.
    fn outcomes(&mut self) -> Vec<Outcome> {
        let events = std::iter::from_fn(|| self.events.try_recv().ok());
        let outcome = |event| match event {
            Event::Settled { outcome, .. } => Some(outcome),
            _ => None,
        };
        events.filter_map(outcome).collect()
    }

    fn latest(&self) -> Hold {
        self.board.pending(|_| true).pop().unwrap()
    }
}

fn pending(opened: Result<Opened, Refusal>) -> Ticket {
    match opened.unwrap() {
        Opened::Pending(ticket) => ticket,
        Opened::Remembered(answer) => panic!("answered by {answer:?}"),
    }
}

#[tokio::test(start_paused = true)]
async fn unanswered_hold_expires_at_its_deadline_and_is_settled_once() {
    let mut fixture = Fixture::new();
    let start = Instant::now();
    let ticket = fixture.write("/order").await;
    assert_eq!(fixture.holds.wait(&ticket).await, None);
    assert_eq!(start.elapsed(), fixture.limits.hold_time);
    assert_eq!(fixture.answer(&ticket, true, None), Err(AnswerError::Settled));
    fixture.withdraw(ticket);
    assert_eq!((fixture.outcomes(), fixture.holds.count()), (vec![Outcome::Expired], 0));
}

#[tokio::test(start_paused = true)]
async fn answer_counts_until_the_deadline_even_if_the_waiting_task_has_not_run() {
    let fixture = Fixture::new();
    let in_time = fixture.write("/a").await;
    let too_late = fixture.write("/b").await;
    advance(fixture.limits.hold_time - TICK).await;
    fixture.answer(&in_time, true, None).unwrap();
    advance(TICK).await;
    assert_eq!(fixture.answer(&too_late, true, None), Err(AnswerError::Settled));
    assert!(fixture.holds.held_request(too_late.id()).is_err());
    assert!(fixture.holds.wait(&in_time).await.unwrap().allow);
    assert_eq!(fixture.holds.wait(&too_late).await, None);
}

#[tokio::test(start_paused = true)]
async fn approved_write_is_settled_with_what_became_of_it_and_a_denied_one_at_once() {
    let mut fixture = Fixture::new();
    let approved = fixture.write("/a").await;
    let denied = fixture.write("/b").await;
    fixture.answer(&approved, true, None).unwrap();
    fixture.answer(&denied, false, None).unwrap();
    assert_eq!(fixture.answer(&denied, true, None), Err(AnswerError::Settled));
    assert_eq!(fixture.outcomes(), [Outcome::Denied]);
    for ticket in [approved, denied] {
        fixture.holds.settle(ticket, Outcome::Withdrawn, Outcome::Sent);
    }
    assert_eq!(fixture.outcomes(), [Outcome::Sent]);
}

#[tokio::test(start_paused = true)]
async fn approval_for_the_run_releases_only_like_writes_that_are_in_time_and_may_reuse_it() {
    let fixture = Fixture::new();
    let overdue = fixture.write("/order").await;
    advance(fixture.limits.hold_time).await;
    let answered = fixture.write("/order").await;
    let like = fixture.write("/order").await;
    let other = fixture.write("/order?more").await;
    let once_only = pending(fixture.open_write("/order", Reuse::DenialsOnly).await);
    fixture.answer(&answered, true, Some(Scope::Run)).unwrap();
    let released = [overdue, answered, like, other, once_only].map(|ticket| ticket.is_answered());
    assert_eq!(released, [false, true, true, false, false]);
    let later = fixture.open_write("/order", Reuse::AnyAnswer).await;
    assert!(matches!(later, Ok(Opened::Remembered(Answer { allow: true, .. }))));
}

#[tokio::test(start_paused = true)]
async fn approval_of_a_once_only_hold_is_not_remembered_and_a_wrong_scope_changes_nothing() {
    let fixture = Fixture::new();
    let ticket = pending(fixture.open_write("/order", Reuse::DenialsOnly).await);
    assert_eq!(fixture.answer(&ticket, true, Some(Scope::Always)), Err(AnswerError::Scope));
    fixture.answer(&ticket, true, Some(Scope::Run)).unwrap();
    assert_eq!(fixture.holds.wait(&ticket).await.unwrap().scope, Some(Scope::Once));
    assert_eq!(fixture.answers.list(), []);
}

#[tokio::test(start_paused = true)]
async fn requests_to_one_site_share_a_hold_until_the_last_of_them_leaves() {
    let mut fixture = Fixture::new();
    let first = fixture.visit("a.test").await;
    let second = fixture.visit("a.test").await;
    assert_eq!(first.id(), second.id());
    fixture.withdraw(first);
    assert_eq!((fixture.outcomes(), fixture.holds.count()), (vec![], 1));
    fixture.withdraw(second);
    assert_eq!((fixture.outcomes(), fixture.holds.count()), (vec![Outcome::Withdrawn], 0));
}

#[tokio::test(start_paused = true)]
async fn joining_a_shared_hold_does_not_extend_its_deadline() {
    let fixture = Fixture::new();
    let start = Instant::now();
    let _first = fixture.visit("a.test").await;
    advance(fixture.limits.hold_time / 2).await;
    let latecomer = fixture.visit("a.test").await;
    assert_eq!(fixture.holds.wait(&latecomer).await, None);
    assert_eq!(start.elapsed(), fixture.limits.hold_time);
}

#[tokio::test(start_paused = true)]
async fn expired_hold_frees_its_place_and_its_retry_is_marked_as_a_repeat() {
    let mut fixture = Fixture::new();
    fixture.limits.pending_holds = 1;
    let first = fixture.write("/order").await;
    let refusal = fixture.open_write("/order", Reuse::AnyAnswer).await.err().unwrap();
    assert_eq!(refusal.code, Code::Overloaded);
    fixture.holds.wait(&first).await;
    let _retry = fixture.write("/order").await;
    assert_eq!(fixture.latest().repeat_of.as_deref(), Some(first.id()));
}

#[test]
fn saved_approval_expires_after_its_days_and_a_saved_denial_never_does() {
    let fixture = Fixture::new();
    for (site, allow, days, counts) in
        [("new.test", true, 29, true), ("old.test", true, 31, false), ("no.test", false, 999, true)]
    {
        let at = Timestamp::now() - SignedDuration::from_hours(24 * days);
        let answer = Answer {
            allow,
            scope: Some(Scope::Always),
            by: None,
            at,
            digest_key: None,
            cause: None,
        };
        let subject = Subject::site(site.into());
        fixture.answers.remember(&subject, &answer);
        assert_eq!(
            fixture.answers.recall([&subject], Reuse::AnyAnswer).is_some(),
            counts,
            "{site}"
        );
    }
}

#[test]
fn table_of_withheld_shapes_drops_the_oldest_and_never_gives_an_id_twice() {
    let table = WithheldWrites::default();
    let count = |number: usize| {
        let request = request("POST", &format!("https://shop.test/a?action=a{number}"));
        let redactor = TextRedactor::default();
        let topic = Topic::write(&request, &HeaderMap::new(), Reuse::AnyAnswer, &redactor);
        table.count(topic.with_patterns(&request, &redactor).withheld_as()).id
    };
    let ids: Vec<_> = (0..=withheld::MAX_SHAPES).map(count).collect();
    assert_eq!([table.ask(&ids[0]), table.ask(&ids[1])], [false, true]);
    assert!(count(1) == "w2" && !ids.contains(&count(0)));
}
