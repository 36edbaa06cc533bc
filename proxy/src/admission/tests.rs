//! Admission on a paused clock. Nothing here is dialled.

use std::path::PathBuf;

use futures_util::FutureExt;
use hb_audit::{Action, Approver, Requests, Rotation};
use hb_control::{Attribution, Cause, Event, Outcome, Scope};
use hb_policy::{Authority, Keep, Reason};
use tokio::sync::broadcast;
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tungstenite::protocol::frame::coding::{Data, OpCode};

use super::*;
use crate::budget::{RUN_REQUEST_BYTES, SharedLimits};
use crate::hold::{Answers, Approvers, Board};
use crate::http::body::whole;
use crate::http::parse::Via;
use crate::options::PolicyOptions;
use crate::refusal::Code;
use crate::tenant::{Common, Settings};

const READ_ONLY: &str = "read_only = ['localhost:1']";
const WRITABLE: &str = "writable = ['localhost:1']";

type Admitted<C> = Result<Box<Clearance<C>>, Refusal>;

struct Fixture {
    gate: Arc<Gate>,
    events: broadcast::Receiver<Event>,
    policy: PathBuf,
    log: PathBuf,
    _state: tempfile::TempDir,
}

impl Fixture {
    fn new(policy_text: &str) -> Self {
        let state = tempfile::tempdir().unwrap();
        let policy = state.path().join("policy.toml");
        let log = state.path().join(hb_audit::FILE_NAME);
        std::fs::write(&policy, policy_text).unwrap();
        let mut options = PolicyOptions::default();
        options.file = Some(policy.clone());
        let settings = Settings::load(&options).unwrap();
        let common = Common {
            run: "run".into(),
            state: state.path().into(),
            board: Board::new(Approvers::Available, &settings.limits).into(),
            request_bytes: RUN_REQUEST_BYTES,
            shared_limits: SharedLimits::default(),
        };
        let tenant = Tenant::new(&common, settings, Answers::new(state.path(), None), ());
        let admission = Admission {
            resolver: Resolver::new(&[], None).into(),
            machine: ThisMachine::default(),
            audit: AuditLog::open(&log, Rotation::NEVER, Keep::Names).unwrap().into(),
            reporter: Reporter::default(),
            stopping: CancellationToken::new(),
        };
        let events = common.board.subscribe().unwrap().1;
        Self { gate: Gate::new(admission.into(), tenant), events, policy, log, _state: state }
    }

    fn admit(&self, request: hyper::http::request::Builder) -> JoinHandle<Admitted<HttpRequest>> {
        let request = request.uri("http://localhost:1/").header("host", "localhost:1");
        let request = request.body(whole("".into())).unwrap();
        let gate = self.gate.clone();
        tokio::spawn(async move {
            let memory = gate.tenant.budget.reserve(0);
            HttpRequest::authorize(&gate, &Via::Proxy, request, &memory).await?.record().await
        })
    }

    fn post(&self) -> JoinHandle<Admitted<HttpRequest>> {
        self.admit(hyper::Request::builder().method("POST"))
    }

    async fn websocket(&self) -> MessageGate {
        let handshake = hyper::Request::builder().header("upgrade", "websocket");
        let admitted = self.admit(handshake.header("sec-websocket-key", "key")).await;
        admitted.unwrap().unwrap().message_gate().unwrap()
    }

    async fn message(&self) -> Message {
        let limits = self.gate.tenant.settings.current().limits;
        let body = self
            .gate
            .tenant
            .spools
            .buffer(whole("hi".into()), crate::hold::BodyKind::Ordinary, &limits)
            .await
            .unwrap();
        Message::new(OpCode::Data(Data::Text), body)
    }

    async fn next_hold(&mut self) -> String {
        match self.events.recv().await.unwrap() {
            Event::Hold(hold) => hold.id,
            other => panic!("expected a hold: {other:?}"),
        }
    }

    async fn approve_next(&mut self, scope: Scope) {
        let id = self.next_hold().await;
        self.gate.tenant.holds.answer(&id, true, Some(scope), Approver::default()).unwrap();
    }

    fn settled(&mut self) -> Outcome {
        match self.events.try_recv().unwrap() {
            Event::Settled { outcome, .. } => outcome,
            other => panic!("expected an outcome: {other:?}"),
        }
    }

    fn reload(&self, policy_text: &str) {
        std::fs::write(&self.policy, policy_text).unwrap();
        let mut options = PolicyOptions::default();
        options.file = Some(self.policy.clone());
        self.gate.tenant.settings.replace(Settings::load(&options).unwrap());
    }

    fn last_logged(&self) -> hb_audit::Request {
        Requests::read(&self.log, 1, |_| true).unwrap().into_vec().pop().unwrap()
    }
}

fn code<T>(result: Result<T, Refusal>) -> Option<Code> {
    result.err().map(|refusal| refusal.code)
}

#[tokio::test(start_paused = true)]
async fn write_and_message_that_nobody_answers_are_refused_after_hold_seconds() {
    let mut fixture = Fixture::new(&format!("{READ_ONLY}\nlimits.hold_seconds = 600"));
    let messages = fixture.websocket().await;
    let start = Instant::now();
    assert_eq!(code(fixture.post().await.unwrap()), Some(Code::HoldExpired));
    assert_eq!(code(messages.authorize(fixture.message().await).await), Some(Code::HoldExpired));
    assert_eq!(start.elapsed().as_secs(), 1200);
    for _ in 0..2 {
        fixture.next_hold().await;
        assert_eq!(fixture.settled(), Outcome::Expired);
    }
    let logged = fixture.last_logged();
    assert_eq!((logged.method(), logged.reason()), ("WEBSOCKET", Some("hold-expired")));
}

#[tokio::test(start_paused = true)]
async fn write_that_is_dropped_while_its_line_is_queued_is_logged_as_not_sent() {
    let fixture = Fixture::new(WRITABLE);
    let request = hyper::Request::post("http://localhost:1/").header("host", "localhost:1");
    let request = request.body(whole("".into())).unwrap();
    let memory = fixture.gate.tenant.budget.reserve(0);
    let authorized = HttpRequest::authorize(&fixture.gate, &Via::Proxy, request, &memory).await;
    assert!(authorized.unwrap().record().now_or_never().is_none());
    assert_eq!(fixture.last_logged().outcome(), Some(Outcome::NotSent));
}

#[tokio::test(start_paused = true)]
async fn log_and_hold_get_the_same_outcome_wherever_an_approved_write_is_dropped() {
    type Step = fn(&mut Clearance<HttpRequest>);
    let cases: [(Step, _); 4] = [
        (|_| {}, Outcome::NotSent),
        (|clearance| clearance.attempt().unwrap().not_sent(), Outcome::NotSent),
        (|clearance| drop(clearance.attempt().unwrap()), Outcome::Unknown),
        (|clearance| clearance.attempt().unwrap().sent(Some(200)), Outcome::Sent),
    ];
    for (step, outcome) in cases {
        let mut fixture = Fixture::new(READ_ONLY);
        let admitting = fixture.post();
        fixture.approve_next(Scope::Run).await;
        let mut clearance = admitting.await.unwrap().unwrap();
        assert!(clearance.authorizer() == Authorizer::User && fixture.last_logged().is_in_flight());
        step(&mut clearance);
        drop(clearance);
        let logged = fixture.last_logged().completion.unwrap().outcome;
        assert_eq!((logged, fixture.settled()), (Some(outcome), outcome));
        let is_approval_kept = !fixture.gate.tenant.answers.list().is_empty();
        assert_eq!(is_approval_kept, outcome != Outcome::Unknown);
    }
}

#[tokio::test(start_paused = true)]
async fn write_gets_another_attempt_only_if_nothing_was_sent() {
    let fixture = Fixture::new(WRITABLE);
    let mut clearance = fixture.post().await.unwrap().unwrap();
    clearance.attempt().unwrap().not_sent();
    drop(clearance.attempt().unwrap());
    assert_eq!(code(clearance.attempt()), Some(Code::OutcomeUnknown));
}

#[tokio::test(start_paused = true)]
async fn policy_that_starts_to_hold_stops_a_cleared_write_and_a_stream_of_messages() {
    let fixture = Fixture::new(WRITABLE);
    let messages = fixture.websocket().await;
    let stream = messages.authorize_stream().await.unwrap().record().await.unwrap();
    let mut write = fixture.post().await.unwrap().unwrap();
    fixture.reload(READ_ONLY);
    let refused = Some(Code::Policy(Reason::Rule));
    assert_eq!([code(write.attempt()), code(stream.confirm())], [refused; 2]);
    assert_eq!(code(messages.authorize_stream().await), refused);
}

#[tokio::test(start_paused = true)]
async fn policy_that_starts_to_hold_a_path_stops_a_cleared_read_of_it() {
    let fixture = Fixture::new(READ_ONLY);
    let mut read = fixture.admit(hyper::Request::builder()).await.unwrap().unwrap();
    let rule = "[[rule]]\nsite = 'localhost:1'\nmethods = ['GET']\npath = '/'\naction = 'hold'";
    fixture.reload(&format!("{READ_ONLY}\n{rule}"));
    assert_eq!(code(read.attempt()), Some(Code::Policy(Reason::Rule)));
}

#[tokio::test(start_paused = true)]
async fn held_write_is_withdrawn_when_its_client_leaves_and_denied_when_the_policy_refuses_it() {
    let mut fixture = Fixture::new(READ_ONLY);
    let admitting = fixture.post();
    fixture.next_hold().await;
    admitting.abort();
    assert!(admitting.await.is_err());
    let ending = (fixture.settled(), fixture.last_logged().decision.action);
    assert_eq!(ending, (Outcome::Withdrawn, Action::Withdrawn));

    let admitting = fixture.post();
    fixture.next_hold().await;
    fixture.reload("blocked = ['localhost']");
    assert_eq!(code(admitting.await.unwrap()), Some(Code::Policy(Reason::BlockedSite)));
    let ending = (fixture.settled(), fixture.last_logged().decision.action);
    assert_eq!(ending, (Outcome::Denied, Action::Refused));
}

#[tokio::test(start_paused = true)]
async fn tunnel_is_authorized_only_to_a_writable_site_that_is_not_inspected() {
    for (policy, refusal) in [
        ("writable = [{ site = 'localhost:1', inspect = false }]", None),
        (WRITABLE, Some(Code::Policy(Reason::Rule))),
        (READ_ONLY, Some(Code::Policy(Reason::Rule))),
    ] {
        let site = Authority::parse("localhost:1", None).unwrap();
        assert_eq!(code(RawTunnel::authorize(&Fixture::new(policy).gate, site).await), refusal);
    }
}

#[tokio::test(start_paused = true)]
async fn write_that_gets_no_cause_in_ten_seconds_is_held_and_no_approval_for_a_page_covers_it() {
    let mut fixture = Fixture::new(READ_ONLY);
    let mut unattributed = fixture.gate.tenant.attributor.appoint();
    let pages = fixture.post();
    let expected = Attribution { cause: Cause::Page, is_expected: true, ..Attribution::default() };
    assert!(fixture.gate.tenant.attributor.reply(&unattributed.recv().await.unwrap().id, expected));
    fixture.approve_next(Scope::Run).await;
    let _sending = pages.await.unwrap().unwrap();

    let start = Instant::now();
    let _admitting = fixture.post();
    let id = unattributed.recv().await.unwrap().id;
    assert_eq!((fixture.next_hold().await, start.elapsed().as_secs()), (id, 10));
}

#[tokio::test(start_paused = true)]
async fn write_whose_client_leaves_takes_no_cause_and_opens_no_hold() {
    let fixture = Fixture::new(READ_ONLY);
    let attributor = &fixture.gate.tenant.attributor;
    let replaced = attributor.appoint();
    let mut unattributed = attributor.appoint();
    drop(replaced);
    let admitting = fixture.post();
    let id = unattributed.recv().await.unwrap().id;
    admitting.abort();
    assert!(admitting.await.is_err() && !attributor.reply(&id, Attribution::default()));
    assert!(fixture.events.is_empty());
    assert_eq!(fixture.last_logged().decision.action, Action::Withdrawn);
}
