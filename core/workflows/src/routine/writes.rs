//! Checks in the audit log that a replayed step has sent its recorded writes, and that the site accepted them.

use std::time::Duration;

use hb_api::{Fault, Result, clip};
use hb_audit::{Request, Requests, place_of};
use hb_control::Outcome;
use hb_routine::{RecordedWrite, RoutineStep};
use hb_run::OUTCOME_UNKNOWN;
use hb_run::approvals::PendingHold;
use jiff::Timestamp;
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep};

use super::failure::{broken, check_answers};
use crate::driver::StepDriver;

/// How long the page gets to send a write.
const SEND_TIMEOUT: Duration = Duration::from_secs(5);

/// How long the site gets to reply to it.
const REPLY_TIMEOUT: Duration = Duration::from_secs(120);

const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct WriteChecker<'a> {
    driver: &'a StepDriver<'a>,
    /// The run's writes so far.
    log: Requests,
    /// The recorded writes of the steps that have been replayed.
    earlier: Vec<&'a RecordedWrite>,
    previous_step: Option<&'a RoutineStep>,
}

impl<'a> WriteChecker<'a> {
    pub(super) fn new(driver: &'a StepDriver<'a>) -> Self {
        Self {
            driver,
            log: Requests::new(&driver.run.info.audit_log(), usize::MAX),
            earlier: Vec::new(),
            previous_step: None,
        }
    }

    /// Has the user asked about the required writes of a step that only reads or types, which the page sends by itself.
    /// Those of the step before count too, since an autosave may be late.
    ///
    /// A click's writes need no such help, and a heartbeat may well have the same URL.
    pub(super) fn expect(&mut self, step: &'a RoutineStep) {
        let steps = self.previous_step.replace(step).into_iter().chain([step]);
        let writes =
            steps.filter(|step| step.action.causes_no_writes()).flat_map(|step| &step.writes);
        let required: Vec<_> = writes.filter(|write| !write.optional).cloned().collect();
        self.driver.run.attributor.expect(move |sent| {
            required.iter().any(|write| write.is_like(&sent.method, place_of(&sent.url)))
        });
    }

    /// Waits until the site has accepted each required write of `step`, which began at `started`.
    pub(super) async fn confirm(
        &mut self,
        step: &'a RoutineStep,
        started: Timestamp,
    ) -> Result<()> {
        let required: Vec<_> = step.writes.iter().filter(|write| !write.optional).collect();
        if !required.is_empty() {
            self.wait_for_approval(&required).await;
            // A field that already has its value sends nothing, so only a step that submits must send again.
            let missing = self.wait_for_replies(&required, started).await?;
            let was_withheld = |write| {
                self.log.iter().any(|request| is_withheld(request) && matches(write, request))
            };
            if let Some(RecordedWrite { method, place, .. }) =
                missing.filter(|write| step.action.may_submit() || was_withheld(*write))
            {
                return Err(broken(format!(
                    "it did not send {method} {}, as it once did. If that does not matter, make that write optional in routine.json.",
                    clip(place, 300)
                )));
            }
        }
        self.earlier.extend(&step.writes);
        Ok(())
    }

    /// Nothing else waits for a held beacon, but this step does if it has recorded one.
    async fn wait_for_approval(&self, required: &[&RecordedWrite]) {
        let last_counted = self.driver.run.approvals.state().count();
        let is_required = |pending: &PendingHold| {
            let (method, place) = (&pending.hold.method, place_of(&pending.hold.url));
            pending.number <= last_counted
                && required.iter().any(|write| write.is_like(method, place))
        };
        self.driver.wait_for_user(|approvals| !approvals.pending().iter().any(is_required)).await;
    }

    /// Returns the first required write that the page has not sent in time.
    async fn wait_for_replies(
        &mut self,
        required: &[&'a RecordedWrite],
        started: Timestamp,
    ) -> Result<Option<&'a RecordedWrite>> {
        let (began, user_time_before) = (Instant::now(), self.driver.user_time.total());
        loop {
            self.driver.wait_for_answers().await;
            check_answers(self.driver.run)?;
            block_in_place(|| self.log.catch_up(Request::is_write))
                .map_err(|error| Fault::system("read the audit log", error))?;
            let waited = (began + (self.driver.user_time.total() - user_time_before)).elapsed();
            let mut all_have_replies = true;
            for request in
                self.log.iter().filter(|request| request.time() >= started && !is_withheld(request))
            {
                if required.iter().any(|write| matches(write, request)) {
                    all_have_replies &= has_reply(request, waited)?;
                }
            }
            let missing = required.iter().copied().find(|write| !self.was_sent(write, started));
            if all_have_replies && (missing.is_none() || waited >= SEND_TIMEOUT) {
                return Ok(missing);
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    /// A field's autosave may come a step sooner than it did in the recording. So an earlier request
    /// counts too, unless an earlier step has a write like it.
    fn was_sent(&self, write: &RecordedWrite, started: Timestamp) -> bool {
        let may_be_early =
            !self.earlier.iter().any(|earlier| earlier.is_like(&write.method, &write.place));
        let mut forwarded = self.log.iter().filter(|request| request.outcome().is_some());
        forwarded
            .any(|request| matches(write, request) && (may_be_early || request.time() >= started))
    }
}

fn is_withheld(request: &Request) -> bool {
    request.reason() == Some("withheld")
}

fn matches(write: &RecordedWrite, request: &Request) -> bool {
    write.is_like(request.method(), request.place())
}

/// Whether the site has accepted the write. It fails once that can no longer happen.
fn has_reply(request: &Request, waited: Duration) -> Result<bool> {
    let write = clip(&format!("{} {}", request.method(), request.place()), 300);
    match request.outcome() {
        None => Err(broken(format!(
            "{write} was refused ({}).",
            request.reason().unwrap_or("no reason given")
        ))),
        Some(_) if request.was_rejected() => {
            Err(broken(format!("{write} was answered with an error.")))
        }
        Some(Outcome::Sent) => Ok(true),
        Some(Outcome::NotSent) => Err(broken(format!("{write} could not be sent."))),
        Some(_) if request.has_failed() || waited > REPLY_TIMEOUT => {
            Err(Fault::refused(OUTCOME_UNKNOWN, format!("{write} got no answer."), ""))
        }
        Some(_) => Ok(false),
    }
}
