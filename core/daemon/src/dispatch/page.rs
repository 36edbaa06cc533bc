//! Routes the card page's calls. Only a browser that has presented its key gets here.

use std::path::PathBuf;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_api::daemon::Empty;
use hb_api::request::{AdapterDecision, Request, StartRun};
use hb_api::{Code, Fault, Feature, Result};
use hb_run::{Ending, RunHandle};
use hb_store::playwright::TestResults;
use hb_store::project;
use hb_store::routines::{self, SavedRoutine};
use hb_store::settings::Settings;
use hb_ui::PageHandler;
use serde::Serialize;
use serde_json::{Map, Value};
use tokio::sync::mpsc;
use tokio::task::block_in_place;

use super::{Dispatcher, Encoded};
use crate::adapters::approvals;
use crate::web::protocol::{
    CARD_PAGE, CopiedText, PageCall, PageReply, RoutineCode, RoutinesAndSchedules, SavedAccount,
    SettingsView, StartedRun, StoppedRuns, encode,
};
use crate::web::{feed, projects, report, share};
use crate::{browser, history, registry};

impl PageHandler for Dispatcher {
    async fn call(self: Arc<Self>, call: &[u8]) -> String {
        let result = match serde_json::from_slice(call) {
            Ok(call) => self.handle_call(call).await,
            Err(error) => {
                let message = format!("The call is malformed: {error}.");
                Err(Fault::new(Code::Usage, message, "Reload the page."))
            }
        };
        result
            .map_or_else(|fault| encode(&PageReply::<Empty>::Error(fault)), |reply| encode(&reply))
    }

    fn file(&self, run: &str, path: &str) -> Option<PathBuf> {
        self.services.records.files.locate(run, path).ok()?
    }

    async fn feed(&self, incoming: mpsc::Receiver<String>, outgoing: mpsc::Sender<String>) {
        if let Some(origin) = self.card_server.origin() {
            feed::serve(&self.registry, origin, incoming, outgoing).await;
        }
    }
}

impl Dispatcher {
    async fn handle_call(self: &Arc<Self>, call: PageCall) -> Result<Encoded> {
        let Self { services, registry, .. } = &**self;
        let home = &services.home;
        let records = &services.records;
        let open = |run: &str| registry.require(run);
        let forward = async |request| Ok(self.handle_request(request).await);
        match call {
            PageCall::AnswerHolds { run, ids, allow, scope } => {
                done(open(&run)?.control.answer_holds(CARD_PAGE, &ids, allow, scope).await)
            }
            PageCall::AnswerQuestion { id, allow } => forward(Request::Answer { id, allow }).await,
            PageCall::Consent { feature, agreed } => {
                let feature = feature.unwrap_or(Feature::Browse);
                forward(Request::Consent { feature, agreed }).await
            }
            PageCall::HoldDetail { run, id } => ok(open(&run)?.control.detail(&id).await?),
            PageCall::AskAboutWithheld { run, id } => {
                done(open(&run)?.control.ask_about_withheld(&id).await)
            }
            PageCall::Grant { run, ids } => done(approvals::grant_offered(registry, &run, &ids)),
            PageCall::RevokeAdapter { name, grant } => {
                forward(Request::Adapter(AdapterDecision::Revoke { name, grant })).await
            }

            PageCall::OpenBrowser(new) => started(&browser::open_for_user(registry, new).await?),
            PageCall::StartWorkflow { workflow, project } => {
                project::in_folder(project.as_deref())?;
                started(&self.launcher.start(StartRun {
                    workflow,
                    folder: project.unwrap_or("/".into()).into(),
                    through: CARD_PAGE.into(),
                    env: services.card_page.env(),
                    is_attended: false,
                })?)
            }
            PageCall::Finish { run } => {
                open(&run)?.lifecycle.end(Ending::Closed).await;
                ok(Empty {})
            }
            PageCall::Stop { run } => {
                registry::stop(registry.get(&run).as_slice()).await;
                ok(Empty {})
            }
            PageCall::StopAll => {
                let stopped = self.stops.stop_all().await;
                stopped.pause_recorded?;
                ok(StoppedRuns { count: stopped.runs.len() })
            }

            PageCall::TakeOver { run } => done(open(&run)?.takeover.take_over().await),
            PageCall::Navigate { run, to } => done(open(&run)?.takeover.navigate(&to).await),
            PageCall::AnswerPopup { run, id, answer } => {
                done(open(&run)?.takeover.answer_popup(id, answer).await)
            }
            PageCall::CopiedText { run } => ok(CopiedText {
                base64: BASE64_STANDARD.encode(open(&run)?.takeover.copied_text().await?),
            }),
            PageCall::OpenApp { run, app } => done(open(&run)?.takeover.open_app(app).await),
            PageCall::TypeText { run, text } => done(open(&run)?.takeover.type_text(&text).await),
            PageCall::SaveAccount { run, name } => {
                let (store, unsaved) = open(&run)?.takeover.save_account(name.trim()).await?;
                ok(SavedAccount { store, unsaved })
            }
            PageCall::GiveBack { run } => done(open(&run)?.takeover.give_back().await),

            PageCall::Report { run } => ok(block_in_place(|| report::run_report(services, &run))?),
            PageCall::Requests { run, filter } => {
                ok(block_in_place(|| report::requests(records, &run, filter))?)
            }
            PageCall::Video { run } => ok(block_in_place(|| report::video_index(records, &run))?),
            PageCall::Frame { run, at, size } => ok(report::video_frame(records, &run, at, size)?),
            PageCall::OpenTrace { run, path } => {
                ok(self.card_server.traces.open(services, &run, &path).await?)
            }
            PageCall::AcceptBaseline { run, actual } => {
                history::get(records, &run)?;
                done(block_in_place(|| TestResults::accept_baseline(home, records, &run, &actual)))
            }
            PageCall::ReviewShare { run } => ok(block_in_place(|| share::review(services, &run))?),
            PageCall::BuildArchive(contents) => {
                ok(block_in_place(|| share::build_archive(records, &contents))?)
            }

            PageCall::Routines { language } => ok(RoutinesAndSchedules {
                routines: routines::list(home, language),
                schedules: self.scheduler.list(language)?,
            }),
            PageCall::SaveRoutine { run, name, language } => {
                forward(Request::SaveRoutine { run, name, language, folder: "/".into() }).await
            }
            PageCall::RoutineCode { name } => ok(RoutineCode {
                code: SavedRoutine::read(home, &name, None)?.routine.playwright(),
            }),
            PageCall::MakeTest { name, project } => {
                ok(SavedRoutine::read(home, &name, None)?.commit_as_test(&project).await?)
            }
            PageCall::Schedule { schedule } => forward(Request::Schedule(schedule)).await,

            PageCall::Settings => ok(SettingsView {
                values: Settings::load(home)?,
                accounts: services.accounts().list(),
                adapters: approvals::list(records)?,
            }),
            PageCall::ChangeSettings { values } => done(self.change_settings(&values).await),
            PageCall::ForgetAccount { name } => {
                records.adapters.revoke_account(&name)?;
                done(services.accounts().forget(&name).await)
            }
            PageCall::Projects => ok(projects::list(services).await?),
            PageCall::SetTier(change) => done(projects::set_tier(records, &change)),
            PageCall::ForgetAnswer { policy, id } => {
                done(projects::forget_answer(services, policy.as_deref(), &id).await)
            }
        }
    }

    /// Saves the values, and stops the runs of each feature that is now turned off.
    async fn change_settings(&self, values: &Map<String, Value>) -> Result<()> {
        let settings = Settings::change(&self.services.home, values)?;
        let mut runs = self.registry.open_runs();
        runs.retain(|run| !settings.is_on(run.info.profile.feature));
        registry::stop(&runs).await;
        Ok(self.services.records.expiry.set_retention(settings.retention())?)
    }
}

fn ok(body: impl Serialize) -> Result<Encoded> {
    Ok(Encoded::new(&PageReply::Ok(body)))
}

fn done(result: Result<()>) -> Result<Encoded> {
    result.and_then(|()| ok(Empty {}))
}

fn started(run: &RunHandle) -> Result<Encoded> {
    ok(StartedRun { run: run.id().into() })
}
