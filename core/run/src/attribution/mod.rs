//! Tells the proxy what has led to each write that it would hold.
//!
//! The proxy holds an action's writes, and withholds the page's own. A wrong answer here costs a question or a retry,
//! because only the user's approval lets a write pass.

mod desktop;

use std::sync::{Arc, Mutex};

use hb_browser::{ActionRecord, Browser, WriteCause};
use hb_control::{Action, Attribution, Cause, Unattributed};
use hb_store::lock;
use tokio::time::Instant;

use self::desktop::DesktopCauses;
use crate::approvals::ApprovalQueue;
use crate::lifecycle::Lifecycle;
use crate::step_log::StepLog;

const MAX_ATTRIBUTION_BYTES: usize = 60_000;

type Expectation = Box<dyn Fn(&Unattributed) -> bool + Send + Sync>;

pub struct Attributor {
    lifecycle: Arc<Lifecycle>,
    step_log: Arc<StepLog>,
    approvals: Arc<ApprovalQueue>,
    expected: Mutex<Option<Expectation>>,
    desktop: Mutex<DesktopCauses>,
}

/// An action on a desktop that is in progress, until this is dropped.
pub struct DesktopAction<'a>(&'a Attributor);

impl Attributor {
    pub(crate) fn new(
        lifecycle: &Arc<Lifecycle>,
        step_log: &Arc<StepLog>,
        approvals: &Arc<ApprovalQueue>,
    ) -> Arc<Self> {
        Arc::new(Self {
            lifecycle: lifecycle.clone(),
            step_log: step_log.clone(),
            approvals: approvals.clone(),
            expected: Mutex::default(),
            desktop: Mutex::default(),
        })
    }

    /// From now on, the page's own writes that are `needed` are held, and not withheld. It replaces the last such rule.
    pub fn expect(&self, is_needed: impl Fn(&Unattributed) -> bool + Send + Sync + 'static) {
        *lock(&self.expected) = Some(Box::new(is_needed));
    }

    pub fn begin_on_desktop(&self, record: ActionRecord) -> DesktopAction<'_> {
        lock(&self.desktop).begin(record);
        DesktopAction(self)
    }

    pub fn note_typed_on_desktop(&self, text: &str) {
        lock(&self.desktop).note_typing(text);
    }

    /// The action of this step, if it is still known.
    pub(crate) fn action_of(&self, step: u32) -> Option<Arc<ActionRecord>> {
        match self.lifecycle.current_browser() {
            Some(browser) => browser.causes().action_of(step),
            None => lock(&self.desktop).action().filter(|record| record.step == Some(step)),
        }
    }

    pub(crate) async fn attribute(&self, write: &Unattributed) -> Attribution {
        let (cause, typed) = match self.lifecycle.current_browser() {
            Some(browser) => in_browser(&browser, write).await,
            None => self.on_desktop(write),
        };
        let step = cause.action().and_then(|record| record.step);
        let is_incidental = step.is_some_and(|step| self.is_incidental(write, step));
        let (cause, action) = match cause {
            WriteCause::Action(record) => self.describe(&record),
            WriteCause::Page => (Cause::Page, None),
            WriteCause::Unknown => (Cause::Unknown, None),
        };
        // An agent is told whether a withheld write has its text, and could so test guesses at a secret in it.
        let hides_typed = cause != Cause::Agent && self.approvals.may_have_secret();
        fitted(Attribution {
            cause,
            action,
            typed: if hides_typed { Vec::new() } else { typed },
            is_incidental,
            is_expected: lock(&self.expected).as_ref().is_some_and(|is_needed| is_needed(write)),
        })
    }

    /// Whether an action's write looks like the page's bookkeeping. The first that the page waits for never does.
    fn is_incidental(&self, write: &Unattributed, step: u32) -> bool {
        let browser = self.lifecycle.current_browser();
        let manner = browser.map(|browser| browser.causes().manner_of(write)).unwrap_or_default();
        manner.is_debounced && (manner.is_beacon || self.approvals.state().has_answered(step))
    }

    fn on_desktop(&self, write: &Unattributed) -> (WriteCause, Vec<String>) {
        let state = self.approvals.state();
        // The user's input goes straight to the desktop, so hb cannot tell when they click.
        if state.is_taken_over() {
            let record =
                ActionRecord { sequence: state.takeovers().into(), ..ActionRecord::default() };
            return (WriteCause::Action(record.into()), Vec::new());
        }
        let mut desktop = lock(&self.desktop);
        (desktop.cause_of(write, state.last_settled_at(), Instant::now()), desktop.typed())
    }

    fn describe(&self, record: &ActionRecord) -> (Cause, Option<Action>) {
        let (cause, id, why) = match record.step {
            Some(step) => (Cause::Agent, step.to_string(), self.step_log.purpose_of(step)),
            None => (Cause::User, format!("user-{}", record.sequence), None),
        };
        (cause, Some(Action { id, why, ..record.action.clone() }))
    }
}

impl Drop for DesktopAction<'_> {
    fn drop(&mut self) {
        lock(&self.0.desktop).end(Instant::now());
    }
}

/// Drops the last changes of an attribution that is too long for the control socket, which would then be closed.
fn fitted(mut attribution: Attribution) -> Attribution {
    while serde_json::to_vec(&attribution).is_ok_and(|json| json.len() > MAX_ATTRIBUTION_BYTES)
        && attribution.action.as_mut().and_then(|action| action.changes.pop()).is_some()
    {}
    attribution
}

async fn in_browser(browser: &Browser, write: &Unattributed) -> (WriteCause, Vec<String>) {
    let causes = browser.causes();
    (causes.of(write).await, causes.typed())
}
