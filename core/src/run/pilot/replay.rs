//! Repeats a routine. No model is asked, and no step is made twice.

use std::sync::Arc;
use std::time::Duration;

use hb_browser::{Browser, Code, Command, Fault, Locator, Ref, Result, clip, typed_url};
use hb_control::Kind;
use hb_routine::{Action, Inputs, Language, Step};
use jiff::Timestamp;
use tokio::time::{Instant, sleep, timeout_at};

use super::HANDED_OVER;
use crate::audit;
use crate::daemon::report;
use crate::routine::{Saved, ending, secrets};
use crate::run::{Ending, Run};

/// How long a step's tab, its element and its write each get to come.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);
pub(super) const GLANCE: Duration = Duration::from_millis(100);

/// How the `reason` begins of a failure that is the site's, and may pass.
const UPSTREAM: &str = "upstream";

/// How long a page gets to be read at all.
const TO_READ: Duration = Duration::from_secs(30);

impl Run {
    pub(super) async fn replay(self: &Arc<Self>, saved: &Saved, inputs: &Inputs) -> Result<String> {
        let Saved { name, version, routine, .. } = saved;
        let browser = self.need_browser().await?;
        let mut log = audit::Reader::new(&self.folder(), usize::MAX);
        for (at, step) in routine.steps.iter().enumerate() {
            let words = step.in_words(Language::En, &secrets::masked_inputs(inputs));
            let earlier = routine.steps.get(..at).unwrap_or_default();
            if let Err(fault) =
                self.repeat(&browser, &mut log, (earlier, step), inputs, &words).await
            {
                let is_lost =
                    fault.code == Code::WrongTarget && self.keep_break(saved, at, &fault, &browser);
                let message = format!(
                    "The routine {name} stopped at step {}: {words} What it found: {}",
                    at + 1,
                    fault.message
                );
                let is_given = step.input.as_ref().is_some_and(|it| inputs.contains_key(it));
                let next = if is_lost && is_given && matches!(step.action, Action::Select { .. }) {
                    "Check the input that you gave.".into()
                } else if is_lost {
                    format!("`hb op routine repair {name}` has the model propose a repair.")
                } else if self.project.is_none() && matches!(step.action, Action::Open { .. }) {
                    "It ran with no policy. If it needs a project's, run it in that folder.".into()
                } else {
                    String::new()
                };
                let reason = if is_lost { Some("broken".into()) } else { fault.reason };
                return Err(Fault { reason, ..Fault::new(Code::Routine, message, next) });
            }
        }
        if !self.has_ended_well(&browser, saved, inputs).await {
            let message = format!(
                "The routine {name} did its steps, but its last page has none of what it once showed: {}.",
                clip(&routine.ending.join(" "), 600)
            );
            let next = "See what the site has done, and whether it wants a login. If all is well, save the routine again.";
            return Err(Fault { code: Code::Routine, ..Fault::refused("broken", message, next) });
        }
        Ok(format!("The routine {name}, version {version}, did its {} steps.", routine.steps.len()))
    }

    /// A site may answer a write with its login page, and call that no error.
    async fn has_ended_well(&self, browser: &Browser, saved: &Saved, inputs: &Inputs) -> bool {
        let is_lasting =
            saved.routine.steps.iter().flat_map(|it| &it.writes).any(|it| !it.optional);
        // Which tab the recorded run ended in is not known.
        if !is_lasting || browser.tab_numbers().0.len() != 1 {
            return true;
        }
        let deadline = Instant::now() + PATIENCE;
        loop {
            let page = timeout_at(Instant::now() + TO_READ, browser.page_text()).await;
            if ending::is_reached(
                &saved.routine,
                inputs,
                &page.ok().and_then(Result::ok).unwrap_or_default(),
            ) {
                return true;
            } else if Instant::now() > deadline {
                return false;
            }
            sleep(GLANCE).await;
            self.await_answers().await;
        }
    }

    /// Pauses the schedule after a run that the next one must not simply follow. One that only met a site that is down does not.
    pub(in crate::run) fn review_schedule(&self, ending: &Ending, summary: &str) {
        let Some(saved) = self.routine().filter(|_| self.scheduled().is_some()) else { return };
        let has_written = || {
            audit::requests(&self.folder(), 1, |it| it.outcome.is_some())
                .map_or(true, |it| it.1 > 0)
        };
        let is_site_down = |reason: &str| reason.starts_with(UPSTREAM) || reason == "dns-failed";
        let pauses = match ending {
            Ending::Closed => false,
            Ending::Failed(Fault { reason: Some(reason), .. }) if is_site_down(reason) => {
                has_written()
            }
            Ending::Failed(fault) if fault.reason.is_some() || fault.code == Code::Routine => true,
            _ => has_written(),
        };
        if pauses {
            report(self.records().pause_schedule(
                &saved.name,
                &format!("Its run {} did not finish. {summary}", self.id),
            ));
        }
    }

    async fn repeat(
        self: &Arc<Self>,
        browser: &Browser,
        log: &mut audit::Reader,
        (earlier, step): (&[Step], &Step),
        inputs: &Inputs,
        words: &str,
    ) -> Result<()> {
        if let Action::Handover { reason } = step.action {
            return match &*self.hand_over(reason, "").await? {
                "given-back" => Ok(()),
                "declined" => Err(Fault::refused("denied", "the person would not take over.", "")),
                _ => Err(crate::run::holds::unanswered()),
            };
        }
        let began = Timestamp::now();
        let reply = loop {
            self.await_answers().await;
            self.check_answers()?;
            if step.needs_tab() {
                self.turn_to(browser, step.tab).await?;
            }
            let element = match &step.target {
                Some(target) => Some(self.find(browser, target).await?),
                None => None,
            };
            let mut command = step
                .command(inputs, element)
                .ok_or_else(|| Fault::new(Code::Usage, "the step names no element.", ""))?;
            if let Command::Open { url, .. } = &mut command {
                *url = typed_url(url, None)?.into();
            }
            self.give_reason(words);
            let reply = self.through(command).await;
            if reply.text("reason") != HANDED_OVER {
                break reply.checked();
            }
        };
        reply.map_err(|fault| match fault.code {
            Code::Covered | Code::NotReady | Code::StaleRef => {
                Fault { code: Code::WrongTarget, ..fault }
            }
            Code::Timeout if matches!(step.action, Action::Open { .. }) => {
                Fault { reason: Some(UPSTREAM.into()), ..fault }
            }
            _ => fault,
        })?;
        self.await_writes(log, step, earlier, began).await?;
        self.await_answers().await;
        self.check_answers()?;
        match browser.page_error().filter(|it| step.page_error != Some(*it)) {
            Some(status) => {
                let reason = if status >= 500 || status == 429 { UPSTREAM } else { "broken" };
                Err(Fault::refused(reason, format!("the site answered with HTTP {status}."), ""))
            }
            None => Ok(()),
        }
    }

    /// Fails after a write that did not go as it should, and under a schedule after any no.
    pub(super) fn check_answers(&self) -> Result<()> {
        let live = self.live.borrow();
        let mut counting = live
            .holds
            .turned_down
            .iter()
            .filter(|(kind, _)| *kind != Kind::FirstVisit || self.scheduled().is_some());
        counting.next().map_or(Ok(()), |(_, fault)| Err(fault.clone()))
    }

    async fn turn_to(self: &Arc<Self>, browser: &Browser, place: usize) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let (open, current) = browser.tab_numbers();
            match open.get(place) {
                Some(&tab) if tab != current => {
                    return self.through(Command::Tab { tab }).await.checked().map(drop);
                }
                Some(_) => return Ok(()),
                None if open.is_empty() && place == 0 => return Ok(()),
                None if Instant::now() > deadline => {
                    return Err(broken("no such tab is open."));
                }
                None => sleep(GLANCE).await,
            }
        }
    }

    /// What the page lacks may be what a hold keeps from it, so the person gets the time to answer, once.
    async fn find(&self, browser: &Browser, target: &Locator) -> Result<Ref> {
        let (mut deadline, mut has_waited) = (Instant::now() + PATIENCE, false);
        loop {
            self.await_answers().await;
            let late = |_| Fault::new(Code::Timeout, "the page does not answer.", "");
            let fault = match timeout_at(Instant::now() + TO_READ, browser.locate(target))
                .await
                .map_err(late)
                .flatten()
            {
                Ok(element) => return Ok(element),
                Err(fault) => fault,
            };
            // Later holds do not count, or a page that keeps on writing would keep this waiting.
            let held_by_now = self.live.borrow().holds.count;
            let is_held = |live: &crate::run::Live| {
                live.holds
                    .waiting
                    .iter()
                    .any(|held| !held.is_beacon() && held.number <= held_by_now)
            };
            if Instant::now() < deadline {
                sleep(GLANCE).await;
            } else if is_held(&self.live.borrow()) && !std::mem::replace(&mut has_waited, true) {
                self.for_person(self.until(|live| (!is_held(live)).then_some(()))).await;
                deadline = Instant::now() + PATIENCE;
            } else {
                self.check_answers()?;
                return Err(Fault {
                    message: fault.message.trim_end_matches('.').to_owned() + ".",
                    ..fault
                });
            }
        }
    }
}

/// What pauses a schedule.
pub(super) fn broken(message: impl Into<String>) -> Fault {
    Fault::refused("broken", message, "")
}
