//! What an error of the API means: whether to try again, and what the user can do.

use std::time::Duration;

use hb_api::model::Endpoint;
use hb_api::{Code, Fault, clip};
use reqwest::header::HeaderMap;
use serde::Deserialize;

pub(crate) struct FailedAttempt {
    pub(crate) fault: Fault,
    pub(crate) is_retryable: bool,
    pub(crate) retry_after: Option<Duration>,
}

#[derive(Deserialize)]
struct ErrorResponse {
    error: ApiError,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ApiError {
    #[serde(rename = "type")]
    kind: String,
    message: String,
    details: Option<Details>,
}

#[derive(Deserialize)]
struct Details {
    error_code: Option<String>,
}

impl FailedAttempt {
    pub(crate) fn rejected(
        endpoint: &Endpoint,
        status: u16,
        headers: &HeaderMap,
        body: &str,
    ) -> Self {
        let error = serde_json::from_str(body)
            .map_or_else(|_| ApiError::default(), |reply: ErrorResponse| reply.error);
        let reason = match &*error.message {
            "" => "it gave no reason".into(),
            message => clip(&endpoint.mask_all(message), 400),
        };
        let message = format!("{} answered {status}: {reason}", endpoint.site());
        let should_retry = header(headers, "x-should-retry").and_then(|value| value.parse().ok());
        // A cap on spending comes as a rate limit, but lasts until the month ends.
        let may_pass = matches!(status, 408 | 409 | 429 | 500..) && !error.is_spend_limit();
        Self {
            fault: Fault::new(Code::Model, message, error.next_step(status, endpoint)),
            is_retryable: should_retry.unwrap_or(may_pass),
            retry_after: retry_after(headers),
        }
    }
}

impl ApiError {
    fn is_spend_limit(&self) -> bool {
        let code = self.details.as_ref().and_then(|details| details.error_code.as_deref());
        code.is_some_and(|code| code.ends_with("spend_limit_reached"))
            || self.message.contains("API usage limits")
    }

    /// Several causes share the type `invalid_request_error`, and differ only in their message.
    fn next_step(&self, status: u16, endpoint: &Endpoint) -> String {
        let says = |words: &str| self.message.contains(words);
        let next = match (&*self.kind, status) {
            _ if self.is_spend_limit() => {
                "Raise the limit on spending in the Claude Console, or wait until it is renewed."
            }
            _ if says("credit balance") => "Buy credits in the Claude Console.",
            _ if says("anthropic-workspace-id") => {
                "Set ANTHROPIC_WORKSPACE_ID to the id of a workspace that this key may use."
            }
            _ if says("prompt is too long") => SPLIT_THE_TASK,
            ("billing_error", _) | (_, 402) => "Check the payment details in the Claude Console.",
            ("authentication_error", _) | (_, 401) => {
                return format!("Check the key in {}.", endpoint.key_variable);
            }
            ("permission_error", _) | (_, 403) => {
                return format!(
                    "Check that {} may use this model and workspace.",
                    endpoint.key_variable
                );
            }
            ("request_too_large", _) | (_, 413) => SPLIT_THE_TASK,
            (_, 404) => "Check the setting `model`, and then ANTHROPIC_BASE_URL.",
            (_, 400) => {
                "Check the setting `model`: it must have the browser or the computer toolset."
            }
            _ => "Try again later.",
        };
        next.into()
    }
}

/// The next step when a conversation has become too long.
pub const SPLIT_THE_TASK: &str = "Split the task into shorter ones.";

/// The delay that the server asks for, in milliseconds, in seconds or as a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let number = |name| header(headers, name)?.parse::<f64>().ok();
    let until_date = || {
        let parser = jiff::fmt::rfc2822::DateTimeParser::new();
        let date = parser.parse_timestamp(header(headers, "retry-after")?).ok()?;
        Some(date.duration_since(jiff::Timestamp::now()).as_secs_f64())
    };
    let seconds = number("retry-after-ms")
        .map(|milliseconds| milliseconds / 1000.0)
        .or_else(|| number("retry-after"))
        .or_else(until_date)?;
    Duration::try_from_secs_f64(seconds).ok().filter(|delay| !delay.is_zero())
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}
