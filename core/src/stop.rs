//! The client's side of a stop. If the daemon does not carry it out at once, the client does.

use std::fs::File;
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use hb_browser::{Code, Fault, Result, clip};
use rustix::process::{Signal, kill_process};
use serde_json::json;
use tokio::time::timeout;

use crate::home::{Home, check_name};
use crate::op::Op;
use crate::reply::Reply;
use crate::stop_marks::{Mark, name_key};
use crate::wire::Request;
use crate::{client, project, supervisors};

/// How long the daemon gets to stop the runs by itself.
const HEAD_START: Duration = Duration::from_secs(1);

/// How long a daemon that is only slow then gets to say how they ended.
const REPORT_TIMEOUT: Duration = Duration::from_secs(20);

/// `hb op stop`: of the runs with this id or name, or else of all runs and schedules.
pub(crate) async fn runs(called: Option<String>, folder: &Path) -> Result<Reply> {
    let home = Home::find()?;
    let request = Request::Op { op: Op::Stop { run: called.clone() }, folder: folder.into() };
    if client::dial(&home).await.is_none() {
        return match called {
            Some(_) => client::ask(&request).await,
            None => with_no_daemon(&home, &request).await,
        };
    }
    let mut asking = pin!(async {
        let reply = client::ask(&request).await?;
        // Any other error is an answer, such as that there is no such run.
        if reply.text("code") == "system" { reply.checked() } else { Ok(reply) }
    });
    let early = match timeout(HEAD_START, &mut asking).await {
        Ok(Ok(reply)) => return Ok(reply),
        early => early.ok(),
    };
    let mark = match &called {
        Some(called) => Mark::Stop(key_of(called.trim(), &home, folder)),
        None => Mark::StopAll,
    };
    let marked = mark.leave(&home);
    let stopped = end_sandboxes(&home, &mark);
    let late = match early {
        Some(failed) => failed,
        None => timeout(REPORT_TIMEOUT, asking).await.unwrap_or_else(|_| Err(client::silent(None))),
    };
    let Err(fault) = late else { return late };
    let ended = match (&called, stopped.join(", ")) {
        (Some(called), ids) if ids.is_empty() => {
            format!("No sandbox of \"{}\" is up in this project.", clip(called, 70))
        }
        (None, ids) if ids.is_empty() => "No sandbox is up.".into(),
        (_, ids) => format!("The sandboxes of these runs have been ended: {ids}."),
    };
    if let Err(error) = marked {
        let message = format!(
            "{ended} But the stop cannot be noted for the daemon, which may go on with tasks and schedules: {error}."
        );
        return Err(Fault::new(Code::System, message, "Run `hb daemon stop`."));
    }
    let rest = if called.is_some() { "the stop" } else { "the stop, and pauses every schedule," };
    let message = format!(
        "{ended} The daemon records {rest} as soon as it can. Then see `hb op runs` for how they ended."
    );
    Ok(Reply::ok(
        json!({ "runs": [], "stopped": stopped, "message": message, "warning": fault.message }),
    ))
}

/// `hb daemon stop`. A daemon that does not answer is killed.
pub(crate) async fn daemon() -> Result<Option<Reply>> {
    let home = Home::find()?;
    let Some((_, pid)) = client::dial(&home).await else { return Ok(None) };
    let fault = match client::ask_if_running(&Request::DaemonStop).await {
        Err(fault) => fault,
        answered => return answered,
    };
    // It may have died instead, and its number may be another process's by now.
    let still_there =
        client::dial(&home).await.and_then(|(_, now)| now).filter(|now| Some(*now) == pid);
    let pid = still_there.ok_or(fault)?;
    let found = supervisors::find(&home.runs());
    found.iter().for_each(|supervisor| _ = Mark::Stop(supervisor.run.clone()).leave(&home));
    kill_process(pid, Signal::KILL).map_err(|error| Fault::system("kill the daemon", error))?;
    supervisors::end(&found);
    let message = "The daemon did not answer, so it was killed, with its sandboxes. The next one records how its runs ended.";
    Ok(Some(Reply::ok(json!({ "running": false, "message": message }))))
}

/// The daemon that this starts must not fire a schedule before it hears of the stop, and it may not start at all.
async fn with_no_daemon(home: &Home, request: &Request) -> Result<Reply> {
    let marked = Mark::Pause.leave(home);
    let has_no_daemon =
        || File::open(home.daemon("lock")).map_or(true, |lock| lock.try_lock().is_ok());
    match client::ask(request).await {
        Err(fault) if marked.is_ok() && has_no_daemon() => {
            let stopped = end_sandboxes(home, &Mark::StopAll);
            let message = "No run is open, and no schedule will fire.";
            let warning = format!("{} {}", fault.message, fault.next);
            Ok(Reply::ok(
                json!({ "runs": [], "stopped": stopped, "message": message, "warning": warning }),
            ))
        }
        answered => answered,
    }
}

/// Without the records, a name can only mean this project's runs.
fn key_of(called: &str, home: &Home, folder: &Path) -> String {
    if check_name(called, "a run").is_ok() && home.runs().join(called).is_dir() {
        return called.into();
    }
    name_key(project::find(folder).as_deref().and_then(Path::parent), called)
}

/// Gives the ids of their runs.
fn end_sandboxes(home: &Home, mark: &Mark) -> Vec<String> {
    let mut found = supervisors::find(&home.runs());
    if let Mark::Stop(key) = mark {
        found.retain(|supervisor| supervisor.has_stop_key(key));
    }
    supervisors::end(&found);
    found.into_iter().map(|supervisor| supervisor.run).collect()
}
