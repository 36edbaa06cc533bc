//! Approves the holds that an adapter's grants cover, so that the user is not asked.

use std::collections::HashSet;

use hb_api::Result;
use hb_api::request::site::Grant;
use hb_control::{Hold, Kind, Scope};
use hb_run::Run;
use hb_run::approvals::PendingHold;
use hb_store::adapter::grants;
use tokio::task::block_in_place;

use super::access::SiteAccess;
use super::job::AdapterJob;

/// The approver that the audit log names.
const APPROVER: &str = "a grant to the adapter";

pub(super) struct GrantApprover<'a> {
    job: &'a AdapterJob,
    run: &'a Run,
    access: &'a SiteAccess,
    /// The grants that `uncovered` was checked against.
    checked: Vec<Grant>,
    /// The numbers of the holds that no grant covers.
    uncovered: HashSet<u64>,
    /// The numbers of the holds that it has approved. A write stays pending until its reply.
    approved: HashSet<u64>,
}

/// A grant also covers what the page sends by itself, which must therefore be held and not withheld.
pub(super) fn expect_granted_writes(job: &AdapterJob, run: &Run) -> Result<()> {
    let granted = job.grants(run.records())?;
    run.attributor.expect(move |write| grants::name(&granted, &write.method, &write.url));
    Ok(())
}

impl<'a> GrantApprover<'a> {
    pub(super) fn new(job: &'a AdapterJob, run: &'a Run, access: &'a SiteAccess) -> Self {
        Self {
            job,
            run,
            access,
            checked: Vec::new(),
            uncovered: HashSet::new(),
            approved: HashSet::new(),
        }
    }

    /// Whether the hold has been checked, and only the user can answer it.
    pub(super) fn needs_user(&self, hold: &PendingHold) -> bool {
        self.uncovered.contains(&hold.number)
    }

    /// Checks the new holds, and all of them again if the grants have changed.
    pub(super) async fn approve_covered(&mut self) -> Result<()> {
        let grants = self.job.grants(self.run.records())?;
        if !self.access.has_applied(&grants) {
            self.access.apply(self.job, self.run).await?;
        }
        if grants != self.checked {
            self.uncovered.clear();
            self.checked = grants;
        }
        let approvals = self.run.approvals.state();
        for pending in approvals.pending().iter().filter(|pending| pending.is_from_proxy()) {
            if self.approved.contains(&pending.number) || self.needs_user(pending) {
                continue;
            }
            match self.approve_if_covered(&pending.hold).await {
                Ok(true) => self.approved.insert(pending.number),
                // An error most likely means that the hold has ended meanwhile.
                Ok(false) | Err(_) => self.uncovered.insert(pending.number),
            };
        }
        Ok(())
    }

    /// Returns whether it has approved the hold.
    async fn approve_if_covered(&self, hold: &Hold) -> Result<bool, hb_control::Error> {
        if hold.kind != Kind::FirstVisit
            && !self.checked.iter().any(|grant| grant.kind == hold.method)
        {
            return Ok(false);
        }
        let mut control = self.run.control.connect().await?;
        let detail = control.detail(&hold.id).await?;
        let is_covered =
            block_in_place(|| grants::whole_request(hold, &detail)).is_some_and(|request| {
                grants::cover(
                    &self.checked,
                    &self.access.own_sites(),
                    &self.run.info.policy(),
                    hold,
                    &request,
                )
            });
        if is_covered {
            let scope = (hold.kind == Kind::FirstVisit).then_some(Scope::Run);
            control.answer_as(APPROVER, &hold.id, true, scope).await?;
        }
        Ok(is_covered)
    }
}
