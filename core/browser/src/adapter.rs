//! Running a site adapter's function in the page, and telling its requests from the page's own.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};
use url::Url;

use crate::cdp::Fields;
use crate::fault::{Code, Fault, Result, clip};
use crate::journal::thrown;
use crate::returned::{self, Returned};
use crate::settle::TO_BEGIN;
use crate::state::{Phase, State};
use crate::traffic::Flight;
use crate::{Attempt, Browser};

/// How long a request that the function has left behind gets to show, and to be held.
const TO_SHOW: Duration = Duration::from_millis(200);

/// A request that has had no reply, or a WebSocket that is open.
pub struct Pending {
    /// Its method. An open WebSocket has none.
    pub method: Option<String>,
    /// Its host.
    pub host: String,
    /// Its path.
    pub path: String,
    /// Whether the function may be behind it. Only when to ask the person depends on this, and never a verdict.
    pub is_adapters: bool,
    /// Whether its method is one that writes.
    pub writes: bool,
    /// Whether it is more than an ornament, such as a picture.
    pub matters: bool,
}

impl Browser {
    /// Calls `function` in the document that `attempt` is confined to. A string that holds JSON gives that.
    ///
    /// The caller bounds the time.
    pub async fn call_adapter(
        &self,
        function: &str,
        args: &BTreeMap<String, String>,
        attempt: &Attempt,
    ) -> Result<Returned> {
        let (session, origin) = (self.session()?, json!(self.check_place(attempt)?.origin));
        // All on the first line, so that an error's line is that of the file.
        let expression = format!(
            "if (location.origin !== {origin}) throw 'the page has changed'; {{ const $hb = {function}\n; $hb }}"
        );
        self.act(attempt);
        let made = self.cdp.call(&session, "Runtime.evaluate", json!({ "expression": expression }));
        let made = unless_thrown(made.await)?;
        let params = returned::writing(made.at("/result/objectId"), Some(args));
        let said = unless_thrown(self.cdp.call(&session, "Runtime.callFunctionOn", params).await)?;
        Returned::read(&said).map(Returned::unwrapped).map_err(|why| {
            let message = format!("The adapter ran, but its result is {why}.");
            Fault::new(Code::Adapter, message, "Have it return less, as plain data.")
        })
    }

    /// Waits until the writes that the function has set off and not awaited have had their replies.
    ///
    /// With `drives_page`, what the page's own scripts have sent since counts as the function's.
    pub async fn await_writes(&self, attempt: &Attempt, drives_page: bool) {
        let mark = attempt.acted.get().copied().unwrap_or(u64::MAX);
        let has_none = |state: &mut State, is_such: fn(&Flight) -> bool| {
            let mut flights = state.traffic.flights.values();
            !flights.any(|it| !it.has_reply && it.is_adapters(attempt, drives_page) && is_such(it))
        };
        match drives_page {
            true => drop(self.settle(mark, None).await),
            false => self.flush(None).await,
        }
        let is_asked = |state: &mut State| {
            state.tab().is_ok_and(|it| matches!(it.progress.phase, Phase::Asked(_)))
        };
        self.within(TO_BEGIN, |state| !is_asked(state)).await;
        self.within(TO_SHOW, |state| !is_unready(state) && has_none(state, Flight::matters)).await;
        if self.state().traffic.last_message > mark {
            tokio::time::sleep(TO_SHOW).await;
        }
        // A page that writes all the time must not keep the result back for good.
        let _ = attempt.returned.set(self.state().seq);
        let _ = self.until(|state| has_none(state, Flight::writes).then_some(())).await;
    }

    /// All that a hold may be keeping.
    pub fn pending(&self, attempt: &Attempt, drives_page: bool) -> Vec<Pending> {
        let state = self.state();
        let describe = |flight: &Flight| Pending {
            method: (!flight.has_reply).then(|| flight.method.clone()),
            host: flight.host().unwrap_or_default(),
            path: Url::parse(&flight.url).map(|url| url.path().into()).unwrap_or_default(),
            is_adapters: flight.is_adapters(attempt, drives_page),
            writes: !flight.has_reply && flight.writes(),
            matters: flight.matters(),
        };
        let is_pending =
            |it: &&Flight| it.kind != "Preflight" && (!it.has_reply || it.kind == "WebSocket");
        state.traffic.flights.values().filter(is_pending).map(describe).collect()
    }

    /// Whether the current tab still lacks its document, or a script that the document waits for.
    pub fn is_unready(&self) -> bool {
        is_unready(&mut self.state())
    }

    /// Whether it has had its `load` event.
    pub fn has_loaded(&self) -> bool {
        self.state()
            .tab()
            .is_ok_and(|tab| tab.progress.phase == Phase::Idle && tab.failure.is_none())
    }

    /// Waits until it lacks neither.
    pub async fn ready(&self) -> Result<()> {
        self.until(|state| (!is_unready(state)).then_some(())).await
    }

    /// Dismisses each dialog, for as long as the browser lives.
    pub async fn dismiss_dialogs(&self) {
        let take = |state: &mut State| {
            let (_, tab) = state.dialog_tab()?;
            tab.dialog.take().map(|_| tab.session.clone())
        };
        while let Ok(session) = self.until(take).await {
            self.cdp.send(&session, "Page.handleJavaScriptDialog", json!({ "accept": false }));
        }
    }
}

impl Flight {
    fn is_adapters(&self, attempt: &Attempt, drives_page: bool) -> bool {
        attempt.acted.get().is_some_and(|mark| self.seq > *mark)
            && (!self.is_by_page
                || drives_page
                    && self.kind != "Ping"
                    && attempt.returned.get().is_none_or(|mark| self.seq <= *mark))
    }

    fn writes(&self) -> bool {
        !matches!(&*self.method, "GET" | "HEAD" | "OPTIONS")
    }
}

/// Whether only the page's own markup or scripts are behind a request. An adapter's code has no URL.
pub(crate) fn is_by_page(initiator: &Value) -> bool {
    match initiator.list("/stack/callFrames") {
        [] => initiator.text("/type") == "parser",
        frames => frames.iter().all(|frame| frame.text("/url").starts_with("http")),
    }
}

fn is_unready(state: &mut State) -> bool {
    state.tab().is_ok_and(|tab| matches!(tab.progress.phase, Phase::Fetching | Phase::Parsing))
}

fn unless_thrown(said: Result<Value>) -> Result<Value> {
    let said = said.map_err(|_| {
        let message = "The page navigated, closed or crashed before the adapter had returned.";
        let next = "What it had sent by then stays sent. Have it use fetch, and stay on its page.";
        Fault::new(Code::Script, message, next)
    })?;
    let Some(details) = said.get("exceptionDetails") else { return Ok(said) };
    let text = thrown(details);
    let (what, stack) = text.split_once("\n    at ").unwrap_or((&text, ""));
    let in_stack =
        stack.split("<anonymous>:").nth(1).and_then(|it| it.split(':').next()?.parse().ok());
    let is_unread = stack.is_empty() && what.starts_with("SyntaxError");
    let is_ours = stack.starts_with("JSON.stringify") && stack.lines().count() == 2;
    let line = in_stack
        .filter(|_| !is_ours)
        .or(is_unread.then(|| details.number("/lineNumber") as u32 + 1));
    let place = line.map(|line| format!(" on line {line}")).unwrap_or_default();
    let message = format!("The adapter threw{place}: {}", clip(what, 1000));
    Err(Fault::new(
        Code::Script,
        message,
        "See first whether a request was refused. If not, the adapter needs mending.",
    ))
}
