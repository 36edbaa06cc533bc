//! The state machine, on a clock that only the test moves.

use std::time::Duration;

use hb_api::browser::{Command, Need};
use hb_api::record::{HandoverOutcome, HandoverReason};
use hb_api::{Code, Feature, Result};
use hb_control::{Hold, Outcome};
use tokio::time::Instant;

use super::events::{ActionResult, Circumstances, Effect, Event, Now};
use super::handover::Urgency;
use super::hold::{Answer, Question, QuestionKind, Screenshot};
use super::machine::{Approvals, MAX_QUESTIONS, MAX_UNREPORTED};
use crate::testing::held_write;

const HOLD_TIME: Duration = Duration::from_secs(300);
const SECOND: Duration = Duration::from_secs(1);
const ON_SCREEN: Circumstances =
    Circumstances { step: 1, has_screen: true, may_have_secret: false };

struct Machine {
    state: Approvals,
    now: Now,
}

impl Machine {
    fn new() -> Self {
        let now = Now { instant: Instant::now(), wall: "2030-01-01T00:00:00Z".parse().unwrap() };
        Self { state: Approvals::new("run", HOLD_TIME), now }
    }

    fn send(&mut self, event: Event) -> Vec<Effect> {
        self.state.handle(event, self.now).unwrap()
    }

    fn advance(&mut self, time: Duration) -> Vec<Effect> {
        self.now = Now { instant: self.now.instant + time, wall: self.now.wall + time };
        self.send(Event::Tick)
    }

    fn hold(&mut self, hold: Hold) -> Vec<Effect> {
        self.send(Event::ProxyHeld(hold.into(), ON_SCREEN))
    }

    fn settle(&mut self, id: &str, outcome: Outcome) -> Vec<Effect> {
        self.send(Event::Settled { id: id.into(), outcome })
    }

    fn ask(&mut self, id: &str) -> Result<Vec<Effect>> {
        let question =
            Question::new(QuestionKind::Javascript, "https://shop.test/", "1 + 1").into();
        self.state
            .handle(Event::Asked { id: id.into(), question, circumstances: ON_SCREEN }, self.now)
    }

    fn answer(&mut self, id: &str, answer: Answer) -> Vec<Effect> {
        self.send(Event::Answered { id: id.into(), answer })
    }

    fn request_handover(&mut self, id: &str) -> Vec<Effect> {
        let reason = HandoverReason::Login;
        self.send(Event::HandoverRequested { id: id.into(), reason, note: String::new() })
    }

    fn take_over(&mut self) -> Vec<Effect> {
        self.send(Event::TakenOver { id: "takeover".into() })
    }

    fn act(&mut self, result: ActionResult) -> Vec<Effect> {
        self.send(Event::ActionEnded { id: "suggestion".into(), result, has_browser: true })
    }

    /// Each unreported outcome, as "ID OUTCOME".
    fn report(&mut self) -> Vec<String> {
        let [Effect::Report(settled)] = &self.send(Event::Reporting)[..] else { panic!() };
        settled.iter().map(|settled| format!("{} {}", settled.hold.id, settled.outcome)).collect()
    }
}

fn resolved(id: &str, outcome: Outcome) -> [Effect; 2] {
    [Effect::RecordOutcome { id: id.into(), outcome }, Effect::Resolve { id: id.into(), outcome }]
}

#[test]
fn hold_is_recorded_without_its_query_values_or_the_hash_of_its_body() {
    let effects = Machine::new().hold(held_write("a"));
    let [Effect::RecordHold { url, sha256, step: 1, .. }] = &effects[..] else { panic!() };
    assert_eq!([url, sha256], ["https://shop.test/order?item=[masked]", ""]);
}

#[test]
fn outcome_is_reported_once() {
    let mut machine = Machine::new();
    machine.hold(held_write("a"));
    let recorded = Effect::RecordOutcome { id: "a".into(), outcome: Outcome::Sent };
    assert_eq!(machine.settle("a", Outcome::Sent), [recorded]);
    assert_eq!(machine.settle("a", Outcome::Denied), []);
    assert_eq!(machine.report(), ["a sent"]);
    assert_eq!(machine.report(), [""; 0]);
}

#[test]
fn only_the_first_answer_to_a_question_counts() {
    let mut machine = Machine::new();
    machine.ask("q").unwrap();
    assert_eq!(machine.answer("q", Answer::Deny), resolved("q", Outcome::Denied));
    assert_eq!(machine.answer("q", Answer::Approve), []);
}

#[test]
fn proxy_hold_is_neither_answered_nor_expired_here() {
    let mut machine = Machine::new();
    machine.hold(held_write("a"));
    assert_eq!(machine.answer("a", Answer::Approve), []);
    assert_eq!(machine.state.next_tick(machine.now), None);
    assert_eq!(machine.advance(2 * HOLD_TIME), []);
    assert_eq!(machine.state.pending().len(), 1);
}

#[test]
fn each_question_expires_at_its_own_deadline_and_a_late_approval_does_not_count() {
    let mut machine = Machine::new();
    machine.ask("first").unwrap();
    assert_eq!(machine.state.pending()[0].hold.expires_at, "2030-01-01T00:05:00Z");
    machine.advance(HOLD_TIME - SECOND);
    machine.ask("second").unwrap();
    assert_eq!(machine.state.next_tick(machine.now), Some(machine.now.instant + SECOND));
    assert_eq!(machine.advance(SECOND), resolved("first", Outcome::Expired));
    assert_eq!(machine.answer("first", Answer::Approve), []);
    assert_eq!(machine.answer("second", Answer::Approve), resolved("second", Outcome::Allowed));
    assert_eq!(*machine.state.expired(), [1].into());
}

#[test]
fn question_beyond_the_limit_is_refused_until_one_is_answered() {
    let mut machine = Machine::new();
    machine.hold(held_write("not a question"));
    for number in 0..MAX_QUESTIONS {
        machine.ask(&number.to_string()).unwrap();
    }
    assert_eq!(machine.ask("extra").unwrap_err().code, Code::NotReady);
    machine.answer("0", Answer::Deny);
    machine.ask("extra").unwrap();
}

#[test]
fn notice_names_its_feature_so_that_the_card_page_records_consent_to_the_right_one() {
    let mut machine = Machine::new();
    let question = Question::new(QuestionKind::Notice(Feature::Desktop), "", "").into();
    machine.send(Event::Asked { id: "notice".into(), question, circumstances: ON_SCREEN });
    let notice = &machine.state.pending()[0];
    let features = [notice.view_for_user().feature, notice.view_for_agent().feature];
    assert_eq!(features, [Some(Feature::Desktop); 2]);
}

#[test]
fn listing_marks_only_the_holds_that_it_could_have_seen() {
    let mut machine = Machine::new();
    machine.ask("question").unwrap();
    for id in ["approved", "pending", "came later"] {
        machine.hold(held_write(id));
    }
    machine.send(Event::ProxyListed { unanswered: ["pending".into()].into(), count: 3 });
    let unanswered: Vec<_> = machine.state.unanswered().map(|held| &held.hold.id).collect();
    assert_eq!(unanswered, ["question", "pending", "came later"]);
}

#[test]
fn flood_of_outcomes_does_not_push_out_an_unknown_one() {
    let mut machine = Machine::new();
    for number in 0..3 * MAX_UNREPORTED {
        let id = number.to_string();
        machine.hold(held_write(&id));
        machine.settle(&id, if number == 70 { Outcome::Unknown } else { Outcome::Denied });
    }
    let reported = machine.report();
    assert_eq!(reported.len(), MAX_UNREPORTED);
    assert!(reported.contains(&"70 unknown".into()));
}

#[test]
fn denied_write_is_a_failure_but_a_denied_beacon_is_not() {
    let mut machine = Machine::new();
    let mut beacon = held_write("beacon");
    beacon.beacon = true;
    machine.hold(beacon);
    machine.settle("beacon", Outcome::Denied);
    assert!(machine.state.failures().is_empty());
    machine.hold(held_write("order"));
    machine.settle("order", Outcome::Denied);
    assert_eq!(machine.state.failures()[0].1.reason.as_deref(), Some("denied"));
}

#[test]
fn agent_cannot_read_or_guess_a_body_that_may_contain_a_secret() {
    let mut machine = Machine::new();
    let with_secret = Circumstances { may_have_secret: true, ..ON_SCREEN };
    machine.send(Event::ProxyHeld(held_write("login").into(), with_secret));
    let mut guess = held_write("guess");
    guess.repeat_of = Some("login".into());
    machine.hold(guess);
    let [login, guess] = machine.state.pending() else { panic!() };
    let shown = serde_json::to_string(&login.view_for_agent()).unwrap();
    assert!(!shown.contains("hunter2") && !shown.contains("hash"), "{shown}");
    assert_eq!(guess.view_for_agent().repeat_of, None);
    assert_eq!(login.view_for_user().preview.as_data(), "password=hunter2");
}

#[test]
fn users_own_request_leaves_no_path_picture_or_report_unless_its_outcome_is_unknown() {
    let mut machine = Machine::new();
    machine.take_over();
    let effects = machine.hold(held_write("a"));
    let [Effect::RecordHold { url, .. }] = &effects[..] else { panic!() };
    assert!(url.starts_with("https://shop.test") && !url.contains("order"), "{url}");
    assert_eq!(machine.state.pending()[0].screenshot, Screenshot::Unavailable);
    machine.hold(held_write("b"));
    machine.settle("a", Outcome::Denied);
    machine.settle("b", Outcome::Unknown);
    assert_eq!(machine.report(), ["b unknown"]);
    assert!(machine.state.failures().is_empty());
}

#[test]
fn unanswered_handover_request_expires_and_the_agent_is_told() {
    let mut machine = Machine::new();
    machine.request_handover("h");
    assert_eq!(machine.advance(HOLD_TIME - SECOND), []);
    assert_eq!(machine.request_handover("repeated"), []);
    assert_eq!(machine.advance(SECOND), [Effect::RecordHandoverEnd(HandoverOutcome::Expired)]);
    assert_eq!(machine.report(), ["h expired"]);
    assert_eq!(machine.state.next_tick(machine.now), None);
}

#[test]
fn input_extends_a_takeover_and_an_abandoned_one_ends_the_run() {
    let mut machine = Machine::new();
    machine.take_over();
    machine.advance(HOLD_TIME - SECOND);
    machine.send(Event::UserActed);
    assert_eq!(machine.advance(HOLD_TIME - SECOND), []);
    assert_eq!(machine.state.handover().unwrap().expires_at, "");
    let ended = [Effect::RecordHandoverEnd(HandoverOutcome::Expired), Effect::EndRun];
    assert_eq!(machine.advance(SECOND), ended);
    assert!(machine.state.is_taken_over());
}

#[test]
fn takeover_does_not_outlast_a_suspended_machine() {
    let mut machine = Machine::new();
    machine.take_over();
    assert!(machine.state.next_tick(machine.now) < Some(machine.now.instant + SECOND));
    machine.now.wall += HOLD_TIME;
    assert!(machine.send(Event::Tick).contains(&Effect::EndRun));
}

#[test]
fn handover_can_be_declined_only_before_it_is_taken() {
    let mut machine = Machine::new();
    machine.request_handover("first");
    machine.answer("first", Answer::Deny);
    machine.request_handover("second");
    assert_eq!(machine.take_over(), [Effect::RecordTakeover]);
    assert_eq!(machine.answer("second", Answer::Deny), []);
    machine.send(Event::GivenBack);
    assert_eq!(machine.report(), ["first declined", "second given-back"]);
    assert_eq!(machine.state.takeovers(), 1);
}

#[test]
fn two_obstructions_in_a_row_suggest_a_handover_and_progress_withdraws_it_silently() {
    let mut machine = Machine::new();
    for result in [ActionResult::Obstructed, ActionResult::Other, ActionResult::Obstructed] {
        assert_eq!(machine.act(result), []);
    }
    machine.act(ActionResult::Obstructed);
    assert_eq!(machine.state.handover().unwrap().reason, Some(HandoverReason::Failures));
    let withdrawn = Effect::RecordHandoverEnd(HandoverOutcome::Withdrawn);
    assert_eq!(machine.act(ActionResult::Progress), [withdrawn]);
    assert_eq!(machine.report(), [""; 0]);
}

#[test]
fn suggestion_blocks_actions_only_while_the_card_page_is_open_and_a_request_always_does() {
    let mut machine = Machine::new();
    let blocks = |machine: &Machine, command: Command| {
        [false, true].map(|is_open| machine.state.handover_blocking(&command, is_open).is_some())
    };
    machine.act(ActionResult::NeedsUser(Need::Login));
    assert_eq!(blocks(&machine, Command::Back {}), [false, true]);
    machine.request_handover("h");
    machine.act(ActionResult::Progress);
    assert_eq!(machine.state.handover_urgency(), Some(Urgency::Requested));
    assert_eq!(blocks(&machine, Command::Back {}), [true, true]);
    assert_eq!(blocks(&machine, Command::Tabs {}), [false, false]);
    machine.take_over();
    assert_eq!(blocks(&machine, Command::Tabs {}), [true, true]);
}

#[test]
fn end_of_the_run_wakes_every_asker_and_admits_no_more_questions() {
    let mut machine = Machine::new();
    machine.hold(held_write("a"));
    machine.ask("q").unwrap();
    let woken = Effect::Resolve { id: "q".into(), outcome: Outcome::Withdrawn };
    assert_eq!(machine.send(Event::RunEnded), [woken]);
    assert_eq!(machine.ask("late").unwrap_err().code, Code::NoRun);
    assert!(machine.state.pending().is_empty());
}
