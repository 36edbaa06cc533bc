//! What the user must approve before an adapter gets a sandbox: its source, and its use of an account.

use hb_api::request::site::Grant;
use hb_api::{Fault, Result};
use hb_run::Run;
use hb_run::approvals::{Answer, Question, QuestionKind};

use super::job::AdapterJob;

pub(super) struct AdapterApproval<'a> {
    pub(super) job: &'a AdapterJob,
    pub(super) run: &'a Run,
}

impl AdapterApproval<'_> {
    pub(super) fn is_source_approved(&self) -> Result<bool> {
        Ok(self.approved_source()?.as_ref() == Some(&self.job.adapter.text))
    }

    /// Shows the source to the user, and records their approval.
    pub(super) async fn ask_about_source(&self) -> Result<()> {
        let adapter = &self.job.adapter;
        if self.job.review.is_none() {
            let next = "Ask the user before you run it again.";
            return Err(Fault::refused("denied", "The adapter's approval was revoked.", next));
        }
        let question = Question::new(QuestionKind::Adapter, &adapter.url(), &adapter.name);
        let answer = self.run.approvals.ask(question.about_content(&adapter.text))?;
        // The user may have approved it elsewhere just before the question.
        self.answer_from_records();
        answer.await?;
        Ok(self.run.records().adapters.approve(&adapter.name, &adapter.text)?)
    }

    /// The account to log in with: the one that the caller names, if the user approves, or else the granted one.
    ///
    /// A grant covers the adapter's own page. At one that the caller has chosen, it could read anything of the account.
    pub(super) async fn account(&self) -> Result<Option<String>> {
        let granted = self.granted_account()?;
        let wanted = self.job.account.clone().or(granted.clone());
        let Some(name) = wanted.as_ref().filter(|_| wanted != granted || self.job.at.is_some())
        else {
            return Ok(granted);
        };
        let sites = self.run.info.services.accounts().read(name)?.sites;
        let preview = [name.clone()].into_iter().chain(sites).collect::<Vec<_>>().join("\n");
        self.run
            .approvals
            .ask(Question::new(QuestionKind::Account, &self.job.masked_url(), &preview))?
            .await?;
        Ok(Some(name.clone()))
    }

    /// Answers the run's questions that the user has since decided with `hb site approve` or `grant`.
    pub(super) fn answer_from_records(&self) {
        // If another source has been approved, approving this one would put the older in its place.
        if let Ok(approved) = self.approved_source()
            && approved != self.job.approved
        {
            let is_this = approved.as_ref() == Some(&self.job.adapter.text);
            let answer = if is_this { Answer::Approve } else { Answer::Deny };
            self.run.approvals.answer_by_kind(QuestionKind::Adapter, answer);
        }
        if self.job.account.is_some()
            && self.job.at.is_none()
            && self.granted_account().is_ok_and(|granted| granted == self.job.account)
        {
            self.run.approvals.answer_by_kind(QuestionKind::Account, Answer::Approve);
        }
    }

    fn approved_source(&self) -> Result<Option<String>> {
        Ok(self.run.records().adapters.approved_source(&self.job.adapter.name)?)
    }

    fn granted_account(&self) -> Result<Option<String>> {
        let mut grants = self.job.grants(self.run.records())?.into_iter();
        Ok(grants.find(|grant| grant.kind == Grant::ACCOUNT).map(|grant| grant.target))
    }
}
