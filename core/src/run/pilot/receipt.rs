//! Whether a lasting step has sent what it once sent, and what came of that. The audit log tells.

use std::time::Duration;

use hb_browser::{Fault, Result, clip};
use hb_routine::{Step, Write};
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::replay::{GLANCE, PATIENCE, broken};
use crate::audit::{self, Request};
use crate::run::account::OUTCOME_UNKNOWN;
use crate::run::holds::Waiting;
use crate::run::{Live, Run};

/// How long a site gets to answer a write.
const TO_ANSWER: Duration = Duration::from_secs(120);

impl Run {
    /// Waits until the site has accepted each write of `step`, which began at `began` and came after `earlier`.
    pub(super) async fn await_writes(
        &self,
        log: &mut audit::Reader,
        step: &Step,
        earlier: &[Step],
        began: Timestamp,
    ) -> Result<()> {
        let wanted: Vec<_> = step.writes.iter().filter(|it| !it.optional).collect();
        if wanted.is_empty() {
            return Ok(());
        }
        let fits =
            |write: &Write, request: &Request| write.is_like(request.method(), request.place());
        let is_own = |request: &Request| request.time().is_some_and(|time| time >= began);
        // A field's save may come with the step before, where it once came with this one.
        let may_be_early = |write: &Write| {
            !earlier
                .iter()
                .flat_map(|it| &it.writes)
                .any(|it| it.is_like(&write.method, &write.place))
        };
        // A beacon is waited for only where it is a write that the step once made, and only once.
        let held_by_now = self.live.borrow().holds.count;
        let is_awaited = |held: &Waiting| {
            let place = audit::place_of(&held.hold.url);
            held.number <= held_by_now
                && wanted.iter().any(|write| write.is_like(&held.hold.method, place))
        };
        let is_answered = |live: &Live| (!live.holds.waiting.iter().any(is_awaited)).then_some(());
        self.for_person(self.until(is_answered)).await;
        let mut since = Instant::now();
        loop {
            let (asked, ()) = (Instant::now(), self.await_answers().await);
            since += asked.elapsed();
            self.check_answers()?;
            tokio::task::block_in_place(|| log.catch_up(|request| request.writes))
                .map_err(|error| Fault::system("read the audit log", error))?;
            let own = log.requests().filter(|request| is_own(request));
            let own: Vec<_> =
                own.filter(|request| wanted.iter().any(|write| fits(write, request))).collect();
            let mut is_under_way = false;
            for request in &own {
                let what = clip(&format!("{} {}", request.method(), request.place()), 300);
                match request.outcome.as_deref() {
                    None => {
                        let reason = request.reason.as_deref().unwrap_or("no reason given");
                        return Err(broken(format!("{what} was refused ({reason}).")));
                    }
                    _ if request.was_rejected() => {
                        return Err(broken(format!("{what} was answered with an error.")));
                    }
                    Some("sent") => {}
                    Some("not-sent") => return Err(broken(format!("{what} could not be sent."))),
                    _ if request.has_failed() || since.elapsed() > TO_ANSWER => {
                        return Err(Fault::refused(
                            OUTCOME_UNKNOWN,
                            format!("{what} got no answer."),
                            "",
                        ));
                    }
                    _ => is_under_way = true,
                }
            }
            let has_come = |write: &Write| {
                let is_sent = |request: &Request| request.outcome.is_some() && fits(write, request);
                own.iter().any(|request| is_sent(request))
                    || may_be_early(write) && log.requests().any(is_sent)
            };
            match wanted.iter().find(|it| !has_come(it)) {
                _ if is_under_way => {}
                None => return Ok(()),
                Some(_) if since.elapsed() < PATIENCE => {}
                // A field that has its value already has nothing to send.
                Some(_) if !step.action.may_submit() => return Ok(()),
                Some(Write { method, place, .. }) => {
                    return Err(broken(format!(
                        "it did not send {method} {}, as it once did. If that does not matter, make that write optional in routine.json.",
                        clip(place, 300)
                    )));
                }
            }
            sleep(GLANCE).await;
        }
    }
}
