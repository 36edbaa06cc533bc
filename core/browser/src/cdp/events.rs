//! The DevTools events that hb follows, with just the fields that it reads.

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::Value;

use super::types::{
    ContextId, DragData, Empty, ExceptionDetails, FrameId, NodeId, RemoteObject, RequestId,
    SessionId, incoming,
};
use super::{cbor, lenient};

/// Declares [`Event`] from lines of the form `"Domain.name" => Variant(Parameters)`.
macro_rules! events {
    ($($($name:literal)|+ => $variant:ident($params:ty),)*) => {
        pub(crate) enum Event {
            $($variant($params),)*
            /// An event that hb does not use. Its parameters are never parsed.
            Other,
        }

        impl Event {
            /// Never fails: whatever is missing from `params`, or malformed, takes its default.
            pub(super) fn parse(method: &str, params: &[u8]) -> Self {
                let value = || cbor::from_slice(params).unwrap_or_default();
                match method {
                    $($($name)|+ => Self::$variant(lenient::from_value(value())),)*
                    _ => Self::Other,
                }
            }
        }
    };
}

events! {
    "Browser.downloadProgress" => DownloadProgress(DownloadProgress),
    "Browser.downloadWillBegin" => DownloadBegan(DownloadBegan),
    "Fetch.authRequired" => LoginRequired(LoginRequired),
    "Fetch.requestPaused" => RequestPaused(RequestPaused),
    "Input.dragIntercepted" => DragIntercepted(DragIntercepted),
    "Inspector.targetCrashed" => TargetCrashed(Empty),
    "Inspector.targetReloadedAfterCrash" => TargetReloaded(Empty),
    "Log.entryAdded" => LogEntryAdded(LogEntryAdded),
    "Network.loadingFailed" => LoadingFailed(LoadingFailed),
    "Network.loadingFinished" | "Network.webSocketClosed" => RequestFinished(RequestFinished),
    "Network.requestWillBeSent" => RequestSent(RequestSent),
    "Network.responseReceived" | "Network.webSocketHandshakeResponseReceived"
        => ResponseReceived(ResponseReceived),
    "Network.responseReceivedExtraInfo" => RawHeadersReceived(RawHeadersReceived),
    "Network.webSocketCreated" => WebSocketCreated(WebSocketCreated),
    "Network.webSocketFrameSent" => WebSocketMessageSent(MessageSent),
    "Page.domContentEventFired" => DomContentLoaded(Empty),
    "Page.fileChooserOpened" => FileChooserOpened(FileChooserOpened),
    "Page.frameAttached" => FrameAttached(FrameAttached),
    "Page.frameDetached" => FrameDetached(FrameDetached),
    "Page.frameNavigated" => FrameNavigated(FrameNavigated),
    "Page.frameRequestedNavigation" => NavigationRequested(NavigationRequested),
    "Page.frameStartedNavigating" => NavigationStarted(NavigationStarted),
    "Page.frameStoppedLoading" => FrameStoppedLoading(FrameStoppedLoading),
    "Page.javascriptDialogClosed" => DialogClosed(Empty),
    "Page.javascriptDialogOpening" => DialogOpened(DialogOpened),
    "Page.navigatedWithinDocument" => NavigatedWithinDocument(NavigatedWithinDocument),
    "Page.screencastFrame" => ScreencastFrame(ScreencastFrame),
    "Runtime.bindingCalled" => BindingCalled(BindingCalled),
    "Runtime.consoleAPICalled" => ConsoleCalled(ConsoleCalled),
    "Runtime.exceptionThrown" => ExceptionThrown(ExceptionThrown),
    "Target.attachedToTarget" => TargetAttached(TargetAttached),
    "Target.detachedFromTarget" => TargetDetached(TargetDetached),
}

incoming! {
    DownloadBegan { guid: String, frame_id: FrameId, url: String, suggested_filename: String }
    DownloadProgress { guid: String, received_bytes: u64, state: TransferState }

    RequestPaused {
        request_id: RequestId,
        /// The id that the `Network` domain has for the same request.
        network_id: RequestId,
        redirected_request_id: Option<RequestId>,
        frame_id: FrameId,
        resource_type: String,
        request: Request,
    }
    LoginRequired { request_id: RequestId, request: Request }
    DragIntercepted { data: DragData }

    LogEntryAdded { entry: LogEntry }
    LogEntry { level: String, text: String }
    BindingCalled { payload: String }
    ConsoleCalled { r#type: String, args: Vec<RemoteObject> }
    ExceptionThrown { exception_details: ExceptionDetails }

    RequestSent {
        request_id: RequestId,
        frame_id: FrameId,
        r#type: String,
        request: Request,
        initiator: Initiator,
        /// In seconds, on the browser's own clock.
        timestamp: f64,
        /// The redirect that led here. The request keeps its id.
        redirect_response: Option<Response>,
    }
    Request {
        method: String,
        url: String,
        url_fragment: String,
        headers: Headers,
        has_post_data: bool,
        post_data_entries: Vec<BodyPart>,
    }
    BodyPart {
        /// In Base64. A file has none.
        bytes: Option<String>,
    }
    MessageSent { timestamp: f64, response: SocketFrame }
    SocketFrame { opcode: u64, payload_data: String }
    Initiator { r#type: String, stack: StackTrace }
    StackTrace { call_frames: Vec<CallFrame> }
    CallFrame { url: String }
    WebSocketCreated { request_id: RequestId, url: String, initiator: Initiator }
    ResponseReceived { request_id: RequestId, response: Response }
    Response { status: Option<u64>, headers: Headers }
    /// The only event that has the headers of a response which the page may not read.
    RawHeadersReceived { request_id: RequestId, headers: Headers }
    RequestFinished { request_id: RequestId }
    LoadingFailed { request_id: RequestId, error_text: String }

    FrameAttached { frame_id: FrameId, parent_frame_id: FrameId }
    FrameDetached { frame_id: FrameId, reason: DetachReason }
    FrameNavigated { frame: FrameDescription }
    FrameDescription {
        id: FrameId,
        parent_id: Option<FrameId>,
        loader_id: RequestId,
        url: String,
        url_fragment: String,
        /// Set if the frame shows Chromium's error page in place of this URL.
        unreachable_url: Option<String>,
    }
    NavigationRequested {
        frame_id: FrameId,
        url: String,
        reason: NavigationReason,
        disposition: Disposition,
    }
    NavigationStarted { frame_id: FrameId, url: String, navigation_type: NavigationKind }
    NavigatedWithinDocument { frame_id: FrameId, url: String }
    FrameStoppedLoading { frame_id: FrameId }
    DialogOpened { r#type: String, message: String, default_prompt: String }
    FileChooserOpened { frame_id: FrameId, backend_node_id: Option<NodeId>, mode: String }
    ScreencastFrame {
        /// A JPEG, in Base64.
        data: String,
        /// The number by which the frame is acknowledged. It is not a [`SessionId`].
        session_id: i64,
    }

    TargetAttached { session_id: SessionId, target_info: TargetInfo }
    TargetDetached { session_id: SessionId }
    TargetInfo {
        target_id: FrameId,
        r#type: TargetKind,
        url: String,
        title: String,
        opener_id: Option<FrameId>,
        can_access_opener: bool,
        browser_context_id: ContextId,
        parent_frame_id: Option<FrameId>,
    }
}

impl Request {
    /// `None` if the body is too long to be reported, or has a file in it.
    pub(crate) fn body_sha256(&self) -> Option<String> {
        let decode = |part: &BodyPart| BASE64_STANDARD.decode(part.bytes.as_ref()?).ok();
        let parts = self.post_data_entries.iter().map(decode).collect::<Option<Vec<_>>>()?;
        (self.has_post_data && !parts.is_empty()).then(|| sha256(&parts.concat()))
    }
}

impl Response {
    /// Whether a browser would ask its user for a name and a password.
    pub(crate) fn asks_for_login(&self) -> bool {
        let challenges = self.headers.get("www-authenticate").unwrap_or_default().to_lowercase();
        let mut schemes = challenges.lines().filter_map(|line| line.split_whitespace().next());
        self.status == Some(401) && schemes.any(|scheme| ["basic", "digest"].contains(&scheme))
    }
}

impl SocketFrame {
    /// `None` for a `Blob`, whose content is not reported.
    pub(crate) fn sha256(&self) -> Option<String> {
        const TEXT: u64 = 1;
        match self.opcode {
            TEXT => Some(sha256(self.payload_data.as_bytes())),
            _ if self.payload_data.is_empty() => None,
            _ => Some(sha256(&BASE64_STANDARD.decode(&self.payload_data).ok()?)),
        }
    }
}

/// Whether a request with this method may change something.
pub(crate) fn is_write(method: &str) -> bool {
    !matches!(method, "GET" | "HEAD" | "OPTIONS")
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA256, bytes))
}

/// An object of header names and values.
#[derive(Default, Deserialize)]
#[serde(transparent)]
pub(crate) struct Headers(Value);

impl Headers {
    pub(crate) fn get(&self, wanted: &str) -> Option<&str> {
        let mut headers = self.0.as_object()?.iter();
        headers.find(|(name, _)| name.eq_ignore_ascii_case(wanted))?.1.as_str()
    }
}

/// Declares enums of the protocol's strings. Each gets `Other`, for the values that are not listed.
macro_rules! string_enums {
    ($($name:ident { $($variant:ident = $text:literal $(| $alias:literal)*),* $(,)? })*) => {$(
        #[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
        pub(crate) enum $name {
            $(#[serde(rename = $text $(, alias = $alias)*)] $variant,)*
            #[default]
            #[serde(other)]
            Other,
        }
    )*};
}

string_enums! {
    TransferState { Completed = "completed", Canceled = "canceled" }
    DetachReason { MovedToAnotherProcess = "swap" }
    NavigationReason { FormOrLink = "formSubmissionGet" | "formSubmissionPost" | "anchorClick" }
    Disposition { CurrentTab = "currentTab" }
    NavigationKind { SameDocument = "sameDocument" | "historySameDocument" }
    TargetKind { Page = "page", Iframe = "iframe", ServiceWorker = "service_worker" }
    ResourceKind {
        Document = "Document",
        Script = "Script",
        FetchOrXhr = "Fetch" | "XHR",
        WebSocket = "WebSocket",
        Preflight = "Preflight",
        Ping = "Ping",
    }
}

impl ResourceKind {
    /// Events keep the type as text, because the network journal lists every type by its name.
    pub(crate) fn of(resource_type: &str) -> Self {
        lenient::from_value(resource_type.into())
    }
}
