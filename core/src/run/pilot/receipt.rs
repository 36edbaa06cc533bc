//! Whether a lasting step has sent what it once sent, and what came of that. The audit log tells.

use std::time::Duration;

use hb_browser::{Fault, Result, clip};
use hb_routine::{Step, Write};
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::replay::{GLANCE, PATIENCE, broken};
use crate::audit::{self, Request};
use crate::run::Run;
use crate::run::account::OUTCOME_UNKNOWN;

/// How long a site gets to answer a write.
const TO_ANSWER: Duration = Duration::from_secs(120);

/// The latest writes that are looked at.
const MAX_WRITES: usize = 200;

impl Run {
    /// Waits until the site has accepted each write of `step`, which began at `began` and came after `earlier`.
    pub(super) async fn await_writes(
        &self,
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
        let mut since = Instant::now();
        loop {
            let is_wanted =
                |it: &Request| it.outcome.is_some() && wanted.iter().any(|write| fits(write, it));
            let read = tokio::task::block_in_place(|| {
                audit::requests(&self.folder(), MAX_WRITES, is_wanted)
            });
            let (sent, _) = read.map_err(|error| Fault::system("read the audit log", error))?;
            let mut is_under_way = false;
            for request in sent.iter().filter(|it| is_own(it)) {
                let what = clip(&format!("{} {}", request.method(), request.place()), 300);
                match request.outcome.as_deref() {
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
                sent.iter().any(|it| fits(write, it) && (is_own(it) || may_be_early(write)))
                    || self.is_beacon(write)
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
            let (asked, ()) = (Instant::now(), self.await_answers().await);
            since += asked.elapsed();
            self.check_answers()?;
        }
    }

    /// Whether it is held as one. No step waits for those.
    fn is_beacon(&self, write: &Write) -> bool {
        self.live.borrow().holds.waiting.iter().any(|it| {
            it.is_beacon() && write.is_like(&it.hold.method, audit::place_of(&it.hold.url))
        })
    }
}
