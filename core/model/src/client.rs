//! Calls the Messages API, and retries as its documentation asks.

use std::time::Duration;

use hb_api::model::{Endpoint, Price};
use hb_api::{Code, Fault, Result, clip};
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{Client, NoProxy, Proxy, StatusCode, redirect};

use crate::conversation::{Conversation, ModelTurn};
use crate::messages::{ErrorResponse, MessagesResponse};

const API_VERSION: &str = "2026-10-21";

/// Enables `prefix_mismatch_behavior`.
const BETA: &str = "thinking-binding-controls-2026-08-01";

const MAX_RETRIES: u32 = 4;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(8);
const MAX_RESPONSE_BYTES: usize = 16 << 20;

/// A shorter key is a placeholder, and masking it would also mask ordinary words.
const MIN_MASKED_KEY_BYTES: usize = 8;

pub struct ModelClient {
    http: Client,
    endpoint: Endpoint,
    model: String,
    price: Price,
}

struct FailedAttempt {
    fault: Fault,
    is_retryable: bool,
    retry_after: Option<Duration>,
}

impl ModelClient {
    pub fn new(endpoint: Endpoint, model: &str, price: Price) -> Result<Self> {
        let http = http_client(&endpoint).map_err(|error| {
            let message = format!("Cannot set up the model's client: {}.", error_chain(error));
            let next = "Check https_proxy, and that this machine has root certificates.";
            Fault::new(Code::Model, message, next)
        })?;
        Ok(Self { http, endpoint, model: model.into(), price })
    }

    /// Gets the model's next turn, and adds it to the conversation. The caller limits the time.
    pub async fn next_turn(&self, conversation: &mut Conversation) -> Result<ModelTurn> {
        let request = serde_json::to_vec(&conversation.request(&self.model))
            .map_err(|error| Fault::system("write the model's request", error))?;
        let body = self.post_with_retries(&request).await?;
        let turn = serde_json::from_str(&body).and_then(|response: MessagesResponse| {
            let cost = response.usage.cost_usd(&self.price);
            conversation.add_response(response, cost)
        });
        turn.map_err(|_| {
            let site = self.endpoint.site();
            let message = format!("{site} did not reply with a message and its token usage.");
            let next = "Check that ANTHROPIC_BASE_URL leads to the Messages API.";
            Fault::new(Code::Model, message, next)
        })
    }

    async fn post_with_retries(&self, request: &[u8]) -> Result<String> {
        for retries in 0..MAX_RETRIES {
            match self.post(request).await {
                Err(FailedAttempt { is_retryable: true, retry_after, .. }) => {
                    let backoff = (FIRST_BACKOFF * 2_u32.pow(retries)).min(MAX_BACKOFF);
                    let jittered = backoff.mul_f64(1.0 - fastrand::f64() / 4.0);
                    tokio::time::sleep(retry_after.unwrap_or(jittered)).await;
                }
                last => return last.map_err(|attempt| attempt.fault),
            }
        }
        self.post(request).await.map_err(|attempt| attempt.fault)
    }

    /// Returns the body of a successful response.
    async fn post(&self, request: &[u8]) -> Result<String, FailedAttempt> {
        let Endpoint { url, key, .. } = &self.endpoint;
        let request = self
            .http
            .post(url.clone())
            // The API takes the key in either header, but a gateway may take only one of them.
            .bearer_auth(key)
            .header("x-api-key", key)
            .header("anthropic-version", API_VERSION)
            .header("anthropic-beta", BETA)
            .header(CONTENT_TYPE, "application/json")
            .body(request.to_vec());
        let mut response = request.send().await.map_err(|error| self.unreachable(error))?;
        let mut bytes = Vec::new();
        while bytes.len() <= MAX_RESPONSE_BYTES
            && let Some(chunk) = response.chunk().await.map_err(|error| self.unreachable(error))?
        {
            bytes.extend(chunk);
        }
        let mut body = String::from_utf8_lossy(&bytes).into_owned();
        // A gateway may quote the request's headers back.
        if key.len() >= MIN_MASKED_KEY_BYTES {
            body = body.replace(key, "[hidden]");
        }
        match response.status() {
            StatusCode::OK => Ok(body),
            status => Err(self.rejected(status.as_u16(), response.headers(), &body)),
        }
    }

    fn unreachable(&self, error: reqwest::Error) -> FailedAttempt {
        let message = format!("Cannot reach {}: {}.", self.endpoint.site(), error_chain(error));
        let next = "Check the network and ANTHROPIC_BASE_URL, and try again.";
        let fault = Fault::new(Code::Model, message, next);
        FailedAttempt { fault, is_retryable: true, retry_after: None }
    }

    fn rejected(&self, status: u16, headers: &HeaderMap, body: &str) -> FailedAttempt {
        let reason = serde_json::from_str::<ErrorResponse>(body)
            .map_or("it gave no reason".into(), |response| clip(&response.error.message, 400));
        let message = format!("{} answered {status}: {reason}", self.endpoint.site());
        let next = match status {
            401 | 403 => "Check ANTHROPIC_API_KEY.",
            400 | 404 => {
                "Check the setting `model`: it must have the browser toolset. Then check ANTHROPIC_BASE_URL."
            }
            _ => "Try again later.",
        };
        let should_retry = header(headers, "x-should-retry").and_then(|value| value.parse().ok());
        FailedAttempt {
            fault: Fault::new(Code::Model, message, next),
            is_retryable: should_retry.unwrap_or(matches!(status, 408 | 409 | 429 | 500..)),
            retry_after: retry_after(headers),
        }
    }
}

fn http_client(endpoint: &Endpoint) -> reqwest::Result<Client> {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    // A redirect would send the key and the page content to a host that no setting allows.
    let mut builder = Client::builder().redirect(redirect::Policy::none()).no_proxy();
    if let Some(proxy) = &endpoint.proxy {
        let exceptions = NoProxy::from_string(&proxy.exceptions);
        builder = builder.proxy(Proxy::https(&proxy.url)?.no_proxy(exceptions));
    }
    builder.connect_timeout(Duration::from_secs(10)).timeout(Duration::from_secs(600)).build()
}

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

/// The error and its sources on one line, without the URL.
fn error_chain(error: reqwest::Error) -> String {
    let error: &dyn std::error::Error = &error.without_url();
    let chain = std::iter::successors(Some(error), |error| error.source());
    clip(&chain.map(ToString::to_string).collect::<Vec<_>>().join(": "), 400)
}
