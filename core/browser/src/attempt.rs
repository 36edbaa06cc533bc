//! One command in progress: its tab, whether it has acted yet, and the document that it may act in.

use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use futures_util::future::try_join_all;
use hb_api::browser::{Command, Ref};
use hb_api::{Code, Fault, Result};
use hb_control::Verb;
use tokio::time::{Instant, sleep};
use url::{Position, Url};

use crate::cdp::methods::Method;
use crate::cdp::types::FrameId;
use crate::page::Page;
use crate::state::{ActionRecord, InFlightRequest, Outline, Reach};
use crate::sync::lock;

/// One command in progress. Until it [has acted](Self::has_acted), dropping it has no effect.
pub struct Attempt {
    pub(crate) page: Page,
    /// Its step of the run. `None` if the user gave the command.
    pub(crate) step: Option<u32>,
    /// How long to wait for an element to become actionable.
    pub(crate) ready_timeout: Duration,
    /// The sequence number at which it began.
    pub(crate) began_at: u64,
    /// The sequence number at which it first did something that the page can observe.
    acted_at: OnceLock<u64>,
    /// The sequence number after which the page's own requests no longer count as an adapter's.
    pub(crate) returned_at: OnceLock<u64>,
    document: OnceLock<BoundDocument>,
    /// The frame that has the focus or is under the pointer, for a command that names no element.
    pub(crate) input_frame: OnceLock<FrameId>,
    /// The action that begins when it acts.
    prepared: Mutex<Option<(ActionRecord, Reach)>>,
}

/// The document for which the user approves a script or an upload.
struct BoundDocument {
    frame: FrameId,
    document: u64,
    origin: String,
}

impl Attempt {
    /// Begins a command. A ref from another tab makes that tab the current one.
    pub(crate) fn begin(
        page: &Page,
        step: Option<u32>,
        command: &Command,
        ready_timeout: Duration,
    ) -> Self {
        let state = &mut *page.state.lock();
        let element = command.target().and_then(|target| state.refs.get(target).ok());
        if let Some(frame) = element.and_then(|element| state.frames.get(&element.frame).ok()) {
            state.tabs.current = frame.tab;
        }
        Self {
            page: page.pinned_to(state.tabs.current),
            step,
            ready_timeout,
            began_at: state.sequence.current(),
            acted_at: OnceLock::new(),
            returned_at: OnceLock::new(),
            document: OnceLock::new(),
            input_frame: OnceLock::new(),
            prepared: Mutex::default(),
        }
    }

    /// Whether it has done something that the page can observe.
    pub fn has_acted(&self) -> bool {
        self.acted_at().is_some()
    }

    pub(crate) fn acted_at(&self) -> Option<u64> {
        self.acted_at.get().copied()
    }

    /// Must be called just before anything that the page can observe.
    pub(crate) fn mark_acted(&self) {
        let prepared = lock(&self.prepared).take();
        if let Some((record, reach)) = prepared {
            self.note_input(record, reach);
        }
        if !self.has_acted() {
            let mut state = self.page.state.lock();
            state.last_action = *self.acted_at.get_or_init(|| state.sequence.current());
        }
    }

    /// Lets the writes that follow from moving onto an element count for the click that is to come.
    pub(crate) fn note_approach(&self) {
        let prepared = lock(&self.prepared).clone();
        if let Some((record, reach)) = prepared {
            self.note_input(record, reach);
        }
    }

    /// Sets the action that the next [`Self::mark_acted`] begins.
    pub(crate) fn prepare_action(&self, record: ActionRecord, reach: Reach) {
        *lock(&self.prepared) = Some((record, reach));
    }

    /// Adds to that action where the mouse is about to act, and the name of what is there if it had none.
    pub(crate) fn set_target(&self, name: Option<String>, outline: Outline) {
        if let Some((record, _)) = &mut *lock(&self.prepared) {
            record.action.target = record.action.target.take().or(name);
            record.outline = Some(outline);
        }
    }

    pub(crate) fn note_input(&self, record: ActionRecord, reach: Reach) {
        let state = &mut *self.page.state.lock();
        let tab = self.page.number(state);
        state.begin_input(ActionRecord { step: self.step, tab, ..record }, reach);
    }

    /// Whether it has clicked, pressed a key, or done something else from which writes can follow.
    pub(crate) fn may_cause_writes(&self) -> bool {
        let is_own = |action: &ActionRecord| {
            action.step == self.step
                && action.sequence > self.began_at
                && action.action.verb != Verb::Open
        };
        self.page.state.lock().causes.inputs.latest(is_own).is_some()
    }

    /// Whether a WebSocket message has followed from it.
    pub(crate) fn has_sent_message(&self) -> bool {
        self.page
            .state
            .lock()
            .causes
            .last_message_from
            .as_ref()
            .is_some_and(|action| action.step == self.step && action.sequence > self.began_at)
    }

    /// Whether `request` may be a result of this attempt's action.
    pub(crate) fn may_have_caused(&self, request: &InFlightRequest) -> bool {
        self.acted_at().is_some_and(|acted_at| request.began_at > acted_at)
    }

    /// Whether a synchronous request blocks its tab.
    pub fn is_blocked(&self) -> bool {
        self.page.with_tab(|tab| tab.is_blocked && tab.dialog.is_none()).unwrap_or(false)
    }

    /// Binds the attempt to the document of `target`, or else to its tab's main document.
    ///
    /// Returns the URL to show to the user. If the document is replaced, the command fails.
    pub fn bind_document(&self, target: Option<Ref>) -> Result<String> {
        let frame = self.page.frame_of(target)?;
        let frames = &mut self.page.state.lock().frames;
        let found = frames.get(&frame)?;
        let document = found.document;
        let origin =
            Url::parse(&found.url).map_or("null".into(), |url| url.origin().ascii_serialization());
        let shown = match frames.ancestor_urls(&frame).find(Url::has_host) {
            // The user name is left out, because a page can make it look like another site.
            Some(url) => url.origin().ascii_serialization() + &url[Position::BeforePath..],
            None => "about:blank".into(),
        };
        let _ = self.document.set(BoundDocument { frame, document, origin });
        Ok(shown)
    }

    /// Fails unless the bound document is still loaded. Returns its origin.
    pub(crate) fn require_bound_document(&self) -> Result<&str> {
        let frames = &mut self.page.state.lock().frames;
        let bound = self.document.get().filter(|bound| {
            frames.get(&bound.frame).is_ok_and(|frame| frame.document == bound.document)
        });
        bound.map(|bound| bound.origin.as_str()).ok_or_else(|| {
            let message = "The page changed while the user was asked, so nothing was done.";
            Fault::new(
                Code::StaleRef,
                message,
                "Take a snapshot, and ask again if it still applies.",
            )
        })
    }

    /// Repeats `try_once`, with the number of earlier tries, while its element is not actionable.
    pub(crate) async fn when_ready<T, F: Future<Output = Result<T>>>(
        &self,
        mut try_once: impl FnMut(u32) -> F,
    ) -> Result<T> {
        let deadline = Instant::now() + self.ready_timeout;
        let mut tries = 0;
        loop {
            match try_once(tries).await {
                Err(Fault { code: Code::Covered | Code::NotReady, .. })
                    if Instant::now() < deadline => {}
                result => return result,
            }
            sleep(Duration::from_millis(u64::from(tries.min(5)) * 20)).await;
            tries += 1;
        }
    }

    /// Sends input events all at once, so that dropping the attempt cannot leave a button down.
    pub(crate) async fn send_input<M: Method>(
        &self,
        events: impl IntoIterator<Item = M>,
    ) -> Result<()> {
        let session = self.page.session()?;
        self.mark_acted();
        let replies: Vec<_> = events.into_iter().map(|event| session.call(event)).collect();
        match try_join_all(replies).await {
            // If the tab has closed, the input itself may have closed it.
            Err(fault) if self.page.session().is_ok() => Err(fault),
            _ => Ok(()),
        }
    }
}
