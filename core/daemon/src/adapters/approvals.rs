//! Records the user's approvals of adapters and their grants, and tells the open runs of each change.

use std::sync::Arc;

use hb_api::request::AdapterDecision;
use hb_api::request::site::Grant;
use hb_api::{Code, Fault, Result, clip};
use hb_store::records::{AdapterVersion, Records};
use hb_workflows::adapter::AdapterWorkflow;

use crate::registry::Registry;
use crate::web::protocol::ApprovedAdapter;

pub(crate) fn decide(registry: &Registry, decision: AdapterDecision) -> Result<()> {
    let table = &registry.services().records.adapters;
    match decision {
        AdapterDecision::Approve { name, content } => table.approve(&name, &content)?,
        AdapterDecision::Grant { name, sha256, grant } => {
            return add_grant(registry, AdapterVersion { name: &name, sha256: &sha256 }, &grant);
        }
        AdapterDecision::Revoke { name, grant } => {
            let (was_there, what) = match grant {
                Some(grant) => (table.revoke_grant(&name, &grant)?, "such grant"),
                None => (table.revoke_approval(&name)?, "approval"),
            };
            if !was_there {
                let message = format!("\"{}\" has no {what}.", clip(&name, 100));
                return Err(Fault::new(Code::Usage, message, "See `hb site info`."));
            }
        }
    }
    notify_runs(registry);
    Ok(())
}

/// Makes the grants that the cards of these holds offer.
pub(crate) fn grant_offered(registry: &Registry, run: &str, holds: &[String]) -> Result<()> {
    let run = registry.require(run)?;
    let workflow = run.workflow::<AdapterWorkflow>().ok_or_else(|| {
        Fault::new(Code::Usage, "That run is not an adapter's.", "Reload the page.")
    })?;
    let adapter = workflow.job().adapter.version();
    let grants = workflow.offered_grants(&run, holds)?;
    grants.iter().try_for_each(|grant| add_grant(registry, adapter, grant))
}

fn add_grant(registry: &Registry, adapter: AdapterVersion<'_>, grant: &Grant) -> Result<()> {
    if !registry.services().records.adapters.grant(adapter, grant)? {
        let message = "That version of the adapter is no longer approved, so nothing was granted.";
        return Err(Fault::new(Code::NotReady, message, "See `hb site info`."));
    }
    notify_runs(registry);
    Ok(())
}

/// Has each adapter's run judge its holds again, after a change to an approval or a grant.
fn notify_runs(registry: &Registry) {
    for run in registry.open_runs() {
        if let Some(workflow) = run.workflow::<AdapterWorkflow>() {
            workflow.reconsider(&run);
        }
    }
}

/// A callback for a run in which the user approves an adapter. The registry owns the run, so it holds a `Weak`.
pub(super) fn notifier(registry: &Arc<Registry>) -> Box<dyn Fn() + Send + Sync> {
    let registry = Arc::downgrade(registry);
    Box::new(move || registry.upgrade().iter().for_each(|registry| notify_runs(registry)))
}

pub(crate) fn list(records: &Records) -> Result<Vec<ApprovedAdapter>> {
    let with_grants = |(name, sha256): (String, String)| {
        let grants = records.adapters.grants(AdapterVersion { name: &name, sha256: &sha256 })?;
        Ok(ApprovedAdapter { name, grants })
    };
    records.adapters.approved_hashes()?.into_iter().map(with_grants).collect()
}
