//! Routes each request from the socket, and each call from the card page, to the part that handles it.
//!
//! The dispatcher has no state of its own. Where the page can do the same as the command line, its
//! call becomes the same [`Request`].

mod page;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use hb_api::browser::Command;
use hb_api::daemon::{DaemonProcess, DaemonStatus, Empty, ScheduleList};
use hb_api::record::names_page_data;
use hb_api::request::schedule::ScheduleRequest;
use hb_api::request::{PageAction, Request, VERSION};
use hb_api::workflow::RoutineSaved;
use hb_api::{Fault, Language, Render, Reply, Result, Source};
use hb_run::Services;
use hb_run::approvals::Answer;
use hb_store::project;
use hb_workflows::recording;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use crate::launcher::WorkflowLauncher;
use crate::registry::Registry;
use crate::scheduler::Scheduler;
use crate::stops::Stops;
use crate::web::CardServer;
use crate::{adapters, browser, history, op, questions};

pub(crate) struct Dispatcher {
    pub(crate) services: Arc<Services>,
    pub(crate) registry: Arc<Registry>,
    pub(crate) launcher: WorkflowLauncher,
    pub(crate) scheduler: Arc<Scheduler>,
    pub(crate) stops: Arc<Stops>,
    pub(crate) card_server: Arc<CardServer>,
    pub(crate) shutdown: Shutdown,
}

/// How a request tells the main loop to exit, and learns that it has.
#[derive(Clone, Default)]
pub(crate) struct Shutdown {
    pub(crate) requested: CancellationToken,
    /// Cancelled once all runs have ended and the socket is gone.
    pub(crate) complete: CancellationToken,
}

/// A reply whose body's type has been erased. It can only be sent.
#[derive(Serialize)]
pub(crate) struct Encoded(Value);

impl Dispatcher {
    pub(crate) async fn handle_request(self: &Arc<Self>, request: Request) -> Encoded {
        // A stop that came before this request must not hit the run that the request starts.
        if !request.suits_any_version() {
            block_in_place(|| self.stops.apply_marks());
        }
        let Self { services, registry, .. } = &**self;
        match request {
            Request::Browser(request) if request.command == (Command::Close {}) => {
                reply(browser::close(registry, *request).await)
            }
            Request::Browser(request) => {
                let result = browser::execute(registry, *request).await;
                reply(Ok(fence_quoted_summary(result.unwrap_or_else(Reply::from))))
            }
            Request::Site(request) => {
                reply(adapters::calls::execute(registry, *request, None).await)
            }
            Request::Adapter(decision) => done(adapters::approvals::decide(registry, decision)),
            Request::Launch(request) => {
                let started = self.launcher.start(*request);
                reply(started.and_then(|run| history::outcome(services, run.id())))
            }
            Request::Follow { run, after } => reply(op::follow(registry, &run, after).await),
            Request::Op { op, folder } => {
                let project = project_of(folder);
                let result = op::execute(registry, &self.stops, op, project.as_deref()).await;
                reply(Ok(fence_quoted_summary(result)))
            }
            Request::SaveRoutine { run, name, language, folder } => {
                let project = project_of(folder);
                body(self.save_routine(&run, project.as_deref(), &name, language).await)
            }
            Request::Schedule(request) => self.schedule(request),
            Request::Waiting => body(Ok(questions::list(registry))),
            Request::Answer { id, allow } => done(questions::answer(registry, &id, answer(allow))),
            Request::Consent { feature, agreed } => {
                done(questions::answer_notice(registry, feature, answer(agreed)))
            }
            Request::Page { env, action } => {
                let address = self.card_server.apply(action, self.clone());
                if address.is_ok() && action == PageAction::ServeWithLink {
                    services.card_page.set_env(env);
                }
                body(address)
            }
            Request::DaemonStatus => body(Ok(DaemonStatus::running(DaemonProcess {
                pid: std::process::id(),
                version: VERSION.into(),
                open_runs: registry.open_runs().len(),
            }))),
            Request::DaemonStop => {
                self.shutdown.requested.cancel();
                self.shutdown.complete.cancelled().await;
                body(Ok(DaemonStatus::stopped(
                    "The daemon has stopped. No schedule runs until a command starts it again.",
                )))
            }
        }
    }

    async fn save_routine(
        &self,
        run: &str,
        project: Option<&Path>,
        name: &str,
        language: Language,
    ) -> Result<RoutineSaved> {
        let record = history::find(&self.services.records, Some(run), project)?;
        let open_run = self.registry.get(&record.id).map(|handle| handle.run);
        recording::save(&self.services, &record, open_run.as_deref(), name, language).await
    }

    fn schedule(&self, request: ScheduleRequest) -> Encoded {
        let scheduler = &self.scheduler;
        match request {
            ScheduleRequest::Propose(draft) => body(scheduler.propose(*draft)),
            ScheduleRequest::Approve { terms } => body(scheduler.approve(*terms, Timestamp::now())),
            ScheduleRequest::List => {
                body(scheduler.list(Language::En).map(|schedules| ScheduleList { schedules }))
            }
            ScheduleRequest::Pause { routine } => body(scheduler.pause(&routine)),
            ScheduleRequest::Remove { routine } => body(scheduler.remove(&routine)),
        }
    }
}

impl Encoded {
    fn new(reply: &impl Serialize) -> Self {
        let json = serde_json::to_value(reply).or_else(|error| {
            serde_json::to_value(Reply::<()>::from(Fault::system("encode the reply", error)))
        });
        Self(json.unwrap_or_default())
    }
}

fn reply<T: Render + Serialize>(result: Result<Reply<T>>) -> Encoded {
    Encoded::new(&result.unwrap_or_else(Reply::from))
}

fn body<T: Render + Serialize>(result: Result<T>) -> Encoded {
    reply(result.map(Reply::ok))
}

fn done(result: Result<()>) -> Encoded {
    body(result.map(|()| Empty {}))
}

/// Fences an error that repeats a run's summary, if the summary has names that a page chose.
fn fence_quoted_summary<T>(reply: Reply<T>) -> Reply<T> {
    match reply.fault().is_some_and(|fault| names_page_data(&fault.message)) {
        true => reply.quoting(Source::Page),
        false => reply,
    }
}

fn answer(is_approved: bool) -> Answer {
    if is_approved { Answer::Approve } else { Answer::Deny }
}

/// The folder of the nearest policy file at or above the client's folder.
fn project_of(folder: impl AsRef<Path>) -> Option<PathBuf> {
    Some(project::find(folder.as_ref())?.parent()?.into())
}
