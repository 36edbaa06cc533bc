//! Has a model mend failed tests. Its patch is tried in a sandbox, and lands on a branch only if they then pass.

use std::sync::Arc;

use hb_browser::{Code, Fault, Result, clip};
use hb_model::{Api, Mend, Outcome};

use super::{Mission, Pilot, as_data, child_name};
use crate::git;
use crate::run::Run;
use crate::screen::{Patch, Results, Sources, Suite};
use crate::wire::Environment;

const TITLE: &str = "Mend failing tests";
const MAX_LISTED: usize = 2000;

/// The run whose tests failed.
pub(crate) struct Failure {
    pub(crate) run: String,
    pub(crate) results: Results,
    pub(crate) suite: Suite,
    pub(crate) wants_pull_request: bool,
}

impl Run {
    pub(super) async fn mend(
        self: &Arc<Self>,
        pilot: &Pilot,
        failure: &Failure,
        api: &Api,
    ) -> Result<String> {
        let sources = Sources::of(&failure.suite.folder).await.map_err(|why| {
            Fault::new(
                Code::Model,
                format!("A mend goes on a git branch: {why}"),
                "Commit the project, and try again.",
            )
        })?;
        let mut names: Vec<_> = sources.names.iter().take(MAX_LISTED).cloned().collect();
        let unlisted = sources.names.len() - names.len();
        names.extend(
            (unlisted > 0).then(|| format!("[And {unlisted} more, which you can read too.]")),
        );
        let failures = failure.results.for_model(&self.records().folder(&failure.run));
        let mut conversation =
            hb_model::mending(&as_data(&format!("{failures}\nThe files:\n{}", names.join("\n"))));
        let mut budget = self.budget();
        loop {
            let turn = self.consult(api, &mut conversation, &mut budget).await?;
            if turn.calls.is_empty() || turn.stop_reason != "tool_use" {
                let message = format!(
                    "The model found no mend ({}). {}",
                    clip(&turn.stop_reason, 60),
                    clip(&turn.text, 2000)
                );
                return Err(Fault::new(Code::Model, message, ""));
            }
            let mut outcomes = Vec::new();
            for call in &turn.calls {
                self.spend_step(&mut budget).await?;
                let said = match Mend::of(call) {
                    Ok(Mend::ReadFile { path }) => sources.read(&path),
                    Ok(Mend::TryPatch { edits, why }) => match sources.patch(&edits) {
                        Ok(patch) => match self
                            .within_time(&mut budget, self.try_patch(pilot, failure, &patch))
                            .await?
                        {
                            Ok(()) => {
                                return commit(&self.id, failure, &patch, &why, &pilot.env).await;
                            }
                            Err(how) => Err(how),
                        },
                        Err(why) => Err(why),
                    },
                    Err(why) => Err(format!("The call is wrong: {}.", clip(&why, 600))),
                };
                outcomes.push((
                    call,
                    said.map_or_else(
                        |it| Outcome::Failed(as_data(&it)),
                        |it| Outcome::text(&as_data(&it)),
                    ),
                ));
            }
            conversation.answer(outcomes);
        }
    }

    /// The inner error is for the model.
    async fn try_patch(
        self: &Arc<Self>,
        pilot: &Pilot,
        failure: &Failure,
        patch: &Patch,
    ) -> Result<Result<(), String>> {
        let mission = Mission::Test(Suite { patch: patch.clone(), ..failure.suite.clone() });
        let trial = Pilot {
            mission,
            folder: pilot.folder.clone(),
            env: pilot.env.clone(),
            is_attended: false,
        };
        let child = self.daemon.start_pilot(
            &child_name(&self.id),
            trial,
            &format!("the run {}", self.id),
        )?;
        let ending = async {
            self.await_child(&child).await;
            self.daemon.flight_reply(&child.id)
        };
        let ended = self.as_step("test", &child.id, false, ending).await;
        let results = Results::read(&child.folder()).unwrap_or_default();
        Ok(match ended.text("state") {
            "done" if results.ran() >= failure.results.ran() => Ok(()),
            "done" => Err("Fewer tests ran than before. Do not skip or remove one.".into()),
            "failed" => {
                Err(format!("The tests still fail.\n{}", results.for_model(&child.folder())))
            }
            _ => {
                let message =
                    format!("The trial {} did not finish. {}", child.id, ended.text("summary"));
                return Err(Fault::new(Code::Unfinished, message, ""));
            }
        })
    }
}

async fn commit(
    run: &str,
    failure: &Failure,
    patch: &Patch,
    why: &str,
    env: &Environment,
) -> Result<String> {
    let folder = &failure.suite.folder;
    let (branch, why) = (format!("hb/mend-{run}"), clip(why, 600));
    let message = format!("{TITLE}\n\nA model wrote this. Its reason: {why}");
    git::draft(folder, &branch, patch, &message).await.map_err(|why| {
        Fault::new(Code::Model, format!("Cannot make the branch {branch}: {why}"), "")
    })?;
    let names: Vec<_> = patch.keys().map(String::as_str).collect();
    let mut news = format!(
        "The tests pass with the patch on the branch {branch}, which changes {}.",
        names.join(", ")
    );
    if failure.wants_pull_request {
        let url = git::pull_request(folder, &branch, TITLE, env).await;
        let url = url.map_err(|why| Fault::new(Code::Model, format!("{news} {why}"), ""))?;
        news += &format!(" Its draft pull request is <{url}>.");
    }
    Ok(format!("{news} Read it before you merge. The model says: {why}"))
}
