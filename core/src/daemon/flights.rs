//! Starts the runs that hb drives itself, tells of them, and saves a run as a routine.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hb_browser::{Code, Fault, Result, merge};
use hb_model::{Api, Endpoint, Price};
use hb_records::State;
use hb_routine::Language;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::Daemon;
use crate::home::unrecorded;
use crate::notice::Feature;
use crate::op::Flight;
use crate::reply::Reply;
use crate::routine::{Saved, making, plan};
use crate::run::{Break, Failure, Mission, Order, Pilot, Run};
use crate::screen::{Results, Suite};
use crate::settings::Settings;
use crate::wire::{Environment, Launch};
use crate::{lock, project};

const MAX_TASK_CHARS: usize = 20_000;

impl Daemon {
    /// Without `named`, the run is called after what it does.
    pub(crate) fn launch(
        self: &Arc<Self>,
        launch: Launch,
        named: Option<&str>,
    ) -> Result<Arc<Run>> {
        let Launch { workflow: flight, mut folder, through, env, is_attended } = launch;
        // Tests choose their own folder, which a deleted policy would move.
        let policy = project::governing(folder.as_ref(), &self.records)?;
        policy.as_deref().map(project::check_present).transpose()?;
        let (name, mission) = match flight {
            Flight::Browse { task, .. } => {
                let (task, (api, sends_pictures)) = (checked(&task)?, self.model(&env)?);
                ("task".into(), Mission::Task { task, api, sends_pictures })
            }
            Flight::Desktop { task, .. } => ("desktop".into(), self.on_desktop(&task, None, &env)?),
            // Another run's model must not spend a second budget.
            Flight::RoutineRun { name, inputs, at, .. }
                if named.is_none()
                    && let saved = Saved::read_any(&self.home, &name, at)?
                    && !saved.routine.plan.is_empty() =>
            {
                saved.routine.check_inputs(&inputs)?;
                (
                    saved.name.clone(),
                    self.on_desktop(&saved.routine.task.clone(), Some(saved), &env)?,
                )
            }
            Flight::RoutineRun { name, inputs, at, .. } => {
                let saved = Saved::read(&self.home, &name, at)?;
                saved.routine.check_inputs(&inputs)?;
                let is_same = |run: &Arc<Run>| {
                    run.scheduled().is_some()
                        && run.routine().is_some_and(|it| it.name == saved.name)
                };
                if let Some(run) = self.open_runs().into_iter().find(is_same) {
                    return Err(Fault::new(
                        Code::NotReady,
                        format!("Its schedule is running it now, as {}.", run.id),
                        "Wait until that run has ended.",
                    ));
                }
                (saved.name.clone(), Mission::Replay { saved, inputs, within: None })
            }
            Flight::TestRun { dir, args, .. } => {
                let suite = Suite::find(&self.home, folder.as_ref(), dir.as_deref(), args)?;
                folder = suite.folder.clone().into();
                ("test".into(), Mission::Test(suite))
            }
            Flight::TestMend { run, pull_request, .. } => {
                let record =
                    self.find_record(Some(&run), policy.as_deref().and_then(Path::parent))?;
                let results = Results::read(&self.records.folder(&record.run))
                    .filter(|it| record.state == State::Failed && !it.is_trial);
                let results = results.ok_or_else(|| {
                    Fault::new(
                        Code::Usage,
                        format!("The run {} has no failed tests to mend.", record.run),
                        "Name another, or run the tests again.",
                    )
                })?;
                let suite = Suite::find(
                    &self.home,
                    folder.as_ref(),
                    results.folder.to_str(),
                    results.words.clone(),
                )?;
                folder = suite.folder.clone().into();
                let failure =
                    Failure { run: record.run, results, suite, wants_pull_request: pull_request }
                        .into();
                ("mend".into(), Mission::Mend { failure, api: self.model(&env)?.0.into() })
            }
            Flight::RoutineRepair { name, .. } => {
                let saved = Saved::read(&self.home, &name, None)?;
                let (broken, (api, _)) = (Break::last(&self.records, &saved)?, self.model(&env)?);
                (saved.name.clone(), Mission::Repair { saved, broken, api: api.into() })
            }
        };
        self.start_pilot(
            named.unwrap_or(&name),
            Pilot { mission, folder: folder.into(), env, is_attended },
            &through,
        )
    }

    pub(crate) fn start_pilot(
        self: &Arc<Self>,
        name: &str,
        pilot: Pilot,
        through: &str,
    ) -> Result<Arc<Run>> {
        let policy = project::governing(&pilot.folder, &self.records)?;
        let env = pilot.env.clone();
        let order = Order { name, url: "about:blank", through, env, job: None, pilot: Some(pilot) };
        self.start(&mut lock(&self.runs), order, policy.as_deref())
    }

    /// A run's status. One that has ended without being done is an error.
    pub(crate) fn flight_reply(&self, id: &str) -> Result<Reply> {
        let mut record = self.find_record(Some(id), None)?;
        record.summary = self.unstored.summary(id).unwrap_or(record.summary);
        let reply = match record.state {
            State::Failed | State::Stopped | State::Unknown => Fault::new(
                Code::Unfinished,
                &record.summary,
                format!("`hb op status {id} --details` has its steps."),
            )
            .into(),
            _ => Reply::ok(json!({})),
        };
        Ok(reply.with(self.status(&record)?).marked_as_data())
    }

    pub(super) async fn follow(&self, id: &str, after: u32) -> Result<Reply> {
        let mut changes = self.changed.subscribe();
        let is_open = || self.open_runs().iter().any(|run| run.id == id);
        if is_open() {
            let _ = timeout(Duration::from_secs(1), changes.changed()).await;
            // Changes that come together go out as one.
            sleep(Duration::from_millis(20)).await;
        }
        let (is_open, (plan, steps)) =
            (is_open(), self.records.progress(id, after).map_err(unrecorded)?);
        Ok(self
            .flight_reply(id)?
            .with(json!({ "news": { "is_open": is_open, "plan": plan, "steps": steps } })))
    }

    pub(crate) async fn save_routine(
        &self,
        called: &str,
        name: &str,
        language: Language,
        project: Option<&Path>,
    ) -> Result<Value> {
        let record = self.find_record(Some(called), project)?;
        let why = match record.state {
            State::Failed | State::Unknown => Some("it did not go well"),
            State::Waiting | State::Takeover => Some("it waits for the person"),
            State::Done => None,
            _ => (record.feature != "browse").then_some("it has not come to its end"),
        };
        if let Some(why) = why {
            let message = format!("The run {} cannot be saved: {why}.", record.run);
            return Err(Fault::new(
                Code::Usage,
                message,
                "Save one that is done. `hb op runs` lists them.",
            ));
        }
        let folder = self.records.folder(&record.run);
        let page = match self.open_runs().into_iter().find(|run| run.id == record.run) {
            Some(run) => run.page_text().await,
            None => std::fs::read_to_string(folder.join("results/page.txt")).ok(),
        };
        let details = self.records.details(&record.run).map_err(unrecorded)?;
        let left_out = making::left_out(&details);
        let saved = tokio::task::block_in_place(|| {
            let routine = match record.feature == Feature::Desktop.notice_id().0 {
                true => plan::of_run(details)?,
                false => {
                    making::of_run(details, &folder, &page.unwrap_or_default(), &self.unstored)?
                }
            };
            Saved::add(&self.home, name.trim(), &routine)
        });
        let saved = saved?;
        let reply = merge(saved.describe(language), json!({ "left_out": left_out }));
        let inputs = saved.routine.inputs().into_iter();
        let needed: Vec<_> =
            inputs.filter(|(_, default)| default.is_none()).map(|(name, _)| name).collect();
        if needed.is_empty() {
            return Ok(reply);
        }
        let note = format!(
            "These inputs must be given at each run: {}. hb stores nothing that looks like a secret, and has a URL's query only until its daemon ends.",
            needed.join(", ")
        );
        Ok(merge(reply, json!({ "note": note })))
    }

    fn on_desktop(&self, task: &str, plan: Option<Saved>, env: &Environment) -> Result<Mission> {
        match (checked(task)?, self.model(env)?) {
            (task, (api, true)) => Ok(Mission::Desktop { task, api, plan }),
            _ => Err(Fault::new(
                Code::Model,
                "A desktop is seen only in pictures, and the settings do not let the model's endpoint receive those.",
                "The person can add it to pictures_to, in settings.toml.",
            )),
        }
    }

    /// The model of the settings, and whether it may get pictures.
    fn model(&self, env: &Environment) -> Result<(Api, bool)> {
        let var = |name: &str| {
            Some(env.iter().find(|(key, _)| key == name)?.1.to_string_lossy().into_owned())
        };
        let (endpoint, settings) = (Endpoint::from_env(var)?, Settings::load(&self.home)?);
        if !endpoint.is_among(&settings.page_text_to) {
            let site = endpoint.site();
            let next = format!(
                "The person can add \"{site}\" to page_text_to, and to pictures_to, in settings.toml."
            );
            return Err(Fault::new(
                Code::Model,
                format!("The settings do not let {site} receive the text of pages."),
                next,
            ));
        }
        let (model, sends_pictures) =
            (settings.model.trim(), endpoint.is_among(&settings.pictures_to));
        Ok((Api::new(endpoint, model, Price::of(model, &settings.prices)?)?, sends_pictures))
    }
}

fn checked(task: &str) -> Result<String> {
    if (1..=MAX_TASK_CHARS).contains(&task.trim().chars().count()) {
        return Ok(task.trim().into());
    }
    let message = format!("A task has 1 to {MAX_TASK_CHARS} characters.");
    Err(Fault::new(Code::Usage, message, "Say in a few sentences what is to be done, and where."))
}
