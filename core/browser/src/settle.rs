//! Waits for the navigations and requests that an action has caused, so that its result can report them.

use std::time::Duration;

use hb_api::Result;
use tokio::time::{Instant, sleep, timeout};

use crate::attempt::Attempt;
use crate::cdp::types::FrameId;
use crate::dom::{Dom, Timers};
use crate::page::Page;
use crate::state::LoadPhase::{self, Fetching, Idle, Loading, Parsing, Requested};
use crate::state::State;

/// How long a navigation that a page has requested may take to start.
pub(crate) const NAVIGATION_START_TIMEOUT: Duration = Duration::from_millis(500);
const PARSE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long subresources and scripts' requests may delay a result.
const LOAD_TIMEOUT: Duration = Duration::from_secs(2);
/// How long the news of a refusal may lag behind the page's events.
const REFUSAL_LAG: Duration = Duration::from_millis(150);
/// How long the hold of a WebSocket message may.
const MESSAGE_LAG: Duration = Duration::from_millis(400);
/// `chains.js` says which of an action's timers are worth waiting for. This bounds a page that lies.
const TIMERS_TIMEOUT: Duration = Duration::from_secs(3);
const TIMERS_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Waits for everything that began in a page after the sequence number `since`.
pub(crate) struct Settle<'a> {
    pub(crate) page: &'a Page,
    /// The command that has just acted, if the wait is part of one.
    pub(crate) attempt: Option<&'a Attempt>,
    pub(crate) since: u64,
}

impl Settle<'_> {
    /// Fails if the tab's navigation did. `frame` is where the action was, if it had an element.
    pub(crate) async fn wait(&self, frame: Option<&FrameId>) -> Result<()> {
        let page = self.page;
        let state = &page.state;
        let timers_deadline = self
            .attempt
            .is_some_and(Attempt::may_cause_writes)
            .then(|| Instant::now() + TIMERS_TIMEOUT);
        let mut deadline = None;
        // A response can start another request or a navigation, so this repeats until none did.
        loop {
            // A write may come a moment after its click, as it does after a check of the form.
            while run_queued_tasks(page, frame).await == Timers::Pending
                && timers_deadline.is_some_and(|deadline| Instant::now() < deadline)
            {
                sleep(TIMERS_POLL_INTERVAL).await;
            }
            let has_navigated = self.navigations().await?;
            let deadline = *deadline.get_or_insert_with(|| Instant::now() + LOAD_TIMEOUT);
            let was_quiet = self.is_quiet(&state.lock());
            let time_left = deadline.saturating_duration_since(Instant::now());
            if was_quiet && !has_navigated
                || !state.within(time_left, |state| self.is_quiet(state)).await
                || time_left.is_zero()
            {
                break;
            }
        }
        state.within(REFUSAL_LAG, |state| !state.network.has_unexplained_failure(self.since)).await;
        if let Some(attempt) = self.attempt {
            wait_for_message_hold(attempt).await;
        }
        let state = &mut *state.lock();
        let tab = page.tab(state).ok();
        let failure =
            tab.and_then(|tab| tab.failure.take_if(|(failed_at, _)| *failed_at > self.since));
        let Some((_, fault)) = failure else { return Ok(()) };
        state.network.refusals.take_latest(|refusal| *refusal.cause.as_data() == fault.message);
        Err(fault)
    }

    /// Waits until the documents of any navigations are parsed. Returns whether there were any.
    async fn navigations(&self) -> Result<bool> {
        let state = &self.page.state;
        let mut has_waited = false;
        while self.any_tab_in(&state.lock(), &[Requested, Fetching, Parsing]) {
            has_waited = true;
            let has_started = |state: &mut State| !self.any_tab_in(state, &[Requested]);
            if !state.within(NAVIGATION_START_TIMEOUT, has_started).await {
                for tab in state.lock().tabs.iter_mut().filter(|tab| tab.phase == Requested) {
                    tab.phase = Idle;
                }
            }
            state.wait_for(|state| !self.any_tab_in(state, &[Fetching])).await?;
            if !state.within(PARSE_TIMEOUT, |state| !self.any_tab_in(state, &[Parsing])).await {
                return Ok(false);
            }
        }
        Ok(has_waited)
    }

    fn is_quiet(&self, state: &State) -> bool {
        let mut requests = state.network.in_flight();
        !requests.any(|request| request.began_at > self.since && request.is_significant())
            && !self.any_tab_in(state, &[Loading])
    }

    /// Whether the page's tab, or one that has opened since, has entered one of these phases since.
    fn any_tab_in(&self, state: &State, phases: &[LoadPhase]) -> bool {
        state.tabs.iter().any(|tab| {
            (tab.number == self.page.number(state) || tab.opened_at > self.since)
                && tab.dialog.is_none()
                && tab.phase_since > self.since
                && phases.contains(&tab.phase)
        })
    }
}

/// The page gets no sign that the proxy holds a message, so there is no event to wait for.
pub(crate) async fn wait_for_message_hold(attempt: &Attempt) {
    if attempt.has_sent_message() {
        sleep(MESSAGE_LAG).await;
    }
}

/// Waits for a document that is on its way, so that a command does not see half of it.
pub(crate) async fn wait_for_document(page: &Page) {
    let _ = page.state.wait_for(|state| page.phase(state) != Fetching).await;
    page.state.within(LOAD_TIMEOUT, |state| page.phase(state) != Parsing).await;
}

/// Lets `frame`, or else the main frame, run its queued tasks. Their events arrive before this returns.
pub(crate) async fn run_queued_tasks(page: &Page, frame: Option<&FrameId>) -> Timers {
    let running = async {
        let existing = frame.filter(|frame| page.state.lock().frames.url(frame).is_some());
        let frame = existing.map_or_else(|| page.main_frame(), |frame| Ok(frame.clone()))?;
        Dom(page).document(&frame).await?.run_queued_tasks().await
    };
    // A page that is navigating answers no calls until the next document has arrived.
    let is_navigating = |state: &mut State| {
        frame.is_some_and(|frame| state.network.is_navigating(frame))
            || page.tab(state).map_or(true, |tab| tab.phase == Fetching)
    };
    tokio::select! {
        biased;
        _ = page.state.wait_for(is_navigating) => Timers::Done,
        timers = timeout(LOAD_TIMEOUT, running) => timers.ok().and_then(Result::ok).unwrap_or_default(),
    }
}
