//! The user's mouse and keyboard during a takeover, and the return of the page to the agent.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures_util::future::{BoxFuture, join_all};
use hb_api::browser::{Command, Input, Transition};
use hb_api::{Code, Fault, Result};
use hb_control::Verb;
use tokio::time::timeout;

use crate::acting::note_user_action;
use crate::cdp::Session;
use crate::cdp::methods::{
    InsertText, KeyEvent, KeyEventKind, MouseButton, MouseEvent, MouseEventKind, SetComposition,
    WheelEvent,
};
use crate::cdp::types::Empty;
use crate::clipboard::Clipboard;
use crate::page::Page;
use crate::popups::{close_popup, look_for_picker};
use crate::snapshot::Snapshots;
use crate::state::Takeover;
use crate::sync::lock;

/// How long a page gets to say what it shows. One that is frozen never does.
const LOOK_TIMEOUT: Duration = Duration::from_secs(2);

const CLIPBOARD_TIMEOUT: Duration = Duration::from_secs(20);

/// After this long a pause in typing, the page may have moved the focus to another field.
const TYPING_PAUSE: Duration = Duration::from_millis(700);

/// Forwards the user's input to the current tab.
pub struct UserInput {
    page: Page,
    /// When the user last typed, unless they have pressed Enter since.
    last_typed: Mutex<Option<Instant>>,
    /// Ends when the page has handled the latest key, which may copy something.
    last_key: Mutex<Option<BoxFuture<'static, Result<Empty>>>>,
    has_failed_to_clear: AtomicBool,
}

impl UserInput {
    pub(crate) fn new(page: Page) -> Self {
        Self {
            page,
            last_typed: Mutex::default(),
            last_key: Mutex::default(),
            has_failed_to_clear: false.into(),
        }
    }

    /// Attributes whatever follows to the user, until [`Self::hand_back`].
    pub fn take_over(&self) {
        self.page.state.lock().takeover.is_active = true;
    }

    /// Sends one input. Inputs arrive in the order of the calls.
    pub fn send(&self, input: &Input) {
        self.take_over();
        let may_reach_new_field = self.may_reach_new_field(input);
        let Ok(session) = self.page.session() else { return };
        let page = self.page.pinned_to(self.page.state.lock().tabs.current);
        // A secret field must be known before the page shows it as plain text, or puts it in a URL.
        if may_reach_new_field {
            tokio::spawn(scan_for_secrets(page.clone()));
        }
        self.note(input);
        let handled = dispatch(&session, input);
        if may_toggle_picker(input) {
            tokio::spawn(async move {
                handled.await?;
                look_for_picker(&page).await
            });
        } else if matches!(input, Input::Key { .. }) {
            *lock(&self.last_key) = Some(handled);
        }
    }

    /// The text that was last copied in any page.
    pub async fn copied_text(&self) -> Result<String> {
        if self.has_failed_to_clear.load(Relaxed) {
            self.clear_clipboard().await?;
        }
        let last_key = lock(&self.last_key).take();
        if let Some(handled) = last_key {
            let _ = timeout(LOOK_TIMEOUT, handled).await;
        }
        let clipboard = Clipboard(&self.page);
        timeout(CLIPBOARD_TIMEOUT, clipboard.text()).await.map_err(|_| no_clipboard())?
    }

    /// Keeps what one of the agent and the user has copied from the other.
    pub async fn clear_clipboard(&self) -> Result<()> {
        let clipboard = Clipboard(&self.page);
        let cleared = timeout(CLIPBOARD_TIMEOUT, clipboard.clear())
            .await
            .unwrap_or_else(|_| Err(no_clipboard()));
        self.has_failed_to_clear.store(cleared.is_err(), Relaxed);
        cleared
    }

    /// Ends the takeover. Whatever could reveal what the user did is forgotten, and all refs go stale.
    pub async fn hand_back(&self) -> Result<()> {
        if self.page.state.lock().takeover.is_active {
            self.clear_clipboard().await?;
        }
        let tabs: Vec<_> = self.page.state.lock().tabs.iter().map(|tab| tab.number).collect();
        let tidy = async |tab| {
            let page = self.page.pinned_to(tab);
            let _ = timeout(LOOK_TIMEOUT, close_popup(&page)).await;
            scan_for_secrets(page).await;
        };
        join_all(tabs.into_iter().map(tidy)).await;
        self.forget_takeover();
        Ok(())
    }

    fn forget_takeover(&self) {
        let state = &mut *self.page.state.lock();
        state.refs.forget_all();
        state.frames.forget_changed_fields();
        state.network.refusals = Default::default();
        for tab in state.tabs.iter_mut() {
            tab.journal = Default::default();
            tab.snapshots = Default::default();
            tab.failure = None;
            tab.pointer = None;
        }
        state.takeover = Takeover { is_active: false, needs_new_snapshot: true };
    }

    /// Fails if `command` would act on a page that the agent has not read since a takeover.
    pub(crate) fn require_new_snapshot(&self, command: &Command) -> Result<()> {
        let leaves_page = matches!(command, Command::Back {} | Command::Forward {});
        let acts_on_page = command.is_action() && command.needs_page() && !leaves_page;
        if acts_on_page && self.page.state.lock().takeover.needs_new_snapshot {
            let message = "The user has operated the page since you last read it.";
            return Err(Fault::new(Code::StaleRef, message, "Take a new snapshot first."));
        }
        Ok(())
    }

    /// Typing counts too, because a one-time code is often sent with its last digit. What was typed is not kept.
    fn note(&self, input: &Input) {
        let verb = match input {
            Input::Mouse { change: Transition::Down | Transition::Up, .. } => Verb::Click,
            Input::Key { change: Transition::Down, .. } | Input::Text { .. } => Verb::Press,
            _ => return,
        };
        note_user_action(&self.page, verb);
    }

    fn may_reach_new_field(&self, input: &Input) -> bool {
        match input {
            Input::Mouse { change, .. } => *change == Transition::Down,
            Input::Key { change: Transition::Down, key, .. } if key == "Tab" => true,
            Input::Wheel { .. } | Input::Key { change: Transition::Up, .. } => false,
            Input::Key { key, .. } if key == "Enter" => lock(&self.last_typed).take().is_none(),
            Input::Key { .. } | Input::Text { .. } | Input::Compose { .. } => {
                let previous = lock(&self.last_typed).replace(Instant::now());
                previous.is_none_or(|time| time.elapsed() > TYPING_PAUSE)
                    || Snapshots(&self.page).needs_secret_scan()
            }
        }
    }
}

fn may_toggle_picker(input: &Input) -> bool {
    match input {
        Input::Mouse { change, .. } => *change == Transition::Up,
        // A key that types nothing visible, such as Space, Enter or an arrow.
        Input::Key { change, key, .. } => {
            *change == Transition::Up && key.trim().chars().count() != 1
        }
        Input::Wheel { .. } | Input::Text { .. } | Input::Compose { .. } => false,
    }
}

fn no_clipboard() -> Fault {
    Fault::new(
        Code::Timeout,
        "The browser's clipboard does not answer.",
        "Try again, or stop the run.",
    )
}

async fn scan_for_secrets(page: Page) {
    let _ = timeout(LOOK_TIMEOUT, Snapshots(&page).scan_for_secrets()).await;
}

/// Sends the input at once. The future ends when the page has handled it.
fn dispatch(session: &Session, input: &Input) -> BoxFuture<'static, Result<Empty>> {
    match *input {
        Input::Mouse { change, x, y, button, buttons, clicks, modifiers } => {
            let kind = match change {
                Transition::Down => MouseEventKind::Pressed,
                Transition::Up => MouseEventKind::Released,
                Transition::Move => MouseEventKind::Moved,
            };
            let button = match (change, button) {
                (Transition::Move, _) if buttons & MouseButton::Left as u8 != 0 => {
                    MouseButton::Left
                }
                (Transition::Move, _) | (_, 3..) => MouseButton::None,
                (_, 0) => MouseButton::Left,
                (_, 1) => MouseButton::Middle,
                (_, 2) => MouseButton::Right,
            };
            session.call(MouseEvent {
                r#type: kind,
                x,
                y,
                button,
                buttons,
                click_count: clicks,
                modifiers,
            })
        }
        Input::Wheel { x, y, across, down } => {
            let kind = MouseEventKind::Wheel;
            session.call(WheelEvent { r#type: kind, x, y, delta_x: across, delta_y: down })
        }
        Input::Key { change, ref key, ref code, number, ref text, modifiers } => {
            let is_press = change == Transition::Down;
            let kind = if is_press { KeyEventKind::down(text) } else { KeyEventKind::KeyUp };
            let windows_virtual_key_code = number;
            session.call(KeyEvent {
                r#type: kind,
                key,
                code,
                text,
                windows_virtual_key_code,
                modifiers,
            })
        }
        Input::Text { ref text } => session.call(InsertText { text }),
        Input::Compose { ref text } => {
            let end = text.encode_utf16().count();
            session.call(SetComposition { text, selection_start: end, selection_end: end })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cdp::Connection;
    use crate::state::SharedState;

    #[tokio::test]
    async fn refusals_during_a_takeover_are_neither_listed_nor_counted_for_the_agent() {
        let state = SharedState::new();
        let input =
            UserInput::new(Page::current(Connection::new(tokio::io::sink()), state.clone()));
        input.take_over();
        for site in 0..20 {
            let refusal = Fault::refused("blocked", format!("Site {site} is blocked."), "");
            state.lock().network.refusals.add("GET", "https://a.test/", &refusal);
        }
        assert!(state.lock().network.refusals.unlisted > 0);
        input.forget_takeover();
        let refusals = &state.lock().network.refusals;
        assert_eq!((refusals.listed.len(), refusals.unlisted), (0, 0));
    }
}
