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
use crate::routine::Saved;
use crate::run::{Ending, Run};

/// How long a step's tab, its element and its write each get to come.
const PATIENCE: Duration = Duration::from_secs(5);
const GLANCE: Duration = Duration::from_millis(100);

/// How long a page gets to be read at all.
const TO_READ: Duration = Duration::from_secs(30);

impl Run {
    pub(super) async fn replay(self: &Arc<Self>, saved: &Saved, inputs: &Inputs) -> Result<String> {
        let Saved { name, version, routine, .. } = saved;
        let browser = self.need_browser().await?;
        for (at, step) in routine.steps.iter().enumerate() {
            let words = step.in_words(Language::En, inputs);
            if let Err(fault) = self.repeat(&browser, step, inputs, &words).await {
                let is_lost =
                    fault.code == Code::WrongTarget && self.keep_break(saved, at, &fault, &browser);
                let message = format!(
                    "The routine {name} stopped at step {}: {words} What it found: {}",
                    at + 1,
                    fault.message
                );
                let next = if is_lost {
                    format!("`hb op routine repair {name}` has the model propose a repair.")
                } else {
                    String::new()
                };
                let reason = if is_lost { Some("broken".into()) } else { fault.reason };
                return Err(Fault { reason, ..Fault::new(Code::Routine, message, next) });
            }
        }
        Ok(format!("The routine {name}, version {version}, did its {} steps.", routine.steps.len()))
    }

    /// Pauses the schedule after a run that the next one must not simply follow. One that only met a site that is down does not.
    pub(in crate::run) fn review_schedule(&self, ending: &Ending, summary: &str) {
        let Some(saved) = self.routine().filter(|_| self.scheduled().is_some()) else { return };
        let has_written = || {
            audit::requests(&self.folder(), 1, |it| it.outcome.is_some())
                .map_or(true, |it| it.1 > 0)
        };
        let pauses = match ending {
            Ending::Closed => false,
            Ending::Failed(Fault { reason: Some(reason), .. })
                if !reason.starts_with("upstream") && reason != "dns-failed" =>
            {
                true
            }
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
        step: &Step,
        inputs: &Inputs,
        words: &str,
    ) -> Result<()> {
        if let Action::Handover { reason } = step.action {
            return match &*self.hand_over(reason, "").await? {
                "expired" => Err(crate::run::holds::unanswered()),
                _ => Ok(()),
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
        let reply = reply.map_err(|fault| match fault.code {
            Code::Covered | Code::NotReady | Code::StaleRef => {
                Fault { code: Code::WrongTarget, ..fault }
            }
            _ => fault,
        })?;
        if let Some(status) = reply.get("http_status").as_u64().filter(|it| *it >= 400) {
            return Err(Fault::new(
                Code::LoadFailed,
                format!("the site answered with HTTP {status}."),
                "",
            ));
        }
        self.await_write(step, began).await?;
        self.await_answers().await;
        self.check_answers()
    }

    /// Fails after a write that did not go as it should, and under a schedule after any no.
    fn check_answers(&self) -> Result<()> {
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
                    return Err(Fault::refused("broken", "no such tab is open.", ""));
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
            let is_held =
                |live: &crate::run::Live| live.holds.waiting.iter().any(|it| !it.is_beacon());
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

    /// A click that once sent something, and now sends nothing, has not done its job.
    ///
    /// A path may have an id in it, and a page's own writes come when they like, so a near one counts.
    async fn await_write(&self, step: &Step, began: Timestamp) -> Result<()> {
        let may_submit = matches!(
            step.action,
            Action::Mouse { .. } | Action::Keys { .. } | Action::Dialog { .. }
        );
        let Some(first) = step.writes.first().filter(|_| may_submit) else { return Ok(()) };
        let is_like = |request: &audit::Request| {
            let is_since = request.time().is_some_and(|time| time >= began);
            let mut same = step.writes.iter().filter(|it| {
                it.method == request.method() && request.writes && request.was_forwarded()
            });
            same.any(|it| {
                it.place == request.place()
                    || is_since && it.place.split('/').next() == Some(request.site())
            })
        };
        let mut deadline = Instant::now() + PATIENCE;
        loop {
            let read =
                tokio::task::block_in_place(|| audit::requests(&self.folder(), 100, is_like));
            let (sent, _) = read.map_err(|error| Fault::system("read the audit log", error))?;
            let own: Vec<_> =
                sent.iter().filter(|it| it.time().is_some_and(|time| time >= began)).collect();
            let is_late = Instant::now() > deadline;
            match own.first() {
                Some(one) if own.iter().all(|it| it.was_rejected()) => {
                    let message =
                        format!("{} {} was answered with an error.", one.method(), one.place());
                    return Err(Fault::refused("broken", message, ""));
                }
                Some(_)
                    if is_late || own.iter().any(|it| it.outcome.as_deref() == Some("sent")) =>
                {
                    return Ok(());
                }
                None if is_late && !sent.is_empty() && step.writes.len() > 1 => return Ok(()),
                None if is_late => {
                    let message = format!(
                        "it sent nothing, where it once sent {} {}.",
                        first.method,
                        clip(&first.place, 300)
                    );
                    return Err(Fault::refused("broken", message, ""));
                }
                _ => sleep(GLANCE).await,
            }
            let (since, ()) = (Instant::now(), self.await_answers().await);
            deadline += since.elapsed();
            self.check_answers()?;
        }
    }
}
