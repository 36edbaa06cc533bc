//! The user's input during a takeover, as the card page sends it.

use serde::Deserialize;
use ts_rs::TS;

/// One input event. It has no `Debug`, so that no log can record a key.
#[derive(Deserialize, TS)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Input {
    /// `button` and `buttons` are as in the DOM, and `modifiers` as in the DevTools protocol.
    Mouse {
        change: Transition,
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
    /// `number` is the Windows key code.
    Key {
        change: Transition,
        key: String,
        code: String,
        number: u32,
        text: String,
        modifiers: u8,
    },
    /// Text that was pasted, or that an input method has committed.
    Text {
        text: String,
    },
    /// Text that an input method is still composing.
    Compose {
        text: String,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, TS)]
#[serde(rename_all = "kebab-case")]
pub enum Transition {
    Down,
    Up,
    Move,
}
