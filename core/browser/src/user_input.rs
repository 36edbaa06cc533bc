//! The user's mouse and keyboard during a takeover, and the return of the page to the agent.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use hb_api::browser::{Command, Input, Transition};
use hb_api::{Code, Fault, Result};
use hb_control::{Action, Verb};
use tokio::time::timeout;

use crate::acting::listen_to_chains;
use crate::cdp::Session;
use crate::cdp::methods::{
    InsertText, KeyEvent, KeyEventKind, MouseButton, MouseEvent, MouseEventKind, SetComposition,
    WheelEvent,
};
use crate::dom::Dom;
use crate::page::Page;
use crate::snapshot::Snapshots;
use crate::state::{ActionRecord, Reach, Takeover};
use crate::sync::lock;

const SECRET_SCAN_TIMEOUT: Duration = Duration::from_secs(2);

/// After this long a pause in typing, the page may have moved the focus to another field.
const TYPING_PAUSE: Duration = Duration::from_millis(700);

/// How long the page may take to receive an input. Nothing waits for that.
const INPUT_LAG: Duration = Duration::from_secs(2);

/// Forwards the user's input to the current tab.
pub struct UserInput {
    page: Page,
    /// When the user last typed, unless they have pressed Enter since.
    last_typed: Mutex<Option<Instant>>,
}

/// Chromium draws an open `<select>` in a window of its own, which the live view does not show.
#[derive(Clone, Copy, PartialEq, Eq)]
enum SelectPopups {
    Native,
    InPage,
}

impl UserInput {
    pub(crate) fn new(page: Page) -> Self {
        Self { page, last_typed: Mutex::default() }
    }

    /// Attributes whatever follows to the user, until [`Self::hand_back`].
    pub fn take_over(&self) {
        self.page.state.lock().takeover.is_active = true;
    }

    /// Sends one input. Inputs arrive in the order of the calls.
    pub fn send(&self, input: &Input) {
        self.take_over();
        self.set_select_popups(SelectPopups::InPage);
        let may_reach_new_field = self.may_reach_new_field(input);
        let Ok(session) = self.page.session() else { return };
        // A secret field must be known before the page shows it as plain text, or puts it in a URL.
        if may_reach_new_field {
            let current = self.page.state.lock().tabs.current;
            tokio::spawn(scan_for_secrets(self.page.pinned_to(current)));
        }
        self.note(input);
        dispatch(&session, input);
    }

    /// Ends the takeover. Whatever could reveal what the user did is forgotten, and all refs go stale.
    pub async fn hand_back(&self) {
        self.set_select_popups(SelectPopups::Native);
        let tabs: Vec<_> = self.page.state.lock().tabs.iter().map(|tab| tab.number).collect();
        join_all(tabs.into_iter().map(|tab| scan_for_secrets(self.page.pinned_to(tab)))).await;
        let state = &mut *self.page.state.lock();
        state.refs.forget_all();
        state.frames.forget_changed_fields();
        state.network.refusals = Default::default();
        for tab in state.tabs.iter_mut() {
            tab.journal = Default::default();
            tab.snapshots = Default::default();
            tab.failure = None;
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
        listen_to_chains(&self.page);
        let state = &mut *self.page.state.lock();
        let action = Action { verb, ..Action::default() };
        let record = ActionRecord { action, tab: state.tabs.current, ..ActionRecord::default() };
        state.begin_input(record, Reach::Everything);
        let handled_by = state.causes.now() + INPUT_LAG.as_secs_f64();
        state.causes.inputs.end(None, handled_by);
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

    fn set_select_popups(&self, popups: SelectPopups) {
        let inline = popups == SelectPopups::InPage;
        for (id, frame) in self.page.state.lock().frames.iter() {
            if std::mem::replace(&mut frame.has_inline_selects, inline) != inline {
                let page = self.page.clone();
                let id = id.clone();
                tokio::spawn(async move {
                    Dom(&page).document(&id).await?.set_inline_selects(inline).await
                });
            }
        }
    }
}

async fn scan_for_secrets(page: Page) {
    let _ = timeout(SECRET_SCAN_TIMEOUT, Snapshots(&page).scan_for_secrets()).await;
}

fn dispatch(session: &Session, input: &Input) {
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
            session.send(MouseEvent {
                r#type: kind,
                x,
                y,
                button,
                buttons,
                click_count: clicks,
                modifiers,
            });
        }
        Input::Wheel { x, y, across, down } => {
            let kind = MouseEventKind::Wheel;
            session.send(WheelEvent { r#type: kind, x, y, delta_x: across, delta_y: down });
        }
        Input::Key { change, ref key, ref code, number, ref text, modifiers } => {
            let is_press = change == Transition::Down;
            let kind = if is_press { KeyEventKind::down(text) } else { KeyEventKind::KeyUp };
            let windows_virtual_key_code = number;
            session.send(KeyEvent {
                r#type: kind,
                key,
                code,
                text,
                windows_virtual_key_code,
                modifiers,
            });
        }
        Input::Text { ref text } => session.send(InsertText { text }),
        Input::Compose { ref text } => {
            let end = text.encode_utf16().count();
            session.send(SetComposition { text, selection_start: end, selection_end: end });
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
        input.hand_back().await;
        let refusals = &state.lock().network.refusals;
        assert_eq!((refusals.listed.len(), refusals.unlisted), (0, 0));
    }
}
