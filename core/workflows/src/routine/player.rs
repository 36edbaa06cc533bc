//! Replays a routine's steps in a browser. A step that may have reached the page is never made twice.

use std::time::Duration;

use hb_api::browser::{Command, Locator, Need, Ref, scheme};
use hb_api::record::HandoverOutcome;
use hb_api::{Code, Fault, Result};
use hb_browser::Browser;
use hb_routine::{Inputs, Routine, RoutineStep, StepAction};
use hb_run::approvals::{Approvals, hold_expired};
use hb_run::{Author, HANDED_OVER};
use jiff::Timestamp;
use tokio::time::{Instant, sleep, timeout};

use super::failure::{BROKEN, UPSTREAM, broken, check_answers};
use super::writes::WriteChecker;
use crate::driver::StepDriver;
use crate::recording::is_expected_page;

/// How long a tab, an element or the last page gets to appear.
const APPEAR_TIMEOUT: Duration = Duration::from_secs(5);

/// How long one reading of the page may take.
const READ_TIMEOUT: Duration = Duration::from_secs(30);

const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Player<'a> {
    driver: &'a StepDriver<'a>,
    browser: &'a Browser,
    routine: &'a Routine,
    inputs: &'a Inputs,
    writes: WriteChecker<'a>,
}

impl<'a> Player<'a> {
    pub(super) fn new(
        driver: &'a StepDriver<'a>,
        browser: &'a Browser,
        routine: &'a Routine,
        inputs: &'a Inputs,
    ) -> Self {
        Self { driver, browser, routine, inputs, writes: WriteChecker::new(driver) }
    }

    /// Makes the routine's next step, and waits until the site has accepted its writes.
    pub(super) async fn play(&mut self, step: &'a RoutineStep, description: &str) -> Result<()> {
        if let StepAction::Handover { reason } = step.action {
            return self.hand_over(reason).await;
        }
        let started = Timestamp::now();
        self.writes.expect(step);
        self.perform(step, description).await?;
        self.writes.confirm(step, started).await?;
        self.driver.wait_for_answers().await;
        check_answers(self.driver.run)?;
        match self.browser.tabs().http_error().filter(|status| step.page_error != Some(*status)) {
            Some(status) => {
                let reason = if matches!(status, 429 | 500..) { UPSTREAM } else { BROKEN };
                Err(Fault::refused(reason, format!("the site answered with HTTP {status}."), ""))
            }
            None => Ok(()),
        }
    }

    /// A site may answer a write with its login page and no error status, so the last page is checked too.
    pub(super) async fn reaches_last_page(&self) -> bool {
        let has_writes =
            self.routine.steps.iter().flat_map(|step| &step.writes).any(|write| !write.optional);
        // With several tabs, it is not known which of them the recorded run ended in.
        if !has_writes || self.browser.tabs().open().all.len() != 1 {
            return true;
        }
        let deadline = Instant::now() + APPEAR_TIMEOUT;
        loop {
            let page = timeout(READ_TIMEOUT, self.browser.elements().page_text()).await;
            let page = page.ok().and_then(Result::ok).unwrap_or_default();
            if is_expected_page(self.routine, self.inputs, &page) {
                return true;
            }
            if Instant::now() > deadline {
                return false;
            }
            sleep(POLL_INTERVAL).await;
            self.driver.wait_for_answers().await;
        }
    }

    async fn hand_over(&self, need: Need) -> Result<()> {
        match self.driver.hand_over(need, "").await? {
            HandoverOutcome::GivenBack => Ok(()),
            HandoverOutcome::Declined => {
                Err(Fault::refused("denied", "the user would not take over.", ""))
            }
            _ => Err(hold_expired()),
        }
    }

    async fn perform(&self, step: &RoutineStep, description: &str) -> Result<()> {
        let fault = loop {
            let command = self.prepare(step).await?;
            self.driver.run.step_log.explain_next(description, Author::Hb);
            match self.driver.perform(command).await.into_result() {
                Ok(_) => return Ok(()),
                // Nothing was done, and the user may have changed the page, so the element is looked for again.
                Err(fault) if fault.reason.as_deref() == Some(HANDED_OVER) => {}
                Err(fault) => break fault,
            }
        };
        Err(match (fault.code, &step.action) {
            (Code::Covered | Code::NotReady | Code::StaleRef, _) => {
                Fault { code: Code::WrongTarget, ..fault }
            }
            (Code::Timeout, StepAction::Open { .. }) => {
                Fault { reason: Some(UPSTREAM.into()), ..fault }
            }
            _ => fault,
        })
    }

    /// Switches to the step's tab, finds its element, and returns its command.
    async fn prepare(&self, step: &RoutineStep) -> Result<Command> {
        self.driver.wait_for_answers().await;
        check_answers(self.driver.run)?;
        if step.needs_tab() {
            self.switch_to_tab(step.tab).await?;
        }
        let element = match &step.target {
            Some(locator) => Some(self.find(locator).await?),
            None => None,
        };
        let destination = match step.destination() {
            Some(locator) => Some(self.find(locator).await?),
            None => None,
        };
        let command = step.command(self.inputs, element, destination);
        let mut command =
            command.ok_or_else(|| Fault::new(Code::Usage, "the step names no element.", ""))?;
        if let Command::Open { url, .. } = &mut command {
            *url = scheme::typed(url, None)?.into();
        }
        Ok(command)
    }

    async fn switch_to_tab(&self, index: usize) -> Result<()> {
        let deadline = Instant::now() + APPEAR_TIMEOUT;
        loop {
            let open = self.browser.tabs().open();
            match open.all.get(index) {
                Some(&tab) if tab == open.current => return Ok(()),
                Some(&tab) => {
                    return self.driver.perform(Command::Tab { tab }).await.into_result().map(drop);
                }
                None if index == 0 => return Ok(()),
                None if Instant::now() > deadline => return Err(broken("no such tab is open.")),
                None => sleep(POLL_INTERVAL).await,
            }
        }
    }

    /// The element may be missing because a request is held, so the search starts again once that is answered.
    async fn find(&self, locator: &Locator) -> Result<Ref> {
        let mut result = self.poll_for(locator).await;
        let approvals = self.driver.run.approvals.state();
        // Later holds do not count, or a page that keeps loading from new sites would keep the step waiting.
        let last_counted = approvals.count();
        let is_held = |approvals: &Approvals| {
            approvals.pending().iter().any(|hold| !hold.is_beacon() && hold.number <= last_counted)
        };
        if result.is_err() && is_held(&approvals) {
            self.driver.wait_for_user(|approvals| !is_held(approvals)).await;
            result = self.poll_for(locator).await;
        }
        result.or_else(|fault| {
            check_answers(self.driver.run)?;
            let mut message = format!("{}.", fault.message.trim_end_matches('.'));
            if !self.driver.run.approvals.state().withheld().is_empty() {
                message += " The page's own writes were withheld. If it needs one, make sure that routine.json lists it, and not as optional.";
            }
            Err(Fault { message, ..fault })
        })
    }

    async fn poll_for(&self, locator: &Locator) -> Result<Ref> {
        let deadline = Instant::now() + APPEAR_TIMEOUT;
        loop {
            self.driver.wait_for_answers().await;
            let result = timeout(READ_TIMEOUT, self.browser.elements().locate(locator)).await;
            let result = result.unwrap_or_else(|_| {
                Err(Fault::new(Code::Timeout, "the page does not answer.", ""))
            });
            if result.is_ok() || Instant::now() >= deadline {
                return result;
            }
            sleep(POLL_INTERVAL).await;
        }
    }
}
