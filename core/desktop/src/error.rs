//! The errors of a desktop.

use std::fmt::Display;
use std::io;
use std::time::Duration;

use hb_api::{Code, Fault, Result, clip};
use hb_policy::{AppRuling, AppTier};

/// How long the X server, or a command in the sandbox, has to respond.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(20);

/// The sandbox or its X server has misbehaved.
pub(crate) fn desktop_error(cause: impl Display) -> Fault {
    let message =
        format!("The desktop did not respond properly: {}.", clip(&cause.to_string(), 200));
    Fault::new(Code::System, message, "Take a screenshot before you act again.")
}

/// The model's tool call is invalid.
pub(crate) fn invalid_call(cause: impl Display) -> Fault {
    Fault::new(Code::Usage, format!("The call is invalid: {cause}."), "Fix the call.")
}

/// The app's tier does not allow the action.
pub(crate) fn tier_refusal(app: &str, AppRuling { tier, why }: &AppRuling) -> Fault {
    let next = match tier {
        AppTier::ClickOnly => {
            "Use plain left clicks and scrolling there. If that is not enough, ask the user to take over."
        }
        _ => "Do not try to work around this. Use another window, or ask the user to take over.",
    };
    let app = clip(app, 100);
    let message = match tier {
        AppTier::ClickOnly => format!("{app} is click only: {why}."),
        AppTier::ViewOnly => format!("{app} is view only: {why}."),
        _ => format!("{app} is off limits: {why}."),
    };
    Fault::refused("app-tier", message, next)
}

/// Bounds a wait for the sandbox, and turns its failure into a [`desktop_error`].
pub(crate) async fn with_timeout<T>(work: impl Future<Output = io::Result<T>>) -> Result<T> {
    let result = tokio::time::timeout(RESPONSE_TIMEOUT, work).await;
    result.map_err(|_| desktop_error("it timed out"))?.map_err(desktop_error)
}
