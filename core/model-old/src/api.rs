//! One call of the Messages API, tried again where its documentation says so.

use std::time::Duration;

use hb_browser::{Code, Fault, Result, clip};
use reqwest::header::HeaderMap;
use reqwest::{Client, NoProxy, Proxy, redirect};
use serde_json::{Value, json};

use crate::{Conversation, Endpoint, Price, Turn};

const VERSION: &str = "2026-10-21";

/// For `prefix_mismatch_behavior`.
const BETA: &str = "thinking-binding-controls-2026-08-01";

const RETRIES: u32 = 4;
const MAX_PAUSE: Duration = Duration::from_secs(8);
const MAX_REPLY_BYTES: usize = 16 << 20;

pub struct Api {
    client: Client,
    endpoint: Endpoint,
    model: String,
    price: Price,
}

/// A try that failed.
struct Miss {
    fault: Fault,
    may_retry: bool,
    asked_pause: Option<Duration>,
}

impl Api {
    pub fn new(endpoint: Endpoint, model: &str, price: Price) -> Result<Self> {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let building = || {
            // A redirect would take the key and the pages to a host that no setting names.
            let mut builder = Client::builder().redirect(redirect::Policy::none()).no_proxy();
            if let Some((proxy, but)) = &endpoint.proxy {
                builder = builder.proxy(Proxy::https(proxy)?.no_proxy(NoProxy::from_string(but)));
            }
            builder
                .connect_timeout(Duration::from_secs(10))
                .timeout(Duration::from_secs(600))
                .build()
        };
        let client = building().map_err(|error| {
            let message =
                format!("Cannot set up the model's client: {}.", causes(&error.without_url()));
            Fault::new(
                Code::Model,
                message,
                "Check https_proxy, and that this machine has root certificates.",
            )
        })?;
        Ok(Self { client, endpoint, model: model.into(), price })
    }

    pub fn model(&self) -> &str {
        &self.model
    }

    /// Gets the model's next turn, and adds it to the conversation. The caller bounds the time.
    pub async fn ask(&self, conversation: &mut Conversation) -> Result<Turn> {
        let body =
            hb_browser::merge(conversation.request(), json!({ "model": self.model })).to_string();
        let mut tries = 0;
        let reply = loop {
            match self.try_once(body.clone()).await {
                Ok(reply) => break reply,
                Err(miss) if !miss.may_retry || tries == RETRIES => return Err(miss.fault),
                Err(miss) => {
                    let pause = (Duration::from_millis(500) * 2_u32.pow(tries)).min(MAX_PAUSE);
                    tokio::time::sleep(
                        miss.asked_pause.unwrap_or(pause.mul_f64(1.0 - fastrand::f64() / 4.0)),
                    )
                    .await;
                }
            }
            tries += 1;
        };
        let cost = reply.get("usage").and_then(|usage| crate::prices::cost(&self.price, usage));
        cost.and_then(|cost| conversation.hear(&reply, cost)).ok_or_else(|| {
            let message =
                format!("{} gave no message, or none with its usage.", self.endpoint.site());
            Fault::new(
                Code::Model,
                message,
                "Check that ANTHROPIC_BASE_URL leads to the Messages API.",
            )
        })
    }

    async fn try_once(&self, body: String) -> Result<Value, Miss> {
        let Endpoint { url, key, .. } = &self.endpoint;
        let lost = |error: reqwest::Error| {
            let message =
                format!("Cannot reach {}: {}.", self.endpoint.site(), causes(&error.without_url()));
            let fault = Fault::new(
                Code::Model,
                message,
                "Check the network and ANTHROPIC_BASE_URL, and try again.",
            );
            Miss { fault, may_retry: true, asked_pause: None }
        };
        // The API takes the key in either header, and gateways differ.
        let request = self.client.post(url.clone()).bearer_auth(key).header("x-api-key", key);
        let request = request.header("anthropic-version", VERSION).header("anthropic-beta", BETA);
        let mut response = request
            .header("content-type", "application/json")
            .body(body)
            .send()
            .await
            .map_err(lost)?;
        let mut bytes = Vec::new();
        while bytes.len() <= MAX_REPLY_BYTES
            && let Some(chunk) = response.chunk().await.map_err(lost)?
        {
            bytes.extend(chunk);
        }
        // A gateway may quote the request's headers back. A short key is a placeholder, and would match ordinary words.
        let text = String::from_utf8_lossy(&bytes);
        let text = if key.len() >= 8 { text.replace(key, "[hidden]") } else { text.into() };
        let (status, said) =
            (response.status().as_u16(), serde_json::from_str(&text).unwrap_or(Value::Null));
        if status == 200 {
            return Ok(said);
        }
        let why =
            said.pointer("/error/message").and_then(Value::as_str).unwrap_or("it gave no reason");
        let next = match status {
            401 | 403 => "Check ANTHROPIC_API_KEY.",
            400 | 404 => {
                "Check the setting `model`: it must have the browser toolset. Then check ANTHROPIC_BASE_URL."
            }
            _ => "Try again later.",
        };
        let message = format!("{} answered {status}: {}", self.endpoint.site(), clip(why, 400));
        let may_retry = match header(response.headers(), "x-should-retry") {
            Some(said @ ("true" | "false")) => said == "true",
            _ => matches!(status, 408 | 409 | 429 | 500..),
        };
        Err(Miss {
            fault: Fault::new(Code::Model, message, next),
            may_retry,
            asked_pause: asked_pause(response.headers()),
        })
    }
}

fn asked_pause(headers: &HeaderMap) -> Option<Duration> {
    let number = |name| header(headers, name)?.parse::<f64>().ok();
    let until_date = || {
        let date = jiff::fmt::rfc2822::DateTimeParser::new()
            .parse_timestamp(header(headers, "retry-after")?)
            .ok()?;
        Some(date.duration_since(jiff::Timestamp::now()).as_secs_f64())
    };
    let seconds = number("retry-after-ms")
        .map(|it| it / 1000.0)
        .or_else(|| number("retry-after"))
        .or_else(until_date)?;
    Duration::try_from_secs_f64(seconds).ok().filter(|it| !it.is_zero())
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}

fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let all = std::iter::successors(Some(error), |error| error.source());
    clip(&all.map(ToString::to_string).collect::<Vec<_>>().join(": "), 400)
}
