//! Calls the Messages API, and retries as its documentation asks.

use std::path::Path;
use std::time::Duration;

use hb_api::model::{Endpoint, Price};
use hb_api::{Code, Fault, Result, clip};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Certificate, Client, NoProxy, Proxy, StatusCode, redirect};

use crate::conversation::{Conversation, ModelTurn};
use crate::messages::{MessagesResponse, Notes};
use crate::rejection::FailedAttempt;

const API_VERSION: &str = "2026-10-21";

/// These enable `context_management` and `prefix_mismatch_behavior`.
const BETAS: &str = "context-management-2025-06-27,thinking-binding-controls-2026-08-01";
const UPDATES_BETA: &str = "thinking-display-updates-2026-08-18";

const MAX_RETRIES: u32 = 4;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(8);
const MAX_RESPONSE_BYTES: usize = 16 << 20;

pub struct ModelClient {
    http: Client,
    endpoint: Endpoint,
    model: String,
    price: Price,
}

impl ModelClient {
    /// `extra_ca` is a file of CAs to trust besides the system's.
    pub fn new(
        endpoint: Endpoint,
        model: &str,
        price: Price,
        extra_ca: Option<&Path>,
    ) -> Result<Self> {
        let http = http_client(&endpoint, Notes::of(model), extra_ca).map_err(|error| {
            let message = format!("Cannot set up the model's client: {error}.");
            let next = "Check https_proxy and the setting `upstream_ca`, and that this machine has root certificates.";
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
            conversation.add_response(response, Notes::of(&self.model), cost)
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
        let request = self.http.post(self.endpoint.url.clone()).body(request.to_vec());
        let mut response = request.send().await.map_err(|error| self.unreachable(error))?;
        let mut bytes = Vec::new();
        while bytes.len() <= MAX_RESPONSE_BYTES
            && let Some(chunk) = response.chunk().await.map_err(|error| self.unreachable(error))?
        {
            bytes.extend(chunk);
        }
        let body = self.endpoint.mask_key(&String::from_utf8_lossy(&bytes));
        match response.status() {
            StatusCode::OK => Ok(body),
            status => Err(FailedAttempt::rejected(
                &self.endpoint,
                status.as_u16(),
                response.headers(),
                &body,
            )),
        }
    }

    fn unreachable(&self, error: reqwest::Error) -> FailedAttempt {
        let message = format!("Cannot reach {}: {}.", self.endpoint.site(), error_chain(error));
        let is_untrusted = message.contains("invalid peer certificate");
        let next = match is_untrusted {
            true => {
                "Give the CA of that server, or of a proxy that inspects TLS, in the setting `upstream_ca`. A server's own certificate does not count."
            }
            false => "Check the network and ANTHROPIC_BASE_URL, and try again.",
        };
        let fault = Fault::new(Code::Model, message, next);
        FailedAttempt { fault, is_retryable: !is_untrusted, retry_after: None }
    }
}

fn http_client(
    endpoint: &Endpoint,
    notes: Notes,
    extra_ca: Option<&Path>,
) -> Result<Client, String> {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    // A redirect would send the key and the page content to a host that no setting allows.
    let mut builder = Client::builder().redirect(redirect::Policy::none()).no_proxy();
    if let Some(proxy) = &endpoint.proxy {
        let exceptions = NoProxy::from_string(&proxy.exceptions);
        builder =
            builder.proxy(Proxy::https(&proxy.url).map_err(error_chain)?.no_proxy(exceptions));
    }
    if let Some(path) = extra_ca {
        builder = builder.tls_certs_merge(authorities_in(path)?);
    }
    let headers = headers(endpoint, notes).ok_or("a header is not valid")?;
    let builder = builder.default_headers(headers).connect_timeout(Duration::from_secs(10));
    builder.timeout(Duration::from_secs(600)).build().map_err(error_chain)
}

/// One header carries the key, as in Anthropic's SDKs.
fn headers(endpoint: &Endpoint, notes: Notes) -> Option<HeaderMap> {
    let mut betas = vec![BETAS];
    betas.extend((notes == Notes::AsThinking).then_some(UPDATES_BETA));
    let mut headers = HeaderMap::new();
    headers.insert(AUTHORIZATION, format!("Bearer {}", endpoint.key).parse().ok()?);
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.insert("anthropic-version", HeaderValue::from_static(API_VERSION));
    for (name, value) in &endpoint.headers {
        // The requests need hb's own betas too.
        if name.eq_ignore_ascii_case("anthropic-beta") {
            betas.push(value);
        }
        headers.insert(HeaderName::try_from(name).ok()?, value.parse().ok()?);
    }
    headers.insert("anthropic-beta", betas.join(",").parse().ok()?);
    Some(headers)
}

fn authorities_in(path: &Path) -> Result<Vec<Certificate>, String> {
    let given = hb_trust::read_certificates(path)
        .map_err(|error| format!("cannot use {}: {error}", path.display()))?;
    let authorities = given.iter().filter(|given| hb_trust::is_authority(given));
    authorities.map(|der| Certificate::from_der(der).map_err(error_chain)).collect()
}

/// The error and its sources on one line, without the URL.
fn error_chain(error: reqwest::Error) -> String {
    let error: &dyn std::error::Error = &error.without_url();
    let chain = std::iter::successors(Some(error), |error| error.source());
    clip(&chain.map(ToString::to_string).collect::<Vec<_>>().join(": "), 400)
}
