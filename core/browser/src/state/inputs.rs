//! The latest things that an agent or the user has done to the pages, and which of them a request follows from.
//!
//! Times are seconds on hb's clock. The caller passes them in, so nothing here reads one.

use std::collections::VecDeque;
use std::sync::Arc;

use hb_control::{Action, Verb};

use crate::cdp::types::{FrameId, NodeId};

const MAX_INPUTS: usize = 64;

/// After this much delay, a chain is the page's own, whatever began it.
const MAX_DELAY: f64 = 5.0;

/// How long after an input, or after a reply to one of its requests, a new chain of tasks still follows from it.
const LINGER: f64 = 1.0;

/// For how much longer a page's own timer may be sending what an action has queued.
const FLUSH_TIME: f64 = 2.0;

/// How many replies can prolong an input in that way. A page that polls would otherwise do so for ever.
const MAX_EXTENSIONS: u32 = 20;

/// What an agent or the user has done, as it is shown with the writes that follow from it.
#[derive(Clone, Debug, Default)]
pub struct ActionRecord {
    /// The step of the run. `None` if the user did it.
    pub step: Option<u32>,
    /// Its `id` and `why` are left for the run to fill in.
    pub action: Action,
    pub tab: u32,
    pub outline: Option<Outline>,
    /// The sequence number just before it, which no other action has.
    pub sequence: u64,
}

/// Where the target of an action was.
#[derive(Clone, Debug, Default)]
pub struct Outline {
    /// The left edge, top edge, width and height, in pixels of the viewport.
    pub area: [f64; 4],
    /// Whether the page was scrolled to reach it, so that it is elsewhere in earlier pictures.
    pub has_scrolled: bool,
    pub(crate) element: Option<(FrameId, NodeId)>,
}

/// Which of the requests that follow an input count as its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Reach {
    /// None, as after typing or scrolling.
    #[default]
    Nothing,
    /// The tab's navigation.
    Navigation,
    /// The request that hb makes itself, for the `fetch` command.
    OwnFetch,
    Everything,
}

/// What `chains.js` has reported about the task that sent a request.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Chain {
    /// Nothing, as for a form, a worker, or hb's own request.
    #[default]
    Unreported,
    Reported {
        /// How long ago the task ran that it goes back to.
        age: f64,
        /// The sum of its timers' delays. It is infinite for a repeating timer, and while the page is being left.
        delay: f64,
    },
}

/// What has led to a write.
#[derive(Clone, Debug)]
pub enum WriteCause {
    Action(Arc<ActionRecord>),
    Page,
    /// It seems to be the page's own, but it may carry what an action has left for the page's timer to send. Or the
    /// browser has not reported it at all, as happens while a page is being left.
    Unknown,
}

/// What bears on the cause of a request or a WebSocket message.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sending {
    pub(crate) at: f64,
    pub(crate) chain: Chain,
    /// The sequence number of the document that sent it.
    pub(crate) document: u64,
    pub(crate) is_tab_navigation: bool,
    pub(crate) is_fetch: bool,
}

#[derive(Default)]
pub(crate) struct Inputs {
    /// Latest first.
    inputs: VecDeque<Input>,
}

struct Input {
    record: Arc<ActionRecord>,
    reach: Reach,
    began: f64,
    /// The latest time at which a chain can begin and still follow from it. `None` while it is in progress.
    open_until: Option<f64>,
    extensions: u32,
}

impl Outline {
    /// For an action at a point.
    pub fn around([x, y]: [f64; 2]) -> Self {
        const RADIUS: f64 = 16.0;
        Self { area: [x - RADIUS, y - RADIUS, 2.0 * RADIUS, 2.0 * RADIUS], ..Self::default() }
    }
}

impl Chain {
    pub(crate) fn parse(report: &str) -> Self {
        let seconds =
            |text: &str| Some(text.parse::<f64>().ok().filter(|time| *time >= 0.0)? / 1000.0);
        let (age, delay) = report.split_once(' ').unwrap_or_default();
        let [age, delay] = [age, delay].map(|text| seconds(text).unwrap_or(f64::INFINITY));
        Self::Reported { age, delay }
    }

    pub(crate) fn delay(self) -> f64 {
        if let Self::Reported { delay, .. } = self { delay } else { 0.0 }
    }
}

impl WriteCause {
    pub fn action(&self) -> Option<&Arc<ActionRecord>> {
        if let Self::Action(action) = self { Some(action) } else { None }
    }
}

impl Input {
    fn is_running_script(&self) -> bool {
        self.open_until.is_none() && self.record.action.verb == Verb::Script
    }

    /// Whether a task at this time, in this document, may be reacting to it.
    ///
    /// What a document sends because it has loaded is its own, even if a click led to that document.
    fn is_open_for(&self, time: f64, document: u64) -> bool {
        document <= self.record.sequence && self.open_until.is_none_or(|until| time <= until)
    }
}

impl Inputs {
    /// Notes the start of an input. Nothing that begins later follows from an earlier one.
    pub(crate) fn begin(&mut self, record: ActionRecord, reach: Reach, now: f64) {
        self.inputs.truncate(MAX_INPUTS - 1);
        let record = Arc::new(record);
        self.inputs.push_front(Input {
            record,
            reach,
            began: now,
            open_until: None,
            extensions: 0,
        });
    }

    /// Notes the end of the inputs of this step, or of the user's.
    pub(crate) fn end(&mut self, step: Option<u32>, now: f64) {
        for input in self.inputs.iter_mut().filter(|input| input.record.step == step) {
            input.open_until.get_or_insert(now + LINGER);
        }
    }

    /// Notes the reply to a request of `action`, to which the page may react with another.
    pub(crate) fn extend(&mut self, action: &Arc<ActionRecord>, now: f64) {
        let input = self.inputs.iter_mut().find(|input| Arc::ptr_eq(&input.record, action));
        if let Some(Input { open_until: Some(until), extensions, .. }) = input
            && *extensions < MAX_EXTENSIONS
        {
            *extensions += 1;
            *until = until.max(now + LINGER);
        }
    }

    /// Whether the page is still handling a click or a key, and so may not have reported its requests yet.
    pub(crate) fn is_in_progress(&self) -> bool {
        let latest = self.inputs.front();
        latest.is_some_and(|input| input.open_until.is_none() && input.reach == Reach::Everything)
    }

    /// The latest action that can cause writes, among those that are `wanted`.
    pub(crate) fn latest(
        &self,
        is_wanted: impl Fn(&ActionRecord) -> bool,
    ) -> Option<Arc<ActionRecord>> {
        let mut actions = self.inputs.iter().filter(|input| input.reach != Reach::Nothing);
        actions.find(|input| is_wanted(&input.record)).map(|input| input.record.clone())
    }

    pub(crate) fn cause_of(&self, sending: Sending) -> WriteCause {
        if let Some(action) = self.action_behind(sending) {
            return WriteCause::Action(action);
        }
        let is_just_after_action = self.inputs.iter().any(|input| {
            input.reach == Reach::Everything
                && input.record.step.is_some()
                && input.began <= sending.at
                && input.is_open_for(sending.at - FLUSH_TIME, sending.document)
        });
        if is_just_after_action { WriteCause::Unknown } else { WriteCause::Page }
    }

    fn action_behind(&self, sending: Sending) -> Option<Arc<ActionRecord>> {
        let chain_began = match sending.chain {
            Chain::Reported { age, .. } => sending.at - age,
            Chain::Unreported => sending.at,
        };
        let input = self.inputs.iter().find(|input| input.began <= chain_began)?;
        let is_reached = match input.reach {
            Reach::Nothing => false,
            Reach::Navigation => sending.is_tab_navigation,
            Reach::OwnFetch => sending.is_fetch && sending.chain == Chain::Unreported,
            // An adapter may sleep or poll for as long as it likes.
            Reach::Everything => sending.chain.delay() <= MAX_DELAY || input.is_running_script(),
        };
        (is_reached && input.is_open_for(chain_began, sending.document))
            .then(|| input.record.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Inputs that each take a tenth of a second, as their step, start and reach.
    fn inputs(list: &[(u32, f64, Reach)]) -> Inputs {
        let mut inputs = Inputs::default();
        for &(step, at, reach) in list {
            let record = ActionRecord { step: Some(step), sequence: 10, ..Default::default() };
            inputs.begin(record, reach, at);
            inputs.end(Some(step), at + 0.1);
        }
        inputs
    }

    fn short(age: f64) -> Chain {
        Chain::Reported { age, delay: 0.05 }
    }

    fn long(age: f64) -> Chain {
        Chain::Reported { age, delay: f64::INFINITY }
    }

    fn step_of(inputs: &Inputs, at: f64, chain: Chain) -> Option<u32> {
        inputs.action_behind(Sending { at, chain, ..Sending::default() })?.step
    }

    #[test]
    fn a_request_follows_from_the_input_that_began_its_chain() {
        let inputs = inputs(&[
            (1, 10.0, Reach::Nothing),
            (2, 10.3, Reach::Everything),
            (3, 12.0, Reach::Everything),
        ]);
        assert_eq!(step_of(&inputs, 10.4, short(0.05)), Some(2));
        assert_eq!(step_of(&inputs, 10.4, short(0.35)), None, "the typing's autosave");
        assert_eq!(step_of(&inputs, 10.4, short(9.0)), None, "a timer from before");
        assert_eq!(step_of(&inputs, 10.4, long(0.05)), None);
        assert_eq!(step_of(&inputs, 14.35, short(4.0)), Some(2), "a later click is no bar");
    }

    #[test]
    fn a_chain_that_cannot_be_followed_counts_only_shortly_after_the_input_or_a_reply() {
        let mut inputs = inputs(&[(1, 10.0, Reach::Everything)]);
        assert_eq!(step_of(&inputs, 11.0, Chain::Unreported), Some(1));
        assert_eq!(step_of(&inputs, 11.2, Chain::Unreported), None);
        let click = inputs.latest(|_| true).unwrap();
        for reply in 0..100 {
            inputs.extend(&click, 300.0 + f64::from(reply));
        }
        assert_eq!(step_of(&inputs, 319.5, Chain::Unreported), Some(1));
        assert_eq!(step_of(&inputs, 320.5, Chain::Unreported), None);
    }

    #[test]
    fn a_new_document_sends_for_itself_and_opening_a_page_causes_only_its_navigation() {
        let sending = Sending { at: 10.2, ..Sending::default() };
        let clicked = inputs(&[(1, 10.0, Reach::Everything)]);
        assert!(clicked.action_behind(Sending { document: 10, ..sending }).is_some());
        assert!(clicked.action_behind(Sending { document: 11, ..sending }).is_none());
        let opened = inputs(&[(1, 10.0, Reach::Navigation)]);
        assert!(opened.action_behind(Sending { is_tab_navigation: true, ..sending }).is_some());
        assert!(opened.action_behind(sending).is_none());
    }

    #[test]
    fn what_an_old_timer_sends_just_after_a_click_is_not_surely_the_pages() {
        let inputs = inputs(&[(1, 10.0, Reach::Everything)]);
        let flush = |at| inputs.cause_of(Sending { at, chain: long(9.0), ..Sending::default() });
        assert!(matches!(
            [flush(9.9), flush(13.0), flush(13.2)],
            [WriteCause::Page, WriteCause::Unknown, WriteCause::Page]
        ));
    }

    #[test]
    fn an_adapter_owns_its_chains_however_long_until_it_returns() {
        let mut inputs = Inputs::default();
        let action = Action { verb: Verb::Script, ..Action::default() };
        inputs.begin(
            ActionRecord { step: Some(1), action, ..Default::default() },
            Reach::Everything,
            10.0,
        );
        assert_eq!(step_of(&inputs, 30.0, long(19.0)), Some(1));
        assert_eq!(step_of(&inputs, 30.0, long(21.0)), None);
        inputs.end(Some(1), 31.0);
        assert_eq!(step_of(&inputs, 31.5, long(20.5)), None);
    }

    #[test]
    fn a_report_that_is_no_age_counts_as_the_pages_own() {
        assert_eq!(Chain::parse("250 50"), short(0.25));
        assert_eq!(Chain::parse("250 Infinity"), long(0.25));
        for report in ["Infinity Infinity", "page", "", "-1 -1", "NaN NaN"] {
            assert_eq!(Chain::parse(report), long(f64::INFINITY), "{report}");
        }
    }
}
