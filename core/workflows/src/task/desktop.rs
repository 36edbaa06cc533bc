//! Carries out a model's calls on a desktop.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_api::step::StepBody;
use hb_api::{Fault, Language, Reply, Result, Status, clip};
use hb_browser::{ActionRecord, Outline};
use hb_control::Verb;
use hb_desktop::{Action, ActionOutput, Desktop, Trigger};
use hb_model::{ResultBlock, ToolCall, ToolOutcome};
use hb_routine::{Inputs, Routine};
use hb_run::{DesktopAction, HANDED_OVER, StepStart};

use super::turns::TaskTools;
use crate::driver::StepDriver;
use crate::model::{RunBudget, fenced, outcome_of};

pub(super) struct DesktopTools<'a> {
    driver: &'a StepDriver<'a>,
    desktop: Arc<Desktop>,
    /// How many takeovers the model has been told about.
    known_takeovers: u32,
}

impl TaskTools for DesktopTools<'_> {
    async fn call(&mut self, call: &ToolCall, budget: &mut RunBudget<'_>) -> Result<ToolOutcome> {
        match Action::of(&call.name, &call.input) {
            // The time limit cuts only waiting short. Any other action could be left with a key held down.
            Ok(action @ Action::Wait { .. }) => {
                budget.within_time(self.step(&call.name, &action)).await?
            }
            Ok(action) => self.step(&call.name, &action).await,
            Err(fault) => Ok(outcome_of(&Reply::<()>::from(fault))),
        }
    }

    fn after_handover(&mut self) {
        self.known_takeovers = self.driver.run.approvals.state().takeovers();
    }
}

impl<'a> DesktopTools<'a> {
    pub(super) async fn start(driver: &'a StepDriver<'a>) -> Result<Self> {
        driver.start_sandbox().await?;
        Ok(Self { driver, desktop: driver.run.lifecycle.desktop().await?, known_takeovers: 0 })
    }

    /// What the model is told before its task: the apps, and the steps of an earlier run.
    pub(super) fn context(&self, plan: Option<&Routine>) -> String {
        let apps = self.desktop.available_apps();
        let apps: Vec<_> = apps.iter().filter_map(|app| serde_json::to_string(app).ok()).collect();
        let mut context = format!("The apps:\n{}", apps.join("\n"));
        if let Some(plan) = plan {
            let steps = plan.in_words(Language::En, &Inputs::new()).join("\n");
            context += &format!("\nThe steps of an earlier run of this task:\n{steps}");
        }
        fenced(&context)
    }

    /// A step that cannot be recorded is not made, and ends the run.
    async fn step(&mut self, name: &str, action: &Action) -> Result<ToolOutcome> {
        let run = self.driver.run;
        self.driver.wait_for_answers().await;
        let app = self.desktop.receiver(action).await;
        let picture = run.pictures.latest();
        let start =
            StepStart { action: name, target: app.as_deref(), picture_before: picture.as_deref() };
        let step = run.step_log.begin(&start)?;
        let acting = self.begin_action(step, action, app.clone());
        let result = self.perform_unless_taken_over(action).await;
        drop(acting);
        let mut arguments = action.arguments();
        let status = match &result {
            Ok(_) => {
                app.into_iter().for_each(|app| run.plan.add_app(app));
                Status::Ok
            }
            Err(fault) => {
                // Text that was refused may be a password.
                arguments.remove("text");
                Status::Error(fault.clone())
            }
        };
        run.step_log.end(step, &status, arguments);
        run.pictures.take_after_step(step);

        self.driver.wait_for_answers().await;
        let settled = run.approvals.take_unreported();
        let withheld = run.approvals.take_withheld();
        let has_news = !settled.is_empty() || !withheld.is_empty();
        let report = Reply::new(status, StepBody { settled, withheld, ..StepBody::default() });
        let mut content = match result {
            Err(_) => return Ok(outcome_of(&report)),
            Ok(ActionOutput::Text(text)) => vec![ResultBlock::text(&text)],
            Ok(ActionOutput::Screenshot { jpeg, windows }) => {
                let windows =
                    fenced(&format!("The windows, foremost first:\n{}", windows.join("\n")));
                vec![ResultBlock::jpeg(BASE64_STANDARD.encode(jpeg)), ResultBlock::text(&windows)]
            }
        };
        content.extend(has_news.then(|| ResultBlock::text(&report.to_text())));
        Ok(ToolOutcome::Done(content))
    }

    /// `None` for an action from which no write follows, such as scrolling or mere typing.
    fn begin_action(
        &self,
        step: u32,
        action: &Action,
        app: Option<String>,
    ) -> Option<DesktopAction<'a>> {
        let attributor = &self.driver.run.attributor;
        if let Action::Type { text } = action {
            attributor.note_typed_on_desktop(text);
        }
        let (verb, detail, point) = match action.trigger()? {
            Trigger::Click(point) => (Verb::Click, None, point),
            Trigger::Drag => (Verb::Drag, None, None),
            Trigger::Key(key) => (Verb::Press, Some(clip(key, 100)), None),
        };
        Some(attributor.begin_on_desktop(ActionRecord {
            step: Some(step),
            action: hb_control::Action { verb, detail, page: app, ..Default::default() },
            outline: point.map(|point| Outline::around(point.map(f64::from))),
            ..ActionRecord::default()
        }))
    }

    /// An action that the model chose before a takeover was meant for a screen that may have changed.
    async fn perform_unless_taken_over(&mut self, action: &Action) -> Result<ActionOutput> {
        let approvals = &self.driver.run.approvals;
        let known = self.known_takeovers;
        tokio::select! {
            biased;
            () = approvals.until(|state| state.takeovers() != known || state.is_taken_over()) => {}
            result = self.desktop.perform(action) => return result,
        }
        self.known_takeovers = approvals.state().takeovers();
        let message = "The user has had the desktop, so this was not done, or only in part.";
        Err(Fault::refused(HANDED_OVER, message, "Take a screenshot before you go on."))
    }
}
