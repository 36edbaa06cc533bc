//! What the person must have agreed to before an adapter gets a sandbox.

use hb_browser::{Code, Fault, Result};
use hb_records::{Grant, NewStep};
use tokio::sync::SemaphorePermit;

use super::Job;
use crate::home::{person, unrecorded};
use crate::run::Run;
use crate::run::holds::Question;

impl Run {
    /// Waits for what the person has to agree to, and then for a free place.
    pub(in crate::run) async fn admit(&self, job: &Job) -> Result<Option<SemaphorePermit<'_>>> {
        let (action, target) = ("adapter", Some(&*job.adapter.name));
        let step = NewStep { step: 1, action, target, before: None, reason: None };
        self.records().begin_step(&self.id, &step).map_err(unrecorded)?;
        self.change(|live| {
            (live.steps, live.last_turn) = (1, 1);
            live.adapter.own.extend(job.adapter.domain());
        });
        self.await_approval(job).await?;
        let account = self.await_account(job).await?;
        self.change(|live| live.adapter.account = account);
        let slot =
            self.on_the_clock(job.time, self.daemon.slots.acquire()).await.ok_or_else(|| {
                let message =
                    "As many runs are open as `max_runs` allows, so the adapter did not run.";
                Fault::new(
                    Code::Timeout,
                    message,
                    "`hb op runs` shows which wait for the person, and `hb op stop RUN` ends one.",
                )
            })?;
        Ok(slot.ok())
    }

    /// Takes in that the person has approved, granted or revoked something.
    pub(crate) fn reconsider(&self) {
        let Some(job) = &self.job else { return };
        // Once other content is approved, a yes to this would put the older in its place.
        if let Ok(now) = self.records().approved_adapter(&job.adapter.name)
            && now != job.approved
        {
            let is_this = now.as_ref() == Some(&job.adapter.text);
            self.answer_first(|it| it.question() == Some(Question::Adapter), is_this);
        }
        if job.account.is_some() && self.granted_account(job).is_ok_and(|it| it == job.account) {
            self.answer_first(|it| it.question() == Some(Question::Account), true);
        }
        self.change(|_| ());
    }

    async fn await_approval(&self, job: &Job) -> Result<()> {
        if job.review.is_none() && !self.is_approved(job)? {
            let next = "Ask the person before you run it again.";
            return Err(Fault::refused("denied", "The adapter's approval was taken back.", next));
        } else if !self.is_approved(job)? {
            let asked = self.ask(Question::Adapter, &job.adapter.url(), &job.adapter.name)?;
            // The approval may have come just before the question.
            self.reconsider();
            asked.await?;
            let Job { adapter, .. } = job;
            self.records()
                .approve_adapter(&adapter.name, &adapter.text, &person())
                .map_err(unrecorded)?;
            self.daemon.reconsider();
        }
        Ok(())
    }

    async fn await_account(&self, job: &Job) -> Result<Option<String>> {
        let granted = self.granted_account(job)?;
        let Some(name) = job.account.as_ref().filter(|_| job.account != granted) else {
            return Ok(granted);
        };
        let sites = self.daemon.accounts().read(name)?.sites;
        let lines: Vec<_> = [name].into_iter().chain(&sites).cloned().collect();
        self.ask(Question::Account, &job.adapter.url(), &lines.join("\n"))?
            .await
            .map(|()| job.account.clone())
    }

    fn is_approved(&self, job: &Job) -> Result<bool> {
        let approved = self.records().approved_adapter(&job.adapter.name).map_err(unrecorded)?;
        Ok(approved.as_ref() == Some(&job.adapter.text))
    }

    fn granted_account(&self, job: &Job) -> Result<Option<String>> {
        let grants = self.records().grants(job.adapter.id()).map_err(unrecorded)?;
        Ok(grants.into_iter().find(|it| it.kind == Grant::ACCOUNT).map(|it| it.target))
    }

    /// Where a read-only adapter may write unasked, whatever the policy says.
    pub(in crate::run) fn granted_writes(&self, job: &Job) -> Option<Vec<String>> {
        let grants = self.records().grants(job.adapter.id()).unwrap_or_default().into_iter();
        let writes = grants.filter(|it| ![Grant::HOST, Grant::ACCOUNT].contains(&&*it.kind));
        job.adapter.is_read_only.then(|| writes.map(|it| it.target).collect())
    }
}
