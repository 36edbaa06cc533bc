//! A run together with its workflow, as the daemon holds it.

use std::any::Any;
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use hb_api::request::Environment;
use hb_api::step::{HoldView, ListedHold};
use hb_api::{Code, Fault, Result, random_hex};
use hb_browser::SecretMask;
use hb_store::current_user;
use hb_store::project::Project;
use hb_store::records::NewRun;
use hb_store::settings::Settings;

use crate::approvals::{PendingHold, QuestionKind, Urgency};
use crate::changes::Changes;
use crate::driver;
use crate::info::RunInfo;
use crate::run::Run;
use crate::services::Services;
use crate::workflow::Workflow;

/// Who starts a run, and where.
pub struct RunSpec<'a> {
    pub name: &'a str,
    /// The program through which it is asked for, such as "the command line".
    pub through: &'a str,
    /// The client's environment, which has the policy's secrets.
    pub env: Environment,
    /// The policy file of the client's project.
    pub policy: Option<&'a Path>,
    /// The run that starts this one. They share their logins, and this one stops when that one ends.
    pub parent: Option<&'a Run>,
}

#[derive(Clone)]
pub struct RunHandle {
    pub run: Arc<Run>,
    workflow: Arc<dyn Workflow>,
}

impl RunHandle {
    /// Records a new run, and has a task take it to its end.
    pub fn start(
        services: &Arc<Services>,
        spec: RunSpec<'_>,
        workflow: Arc<dyn Workflow>,
    ) -> Result<Self> {
        let records = &services.records;
        let settings = Settings::load(&services.home)?;
        let read = |file| workflow.read_project(file, records, &settings);
        let project = spec.policy.map(read).transpose()?;
        let profile = workflow.profile(records);
        if !settings.is_on(profile.feature) {
            let message = format!("The user has turned {} off.", profile.feature.noun());
            let next = "The user can turn it on again, in the settings of `hb ui`.";
            return Err(Fault::new(Code::ToolOff, message, next));
        }
        let id = format!("{}-{}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"), random_hex(6));
        records.runs.begin(&NewRun {
            id: &id,
            name: spec.name,
            kind: profile.kind,
            asked: &profile.asked,
            asked_by: &format!("{}, through {}", current_user(), spec.through),
            project: project.as_ref().map(Project::folder),
            routine: profile.routine.as_deref(),
        })?;
        let info = RunInfo {
            id,
            name: spec.name.into(),
            project,
            settings,
            profile,
            services: services.clone(),
            changes: Changes::new(services.changed.clone()),
        };
        let run = Run::new(info, spec.parent, workflow.step_observer());
        run.plan.record();
        tokio::spawn(driver::drive(run.clone(), workflow.clone(), spec.env));
        Ok(Self { run, workflow })
    }

    /// Its workflow, if that is a `W`.
    pub fn workflow<W: Workflow>(&self) -> Option<&W> {
        (&*self.workflow as &dyn Any).downcast_ref()
    }

    /// What waits for the user, oldest first. Agents can read this list.
    pub fn holds_for_agents(&self) -> Vec<ListedHold> {
        let state = self.approvals.state();
        let shows_proxy_holds = self.status.shows_proxy_holds() && !state.is_taken_over();
        let mask = self.secret_mask();
        let list = |pending: &PendingHold| {
            let listed = ListedHold {
                hold: self.with_context(pending.view_for_agent(), pending),
                screenshot: Some(self.approvals.screenshot_file(pending)),
                japanese: None,
            };
            // An agent must not be able to hide its text from the user by naming it like a secret field.
            match pending.question {
                Some(QuestionKind::CommandWithLogin) => Some(listed),
                _ => mask.apply(listed).ok(),
            }
        };
        let is_requested = state.handover_urgency() == Some(Urgency::Requested);
        let handover = state.handover().filter(|_| is_requested).map(listed_handover);
        let shown = state.unanswered().filter(|held| shows_proxy_holds || !held.is_from_proxy());
        shown.filter_map(list).chain(handover).collect()
    }

    /// What waits for the user, for the card page: the handover, then each hold with only secrets hidden.
    ///
    /// A screenshot's path is below the run's folder.
    pub fn holds_for_user(&self) -> Vec<ListedHold> {
        let state = self.approvals.state();
        let shows_proxy_holds = self.status.shows_proxy_holds();
        let mask = self.secret_mask();
        let list = |pending: &PendingHold| {
            let mut hold = self.with_context(pending.view_for_user(), pending);
            if pending.is_from_proxy() {
                hold.preview = hold.preview.map(|preview| mask.form(&preview));
                // Its lines begin with a sign, which would keep the mask from finding their names.
                hold.difference = hold.difference.filter(|_| !pending.is_private());
            }
            ListedHold {
                hold,
                screenshot: Some(pending.screenshot_path().map(String::from)),
                japanese: Some(pending.japanese().map(String::from)),
            }
        };
        let handover = state.handover().filter(|_| !state.is_taken_over()).map(listed_handover);
        let shown = state.unanswered().filter(|held| shows_proxy_holds || !held.is_from_proxy());
        handover.into_iter().chain(shown.map(list)).collect()
    }

    /// The latest writes that their pages withdrew before the user answered, for the card page.
    pub fn given_up_for_user(&self) -> Vec<HoldView> {
        let describe = |withdrawn: &PendingHold| HoldView {
            preview: "".into(),
            difference: None,
            ..withdrawn.view_for_user()
        };
        self.approvals.state().given_up().iter().map(describe).collect()
    }

    /// It hides the values of the fields that the browser knows to be secret.
    fn secret_mask(&self) -> SecretMask {
        self.lifecycle.current_browser().map(|browser| browser.secrets().mask()).unwrap_or_default()
    }

    fn with_context(&self, view: HoldView, pending: &PendingHold) -> HoldView {
        HoldView { adapter: self.workflow.hold_context(&self.run, pending), ..view }
    }
}

impl Deref for RunHandle {
    type Target = Arc<Run>;

    fn deref(&self) -> &Arc<Run> {
        &self.run
    }
}

fn listed_handover(hold: HoldView) -> ListedHold {
    ListedHold { hold, screenshot: None, japanese: None }
}
