//! Runs an adapter's function in the page, and tells its requests from the page's own.

use std::collections::BTreeMap;
use std::time::Duration;

use hb_api::{Code, Fault, Result, clip};

use super::result::{Returned, origin_guard, serialize};
use crate::acting::Acting;
use crate::attempt::Attempt;
use crate::cdp::events::ResourceKind;
use crate::cdp::methods::Evaluate;
use crate::cdp::types::{Evaluation, ExceptionDetails, RemoteObject};
use crate::pending::PendingRequest;
use crate::settle::{NAVIGATION_START_TIMEOUT, Settle, run_queued_tasks, wait_for_message_hold};
use crate::state::{InFlightRequest, LoadPhase, State};

/// How long a request that the function did not await may take to appear, and to be held.
const LATE_REQUEST_TIMEOUT: Duration = Duration::from_millis(200);

/// The run of an adapter's function. Its progress is kept in the attempt, so this is cheap to make.
pub struct AdapterCall<'a> {
    attempt: &'a Attempt,
    counted: AdapterRequests,
}

/// Which requests count as an adapter's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AdapterRequests {
    /// Those that its own code may have made.
    Own,
    /// Also those that the page makes while it runs, since it may have clicked or submitted something.
    PagesToo,
}

impl<'a> AdapterCall<'a> {
    /// To call the function, `attempt` must be [bound](Attempt::bind_document) to a document.
    pub fn new(attempt: &'a Attempt, counted: AdapterRequests) -> Self {
        Self { attempt, counted }
    }

    /// Calls `function`, with no time limit. If it returns a string that holds JSON, that is parsed.
    pub async fn call(&self, function: &str, args: &BTreeMap<String, String>) -> Result<Returned> {
        let session = self.attempt.page.session()?;
        // The function starts on the first line, so that line numbers in errors match its file.
        let expression =
            &format!("{} {{ const $hb = {function}\n; $hb }}", origin_guard(self.attempt)?);
        let _acting = Acting::begin_script(self.attempt).await;
        self.attempt.mark_acted();
        let defined =
            result_of(session.call(Evaluate { expression, ..Evaluate::default() }).await)?;
        let object_id = defined.object_id.unwrap_or_default();
        let result = result_of(session.call(serialize(&object_id, Some(args))).await)?;
        let returned = Returned::from_serialized(result, "data").map_err(|why| {
            let message = format!("The adapter ran, but its result is {why}.");
            Fault::new(Code::Adapter, message, "Make it return less, as plain data.")
        })?;
        Ok(returned.with_embedded_json_parsed())
    }

    /// Waits for the responses to writes that the function started and did not await.
    pub async fn wait_for_writes(&self) {
        let page = &self.attempt.page;
        let state = &page.state;
        let since = self.attempt.acted_at().unwrap_or(u64::MAX);
        match self.counted {
            AdapterRequests::PagesToo => {
                drop(Settle { page, attempt: Some(self.attempt), since }.wait(None).await)
            }
            AdapterRequests::Own => _ = run_queued_tasks(page, None).await,
        }
        state
            .within(NAVIGATION_START_TIMEOUT, |state| page.phase(state) != LoadPhase::Requested)
            .await;
        let is_quiet = |state: &mut State| {
            !page.is_parsing(state) && !self.awaits(state, InFlightRequest::is_significant)
        };
        state.within(LATE_REQUEST_TIMEOUT, is_quiet).await;
        wait_for_message_hold(self.attempt).await;
        // Without this cut-off, a page that writes all the time would delay the result for ever.
        let _ = self.attempt.returned_at.set(state.lock().sequence.current());
        let _ = state.wait_for(|state| !self.awaits(state, InFlightRequest::is_write)).await;
    }

    /// Everything that the proxy may be holding, including the messages of open WebSockets.
    pub fn pending(&self) -> Vec<PendingRequest> {
        let is_pending = |request: &InFlightRequest| match request.kind {
            ResourceKind::Preflight => false,
            ResourceKind::WebSocket => true,
            _ => !request.has_response,
        };
        let attempt = self.attempt;
        PendingRequest::list(&attempt.page, Some(attempt), is_pending, |request| {
            self.is_own(request)
        })
    }

    /// Whether one of the adapter's requests that passes `filter` has no response yet.
    fn awaits(&self, state: &State, filter: fn(&InFlightRequest) -> bool) -> bool {
        let mut requests = state.network.in_flight();
        requests.any(|request| !request.has_response && self.is_own(request) && filter(request))
    }

    fn is_own(&self, request: &InFlightRequest) -> bool {
        let counts_for_page = self.counted == AdapterRequests::PagesToo
            && request.kind != ResourceKind::Ping
            && self.attempt.returned_at.get().is_none_or(|returned| request.began_at <= *returned);
        self.attempt.may_have_caused(request) && (!request.is_from_page || counts_for_page)
    }
}

fn result_of(reply: Result<Evaluation>) -> Result<RemoteObject> {
    let evaluation = reply.map_err(|_| {
        let message = "The page navigated, closed or crashed before the adapter had returned.";
        let next = "What it had sent by then stays sent. Make it use fetch, and stay on its page.";
        Fault::new(Code::Script, message, next)
    })?;
    evaluation.exception_details.as_ref().map(thrown).map_or(Ok(evaluation.result), Err)
}

fn thrown(exception: &ExceptionDetails) -> Fault {
    let text = exception.to_text();
    let (error, stack) = text.split_once("\n    at ").unwrap_or((&text, ""));
    let is_parse_error = stack.is_empty() && error.starts_with("SyntaxError");
    // The line of such an error is in `serialize.js`, not in the adapter.
    let is_from_serializing = stack.starts_with("JSON.stringify") && stack.lines().count() == 2;
    let position = stack.split("<anonymous>:").nth(1).filter(|_| !is_from_serializing);
    let line = position.and_then(|position| position.split(':').next()?.parse().ok());
    let line = line.or(is_parse_error.then(|| exception.line_number.saturating_add(1)));
    let place = line.map(|line| format!(" on line {line}")).unwrap_or_default();
    let message = format!("The adapter threw{place}: {}", clip(error, 1000));
    let next = "Check first whether a request was refused. If none was, the adapter needs fixing.";
    Fault::new(Code::Script, message, next)
}
