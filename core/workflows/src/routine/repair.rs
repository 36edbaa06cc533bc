//! The workflow in which a model proposes a repair for a broken step.
//!
//! It opens no page, and the repair is saved only if the user approves it.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use hb_api::browser::Motion;
use hb_api::record::RunKind;
use hb_api::{Code, Fault, Feature, Language, Result, clip};
use hb_model::{ProposedRepair, repair_conversation};
use hb_routine::{Inputs, Routine, RoutineStep, StepAction, describe_element};
use hb_run::approvals::{Question, QuestionKind};
use hb_run::{Ending, Profile, Run, Workflow};
use hb_store::records::Records;
use hb_store::routines::SavedRoutine;

use super::broken_step::BrokenStep;
use crate::caller::Caller;
use crate::conclusion::conclude;
use crate::driver::StepDriver;
use crate::model::{ModelAccess, ModelSession, fenced};

pub struct Repair {
    saved: SavedRoutine,
    broken: BrokenStep,
    model: ModelAccess,
    caller: Caller,
}

struct Repaired {
    routine: Routine,
    /// How many steps have replaced the broken one.
    new_steps: usize,
    /// The model's reason.
    why: String,
}

impl Repair {
    /// Fails unless a run of this version of the routine has missed an element.
    pub fn new(
        records: &Records,
        saved: SavedRoutine,
        model: ModelAccess,
        caller: Caller,
    ) -> Result<Self> {
        Ok(Self { broken: BrokenStep::latest(records, &saved)?, saved, model, caller })
    }

    async fn repair(&self, run: &Run) -> Result<String> {
        let repaired = self.ask_model(run).await?;
        let question =
            Question::new(QuestionKind::Repair, "", &self.preview(&repaired, Language::En))
                .with_japanese(self.preview(&repaired, Language::Ja));
        run.approvals.ask(question)?.await.map_err(|fault| {
            Fault::new(Code::Unfinished, format!("{} The routine is unchanged.", fault.message), "")
        })?;
        let (home, name) = (&run.info.services.home, &self.saved.name);
        if SavedRoutine::read(home, name, None)?.sha256 != self.saved.sha256 {
            let message = "The routine has changed meanwhile, so the repair was not saved.";
            return Err(Fault::new(Code::Routine, message, "Run it again."));
        }
        let version = SavedRoutine::add(home, name, &repaired.routine)?.version;
        Ok(format!(
            "The repair is version {version} of the routine {name}. It has not been run yet."
        ))
    }

    async fn ask_model(&self, run: &Run) -> Result<Repaired> {
        let driver = StepDriver::new(run, &self.caller.folder);
        let conversation = repair_conversation(&fenced(&self.context()));
        let turn =
            ModelSession::new(&driver, &self.model, &self.caller, conversation).next_turn().await?;
        let proposal = turn.calls.iter().find_map(ProposedRepair::parse);
        proposal.and_then(|proposal| self.apply(proposal)).ok_or_else(|| {
            let message =
                format!("The model proposed no repair that can be made. {}", clip(&turn.text, 600));
            Fault::new(
                Code::Model,
                message.trim(),
                "Do the task again, and save that as the next version.",
            )
        })
    }

    fn context(&self) -> String {
        let BrokenStep { index, error, controls, unlisted, .. } = &self.broken;
        let steps = self.saved.routine.in_words(Language::En, &Inputs::new()).join("\n");
        let mut context =
            format!("The steps:\n{steps}\n\nStep {} broke: {error}\n\nThe controls:\n", index + 1);
        for (number, control) in controls.iter().enumerate() {
            context += &format!("{number}: {}\n", describe_element(control, Language::En));
        }
        context.extend((*unlisted > 0).then(|| format!("[And {unlisted} more.]\n")));
        context
    }

    /// `None` if the proposal names a control that does not exist, or changes nothing.
    fn apply(&self, proposal: ProposedRepair) -> Option<Repaired> {
        let BrokenStep { index, controls, .. } = &self.broken;
        let mut step = self.saved.routine.steps.get(*index)?.clone();
        let mut steps = Vec::new();
        if let Some(number) = proposal.click_first {
            let click = StepAction::Mouse { at: None, motion: Motion::click(false, false) };
            steps.push(RoutineStep::new(click, step.tab, Some(controls.get(number)?.clone())));
        }
        if let Some(number) = proposal.control {
            step.target = Some(controls.get(number)?.clone());
        }
        steps.extend((!proposal.skip).then_some(step));
        let new_steps = steps.len();
        let mut routine = self.saved.routine.clone();
        routine.steps.splice(*index..=*index, steps);
        (routine != self.saved.routine).then_some(Repaired {
            routine,
            new_steps,
            why: proposal.why,
        })
    }

    /// The change as a diff, followed by the model's reason.
    fn preview(&self, repaired: &Repaired, language: Language) -> String {
        let mut preview = format!("{}\n", self.saved.name);
        for (sign, routine, count) in
            [('-', &self.saved.routine, 1), ('+', &repaired.routine, repaired.new_steps)]
        {
            let lines =
                routine.in_words(language, &Inputs::new()).into_iter().skip(self.broken.index);
            preview.extend(lines.take(count).map(|line| format!("{sign} {line}\n")));
        }
        format!("{preview}“{}”", clip(&repaired.why, 300))
    }
}

impl Workflow for Repair {
    fn profile(&self, _: &Records) -> Profile {
        Profile::new(
            Feature::Browse,
            RunKind::Repair,
            format!("routine repair {}", self.saved.name),
        )
    }

    fn run(self: Arc<Self>, run: Arc<Run>) -> BoxFuture<'static, Result<Ending>> {
        Box::pin(async move { Ok(conclude(&run, self.repair(&run).await)) })
    }
}
