//! Lists what waits for the user in all runs, and delivers answers to hb's own questions.

use hb_api::daemon::{HoldList, RunHold};
use hb_api::{Code, Fault, Feature, Result};
use hb_run::RunHandle;
use hb_run::approvals::Answer;
use hb_store::records::Consent;

use crate::registry::Registry;

/// Agents can read this list.
pub(crate) fn list(registry: &Registry) -> HoldList {
    let holds_of = |run: RunHandle| {
        run.holds_for_agents().into_iter().map(move |listed| RunHold {
            listed,
            name: run.info.name.clone(),
            folder: run.folder().to_string_lossy().into(),
        })
    };
    HoldList { holds: registry.open_runs().into_iter().flat_map(holds_of).collect(), message: None }
}

pub(crate) fn answer(registry: &Registry, id: &str, answer: Answer) -> Result<()> {
    if registry.open_runs().iter().any(|run| run.answer(id, answer)) {
        return Ok(());
    }
    Err(Fault::new(
        Code::NoRun,
        "The question was gone before your answer, which had no effect.",
        "See what is waiting with `hb op holds`.",
    ))
}

/// Records the answer to a feature's notice, and passes it to every run that waits for it.
pub(crate) fn answer_notice(registry: &Registry, feature: Feature, answer: Answer) -> Result<()> {
    let consent = match answer {
        Answer::Approve => Consent::Given,
        Answer::Deny => Consent::Refused,
    };
    registry.services().records.consents.add(feature, consent)?;
    registry.open_runs().iter().for_each(|run| run.answer_notice(feature, answer));
    Ok(())
}
