//! The daemon's client: one function for each request, with the type of its reply.

mod connection;
mod spawn;

use std::path::{Path, PathBuf};

use hb_api::adapter::AdapterReply;
use hb_api::browser::Command;
use hb_api::daemon::{CloseReply, DaemonStatus, Empty, HoldList, OpReply, PageAddress, RunUpdate};
use hb_api::model::Endpoint;
use hb_api::record::RunStatus;
use hb_api::request::op::{Op, WorkflowCommand};
use hb_api::request::schedule::ScheduleRequest;
use hb_api::request::site::{AdapterCommand, AdapterOptions};
use hb_api::request::{
    AdapterDecision, AdapterRequest, BrowserRequest, Environment, PageAction, Request, StartRun,
};
use hb_api::step::StepReply;
use hb_api::workflow::RoutineSaved;
use hb_api::{Fault, Feature, Language, Reply, Result};
use hb_store::home::Home;
use serde::de::DeserializeOwned;

use self::connection::Connection;
pub(crate) use self::connection::{not_answering, probe};

/// Whether the client puts a run's holds before the user at a terminal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Attendance {
    Attended,
    Unattended,
}

/// Runs a browser command other than `close`. `through` names the client for the record.
pub(crate) async fn browse(
    command: Command,
    run: String,
    timeout: Option<f64>,
    why: Option<String>,
    through: String,
) -> Result<StepReply> {
    ask(&browser_request(command, run, timeout, why, through)?).await
}

pub(crate) async fn close_browser(run: String, timeout: Option<f64>) -> Result<Reply<CloseReply>> {
    ask(&browser_request(Command::Close {}, run, timeout, None, String::new())?).await
}

fn browser_request(
    command: Command,
    run: String,
    timeout: Option<f64>,
    why: Option<String>,
    through: String,
) -> Result<Request> {
    let may_start_run = matches!(command, Command::Open { .. });
    let env = if may_start_run { environment() } else { Vec::new() };
    let folder = current_folder()?.into();
    let request = BrowserRequest { command, run, timeout, why, folder, through, env };
    Ok(Request::Browser(Box::new(request)))
}

pub(crate) async fn call_adapter(
    call: AdapterCommand,
    options: AdapterOptions,
    through: String,
) -> Result<Reply<AdapterReply>> {
    let folder = current_folder()?.into();
    let request = AdapterRequest { call, options, folder, through, env: environment() };
    ask(&Request::Site(Box::new(request))).await
}

pub(crate) async fn decide_on_adapter(decision: AdapterDecision) -> Result<()> {
    tell(&Request::Adapter(decision)).await
}

pub(crate) async fn start_run(
    workflow: WorkflowCommand,
    through: String,
    attendance: Attendance,
) -> Result<Reply<RunStatus>> {
    // The daemon checks this too, but should not be started for a run that cannot begin.
    if !matches!(workflow, WorkflowCommand::RoutineRun { .. } | WorkflowCommand::TestRun { .. }) {
        Endpoint::from_env(|name| std::env::var(name).ok())?;
    }
    let request = StartRun {
        workflow,
        folder: current_folder()?.into(),
        through,
        env: environment(),
        is_attended: attendance == Attendance::Attended,
    };
    ask(&Request::Launch(Box::new(request))).await
}

/// Waits briefly for a change in `run`, and returns its steps after the one numbered `after`.
pub(crate) async fn follow(run: &str, after: u32) -> Result<Reply<RunUpdate>> {
    ask(&Request::Follow { run: run.into(), after }).await
}

pub(crate) async fn save_routine(
    run: String,
    name: String,
    language: Language,
) -> Result<Reply<RoutineSaved>> {
    ask(&Request::SaveRoutine { run, name, language, folder: current_folder()?.into() }).await
}

/// `T` is the type that the request's variant names.
pub(crate) async fn schedule<T: DeserializeOwned>(request: ScheduleRequest) -> Result<T> {
    ask(&Request::Schedule(request)).await?.into_result()
}

pub(crate) async fn op(op: Op, folder: &Path) -> Result<Reply<OpReply>> {
    ask(&Request::Op { op, folder: folder.into() }).await
}

/// The holds of all open runs. This starts no daemon.
pub(crate) async fn pending_holds() -> Result<HoldList> {
    ask_if_running(&Request::Waiting).await
}

/// Answers one of hb's own questions. The reply is an error if that is no longer pending.
pub(crate) async fn answer(id: &str, allow: bool) -> Result<Reply<Empty>> {
    ask(&Request::Answer { id: id.into(), allow }).await
}

pub(crate) async fn record_consent(feature: Feature, agreed: bool) -> Result<()> {
    tell(&Request::Consent { feature, agreed }).await
}

pub(crate) async fn page(action: PageAction) -> Result<PageAddress> {
    ask(&Request::Page { env: environment(), action }).await?.into_result()
}

pub(crate) async fn daemon_status() -> Result<DaemonStatus> {
    ask_if_running(&Request::DaemonStatus).await
}

pub(crate) async fn stop_daemon() -> Result<DaemonStatus> {
    ask_if_running(&Request::DaemonStop).await
}

pub(crate) fn current_folder() -> Result<PathBuf> {
    std::env::current_dir().map_err(|error| Fault::system("find the current folder", error))
}

fn environment() -> Environment {
    std::env::vars_os().collect()
}

/// Sends a request whose reply has no content.
async fn tell(request: &Request) -> Result<()> {
    ask::<Empty>(request).await?.into_result().map(drop)
}

/// Sends a request, after starting a daemon if none is running.
async fn ask<T: DeserializeOwned>(request: &Request) -> Result<Reply<T>> {
    let home = Home::find()?;
    let connection = match Connection::open(&home).await? {
        Some(outdated) if outdated.may_be_replaced() && !request.suits_any_version() => {
            replace(outdated, &home).await?
        }
        Some(connection) => connection,
        None => spawn::start_daemon(&home).await?,
    };
    connection.exchange(request, &home).await
}

/// Sends a request, or returns the default if no daemon is running.
async fn ask_if_running<T: DeserializeOwned + Default>(request: &Request) -> Result<T> {
    let home = Home::find()?;
    match Connection::open(&home).await? {
        Some(connection) => connection.exchange(request, &home).await?.into_result(),
        None => Ok(T::default()),
    }
}

/// Restarts a daemon of another build, unless that would end a run.
async fn replace(outdated: Connection, home: &Home) -> Result<Connection> {
    let mismatch = outdated.mismatch();
    let status: DaemonStatus =
        outdated.exchange(&Request::DaemonStatus, home).await?.into_result()?;
    if status.process.is_none_or(|process| process.open_runs > 0) {
        return Err(mismatch);
    }
    stop_daemon().await?;
    spawn::start_daemon(home).await
}
