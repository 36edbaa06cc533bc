//! Records a browser step: its target, the arguments that may be kept, and its picture.

use std::sync::Arc;

use hb_api::browser::{Command, Motion};
use hb_api::step::StepReply;
use hb_api::{Result, Status, clip};
use hb_browser::{Browser, Trace};
use hb_policy::{Keep, mask_url};
use serde_json::{Map, Value};

use super::step::{Step, is_wait, name_of};
use crate::info::RunInfo;
use crate::lifecycle::Lifecycle;
use crate::log;
use crate::recording::{Pictures, PlanRecorder};
use crate::step_log::{Author, StepLog, StepStart};

/// Is told of each browser step as it is recorded. A deferred step is recorded twice.
pub type StepObserver = fn(&FinishedStep<'_>);

pub struct FinishedStep<'a> {
    pub run: &'a RunInfo,
    pub browser: Option<&'a Browser>,
    pub number: u32,
    pub command: &'a Command,
    /// The tab and the element that it acted on.
    pub trace: Option<&'a Trace>,
    /// Whether it did something to the page, whatever its reply says.
    pub has_acted: bool,
    pub reply: &'a StepReply,
}

pub(super) struct StepRecorder {
    pub(super) info: Arc<RunInfo>,
    pub(super) lifecycle: Arc<Lifecycle>,
    pub(super) step_log: Arc<StepLog>,
    pub(super) plan: Arc<PlanRecorder>,
    pub(super) pictures: Arc<Pictures>,
    pub(super) observer: Option<StepObserver>,
}

impl StepRecorder {
    /// Returns the step's number.
    pub(super) fn begin(&self, command: &Command, why: Option<&str>) -> Result<u32> {
        if let Some(why) = why {
            self.step_log.explain_next(why, Author::Agent);
        }
        if let Command::Open { url, .. } = command {
            self.plan.add_site_of(url);
        }
        let target = match command {
            Command::Open { url, .. } | Command::Fetch { url, .. } => {
                Some(mask_url(url, Keep::Names))
            }
            _ => command
                .target()
                .and_then(|element| self.lifecycle.current_browser()?.elements().label(element)),
        };
        let picture_before = self.pictures.latest();
        let start = StepStart {
            action: &name_of(command),
            target: target.as_deref(),
            picture_before: picture_before.as_deref(),
        };
        if is_wait(command) {
            self.step_log.begin_wait(&start)
        } else {
            self.step_log.begin(&start).inspect(|step| self.pictures.note_start_of(*step))
        }
    }

    pub(super) fn end(&self, step: &Step, reply: &StepReply) {
        let Step { number, command, .. } = step;
        let trace = step.trace.get();
        if reply.status == Status::Ok && matches!(command, Command::Open { .. }) {
            self.lifecycle.note_work_done();
        }
        // A command that names no element, such as a click at a point, has found one by now.
        let element = trace.and_then(|trace| trace.target.as_ref()?.last());
        if let Some(element) = element.filter(|_| command.target().is_none()) {
            let steps = &self.info.records().steps;
            let target = clip(&element.to_string(), 200);
            log::if_unrecorded(steps.set_target(&self.info.id, *number, &target));
        }
        self.step_log.end(*number, &reply.status, storable_arguments(command, &reply.status));
        if let Some(observer) = self.observer {
            observer(&FinishedStep {
                run: &self.info,
                browser: self.lifecycle.current_browser().as_deref(),
                number: *number,
                command,
                trace,
                has_acted: step.has_acted(),
                reply,
            });
        }
        if command.is_action() || matches!(command, Command::Snapshot { .. } | Command::Wait { .. })
        {
            self.pictures.take_after_step(*number);
        }
    }
}

/// The command's fields, without defaults and without those that may contain a secret.
fn storable_arguments(command: &Command, status: &Status) -> Map<String, Value> {
    // A request's URL, headers and body may contain a token.
    let mut dropped = vec!["command", "url", "headers", "body"];
    if matches!(status, Status::Error(_)) {
        // Text that was refused may be a password.
        dropped.extend(["text", "key", "keys"]);
    }
    if matches!(command, Command::Mouse { motion, .. } if *motion == Motion::click(false, false)) {
        dropped.push("motion");
    }
    let Ok(Value::Object(mut arguments)) = serde_json::to_value(command) else { return Map::new() };
    arguments.retain(|key, value| {
        let is_default = value.is_null() || key == "seconds" && *value == 0.0;
        !is_default && !dropped.contains(&&**key)
    });
    arguments
}
