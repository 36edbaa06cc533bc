//! A handle to one tab, through which the rest of the driver reaches the browser.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use hb_api::browser::{Command, Ref, scheme};
use hb_api::{Code, Fault, Result};

use crate::cdp::types::FrameId;
use crate::cdp::{Connection, Session};
use crate::state::{Element, LoadPhase, SharedState, State, Tab};

/// Either follows the current tab, or is pinned to one.
///
/// A command's handle is pinned. If the command is held, it later continues in the tab where it
/// began, even if the agent has switched tabs since.
#[derive(Clone)]
pub(crate) struct Page {
    pub(crate) cdp: Connection,
    pub(crate) state: SharedState,
    pinned: Option<Arc<AtomicU32>>,
}

impl Page {
    pub(crate) fn current(cdp: Connection, state: SharedState) -> Self {
        Self { cdp, state, pinned: None }
    }

    pub(crate) fn pinned_to(&self, tab: u32) -> Self {
        Self { pinned: Some(Arc::new(tab.into())), ..self.clone() }
    }

    pub(crate) fn number(&self, state: &State) -> u32 {
        self.pinned.as_ref().map_or(state.tabs.current, |tab| tab.load(Relaxed))
    }

    /// Makes `tab` the current tab, and the tab of this handle.
    pub(crate) fn switch_to(&self, state: &mut State, tab: u32) {
        state.tabs.current = tab;
        self.pinned.iter().for_each(|pinned| pinned.store(tab, Relaxed));
    }

    pub(crate) fn tab<'a>(&self, state: &'a mut State) -> Result<&'a mut Tab> {
        let missing =
            || Fault::new(Code::WrongTarget, "No tab is open.", "Load a page with `open`.");
        state.tabs.get(self.number(state)).ok_or_else(missing)
    }

    pub(crate) fn with_tab<T>(&self, access: impl FnOnce(&mut Tab) -> T) -> Result<T> {
        self.tab(&mut self.state.lock()).map(access)
    }

    /// This tab if it shows a dialog, and otherwise any tab that does.
    pub(crate) fn dialog_tab<'a>(&self, state: &'a mut State) -> Option<&'a mut Tab> {
        state.tabs.with_dialog(self.number(state))
    }

    /// A tab that has closed counts as idle.
    pub(crate) fn phase(&self, state: &mut State) -> LoadPhase {
        self.tab(state).map_or(LoadPhase::Idle, |tab| tab.phase)
    }

    pub(crate) fn is_parsing(&self, state: &mut State) -> bool {
        matches!(self.phase(state), LoadPhase::Fetching | LoadPhase::Parsing)
    }

    pub(crate) fn session(&self) -> Result<Session> {
        self.with_tab(|tab| self.cdp.session(&tab.session))
    }

    pub(crate) fn main_frame(&self) -> Result<FrameId> {
        self.with_tab(|tab| tab.main_frame.clone())
    }

    pub(crate) fn url(&self) -> Result<String> {
        let main_frame = self.main_frame()?;
        Ok(self.state.lock().frames.get(&main_frame)?.url.clone())
    }

    pub(crate) fn element(&self, target: Ref) -> Result<Element> {
        self.state.lock().refs.get(target)
    }

    /// The frame of `target`, or the main frame if there is no target.
    pub(crate) fn frame_of(&self, target: Option<Ref>) -> Result<FrameId> {
        target.map_or_else(|| self.main_frame(), |target| Ok(self.element(target)?.frame))
    }

    pub(crate) fn require_no_dialog(&self) -> Result<()> {
        let state = self.state.lock();
        if state.tabs.is_blocked_by_dialog(self.number(&state)) {
            Err(dialog_open())
        } else {
            Ok(())
        }
    }

    /// Fails if the page cannot answer calls, or has a URL that hb must not read.
    pub(crate) fn require_usable(&self) -> Result<()> {
        let has_crashed = self.with_tab(|tab| tab.has_crashed)?;
        self.require_no_dialog()?;
        if has_crashed {
            let message = "The page has crashed. It may have run out of memory.";
            return Err(Fault::new(Code::Browser, message, "Use `refresh`, or open another page."));
        }
        scheme::check(&self.url()?)
    }

    /// The same, except that only a dialog prevents a command that leaves the page.
    pub(crate) fn require_usable_for(&self, command: &Command) -> Result<()> {
        match command {
            Command::Back {} | Command::Forward {} | Command::Refresh {} => {
                self.with_tab(|_| ()).and_then(|()| self.require_no_dialog())
            }
            _ => self.require_usable(),
        }
    }
}

pub(crate) fn dialog_open() -> Fault {
    let next = "Answer it with `dialog accept` or `dialog dismiss`.";
    Fault::new(Code::DialogOpen, "The page shows a dialog, and waits for its answer.", next)
}
