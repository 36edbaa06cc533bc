//! Waits for what an action has set off, so that its result can tell of it.

use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use crate::Browser;
use crate::fault::Result;
use crate::state::{Phase, State};

/// How long a navigation that a page asked for may take to begin.
pub(crate) const TO_BEGIN: Duration = Duration::from_millis(500);
const TO_PARSE: Duration = Duration::from_secs(10);
/// How long images, and requests of scripts, may keep a result back.
const TO_LOAD: Duration = Duration::from_secs(2);
/// The page is not told that a message is held. This leaves the hold time to be announced.
const AFTER_MESSAGE: Duration = Duration::from_millis(150);

impl Browser {
    /// Waits for all that began after `mark`, and fails if the current tab's navigation did.
    pub(crate) async fn settle(&self, mark: u64, frame: Option<String>) -> Result<()> {
        let mut deadline = None;
        loop {
            self.flush(frame.as_deref()).await;
            let has_navigated = self.navigations(mark).await?;
            let deadline = *deadline.get_or_insert_with(|| Instant::now() + TO_LOAD);
            let is_quiet = |state: &mut State| {
                let mut flights = state.traffic.flights.values();
                !flights.any(|flight| flight.seq > mark && flight.matters())
                    && !has_phase(state, mark, |phase| phase == Phase::Loading)
            };
            let was_quiet = is_quiet(&mut self.state());
            let left = deadline.saturating_duration_since(Instant::now());
            if was_quiet && !has_navigated || !self.within(left, is_quiet).await || left.is_zero() {
                break;
            }
        }
        self.within(AFTER_MESSAGE, |state| !state.traffic.has_unexplained(mark)).await;
        if self.state().traffic.last_message > mark {
            sleep(AFTER_MESSAGE).await;
        }
        let state = &mut *self.state();
        let failure = state.tab().ok().and_then(|tab| tab.failure.take_if(|(seq, _)| *seq > mark));
        let Some((_, fault)) = failure else { return Ok(()) };
        state.traffic.refusals.retain(|refusal| refusal.cause != fault.message);
        Err(fault)
    }

    /// Gives a document that is on its way the time to come, so that a command does not see half of it.
    pub(crate) async fn readable(&self) {
        let phase = |state: &mut State| state.tab().map_or(Phase::Idle, |tab| tab.progress.phase);
        let _ = self.until(|state| (phase(state) != Phase::Fetching).then_some(())).await;
        self.within(TO_LOAD, |state| phase(state) != Phase::Parsing).await;
    }

    /// Lets the page run what it has queued, and the events of that reach us.
    pub(crate) async fn flush(&self, frame: Option<&str>) {
        let flushing = async {
            let known = frame.filter(|frame| self.state().frames.contains_key(*frame));
            let frame = known.map_or_else(|| self.main_frame(), |frame| Ok(frame.into()))?;
            self.document(&frame).await?.run("flush", json!([])).await
        };
        // A page that is leaving answers nothing until the next one has come.
        let is_leaving = |state: &mut State| {
            let mut flights = state.traffic.flights.values();
            flights.any(|flight| flight.is_navigation() && Some(&*flight.frame) == frame)
                || state.tab().map_or(true, |tab| tab.progress.phase == Phase::Fetching)
        };
        tokio::select! {
            biased;
            _ = self.until(|state| is_leaving(state).then_some(())) => {}
            _ = timeout(TO_LOAD, flushing) => {}
        }
    }

    /// Waits until the navigations since `mark` have brought their documents. Says whether there were any.
    async fn navigations(&self, mark: u64) -> Result<bool> {
        let is_asked = |phase| matches!(phase, Phase::Asked(_));
        let is_coming = |phase| is_asked(phase) || phase == Phase::Fetching;
        let mut has_waited = false;
        while has_phase(&mut self.state(), mark, |it| is_coming(it) || it == Phase::Parsing) {
            has_waited = true;
            if !self.within(TO_BEGIN, |state| !has_phase(state, mark, is_asked)).await {
                let mut state = self.state();
                let tabs = state.tabs.values_mut().filter(|tab| is_asked(tab.progress.phase));
                tabs.for_each(|tab| tab.progress.phase = Phase::Idle);
            }
            let has_come = |state: &mut State| !has_phase(state, mark, |it| it == Phase::Fetching);
            self.until(|state| has_come(state).then_some(())).await?;
            let is_parsed = |state: &mut State| !has_phase(state, mark, |it| it == Phase::Parsing);
            if !self.within(TO_PARSE, is_parsed).await {
                return Ok(false);
            }
        }
        Ok(has_waited)
    }
}

/// Whether the current tab, or one that opened after `mark`, has since then reached such a phase.
fn has_phase(state: &mut State, mark: u64, is_such: impl Fn(Phase) -> bool) -> bool {
    state.tabs.iter().any(|(number, tab)| {
        (*number == state.own_tab() || tab.opened > mark)
            && tab.dialog.is_none()
            && tab.progress.since > mark
            && is_such(tab.progress.phase)
    })
}
