//! One call of an adapter, as it was asked for.

use std::collections::BTreeMap;
use std::time::Duration;

use hb_api::Result;
use hb_api::request::site::Grant;
use hb_api::review::AdapterReview;
use hb_api::step::{AdapterContext, GrantOffer};
use hb_policy::{Keep, Policy, mask_url};
use hb_run::approvals::{PendingHold, QuestionKind};
use hb_store::adapter::{Adapter, grants};
use hb_store::records::Records;

pub struct AdapterJob {
    pub adapter: Adapter,
    /// The page that the caller has chosen for it to run in.
    pub at: Option<String>,
    /// What the user is shown, if they have not approved this source yet.
    pub review: Option<AdapterReview>,
    /// The source that was approved under this name when the command came.
    pub approved: Option<String>,
    pub args: BTreeMap<String, String>,
    pub account: Option<String>,
    /// For the adapter's function. Time spent waiting for the user does not count.
    pub timeout: Duration,
    /// The command's fingerprint, by which a repetition of it is recognized.
    pub call: String,
}

impl AdapterJob {
    /// Where it runs. `None` means `about:blank`.
    pub(super) fn page(&self) -> Option<String> {
        self.at.clone().or_else(|| self.adapter.start.as_ref().map(ToString::to_string))
    }

    /// The same, as it may be shown and stored.
    pub(super) fn masked_url(&self) -> String {
        self.at.as_ref().map_or_else(|| self.adapter.url(), |at| mask_url(at, Keep::Names))
    }

    /// The grants that this version of the adapter has now.
    pub(super) fn grants(&self, records: &Records) -> Result<Vec<Grant>> {
        Ok(records.adapters.grants(self.adapter.version())?)
    }

    /// Where a read-only adapter may write without asking. `None` for another adapter, which follows the policy.
    pub(super) fn granted_writes(&self, records: &Records) -> Option<Vec<String>> {
        let grants = self.grants(records).unwrap_or_default().into_iter();
        let writes = grants.filter(|grant| ![Grant::HOST, Grant::ACCOUNT].contains(&&*grant.kind));
        self.adapter.is_read_only.then(|| writes.map(|grant| grant.target).collect())
    }

    /// The grant that would answer `hold`, now and in later runs.
    pub(super) fn grant_for(&self, policy: &Policy, hold: &PendingHold) -> Option<Grant> {
        match hold.question {
            None => grants::offer(&self.adapter, policy, &hold.hold),
            Some(QuestionKind::Account) if self.at.is_none() => {
                Some(Grant { kind: Grant::ACCOUNT.into(), target: self.account.clone()? })
            }
            Some(_) => None,
        }
    }

    /// The adapter's name, and the grant to offer with `hold`.
    pub(super) fn context(&self, policy: &Policy, hold: &PendingHold) -> AdapterContext {
        self.offering(self.grant_for(policy, hold))
    }

    pub(super) fn offering(&self, grant: Option<Grant>) -> AdapterContext {
        let name = &self.adapter.name;
        let grant = grant.map(|grant| GrantOffer {
            command: format!("hb site grant {name} {}", grants::to_arguments(&grant)),
            kind: grant.kind,
            target: grant.target,
        });
        AdapterContext { adapter: Some(name.clone()), grant, review: None }
    }
}
