//! The DevTools methods that hb calls: a struct for the parameters of each, and the type of its reply.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde::de::value::Error as ParseError;
use serde_json::Value;

use super::events::TargetInfo;
use super::types::{
    AxNode, ContextId, DomSnapshot, DragData, Empty, Evaluation, FrameId, NodeDescription, NodeId,
    RemoteObject, RequestId, SessionId, incoming,
};
use super::{cbor, lenient};

pub(crate) trait Method: Serialize {
    const NAME: &'static str;
    type Reply: Send + 'static;

    fn parse_reply(bytes: &[u8]) -> Result<Self::Reply, ParseError>;
}

/// Declares methods as `"Domain.name" => Parameters { .. } -> Reply;`. A reply is read leniently,
/// unless `, with PARSER` follows it.
macro_rules! methods {
    ($(
        $name:literal => $(#[$meta:meta])* $params:ident $(<$life:lifetime>)? {
            $($(#[$attribute:meta])* $field:ident: $type:ty),* $(,)?
        } -> $reply:ty $(, with $parser:path)?;
    )*) => {$(
        $(#[$meta])*
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        pub(crate) struct $params $(<$life>)? { $($(#[$attribute])* pub(crate) $field: $type),* }

        impl $(<$life>)? Method for $params $(<$life>)? {
            const NAME: &'static str = $name;
            type Reply = $reply;

            fn parse_reply(bytes: &[u8]) -> Result<$reply, ParseError> {
                methods!(@parser $($parser)?)(bytes)
            }
        }
    )*};
    (@parser) => { parse_leniently };
    (@parser $parser:path) => { $parser };
}

fn parse_leniently<T: DeserializeOwned + Default>(bytes: &[u8]) -> Result<T, ParseError> {
    cbor::from_slice(bytes).map(lenient::from_value)
}

methods! {
    // These two replies can have megabytes, so they skip the lenient reader's intermediate `Value`.
    "Accessibility.getFullAXTree" => GetFullAxTree<'a> { frame_id: &'a FrameId }
        -> AxTree, with cbor::from_slice;
    "DOMSnapshot.captureSnapshot" => CaptureDomSnapshot { computed_styles: &'static [&'static str] }
        -> DomSnapshot, with cbor::from_slice;

    "Accessibility.enable" => EnableAccessibility {} -> Empty;
    "Accessibility.getChildAXNodes" => GetAxChildren<'a> { id: &'a str, frame_id: &'a FrameId }
        -> AxTree, with cbor::from_slice;
    "Accessibility.getPartialAXTree" => GetAxNode { backend_node_id: NodeId, fetch_relatives: bool }
        -> AxTree, with cbor::from_slice;

    "Browser.cancelDownload" => CancelDownload<'a> { guid: &'a str } -> Empty;
    "Browser.close" => CloseBrowser {} -> Empty;
    "Browser.grantPermissions" => GrantPermissions { permissions: [&'static str; 1] } -> Empty;
    "Browser.getVersion" => GetVersion {} -> Version;
    "Browser.getWindowForTarget" => GetWindow<'a> { target_id: &'a FrameId } -> Window;
    "Browser.setContentsSize" => SetContentsSize { window_id: i64, width: u32, height: u32 } -> Empty;
    "Browser.setDownloadBehavior" => SetDownloadBehavior<'a> {
        behavior: &'a str,
        download_path: &'a str,
        events_enabled: bool,
    } -> Empty;

    "DOM.describeNode" => DescribeNode { backend_node_id: NodeId } -> DescribedNode;
    "DOM.describeNode" => DescribeObject<'a> { object_id: &'a str } -> DescribedNode;
    "DOM.describeNode" => DescribeFoundNode { node_id: i64 } -> DescribedNode;
    "DOM.discardSearchResults" => DiscardSearch<'a> { search_id: &'a str } -> Empty;
    "DOM.getDocument" => GetDocument { depth: u32 } -> Empty;
    "DOM.getSearchResults" => GetSearchResults<'a> { search_id: &'a str, from_index: u64, to_index: u64 }
        -> SearchResults, with cbor::from_slice;
    "DOM.performSearch" => Search<'a> { query: &'a str } -> SearchSummary, with cbor::from_slice;
    "DOM.getFrameOwner" => GetFrameOwner<'a> { frame_id: &'a FrameId } -> FrameOwner;
    "DOM.resolveNode" => ResolveNode { backend_node_id: NodeId, execution_context_id: i64 }
        -> ResolvedNode;
    "DOM.resolveNode" => KeepNode { backend_node_id: NodeId } -> Empty;
    "DOM.setFileInputFiles" => SetFileInputFiles<'a> { backend_node_id: NodeId, files: &'a [String] }
        -> Empty;

    "Emulation.setFocusEmulationEnabled" => SetFocusEmulation { enabled: bool } -> Empty;

    "Fetch.continueRequest" => ContinueRequest<'a> { request_id: &'a RequestId } -> Empty;
    "Fetch.continueWithAuth" => AnswerLogin<'a> {
        request_id: &'a RequestId,
        auth_challenge_response: LoginAnswer,
    } -> Empty;
    "Fetch.enable" => InterceptRequests { patterns: [RequestPattern; 1], handle_auth_requests: bool }
        -> Empty;
    "Fetch.enable" => InterceptAllRequests {} -> Empty;
    "Fetch.failRequest" => FailRequest<'a> { request_id: &'a RequestId, error_reason: &'a str }
        -> Empty;
    "Fetch.fulfillRequest" => FulfillRequest<'a> {
        request_id: &'a RequestId,
        response_code: u16,
        response_headers: &'a [Header],
        /// In Base64.
        body: &'a str,
    } -> Empty;

    "Input.dispatchDragEvent" => DragEvent<'a> {
        r#type: DragEventKind,
        x: f64,
        y: f64,
        data: &'a DragData,
    } -> Empty;
    "Input.dispatchKeyEvent" => #[derive(Clone)] KeyEvent<'a> {
        r#type: KeyEventKind,
        key: &'a str,
        code: &'a str,
        text: &'a str,
        windows_virtual_key_code: u32,
        modifiers: u8,
    } -> Empty;
    "Input.dispatchMouseEvent" => MouseEvent {
        r#type: MouseEventKind,
        x: f64,
        y: f64,
        button: MouseButton,
        /// A bit for each button that is down, as in the DOM.
        buttons: u8,
        click_count: u8,
        modifiers: u8,
    } -> Empty;
    "Input.dispatchMouseEvent" => WheelEvent {
        r#type: MouseEventKind,
        x: f64,
        y: f64,
        delta_x: f64,
        delta_y: f64,
    } -> Empty;
    "Input.imeSetComposition" => SetComposition<'a> {
        text: &'a str,
        selection_start: usize,
        selection_end: usize,
    } -> Empty;
    "Input.insertText" => InsertText<'a> { text: &'a str } -> Empty;
    "Input.setInterceptDrags" => SetInterceptDrags { enabled: bool } -> Empty;

    "Log.enable" => EnableLog {} -> Empty;
    "Memory.getDOMCounters" => GetDomCounters {} -> DomCounters;
    "Network.enable" => EnableNetwork { max_total_buffer_size: u32, max_post_data_size: u32 }
        -> Empty;

    "Page.addScriptToEvaluateOnNewDocument" => AddInitScript<'a> {
        source: &'a str,
        run_immediately: bool,
    } -> Empty;
    "Page.captureScreenshot" => #[derive(Default)] CaptureScreenshot {
        format: ImageFormat,
        #[serde(skip_serializing_if = "Option::is_none")]
        quality: Option<u8>,
        #[serde(skip_serializing_if = "Option::is_none")]
        clip: Option<Clip>,
        capture_beyond_viewport: bool,
        optimize_for_speed: bool,
    } -> Image;
    "Page.createIsolatedWorld" => CreateIsolatedWorld<'a> { frame_id: &'a FrameId, world_name: &'a str }
        -> IsolatedWorld;
    "DOM.enable" => EnableDom {} -> Empty;
    "Overlay.enable" => EnableOverlay {} -> Empty;
    "Overlay.disable" => DisableOverlay {} -> Empty;
    "Page.enable" => EnablePage {} -> Empty;
    "Page.getFrameTree" => GetFrameTree {} -> Empty;
    "Page.getLayoutMetrics" => GetLayoutMetrics {} -> LayoutMetrics;
    "Page.getNavigationHistory" => GetNavigationHistory {} -> NavigationHistory;
    "Page.handleJavaScriptDialog" => HandleDialog<'a> { accept: bool, prompt_text: &'a str } -> Empty;
    "Page.navigate" => Navigate<'a> { url: &'a str } -> NavigationResult;
    "Page.navigateToHistoryEntry" => NavigateToHistoryEntry { entry_id: i64 } -> Empty;
    "Page.reload" => Reload {} -> Empty;
    "Page.screencastFrameAck" => AckScreencastFrame { session_id: i64 } -> Empty;
    "Page.setInterceptFileChooserDialog" => SetInterceptFileChooser { enabled: bool } -> Empty;
    "Page.startScreencast" => StartScreencast { format: ImageFormat, quality: u8 } -> Empty;
    "Page.stopScreencast" => StopScreencast {} -> Empty;

    "Runtime.addBinding" => AddBinding<'a> { name: &'a str } -> Empty;
    "Runtime.callFunctionOn" => CallFunctionOn<'a> {
        object_id: &'a str,
        function_declaration: &'a str,
        arguments: [CallArgument; 2],
        return_by_value: bool,
        await_promise: bool,
    } -> Evaluation;
    "Runtime.enable" => EnableRuntime {} -> Empty;
    "Runtime.evaluate" => #[derive(Default)] Evaluate<'a> {
        expression: &'a str,
        /// Without it, the expression runs among the page's own scripts.
        #[serde(skip_serializing_if = "Option::is_none")]
        context_id: Option<i64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        object_group: Option<&'a str>,
        repl_mode: bool,
        user_gesture: bool,
    } -> Evaluation;
    "Runtime.getProperties" => GetProperties<'a> { object_id: &'a str, own_properties: bool }
        -> Properties;
    "Runtime.releaseObject" => ReleaseObject<'a> { object_id: &'a str } -> Empty;
    "Runtime.releaseObjectGroup" => ReleaseObjectGroup<'a> { object_group: &'a str } -> Empty;
    "Runtime.runIfWaitingForDebugger" => ResumeTarget {} -> Empty;

    "Storage.getCookies" => GetCookies {} -> Cookies;
    "Storage.setCookies" => SetCookies<'a> { cookies: &'a [Value] } -> Empty;

    "Target.activateTarget" => ActivateTarget<'a> { target_id: &'a FrameId } -> Empty;
    "Target.attachToTarget" => AttachToTarget<'a> { target_id: &'a FrameId, flatten: bool } -> Attached;
    "Target.closeTarget" => CloseTarget<'a> { target_id: &'a FrameId } -> Empty;
    "Target.createBrowserContext" => CreateBrowserContext {} -> CreatedContext;
    "Target.createTarget" => CreateTarget<'a> { url: &'a str } -> CreatedTarget;
    "Target.createTarget" => CreateTargetIn<'a> { url: &'a str, browser_context_id: &'a ContextId } -> CreatedTarget;
    "Target.getTargetInfo" => GetTargetInfo<'a> { target_id: &'a FrameId } -> DescribedTarget;
    "Target.getTargets" => GetTargets {} -> Targets;
    "Target.setAutoAttach" => SetAutoAttach {
        auto_attach: bool,
        wait_for_debugger_on_start: bool,
        flatten: bool,
    } -> Empty;
}

incoming! {
    AxTree { nodes: Vec<AxNode> }
    Version { product: String }
    Window { window_id: i64 }
    DescribedNode { node: NodeDescription }
    SearchSummary { search_id: String, result_count: u64 }
    SearchResults { node_ids: Vec<i64> }
    DomCounters { nodes: Option<u64> }
    Properties { result: Vec<Property> }
    Property { value: RemoteObject }
    FrameOwner { backend_node_id: NodeId }
    ResolvedNode { object: RemoteObject }
    Image {
        /// In Base64.
        data: String,
    }
    IsolatedWorld { execution_context_id: i64 }
    LayoutMetrics { css_layout_viewport: Viewport, css_visual_viewport: Viewport }
    Viewport { page_x: f64, page_y: f64, client_width: f64, client_height: f64 }
    NavigationHistory { current_index: u64, entries: Vec<HistoryEntry> }
    HistoryEntry { id: i64, url: String }
    NavigationResult { error_text: String }
    /// Each cookie is kept whole, so that attributes which hb does not know survive in a saved login.
    Cookies { cookies: Vec<Value> }
    Attached { session_id: SessionId }
    CreatedContext { browser_context_id: ContextId }
    CreatedTarget { target_id: FrameId }
    DescribedTarget { target_info: TargetInfo }
    Targets { target_infos: Vec<TargetInfo> }
}

impl SetAutoAttach {
    /// Attaches to each new target, and keeps it paused until hb has set it up.
    pub(crate) const PAUSED: Self =
        Self { auto_attach: true, wait_for_debugger_on_start: true, flatten: true };
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RequestPattern {
    pub(crate) resource_type: &'static str,
}

#[derive(Serialize)]
#[serde(tag = "response")]
pub(crate) enum LoginAnswer {
    CancelAuth,
    ProvideCredentials { username: String, password: String },
}

#[derive(Serialize)]
pub(crate) struct Header {
    pub(crate) name: &'static str,
    pub(crate) value: String,
}

#[derive(Serialize)]
pub(crate) struct CallArgument {
    value: Value,
}

impl CallArgument {
    pub(crate) fn new(value: impl Serialize) -> Self {
        Self { value: serde_json::to_value(value).unwrap_or_default() }
    }
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum DragEventKind {
    DragEnter,
    DragOver,
    DragCancel,
    Drop,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum KeyEventKind {
    KeyDown,
    RawKeyDown,
    KeyUp,
}

impl KeyEventKind {
    /// The press of a key that types `text`, which may be empty.
    pub(crate) fn down(text: &str) -> Self {
        if text.is_empty() { Self::RawKeyDown } else { Self::KeyDown }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
pub(crate) enum MouseEventKind {
    #[serde(rename = "mouseMoved")]
    Moved,
    #[serde(rename = "mousePressed")]
    Pressed,
    #[serde(rename = "mouseReleased")]
    Released,
    #[serde(rename = "mouseWheel")]
    Wheel,
}

/// Each value is the button's bit in [`MouseEvent::buttons`].
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum MouseButton {
    None = 0,
    Left = 1,
    Right = 2,
    Middle = 4,
}

#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ImageFormat {
    #[default]
    Png,
    Jpeg,
}

/// A rectangle of the page, in CSS pixels.
#[derive(Serialize)]
pub(crate) struct Clip {
    pub(crate) x: f64,
    pub(crate) y: f64,
    pub(crate) width: f64,
    pub(crate) height: f64,
    pub(crate) scale: f64,
}

impl CaptureScreenshot {
    pub(crate) fn jpeg(quality: u8) -> Self {
        Self { format: ImageFormat::Jpeg, quality: Some(quality), ..Self::default() }
    }
}
