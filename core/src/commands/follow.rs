//! Starts a workflow, such as a task or a routine, and follows its run to the end.

use std::io::Write;
use std::process::ExitCode;

use hb_api::daemon::RunUpdate;
use hb_api::record::{RunKind, RunState, RunStatus, StepRecord};
use hb_api::request::op::{Op, WorkflowCommand};
use hb_api::{Reply, Result, inert_lines};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_blocking;

use super::{COMMAND_LINE, holds};
use crate::client::{self, Attendance};
use crate::output::Format;
use crate::prompt::Prompt;

/// Progress goes to stderr, and at a terminal the run's holds are asked there. Ctrl-C stops the run.
pub(crate) async fn run(workflow: WorkflowCommand, format: &Format) -> Result<ExitCode> {
    let is_detached = workflow.is_detached();
    let user = Prompt::open().filter(|_| format.is_text() && !is_detached);
    let attendance = if user.is_some() { Attendance::Attended } else { Attendance::Unattended };
    let started = client::start_run(workflow, COMMAND_LINE.into(), attendance).await?;
    if is_detached || started.fault().is_some() {
        return Ok(format.print(started));
    }
    let run = started.into_result()?.record.id;
    let progress = format.is_text().then(|| Progress::new(user));
    let ended = tokio::select! {
        ended = follow(&run, progress) => ended,
        () = interrupted() => {
            super::op(Op::Stop { run: Some(run.clone()) }).await?;
            until_ended(&run).await
        }
    };
    Ok(format.print(ended?))
}

/// Waits for the run's end without printing anything.
pub(crate) async fn until_ended(run: &str) -> Result<Reply<RunStatus>> {
    follow(run, None).await
}

async fn follow(run: &str, mut progress: Option<Progress>) -> Result<Reply<RunStatus>> {
    let mut last_step = 0;
    loop {
        // If the daemon has died, the second request starts another, which records how the run ended.
        let reply = match client::follow(run, last_step).await {
            Ok(reply) => reply,
            Err(_) => client::follow(run, last_step).await?,
        };
        if let Some(update) = &reply.body {
            last_step = update.news.steps.last().map_or(last_step, |step| step.step);
            if let Some(progress) = &mut progress {
                progress.show(update).await?;
            }
            if update.news.is_open {
                continue;
            }
        }
        return Ok(reply.map(|update| update.status));
    }
}

async fn interrupted() {
    let received = async |kind| match signal(kind) {
        Ok(mut signals) => drop(signals.recv().await),
        Err(_) => std::future::pending().await,
    };
    tokio::select! {
        () = received(SignalKind::interrupt()) => {}
        () = received(SignalKind::terminate()) => {}
        () = received(SignalKind::hangup()) => {}
    }
}

/// Prints a run's plan and steps as they come.
struct Progress {
    /// Where the run's holds are asked, if there is a terminal.
    user: Option<Prompt>,
    has_shown_plan: bool,
    was_waiting: bool,
}

impl Progress {
    fn new(user: Option<Prompt>) -> Self {
        Self { user, has_shown_plan: false, was_waiting: false }
    }

    async fn show(&mut self, RunUpdate { status, news }: &RunUpdate) -> Result<()> {
        let mut text = String::new();
        if let Some(plan) = news.plan.as_ref().filter(|_| !self.has_shown_plan) {
            text.extend(inert_lines(plan.as_data()).lines().map(|line| format!("plan | {line}\n")));
            self.has_shown_plan = true;
        }
        text.extend(news.steps.iter().map(|step| step_line(step, status.record.kind)));
        let is_waiting = news.is_open && status.record.state == RunState::Waiting;
        if is_waiting && !self.was_waiting && self.user.is_none() {
            text += "It waits for the user, on the page of `hb ui` or at `hb op holds`.\n";
        }
        self.was_waiting = is_waiting;
        // A reader that stalls blocks only this other thread, so a signal still stops the run.
        let _ = spawn_blocking(move || std::io::stderr().write_all(text.as_bytes())).await;
        match &self.user {
            Some(user) if is_waiting => holds::ask_about_run(&status.record.id, user).await,
            _ => Ok(()),
        }
    }
}

fn step_line(step: &StepRecord, kind: RunKind) -> String {
    let target = step.target.as_ref().map_or("", |target| target.as_data());
    let action = format!("{} {target}", step.action);
    let line = match (kind, step.reason.as_ref().map(|reason| reason.as_data())) {
        // A routine's reason is its step in words.
        (RunKind::Routine, Some(reason)) => reason.clone(),
        (_, Some(reason)) => format!("{}: {reason}", action.trim_end()),
        (_, None) => action,
    };
    let label = if kind == RunKind::Test { "test" } else { "step" };
    format!("{label} | {}\n", inert_lines(&line).trim())
}
