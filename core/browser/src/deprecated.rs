//! The untyped interface, for callers that have not moved to the typed one.
#![allow(missing_docs, deprecated)]

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
pub use hb_api::account::Login;
pub use hb_api::browser::scheme::typed as typed_url;
pub use hb_api::browser::{
    Answer, Button, Command, Direction, Hop, Input, Locator, Motion, Need, Point, Property, Ref,
    chord,
};
pub use hb_api::exact::may_be_rounded;
pub use hb_api::untyped::merge;
pub use hb_api::{Code, ExactJson, Fault, MAX_CHARS, Result, abridge, clip};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::watch;

use crate::{
    AdapterCall, AttachmentKind, Attempt, Attribution, Browser, ConsoleCapture, DownloadFile,
    PausedRequest, Performed, Returned, Trace,
};

#[deprecated(note = "use PendingRequest")]
pub struct Unanswered {
    pub method: String,
    pub host: String,
    pub tab: u32,
    pub freezes: bool,
    pub is_caused: bool,
}
#[deprecated(note = "use DownloadFile")]
pub struct Arrival {
    pub path: String,
    pub name: String,
    pub size: u64,
    pub is_by_hand: bool,
    pub error: Option<String>,
}
#[deprecated(note = "use PendingRequest")]
pub struct Pending {
    pub method: Option<String>,
    pub host: String,
    pub path: String,
    pub is_adapters: bool,
    pub writes: bool,
    pub matters: bool,
}

#[deprecated(note = "use Remarks")]
pub fn listed_of(things: &str, most: usize, count: usize) -> Value {
    json!(Performed::listing(Default::default(), things, most, count).remarks)
}

fn arrival(DownloadFile { path, name, size, is_by_user, error }: DownloadFile) -> Arrival {
    Arrival { path, name, size, is_by_hand: is_by_user, error }
}

fn adapter(attempt: &Attempt, drives_page: bool) -> AdapterCall<'_> {
    AdapterCall::new(
        attempt,
        if drives_page { Attribution::PageRequestsToo } else { Attribution::OwnRequests },
    )
}

impl Returned {
    #[deprecated(note = "use .inexact")]
    pub fn flags(&self, _: &str) -> Value {
        json!(self.inexact)
    }
}

impl Browser {
    #[deprecated(note = "use connect")]
    pub async fn start(
        input: impl AsyncWrite + Send + Unpin + 'static,
        output: impl AsyncRead + Send + Unpin + 'static,
        console: bool,
    ) -> Result<(Arc<Self>, String)> {
        Self::connect(input, output, if console { ConsoleCapture::On } else { ConsoleCapture::Off })
            .await
    }
    #[deprecated(note = "use execute")]
    pub async fn perform(&self, command: &Command, attempt: &Attempt) -> Result<Value> {
        let Performed { output, remarks, attachment } = self.execute(command, attempt).await?;
        let file = attachment.map_or(json!({}), |file| match file.kind {
            AttachmentKind::Png => json!({ "png": BASE64_STANDARD.encode(file.bytes) }),
            AttachmentKind::Text => {
                json!({ "whole": { "text": String::from_utf8_lossy(&file.bytes) } })
            }
            AttachmentKind::Binary => {
                json!({ "whole": { "base64": BASE64_STANDARD.encode(file.bytes) } })
            }
        });
        Ok(merge(merge(json!(output), json!(remarks)), file))
    }
    #[deprecated(note = "use page_state")]
    pub async fn report(&self, attempt: &Attempt) -> Value {
        json!(self.page_state(attempt).await)
    }
    #[deprecated(note = "use unanswered_requests")]
    pub fn unanswered(&self, attempt: Option<&Attempt>) -> Vec<Unanswered> {
        self.unanswered_requests(attempt)
            .into_iter()
            .map(|new| Unanswered {
                method: new.method.unwrap_or_default(),
                host: new.host,
                tab: new.tab,
                freezes: new.blocks_tab,
                is_caused: new.is_from_attempt,
            })
            .collect()
    }
    #[deprecated(note = "use thumbnail")]
    pub async fn picture(&self, tab: Option<u32>, time: Duration) -> Option<Vec<u8>> {
        self.thumbnail(tab, time).await
    }
    #[deprecated(note = "use attempt.bind_document")]
    pub fn confine(&self, attempt: &Attempt, name: Option<Ref>) -> Result<String> {
        attempt.bind_document(name)
    }
    #[deprecated(note = "use attempt.is_blocked")]
    pub fn is_stopped(&self, attempt: &Attempt) -> bool {
        attempt.is_blocked()
    }
    #[deprecated(note = "use attempt.trace")]
    pub async fn trace(&self, command: &Command, attempt: &Attempt) -> Trace {
        attempt.trace(command).await
    }
    #[deprecated(note = "use attempt.text_origin")]
    pub async fn origin_typed_in(&self, command: &Command, attempt: &Attempt) -> Result<String> {
        attempt.text_origin(command).await
    }
    #[deprecated(note = "use tabs().probe_blocked")]
    pub async fn probe_page(&self) {
        self.tabs().probe_blocked().await
    }
    #[deprecated(note = "use tabs().open")]
    pub fn tab_numbers(&self) -> (Vec<u32>, u32) {
        let open = self.tabs().open();
        (open.all, open.current)
    }
    #[deprecated(note = "use tabs().list")]
    pub async fn list_tabs(&self) -> Result<Value> {
        Ok(json!({ "tabs": self.tabs().list().await? }))
    }
    #[deprecated(note = "use tabs().window")]
    pub fn window(&self) -> Value {
        json!(self.tabs().window())
    }
    #[deprecated(note = "use tabs().http_error")]
    pub fn page_error(&self) -> Option<u64> {
        self.tabs().http_error()
    }
    #[deprecated(note = "use tabs().page_origin")]
    pub fn page_origin(&self) -> String {
        self.tabs().page_origin()
    }
    #[deprecated(note = "use tabs().is_parsing")]
    pub fn is_unready(&self) -> bool {
        self.tabs().is_parsing()
    }
    #[deprecated(note = "use tabs().has_loaded")]
    pub fn has_loaded(&self) -> bool {
        self.tabs().has_loaded()
    }
    #[deprecated(note = "use tabs().until_parsed")]
    pub async fn ready(&self) -> Result<()> {
        self.tabs().until_parsed().await
    }
    #[deprecated(note = "use tabs().dismiss_dialogs")]
    pub async fn dismiss_dialogs(&self) {
        self.tabs().dismiss_dialogs().await
    }
    #[deprecated(note = "use elements().label")]
    pub fn label(&self, name: Ref) -> Option<String> {
        self.elements().label(name)
    }
    #[deprecated(note = "use elements().is_select")]
    pub async fn is_list(&self, name: Ref) -> Result<bool> {
        self.elements().is_select(name).await
    }
    #[deprecated(note = "use elements().locate")]
    pub async fn locate(&self, locator: &Locator) -> Result<Ref> {
        self.elements().locate(locator).await
    }
    #[deprecated(note = "use elements().controls")]
    pub fn controls(&self) -> (Value, usize) {
        let (listed, unlisted) = self.elements().controls();
        (json!(listed), unlisted)
    }
    #[deprecated(note = "use elements().page_text")]
    pub async fn page_text(&self) -> Result<String> {
        self.elements().page_text().await
    }
    #[deprecated(note = "use secrets().may_show_field")]
    pub async fn shows_secret_field(&self, tab: Option<u32>) -> bool {
        self.secrets().may_show_field(tab).await
    }
    #[deprecated(note = "use secrets().is_any_filled")]
    pub fn has_secret(&self) -> bool {
        self.secrets().is_any_filled()
    }
    #[deprecated(note = "use secrets().mask().apply, .text or .json")]
    pub fn mask_urls(&self, result: &mut Value) {
        self.secrets().mask().json(result)
    }
    #[deprecated(note = "use secrets().mask().form")]
    pub fn mask_fields(&self, preview: &str) -> String {
        self.secrets().mask().form(preview)
    }
    #[deprecated(note = "use logins().export")]
    pub async fn login(&self) -> Result<Login> {
        self.logins().export().await
    }
    #[deprecated(note = "use logins().import")]
    pub async fn log_in(&self, login: &Login) -> Result<()> {
        self.logins().import(login).await
    }
    #[deprecated(note = "use downloads().next_complete")]
    pub async fn arrival(&self) -> Result<Arrival> {
        self.downloads().next_complete().await.map(arrival)
    }
    #[deprecated(note = "use downloads().unsaved")]
    pub fn unsaved_downloads(&self) -> Vec<Arrival> {
        self.downloads().unsaved().into_iter().map(arrival).collect()
    }
    #[deprecated(note = "use downloads().retried")]
    pub fn repeated_downloads(&self) -> Vec<Arrival> {
        self.downloads().retried().into_iter().map(arrival).collect()
    }
    #[deprecated(note = "use downloads().record_saved")]
    pub fn file(&self, old: &Arrival, saved: Result<String>) {
        let file = DownloadFile {
            path: old.path.clone(),
            name: String::new(),
            size: 0,
            is_by_user: false,
            error: None,
        };
        self.downloads().record_saved(&file, &saved)
    }
    #[deprecated(note = "use downloads().wait_until_ended")]
    pub async fn finish_downloads(&self, time: Duration) -> bool {
        self.downloads().wait_until_ended(time).await
    }
    #[deprecated(note = "use interceptor().enable")]
    pub async fn turn_gate_on(&self) -> Result<()> {
        self.interceptor().enable().await
    }
    #[deprecated(note = "use interceptor().follow_fetch")]
    pub async fn follow_fetch(&self, typed: &str, attempt: &Attempt) -> Result<String> {
        self.interceptor().follow_fetch(typed, attempt).await
    }
    #[deprecated(note = "use interceptor().next_paused")]
    pub async fn next_paused(&self) -> Result<PausedRequest> {
        self.interceptor().next_paused().await
    }
    #[deprecated(note = "use interceptor().is_from_agent")]
    pub async fn is_agents(&self, request: &PausedRequest, is_acting: bool) -> bool {
        self.interceptor().is_from_agent(request, is_acting).await
    }
    #[deprecated(note = "use interceptor().until_cancelled")]
    pub async fn await_cancelled(&self, request: &PausedRequest) {
        self.interceptor().until_cancelled(request).await
    }
    #[deprecated(note = "use interceptor().resolve")]
    pub fn answer_paused(&self, request: &PausedRequest, verdict: Result<()>) {
        self.interceptor().resolve(request, verdict)
    }
    #[deprecated(note = "use screencast().frames")]
    pub fn screen(&self) -> watch::Receiver<Arc<str>> {
        self.screencast().frames()
    }
    #[deprecated(note = "use screencast().run")]
    pub async fn film(&self, pause: impl Fn() -> Duration) {
        self.screencast().run(pause).await
    }
    #[deprecated(note = "use user_input().send")]
    pub fn operate(&self, input: &Input) {
        self.user_input().send(input)
    }
    #[deprecated(note = "use user_input().take_over")]
    pub fn note_operated(&self) {
        self.user_input().take_over()
    }
    #[deprecated(note = "use user_input().hand_back")]
    pub async fn give_back(&self) {
        self.user_input().hand_back().await
    }
    #[deprecated(note = "use AdapterCall::call")]
    pub async fn call_adapter(
        &self,
        function: &str,
        args: &BTreeMap<String, String>,
        attempt: &Attempt,
    ) -> Result<Returned> {
        adapter(attempt, false).call(function, args).await
    }
    #[deprecated(note = "use AdapterCall::wait_for_writes")]
    pub async fn await_writes(&self, attempt: &Attempt, drives_page: bool) {
        adapter(attempt, drives_page).wait_for_writes().await
    }
    #[deprecated(note = "use AdapterCall::pending")]
    pub fn pending(&self, attempt: &Attempt, drives_page: bool) -> Vec<Pending> {
        adapter(attempt, drives_page)
            .pending()
            .into_iter()
            .map(|new| Pending {
                method: new.method,
                host: new.host,
                path: new.path,
                is_adapters: new.is_from_attempt,
                writes: new.is_write,
                matters: new.is_significant,
            })
            .collect()
    }
}
