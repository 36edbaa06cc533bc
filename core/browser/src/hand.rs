//! The person's mouse and keyboard, and the return of the page to the agent.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde::Deserialize;
use serde_json::json;
use tokio::time::timeout;

use crate::Browser;
use crate::command::Command;
use crate::fault::{Code, Fault, Result};
use crate::state::OWN_TAB;

/// How long a page may take to be searched for secret fields.
const TO_READ: Duration = Duration::from_secs(2);

/// After such a pause in typing, the page may have put another field under the caret.
const PAUSE: Duration = Duration::from_millis(700);

/// One thing that the person does. It has no `Debug`, so that no log can hold a key.
#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[allow(missing_docs)]
pub enum Input {
    /// `button` and `buttons` are as in the DOM, and `modifiers` as in the protocol.
    Mouse {
        change: Change,
        x: f64,
        y: f64,
        button: usize,
        buttons: u8,
        clicks: u8,
        modifiers: u8,
    },
    Wheel {
        x: f64,
        y: f64,
        across: f64,
        down: f64,
    },
    Key {
        change: Change,
        key: String,
        code: String,
        number: u32,
        text: String,
        modifiers: u8,
    },
    /// Pasted text, or what an input method has settled on.
    Text {
        text: String,
    },
    /// What an input method has so far.
    Compose {
        text: String,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs)]
pub enum Change {
    Down,
    Up,
    Move,
}

impl Browser {
    /// Gives an input to the current tab, in the order of the calls.
    pub fn operate(self: &Arc<Self>, input: &Input) {
        self.note_operated();
        self.draw_lists(true);
        let (method, params) = match input {
            Input::Mouse { change, x, y, button, buttons, clicks, modifiers } => {
                let (kind, button) = match change {
                    Change::Down => ("mousePressed", *button),
                    Change::Up => ("mouseReleased", *button),
                    Change::Move => ("mouseMoved", if buttons & 1 == 1 { 0 } else { usize::MAX }),
                };
                let button = ["left", "middle", "right"].get(button).unwrap_or(&"none");
                let params = json!({
                    "type": kind, "x": x, "y": y, "modifiers": modifiers,
                    "button": button, "buttons": buttons, "clickCount": clicks,
                });
                ("dispatchMouseEvent", params)
            }
            Input::Wheel { x, y, across, down } => (
                "dispatchMouseEvent",
                json!({ "type": "mouseWheel", "x": x, "y": y, "deltaX": across, "deltaY": down }),
            ),
            Input::Key { change, key, code, number, text, modifiers } => {
                let kind = match change {
                    Change::Down if text.is_empty() => "rawKeyDown",
                    Change::Down => "keyDown",
                    Change::Up | Change::Move => "keyUp",
                };
                let params = json!({
                    "type": kind, "key": key, "code": code, "text": text,
                    "windowsVirtualKeyCode": number, "modifiers": modifiers,
                });
                ("dispatchKeyEvent", params)
            }
            Input::Text { text } => ("insertText", json!({ "text": text })),
            Input::Compose { text } => {
                let end = text.encode_utf16().count();
                (
                    "imeSetComposition",
                    json!({ "text": text, "selectionStart": end, "selectionEnd": end }),
                )
            }
        };
        // A secret field must be known before the page shows it as plain text, or sends it in a URL.
        let may_enter_field = match input {
            Input::Mouse { change, .. } => *change == Change::Down,
            Input::Key { change: Change::Down, key, .. } if key == "Tab" => true,
            Input::Wheel { .. } | Input::Key { change: Change::Up, .. } => false,
            Input::Key { key, .. } if key == "Enter" => self.state().last_typed.take().is_none(),
            _ => {
                let before = self.state().last_typed.replace(Instant::now());
                before.is_none_or(|time| time.elapsed() > PAUSE) || self.is_unsearched()
            }
        };
        let Ok(session) = self.session() else { return };
        if may_enter_field {
            let (browser, tab) = (self.clone(), self.state().current);
            tokio::spawn(async move { browser.search(tab).await });
        }
        self.cdp.send(&session, &format!("Input.{method}"), params);
    }

    /// Counts what follows as the person's, until they give the page back.
    pub fn note_operated(&self) {
        self.state().is_operated = true;
    }

    /// Chromium draws an open list outside the page, where the live view does not have it.
    fn draw_lists(self: &Arc<Self>, inside: bool) {
        for (id, frame) in &mut self.state().frames {
            if std::mem::replace(&mut frame.draws_lists, inside) != inside {
                let (browser, id) = (self.clone(), id.clone());
                tokio::spawn(async move {
                    browser.document(&id).await?.run("drawLists", json!([inside])).await
                });
            }
        }
    }

    /// Forgets all that could tell of the person's time, and has the agent read the page before it acts.
    pub async fn give_back(self: &Arc<Self>) {
        self.draw_lists(false);
        let tabs: Vec<_> = self.state().tabs.keys().copied().collect();
        join_all(tabs.into_iter().map(|tab| self.search(tab))).await;
        let state = &mut *self.state();
        state.forget_refs();
        state.traffic.refusals.clear();
        for tab in state.tabs.values_mut() {
            (tab.journal, tab.snapshots, tab.failure) = Default::default();
        }
        (state.is_operated, state.is_unread) = (false, true);
    }

    pub(crate) fn require_reading(&self, command: &Command) -> Result<()> {
        let is_blind = command.is_action() && command.needs_page() && self.state().is_unread;
        let leaves = matches!(command, Command::Back {} | Command::Forward {});
        if !is_blind || leaves {
            return Ok(());
        }
        let message = "The person has operated the page since you last read it.";
        Err(Fault::new(Code::StaleRef, message, "Take a new snapshot first."))
    }

    /// Whether the current page has never been searched for secret fields.
    pub(crate) fn is_unsearched(&self) -> bool {
        let main = self.main_frame().unwrap_or_default();
        self.state().frame(&main).is_ok_and(|frame| frame.has_secret.is_none())
    }

    async fn search(&self, tab: u32) {
        let _ = timeout(TO_READ, OWN_TAB.scope(Arc::new(tab.into()), self.plain_text())).await;
    }
}
