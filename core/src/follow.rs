//! Starts a run that hb drives itself, and stays with it to its end.

use std::io::Write;

use hb_browser::Result;
use hb_model::Endpoint;
use hb_prompt::Terminal;
use serde_json::Value;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_blocking;

use crate::op::{Flight, Op};
use crate::reply::Reply;
use crate::wire::{Launch, Request};
use crate::{client, person, show};

/// Progress goes to stderr, and at a terminal the run's questions are asked there. Ctrl-C stops the run.
pub(crate) async fn at_command_line(flight: Flight, is_json: bool) -> Result<Reply> {
    let is_detached = flight.is_detached();
    let terminal = person::terminal().filter(|_| !is_json && !is_detached);
    let started = start(flight, "the command line".into(), terminal.is_some()).await?;
    if is_detached {
        return Ok(started);
    }
    let run = started.text("run");
    let signalled = async |kind| match signal(kind) {
        Ok(mut signals) => drop(signals.recv().await),
        Err(_) => std::future::pending().await,
    };
    tokio::select! {
        reply = to_end(run, !is_json, terminal.as_ref()) => return reply,
        () = signalled(SignalKind::interrupt()) => {}
        () = signalled(SignalKind::terminate()) => {}
        () = signalled(SignalKind::hangup()) => {}
    }
    client::op(Op::Stop { run: Some(run.into()) }).await?;
    to_end(run, false, None).await
}

pub(crate) async fn start(flight: Flight, through: String, is_attended: bool) -> Result<Reply> {
    if !matches!(flight, Flight::RoutineRun { .. } | Flight::TestRun { .. }) {
        Endpoint::from_env(|name| std::env::var(name).ok())?;
    }
    let (folder, env) = (client::folder()?.into(), std::env::vars_os().collect());
    client::ask(&Request::Launch(Box::new(Launch {
        workflow: flight,
        folder,
        through,
        env,
        is_attended,
    })))
    .await?
    .checked()
}

pub(crate) async fn to_end(run: &str, tells: bool, terminal: Option<&Terminal>) -> Result<Reply> {
    let (mut after, mut has_plan, mut was_waiting) = (0, false, false);
    // A reader that stalls holds up only that thread, so a signal still stops the run.
    let tell = |text: String| async move {
        if tells {
            let _ = spawn_blocking(move || std::io::stderr().write_all(text.as_bytes())).await;
        }
    };
    loop {
        let request = Request::Follow { run: run.into(), after };
        // After a daemon's death, the next one records what became of the run.
        let mut reply = match client::ask(&request).await {
            Err(_) => client::ask(&request).await?,
            Ok(reply) => reply,
        };
        let news = reply
            .json_mut()
            .as_object_mut()
            .and_then(|fields| fields.remove("news"))
            .unwrap_or_default();
        if let Some(plan) = news.get("plan").and_then(Value::as_str).filter(|_| !has_plan) {
            tell(show::lines(plan).lines().map(|line| format!("plan | {line}\n")).collect()).await;
            has_plan = true;
        }
        for step in news.get("steps").and_then(Value::as_array).into_iter().flatten() {
            after = step.get("step").and_then(Value::as_u64).map_or(after, |it| it as u32);
            let has_reason = step.get("reason").is_some_and(Value::is_string);
            let form = match (reply.text("feature"), has_reason) {
                ("routine", true) => "{reason}",
                (_, true) => "{action} {target}: {reason}",
                _ => "{action} {target}",
            };
            let kind = if reply.text("feature") == "test" { "test" } else { "step" };
            tell(format!("{kind} | {}\n", show::words(form, step).trim().replace(" :", ":"))).await;
        }
        if news.get("is_open").is_none_or(|it| it != true) {
            return Ok(reply);
        }
        let is_waiting = reply.text("state") == "waiting";
        match terminal.filter(|_| is_waiting) {
            Some(terminal) => person::ask_about_run(run, terminal).await?,
            None if is_waiting && !was_waiting => {
                tell(
                    "It waits for the person, on the page of `hb ui` or at `hb op holds`.\n".into(),
                )
                .await
            }
            None => {}
        }
        was_waiting = is_waiting;
    }
}
