//! The client's side of a stop. If the daemon does not carry it out at once, the client does.

use std::fs::File;
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use hb_api::daemon::{DaemonStatus, OpReply, OpResult};
use hb_api::record::RunList;
use hb_api::request::op::Op;
use hb_api::{Code, Fault, Reply, Result, clip};
use hb_store::home::{Home, check_name};
use hb_store::stop_marks::{StopMark, name_key};
use hb_store::{project, supervisors};
use rustix::process::{Signal, kill_process};
use tokio::time::timeout;

use crate::client;

/// How long the daemon gets to stop the runs, before the client ends their sandboxes itself.
const STOP_TIMEOUT: Duration = Duration::from_secs(1);

/// How long a daemon that is only slow then gets to report how the runs ended.
const REPORT_TIMEOUT: Duration = Duration::from_secs(20);

/// `hb op stop`: stops the runs with this id or name. Without one, stops all runs and pauses all schedules.
pub(super) async fn runs(id_or_name: Option<String>, folder: &Path) -> Result<Reply<OpReply>> {
    let home = Home::find()?;
    let request = client::op(Op::Stop { run: id_or_name.clone() }, folder);
    if client::probe(&home).await.is_none() {
        return match id_or_name {
            Some(_) => request.await,
            None => stop_all_without_daemon(&home, request).await,
        };
    }
    let mut request = pin!(async {
        let reply = request.await?;
        // Any other error is a real answer, such as that there is no such run.
        match reply.fault() {
            Some(fault) if fault.code == Code::System => Err(fault.clone()),
            _ => Ok(reply),
        }
    });
    let early_failure = match timeout(STOP_TIMEOUT, &mut request).await {
        Ok(Ok(reply)) => return Ok(reply),
        Ok(Err(fault)) => Some(fault),
        Err(_) => None,
    };
    let mark = match &id_or_name {
        Some(id_or_name) => StopMark::Stop(stop_key(id_or_name.trim(), &home, folder)),
        None => StopMark::StopAll,
    };
    let marked = mark.create(&home);
    let stopped = end_sandboxes(&home, &mark);
    let fault = match early_failure {
        Some(fault) => fault,
        None => match timeout(REPORT_TIMEOUT, request).await {
            Ok(Ok(reply)) => return Ok(reply),
            Ok(Err(fault)) => fault,
            Err(_) => client::not_answering(None),
        },
    };
    let ended = match (&id_or_name, stopped.is_empty()) {
        (Some(name), true) => {
            format!("No sandbox of \"{}\" is up in this project.", clip(name, 70))
        }
        (None, true) => "No sandbox is up.".into(),
        (_, false) => {
            format!("The sandboxes of these runs have been ended: {}.", stopped.join(", "))
        }
    };
    if let Err(error) = marked {
        let message = format!(
            "{ended} But the stop cannot be noted for the daemon, which may continue tasks and schedules: {error}."
        );
        return Err(Fault::new(Code::System, message, "Run `hb daemon stop`."));
    }
    let rest =
        if id_or_name.is_some() { "the stop" } else { "the stop, and pauses every schedule," };
    let message = format!(
        "{ended} The daemon records {rest} as soon as it can. Then see `hb op runs` for how they ended."
    );
    Ok(stopped_by_client(stopped, message, fault.message))
}

/// `hb daemon stop`. A daemon that does not answer is killed.
pub(crate) async fn daemon() -> Result<DaemonStatus> {
    let home = Home::find()?;
    let Some(listener) = client::probe(&home).await else { return Ok(DaemonStatus::default()) };
    let fault = match client::stop_daemon().await {
        Ok(status) => return Ok(status),
        Err(fault) => fault,
    };
    // The daemon may have died instead, and its process id may belong to another process by now.
    let pid_now = client::probe(&home).await.and_then(|listener| listener.pid);
    let pid = pid_now.filter(|_| pid_now == listener.pid).ok_or(fault)?;
    let found = supervisors::find(&home.runs());
    for supervisor in &found {
        let _ = StopMark::Stop(supervisor.run.clone()).create(&home);
    }
    kill_process(pid, Signal::KILL).map_err(|error| Fault::system("kill the daemon", error))?;
    supervisors::end(&found);
    Ok(DaemonStatus::stopped(
        "The daemon did not answer, so it was killed, with its sandboxes. The next daemon records how its runs ended.",
    ))
}

/// The daemon that `request` starts must not fire a schedule before it reads the request, and may fail to start.
async fn stop_all_without_daemon(
    home: &Home,
    request: impl Future<Output = Result<Reply<OpReply>>>,
) -> Result<Reply<OpReply>> {
    let marked = StopMark::Pause.create(home);
    let has_no_daemon =
        || File::open(home.daemon("lock")).map_or(true, |lock| lock.try_lock().is_ok());
    match request.await {
        Err(fault) if marked.is_ok() && has_no_daemon() => Ok(stopped_by_client(
            end_sandboxes(home, &StopMark::StopAll),
            "No run is open, and no schedule will fire.".into(),
            format!("{} {}", fault.message, fault.next),
        )),
        answered => answered,
    }
}

fn stopped_by_client(stopped: Vec<String>, message: String, warning: String) -> Reply<OpReply> {
    let result = OpResult::List(RunList { runs: Vec::new(), message: Some(message) });
    Reply::ok(OpReply { result: Some(result), stopped: Some(stopped), warning: Some(warning) })
}

/// Without the records, a name can only be matched against this project's runs.
fn stop_key(id_or_name: &str, home: &Home, folder: &Path) -> String {
    if check_name(id_or_name, "a run").is_ok() && home.runs().join(id_or_name).is_dir() {
        return id_or_name.into();
    }
    name_key(project::find(folder).as_deref().and_then(Path::parent), id_or_name)
}

/// Ends the sandboxes that `mark` covers, and returns the ids of their runs.
fn end_sandboxes(home: &Home, mark: &StopMark) -> Vec<String> {
    let mut found = supervisors::find(&home.runs());
    if let StopMark::Stop(key) = mark {
        found.retain(|supervisor| supervisor.has_stop_key(key));
    }
    supervisors::end(&found);
    found.into_iter().map(|supervisor| supervisor.run).collect()
}
