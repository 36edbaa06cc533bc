//! All that the page can ask of the daemon.

use std::path::PathBuf;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_browser::{Code, Command, Fault, Result};
use hb_control::Scope;
use hb_records::Grant;
use hb_routine::Language;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::task::block_in_place;

use super::again::Again;
use super::projects::Listing;
use super::share::Share;
use crate::daemon::{Daemon, stop};
use crate::home::unrecorded;
use crate::notice::Feature;
use crate::op::Flight;
use crate::routine::{self, Saved};
use crate::run::{Ending, Run};
use crate::schedule::ScheduleCall;
use crate::settings::Settings;
use crate::video;
use crate::wire::{Decision, Launch};

#[derive(Deserialize)]
#[serde(tag = "call", rename_all = "kebab-case")]
pub(super) enum Call {
    /// Of holds of the proxy.
    Answer {
        run: String,
        ids: Vec<String>,
        allow: bool,
        scope: Option<Scope>,
    },
    /// Of one of hb's own questions.
    Permit {
        id: String,
        allow: bool,
    },
    /// Of what the cards of these holds offer an adapter.
    Grant {
        run: String,
        ids: Vec<String>,
    },
    RevokeAdapter {
        name: String,
        grant: Option<Grant>,
    },
    Consent {
        feature: Option<Feature>,
        agreed: bool,
    },
    Detail {
        run: String,
        id: String,
    },
    Stop {
        run: Option<String>,
    },
    Finish {
        run: String,
    },
    Again(Again),
    Launch {
        flight: Flight,
        project: Option<PathBuf>,
    },
    Routines {
        language: Language,
    },
    SaveRoutine {
        run: String,
        name: String,
        language: Language,
    },
    Code {
        name: String,
    },
    MakeTest {
        name: String,
        project: PathBuf,
    },
    Schedule {
        schedule: ScheduleCall,
    },
    AcceptBaseline {
        run: String,
        actual: String,
    },
    OpenTrace {
        run: String,
        path: String,
    },
    TakeOver {
        run: String,
    },
    Steer {
        run: String,
        to: Command,
    },
    OpenApp {
        run: String,
        app: String,
    },
    TypeText {
        run: String,
        text: String,
    },
    GiveBack {
        run: String,
    },
    SaveAccount {
        run: String,
        name: String,
    },
    ForgetAccount {
        name: String,
    },
    Report {
        run: String,
    },
    /// The report and the requests, as they may be shared.
    Review {
        run: String,
    },
    Requests {
        run: String,
        writes: bool,
    },
    Video {
        run: String,
    },
    Frame {
        run: String,
        at: u64,
        size: u32,
    },
    Share(Share),
    Settings,
    Change {
        values: Map<String, Value>,
    },
    Projects,
    List(Listing),
    Revoke {
        policy: Option<PathBuf>,
        id: String,
    },
}

impl Daemon {
    pub(super) async fn carry_out(self: &Arc<Self>, call: Call) -> Result<Value> {
        let done = |()| json!({});
        match call {
            Call::Answer { run, ids, allow, scope } => {
                self.open_run(&run)?.answer_holds(&ids, allow, scope).await.map(done)
            }
            Call::Permit { id, allow } => self.answer_question(&id, allow),
            Call::Grant { run, ids } => self.open_run(&run)?.grant_offered(&ids).map(done),
            Call::RevokeAdapter { name, grant } => self.decide(Decision::Revoke { name, grant }),
            Call::Consent { feature, agreed } => {
                self.consent(feature.unwrap_or(Feature::Browse), agreed)
            }
            Call::Detail { run, id } => self.open_run(&run)?.detail(&id).await,
            Call::Stop { run: None } => {
                let (runs, paused) = self.stop_everything().await;
                paused.map(|()| json!({ "stopped": runs.len() }))
            }
            Call::Stop { run: Some(id) } => {
                let runs = Vec::from_iter(self.open_run(&id));
                stop(runs.clone()).await;
                Ok(json!({ "stopped": runs.len() }))
            }
            Call::Finish { run } => {
                self.open_run(&run)?.end(Ending::Closed).await;
                Ok(json!({}))
            }
            Call::Again(again) => self.again(again).await,
            Call::Launch { flight, project } => {
                crate::project::in_folder(project.as_deref())?;
                let (folder, through, env) =
                    (project.unwrap_or("/".into()).into(), "the card page".into(), self.page.env());
                Ok(
                    json!({ "run": self.launch(Launch { workflow: flight, folder, through, env, is_attended: false }, None)?.id }),
                )
            }
            Call::Routines { language } => Ok(
                json!({ "routines": routine::list(&self.home, language), "schedules": self.schedules()? }),
            ),
            Call::SaveRoutine { run, name, language } => {
                self.save_routine(&run, &name, language, None).await
            }
            Call::Code { name } => {
                Ok(json!({ "code": Saved::read(&self.home, &name, None)?.routine.playwright() }))
            }
            Call::MakeTest { name, project } => {
                routine::write_test(&Saved::read(&self.home, &name, None)?, &project).await
            }
            Call::Schedule { schedule } => self.schedule(schedule),
            Call::AcceptBaseline { run, actual } => {
                self.folder_of(&run)?;
                block_in_place(|| {
                    crate::screen::baselines::accept(&self.home, &self.records, &run, &actual)
                })
                .map(done)
            }
            Call::OpenTrace { run, path } => self.open_trace(&run, &path).await,
            Call::TakeOver { run } => self.open_run(&run)?.take_over().await.map(done),
            Call::Steer { run, to } => self.open_run(&run)?.steer(&to).await,
            Call::OpenApp { run, app } => self.open_run(&run)?.open_app(app).await.map(done),
            Call::TypeText { run, text } => self.open_run(&run)?.type_text(&text).await.map(done),
            Call::GiveBack { run } => self.open_run(&run)?.give_back().await.map(done),
            Call::SaveAccount { run, name } => self.open_run(&run)?.save_account(name.trim()).await,
            Call::ForgetAccount { name } => {
                self.records.revoke_account(&name).map_err(unrecorded)?;
                self.accounts().forget(&name).await.map(done)
            }
            Call::Report { run } => block_in_place(|| self.report(&run)),
            Call::Review { run } => block_in_place(|| self.review(&run)),
            Call::Requests { run, writes } => block_in_place(|| self.requests(&run, writes)),
            Call::Video { run } => {
                let folder = self.folder_of(&run)?;
                Ok(
                    json!({ "frames": block_in_place(|| video::frames(&folder)).unwrap_or_default() }),
                )
            }
            Call::Frame { run, at, size } => {
                match video::read_frame(&self.folder_of(&run)?, at, size) {
                    Ok(jpeg) => Ok(json!({ "jpeg": BASE64_STANDARD.encode(jpeg) })),
                    Err(error) => Err(Fault::system("read the video", error)),
                }
            }
            Call::Share(share) => block_in_place(|| self.share(&share)),
            Call::Settings => {
                let (values, accounts) = (Settings::load(&self.home)?, self.accounts().list());
                Ok(json!({ "values": values, "accounts": accounts, "adapters": self.approvals()? }))
            }
            Call::Change { values } => {
                let settings = Settings::change(&self.home, &values)?;
                let mut runs = self.open_runs();
                runs.retain(|run| !settings.is_on(run.feature()));
                stop(runs).await;
                self.records.retain(settings.retention()).map_err(unrecorded).map(done)
            }
            Call::Projects => self.projects().await,
            Call::List(listing) => self.list_site(&listing).map(done),
            Call::Revoke { policy, id } => {
                self.answers(policy.as_deref(), &["revoke", "--", &id]).await
            }
        }
    }

    pub(super) fn open_run(&self, id: &str) -> Result<Arc<Run>> {
        let found = self.open_runs().into_iter().find(|run| run.id == id);
        found.ok_or_else(|| Fault::new(Code::NoRun, "That run has ended.", "See its card."))
    }

    /// The folder of a run that is in the records, and of nothing else.
    pub(super) fn folder_of(&self, id: &str) -> Result<PathBuf> {
        match self
            .records
            .runs(Some(id), u32::MAX)
            .map_err(unrecorded)?
            .iter()
            .any(|it| it.run == id)
        {
            true => Ok(self.records.folder(id)),
            false => {
                Err(Fault::new(Code::NoRun, "That run is not in the records.", "Reload the page."))
            }
        }
    }
}
