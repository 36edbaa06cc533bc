//! The requests that the proxy may be holding, and which of them an attempt has caused.

use url::Url;

use crate::attempt::Attempt;
use crate::page::Page;
use crate::state::InFlightRequest;

/// A request that has no response yet, or an open WebSocket.
pub struct PendingRequest {
    /// `None` for an open WebSocket.
    pub method: Option<String>,
    pub host: String,
    pub path: String,
    pub tab: u32,
    /// Whether its method is one that writes.
    pub is_write: bool,
    /// Whether it can change what the page does, unlike a request for an image or a font.
    pub is_significant: bool,
    /// Whether it is a navigation of the attempt's tab, which answers no calls until the response.
    pub blocks_tab: bool,
    /// Whether it is attributed to the attempt. This decides when the user is asked, never a verdict.
    pub is_from_attempt: bool,
}

impl PendingRequest {
    /// Lists the requests in flight that `is_listed`, as they relate to `attempt`.
    pub(crate) fn list(
        page: &Page,
        attempt: Option<&Attempt>,
        is_listed: impl Fn(&InFlightRequest) -> bool,
        is_from_attempt: impl Fn(&InFlightRequest) -> bool,
    ) -> Vec<Self> {
        let main_frame = attempt.and_then(|attempt| attempt.page.main_frame().ok());
        let describe = |request: &InFlightRequest| Self {
            method: (!request.has_response).then(|| request.method.clone()),
            host: request.host().unwrap_or_default(),
            path: Url::parse(&request.url).map(|url| url.path().into()).unwrap_or_default(),
            tab: request.tab,
            is_write: !request.has_response && request.is_write(),
            is_significant: request.is_significant(),
            blocks_tab: request.is_pending_navigation()
                && Some(&request.frame) == main_frame.as_ref(),
            is_from_attempt: is_from_attempt(request),
        };
        page.state
            .lock()
            .network
            .in_flight()
            .filter(|request| is_listed(request))
            .map(describe)
            .collect()
    }
}
