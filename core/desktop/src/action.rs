//! The actions of Anthropic's `computer_toolset_20260801`, and hb's own `open_app`.

use std::time::Duration;

use hb_api::{Result, clip};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::error::invalid_call;
use crate::input::InputTarget;
use crate::keys;
use crate::screen::Point;

const MAX_SECONDS: f64 = 100.0;

#[derive(Serialize, Deserialize)]
#[serde(tag = "name", content = "input", rename_all = "snake_case")]
pub enum Action {
    Screenshot {},
    Zoom {
        region: [i16; 4],
    },
    CursorPosition {},
    Wait {
        duration: f64,
    },
    MouseMove {
        coordinate: Point,
    },
    LeftClick(Click),
    RightClick(Click),
    MiddleClick(Click),
    DoubleClick(Click),
    TripleClick(Click),
    LeftMouseDown {},
    LeftMouseUp {},
    LeftClickDrag {
        start_coordinate: Point,
        coordinate: Point,
        text: Option<String>,
    },
    Scroll {
        scroll_direction: ScrollDirection,
        scroll_amount: u32,
        #[serde(flatten)]
        at: Click,
    },
    Type {
        text: String,
    },
    Key {
        text: String,
        repeat: Option<usize>,
    },
    HoldKey {
        text: String,
        duration: f64,
    },
    OpenApp {
        app: String,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Click {
    pub(crate) coordinate: Option<Point>,
    /// The modifier keys to hold during the click.
    pub(crate) text: Option<String>,
}

/// Each value is the number of the X mouse button that scrolls that way.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ScrollDirection {
    Up = 4,
    Down,
    Left,
    Right,
}

/// An input by which a person would have an app send something.
pub enum Trigger<'a> {
    /// At this point, or else where the pointer is.
    Click(Option<Point>),
    Drag,
    Key(&'a str),
}

impl Action {
    /// Parses a model's tool call.
    pub fn of(name: &str, input: &Value) -> Result<Self> {
        Self::deserialize(Value::from_iter([("name", name.into()), ("input", input.clone())]))
            .map_err(|error| invalid_call(clip(&error.to_string(), 600)))
    }

    /// The action's arguments, for the records. The app is left out, since it is recorded as the step's target.
    pub fn arguments(&self) -> Map<String, Value> {
        let call = serde_json::to_value(self).unwrap_or_default();
        let mut fields = call.get("input").and_then(Value::as_object).cloned().unwrap_or_default();
        fields.retain(|key, value| !value.is_null() && key != "app");
        fields
    }

    /// `None` if it only looks, moves, scrolls or types. A line break in typed text is the Enter key.
    pub fn trigger(&self) -> Option<Trigger<'_>> {
        use Action::*;
        match self {
            LeftClick(at) | RightClick(at) | MiddleClick(at) | DoubleClick(at)
            | TripleClick(at) => Some(Trigger::Click(at.coordinate)),
            LeftMouseDown {} | LeftMouseUp {} | LeftClickDrag { .. } => Some(Trigger::Drag),
            Key { text, .. } | HoldKey { text, .. } => Some(Trigger::Key(text)),
            Type { text } => text.contains('\n').then_some(Trigger::Key("Return")),
            _ => None,
        }
    }

    /// Where the action's first input event goes. `None` if it sends no input.
    pub(crate) fn target(&self) -> Option<InputTarget> {
        use Action::*;
        match self {
            Screenshot {} | Zoom { .. } | CursorPosition {} | Wait { .. } | OpenApp { .. } => None,
            Key { text, .. } => {
                let first = keys::chords(text).next().and_then(Result::ok);
                Some(first.map_or(InputTarget::Focus, |chord| InputTarget::of_chord(&chord)))
            }
            Type { .. } | HoldKey { .. } => Some(InputTarget::Focus),
            LeftMouseDown {} | LeftMouseUp {} => Some(InputTarget::Pointer(None)),
            MouseMove { coordinate: at } | LeftClickDrag { start_coordinate: at, .. } => {
                Some(InputTarget::Pointer(Some(*at)))
            }
            LeftClick(at)
            | RightClick(at)
            | MiddleClick(at)
            | DoubleClick(at)
            | TripleClick(at)
            | Scroll { at, .. } => Some(InputTarget::Pointer(at.coordinate)),
        }
    }
}

pub(crate) fn seconds(duration: f64) -> Result<Duration> {
    match (0.0..=MAX_SECONDS).contains(&duration) {
        true => Ok(Duration::from_secs_f64(duration)),
        false => Err(invalid_call(format!("duration must be 0 to {MAX_SECONDS} seconds"))),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_leading_alt_tab_targets_the_window_manager() {
        let goes_to_manager = |text: &str| {
            let action = Action::of("key", &json!({ "text": text })).unwrap();
            matches!(action.target(), Some(InputTarget::WindowManager))
        };
        for text in ["alt+Tab", "alt + Tab", " alt+Tab\n", "alt+Tab alt+Tab"] {
            assert!(goes_to_manager(text), "{text}");
        }
        assert!(!goes_to_manager("a alt+Tab") && !goes_to_manager(" "));
    }
}
