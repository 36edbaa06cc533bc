//! Announces each hold and its end to a URL, signed as the Standard Webhooks specification says.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use aws_lc_rs::hmac;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use hb_control::{Hold, Kind, Outcome};
use hb_policy::mask::{Keep, mask_text, mask_url};
use hyper::StatusCode;
use hyper::header::{CONTENT_TYPE, RETRY_AFTER};
use jiff::Timestamp;
use reqwest::Url;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use super::http::Links;
use crate::error::Error;
use crate::hold::HoldStatus;
use crate::http::client::{self, Route};
use crate::lifecycle::Tasks;
use crate::lock;
use crate::metrics::Metrics;
use crate::tenant::{MAX_SECRET_BYTES, read_credentials};
use crate::usage::{Share, SharedLimit, Usage};

/// The pause after a failure doubles from the first of these to the second.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// A message is tried for as long as a hold waits by default.
const RETRY_TIME: Duration = Duration::from_secs(900);

/// How often a message is tried if the receiver rejects the message itself.
const TRIES_IF_REJECTED: u32 = 3;

/// The size of all messages that wait. Clients share it, so that one's flood drops only its own.
const QUEUE_BYTES: u64 = 64 << 20;

const MAX_CALLS_AT_ONCE: usize = 16;

/// How long the last messages get when the proxy stops.
const STOP_TIME: Duration = Duration::from_secs(2);

const MIN_KEY_BYTES: usize = 24;

#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
#[command(group = clap::ArgGroup::new("webhook_url").requires("webhook_key"))]
pub(crate) struct WebhookOptions {
    /// Announce each hold and its end to this URL
    #[arg(long, value_name = "URL", group = "webhook_url")]
    webhook: Option<String>,
    /// The same for a URL that is a secret, as a chat's is, and so is kept in this file
    #[arg(long, value_name = "FILE", group = "webhook_url")]
    webhook_file: Option<PathBuf>,
    /// Sign each call with the key in this file: whsec_ and 24 or more bytes in Base64
    #[arg(long, value_name = "FILE", requires = "webhook_url")]
    webhook_key: Option<PathBuf>,
}

/// Where the calls go, and what they are signed with.
pub(crate) struct Receiver {
    url: Url,
    key: hmac::Key,
}

pub(crate) struct Webhook {
    receiver: Receiver,
    client: reqwest::Client,
    links: Option<Links>,
    /// By client. Each has a task that sends its messages in order, and that removes it once it is empty.
    queues: Mutex<HashMap<Option<String>, Queue>>,
    queued_bytes: Arc<SharedLimit>,
    calls: Semaphore,
    tasks: Tasks,
    runtime: Handle,
    metrics: Arc<Metrics>,
}

struct Queue {
    messages: VecDeque<Message>,
    bytes: Usage,
    has_overflowed: bool,
}

struct Message {
    id: String,
    body: Bytes,
    deadline: Instant,
    _size: Share,
}

/// Why a call has failed.
struct Failure {
    cause: String,
    is_rejected: bool,
    retry_after: Option<Duration>,
}

impl WebhookOptions {
    pub(crate) fn read(&self) -> Result<Option<Receiver>, Error> {
        let Some(key_file) = &self.webhook_key else { return Ok(None) };
        let read = |file: &Path| read_credentials(file, MAX_SECRET_BYTES);
        let url = self.webhook_file.as_deref().map(read).transpose()?.or(self.webhook.clone());
        let url = client::parse_url(&url.unwrap_or_default())
            .map_err(|next| Error::usage("the webhook's URL cannot be used", next))?;
        let key = read(key_file)?;
        let key =
            key.trim().strip_prefix("whsec_").and_then(|key| BASE64_STANDARD.decode(key).ok());
        let key = key.filter(|key| key.len() >= MIN_KEY_BYTES).ok_or_else(|| {
            Error::usage(
                format!("{} is not whsec_ and 24 or more bytes in Base64", key_file.display()),
                "make a key with: echo whsec_$(openssl rand -base64 32)",
            )
        })?;
        Ok(Some(Receiver { url, key: hmac::Key::new(hmac::HMAC_SHA256, &key) }))
    }
}

impl Webhook {
    pub(crate) fn new(
        receiver: Receiver,
        route: Route<'_>,
        links: Option<Links>,
        metrics: Arc<Metrics>,
    ) -> Result<Arc<Self>, Error> {
        let queued_bytes = Arc::<SharedLimit>::default();
        queued_bytes.set(QUEUE_BYTES);
        Ok(Arc::new(Self {
            client: client::new(&receiver.url, route)?,
            receiver,
            links,
            queues: Mutex::default(),
            queued_bytes,
            calls: Semaphore::new(MAX_CALLS_AT_ONCE),
            tasks: Tasks::default(),
            runtime: Handle::current(),
            metrics,
        }))
    }

    /// Queues the message about a hold that has opened or ended.
    pub(crate) fn announce(self: &Arc<Self>, status: &HoldStatus) {
        let event = if status.outcome.is_some() { "ended" } else { "opened" };
        let link = self.links.as_ref().map(|links| links.to_hold(&status.hold.id));
        let mut data = masked(status);
        data.as_object_mut().map(|data| data.insert("link".into(), json!(link)));
        let body = json!({
            "type": format!("hold.{event}"),
            "timestamp": Timestamp::now(),
            "text": chat_text(status, link),
            "data": data,
        });
        let body = Bytes::from(body.to_string());

        let mut queues = lock(&self.queues);
        let queue = match queues.entry(status.hold.client.clone()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let _in_runtime = self.runtime.enter();
                self.tasks.spawn(self.clone().send_queue(entry.key().clone()));
                let bytes = Usage::within(Some(&self.queued_bytes));
                entry.insert(Queue { messages: VecDeque::new(), bytes, has_overflowed: false })
            }
        };
        if queue.bytes.is_full(QUEUE_BYTES) {
            self.metrics.count_webhook("dropped");
            if !std::mem::replace(&mut queue.has_overflowed, true) {
                tracing::error!(
                    "the webhook has fallen so far behind that some holds are not announced"
                );
            }
            return;
        }
        queue.messages.push_back(Message {
            id: format!("{}-{event}", status.hold.id),
            _size: queue.bytes.take(body.len() as u64),
            body,
            deadline: Instant::now() + RETRY_TIME,
        });
    }

    /// Gives the messages that still wait a moment.
    pub(crate) async fn finish(&self) {
        self.tasks.end(STOP_TIME).await;
    }

    async fn send_queue(self: Arc<Self>, client: Option<String>) {
        let next = || {
            let mut queues = lock(&self.queues);
            let message = queues.get_mut(&client)?.messages.pop_front();
            if message.is_none() {
                queues.remove(&client);
            }
            message
        };
        while let Some(message) = next() {
            self.deliver(&message).await;
        }
    }

    async fn deliver(&self, message: &Message) {
        let host = self.receiver.url.host_str().unwrap_or_default();
        let mut pause = FIRST_PAUSE;
        for tries in 1.. {
            let Err(Failure { cause, is_rejected, retry_after }) = self.call(message).await else {
                return self.metrics.count_webhook("delivered");
            };
            self.metrics.count_webhook("failed");
            if Instant::now() >= message.deadline || is_rejected && tries >= TRIES_IF_REJECTED {
                self.metrics.count_webhook("dropped");
                return tracing::error!(
                    "the webhook at {host} did not take {}: {cause}",
                    message.id
                );
            }
            if tries == 1 {
                tracing::warn!("the webhook at {host} has failed, and is tried again: {cause}");
            }
            sleep(retry_after.unwrap_or_default().clamp(pause, LONGEST_PAUSE)).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    async fn call(&self, Message { id, body, .. }: &Message) -> Result<(), Failure> {
        let _turn = self.calls.acquire().await;
        let timestamp = Timestamp::now().as_second();
        let signed = [format!("{id}.{timestamp}.").as_bytes(), body].concat();
        let signature = BASE64_STANDARD.encode(hmac::sign(&self.receiver.key, &signed));
        let request = (self.client.post(self.receiver.url.clone()))
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp)
            .header("webhook-signature", format!("v1,{signature}"));
        let reply = request.body(body.clone()).send().await.map_err(|error| Failure {
            cause: client::describe(error),
            is_rejected: false,
            retry_after: None,
        })?;
        let status = reply.status();
        if status.is_success() {
            return Ok(());
        }
        let is_passing = status.is_server_error()
            || matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS);
        let seconds =
            reply.headers().get(RETRY_AFTER).and_then(|text| text.to_str().ok()?.parse().ok());
        Err(Failure {
            cause: format!("it answered {status}"),
            is_rejected: !is_passing,
            retry_after: seconds.map(Duration::from_secs),
        })
    }
}

/// An approver is shown more than may be stored, and the receiver may store what it gets.
fn masked(original: &HoldStatus) -> Value {
    let mut status = original.clone();
    status.hold.request_texts_mut().for_each(|text| *text = mask_text(text));
    status.hold.url = mask_url(&original.hold.url, Keep::Names);
    status.hold.site.clone_from(&original.hold.site);
    let mut data = json!(status);
    // Whoever has the body's plain hash can test guesses at what the preview masks.
    data.get_mut("hold").and_then(Value::as_object_mut).map(|hold| hold.remove("sha256"));
    data
}

/// One line for a chat. It has nothing of a request that a chat could take for markup, a mention or a link: a chat
/// fetches links to preview them, which would carry a workload's data out past the proxy.
fn chat_text(HoldStatus { hold, by, outcome, .. }: &HoldStatus, link: Option<String>) -> String {
    let plain = |text: &str| -> String {
        let kept = |letter: char| match letter {
            '.' => "[.]".into(),
            '@' => "(at)".into(),
            _ if letter.is_alphanumeric() || matches!(letter, '-' | ':') => letter.to_string(),
            _ => "-".into(),
        };
        text.chars().take(100).map(kept).collect()
    };
    let Hold { kind, method, url, client, .. } = hold;
    let site = plain(url.split('/').nth(2).unwrap_or(url));
    let what = match kind {
        Kind::FirstVisit => format!("a first visit to {site}"),
        Kind::WebSocket => format!("a WebSocket message to {site}"),
        Kind::Tcp => format!("a TCP connection to {site}"),
        _ => format!("a {:.20} to {site}", plain(method)),
    };
    let whose = client.as_deref().map(|name| format!(" from {}", plain(name))).unwrap_or_default();
    let by = by.as_deref().map(|name| format!(" by {}", plain(name))).unwrap_or_default();
    let state = match outcome {
        None => {
            format!("waits for an answer{}", link.map_or(".".into(), |link| format!(": {link}")))
        }
        Some(Outcome::Allowed) => format!("was approved{by}."),
        Some(Outcome::Sent) => format!("was approved{by}, and sent."),
        Some(Outcome::NotSent) => format!("was approved{by}, but could not be sent."),
        Some(Outcome::Denied) => format!("was denied{by}."),
        Some(Outcome::Expired) => "has expired.".into(),
        Some(Outcome::Withdrawn) => "was withdrawn.".into(),
        Some(_) => format!("was approved{by}, and its outcome is unknown."),
    };
    format!("hb: {what}{whose} {state}")
}
