//! The user's agreement to a feature's notice, without which no run of that feature does anything.

use hb_api::{Fault, Feature, Result};
use hb_store::records::Consent;

use crate::approvals::{Answer, Question, QuestionKind};
use crate::run::Run;
use crate::workflow::Workflow;

pub(super) fn is_given(run: &Run, workflow: &dyn Workflow) -> Result<bool> {
    Ok(match run.records().consents.latest(run.info.profile.feature)? {
        Some(consent) => consent == Consent::Given,
        None => workflow.has_consent_in(&run.info.settings),
    })
}

/// Asks the user, unless they have agreed before.
pub(super) async fn obtain(run: &Run, workflow: &dyn Workflow) -> Result<()> {
    if is_given(run, workflow)? {
        return Ok(());
    }
    workflow.check_user_can_consent()?;
    let feature = run.info.profile.feature;
    let answer =
        run.approvals.ask(Question::new(QuestionKind::Notice(feature), "", feature.notice()))?;
    // The user may have agreed between the first check and the question.
    if is_given(run, workflow)? {
        run.answer_notice(feature, Answer::Approve);
    }
    answer.await.map_err(|_| not_given(feature))
}

pub(super) fn not_given(feature: Feature) -> Fault {
    let (name, _) = feature.notice_id();
    Fault::refused(
        "denied",
        format!("The user has not agreed to the use of {}.", feature.noun()),
        format!("Ask the user to run `hb op consent {name}` at a terminal, and try again."),
    )
}
