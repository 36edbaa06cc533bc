//! One browser command in progress, and its time limits.

use std::sync::OnceLock;
use std::time::Duration;

use hb_api::browser::{Command, Motion, Need};
use hb_api::record::HoldKind;
use hb_api::step::StepReply;
use hb_api::{Code, Fault};
use hb_browser::{Attempt, Trace};
use serde::Deserialize;
use serde::de::value::StrDeserializer;

use crate::approvals::ActionResult;

const ELEMENT_TIMEOUT: Duration = Duration::from_secs(5);
const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);
const MIN_WAIT: Duration = Duration::from_millis(200);

/// What a command gets beyond its own timeout, so that it can say what it was waiting for.
const REPORT_MARGIN: Duration = Duration::from_secs(2);

pub(super) struct Step {
    pub(super) number: u32,
    pub(super) command: Command,
    /// How many holds the run had had before it.
    pub(super) holds_before: u64,
    /// How long the browser waits for the element or the condition.
    pub(super) browser_timeout: Duration,
    /// How long the whole step may take, not counting the time that it is blocked.
    pub(super) time_limit: Duration,
    /// Set once the browser has begun with it.
    pub(super) attempt: OnceLock<Attempt>,
    pub(super) trace: OnceLock<Trace>,
}

impl Step {
    /// `timeout` is the client's, if it gave one.
    pub(super) fn new(
        number: u32,
        command: Command,
        holds_before: u64,
        timeout: Option<Duration>,
    ) -> Self {
        let only_waits = matches!(command, Command::Wait { .. } | Command::Downloads {});
        let browser_timeout =
            timeout.unwrap_or(if only_waits { COMMAND_TIMEOUT } else { ELEMENT_TIMEOUT });
        let time_limit = match &command {
            Command::Wait { .. } => browser_timeout.max(MIN_WAIT),
            Command::Downloads {} => browser_timeout + REPORT_MARGIN,
            Command::Keys { .. } | Command::Write { .. } => 2 * COMMAND_TIMEOUT,
            _ => timeout.map_or(COMMAND_TIMEOUT, |timeout| timeout + REPORT_MARGIN),
        };
        Self {
            number,
            command,
            holds_before,
            browser_timeout,
            time_limit,
            attempt: OnceLock::new(),
            trace: OnceLock::new(),
        }
    }

    pub(super) fn is_wait(&self) -> bool {
        is_wait(&self.command)
    }

    /// Whether it is a `wait` with no condition, which waits for the user's answer.
    pub(super) fn waits_for_answer(&self) -> bool {
        matches!(self.command, Command::Wait { text: None, gone: None, url: None })
    }

    /// Whether it has done something to the page. Until then it can be dropped with no effect.
    pub(super) fn has_acted(&self) -> bool {
        self.attempt.get().is_some_and(Attempt::has_acted)
    }
}

pub(super) fn is_wait(command: &Command) -> bool {
    matches!(command, Command::Wait { .. })
}

/// The name under which a command is recorded. One that only hb's own model sends goes by the
/// name of the nearest public command.
pub(super) fn name_of(command: &Command) -> String {
    let name = match command {
        Command::Mouse { motion: Motion::Move, .. } => "hover",
        Command::Mouse { motion: Motion::Wheel { .. }, .. } => "scroll",
        Command::Mouse { motion: Motion::Click { .. }, .. } => "click",
        Command::Mouse { .. } => "drag",
        Command::Write { .. } => "type",
        Command::Keys { .. } => "press",
        Command::Look { .. } => "screenshot",
        Command::Search { .. } => "find",
        _ => {
            let fields = serde_json::to_value(command).unwrap_or_default();
            return fields.get("command").and_then(|tag| tag.as_str()).unwrap_or_default().into();
        }
    };
    name.into()
}

/// What a reply says about whether the agent is getting on.
pub(super) fn action_result(reply: &StepReply) -> ActionResult {
    use Code::{
        Covered, LoadFailed, LoginNeeded, NotReady, SecretField, StaleRef, Timeout, WrongTarget,
    };
    let Some(Fault { code, reason, .. }) = reply.fault() else {
        let hold = reply.body.as_ref().and_then(|body| body.hold.as_ref());
        let is_handover = hold.is_some_and(|hold| hold.kind == HoldKind::Handover);
        return if is_handover { ActionResult::Other } else { ActionResult::Progress };
    };
    let reason = StrDeserializer::<serde::de::value::Error>::new(reason.as_deref().unwrap_or(""));
    match (code, Need::deserialize(reason).ok()) {
        (SecretField, need) => ActionResult::NeedsUser(need.unwrap_or(Need::Other)),
        (LoginNeeded, _) => ActionResult::NeedsUser(Need::Login),
        (_, Some(Need::Captcha)) => ActionResult::NeedsUser(Need::Captcha),
        (Covered | NotReady | WrongTarget | StaleRef | Timeout | LoadFailed, _) => {
            ActionResult::Obstructed
        }
        _ => ActionResult::Other,
    }
}
