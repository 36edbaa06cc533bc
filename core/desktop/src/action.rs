//! The members of `computer_toolset_20260801`, and the opening of an app.

use std::time::Duration;

use hb_browser::{Result, clip};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::guard::Aim;
use crate::keyboard::aim_of;
use crate::{keys, wrong};

const MAX_SECONDS: f64 = 100.0;

/// Across and down, in pixels.
pub(crate) type Point = [i16; 2];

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
        scroll_direction: Direction,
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
    /// The keys to hold meanwhile.
    pub(crate) text: Option<String>,
}

/// Each has the number of its mouse button.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Up = 4,
    Down,
    Left,
    Right,
}

impl Action {
    pub fn of(name: &str, input: &Value) -> Result<Self> {
        Self::deserialize(json!({ "name": name, "input": input }))
            .map_err(|error| wrong(clip(&error.to_string(), 600)))
    }

    /// Its input, for the records.
    pub fn arguments(&self) -> serde_json::Map<String, Value> {
        let mut fields =
            json!(self).get("input").and_then(Value::as_object).cloned().unwrap_or_default();
        fields.retain(|key, value| !value.is_null() && key != "app");
        fields
    }

    pub(crate) fn aim(&self) -> Option<Aim> {
        use Action::*;
        match self {
            Screenshot {} | Zoom { .. } | CursorPosition {} | Wait { .. } | OpenApp { .. } => None,
            Key { text, .. } => {
                let first = keys::chords(text).next().and_then(Result::ok);
                Some(first.map_or(Aim::Focus, |chord| aim_of(&chord)))
            }
            Type { .. } | HoldKey { .. } => Some(Aim::Focus),
            LeftMouseDown {} | LeftMouseUp {} => Some(Aim::Pointer(None)),
            MouseMove { coordinate: at } | LeftClickDrag { start_coordinate: at, .. } => {
                Some(Aim::Pointer(Some(*at)))
            }
            LeftClick(at)
            | RightClick(at)
            | MiddleClick(at)
            | DoubleClick(at)
            | TripleClick(at)
            | Scroll { at, .. } => Some(Aim::Pointer(at.coordinate)),
        }
    }
}

pub(crate) fn seconds(duration: f64) -> Result<Duration> {
    match (0.0..=MAX_SECONDS).contains(&duration) {
        true => Ok(Duration::from_secs_f64(duration)),
        false => Err(wrong(format!("duration is 0 to {MAX_SECONDS} seconds"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn key_is_aimed_as_it_is_pressed() {
        let goes_to_manager = |text: &str| {
            let action = Action::of("key", &json!({ "text": text })).unwrap();
            matches!(action.aim(), Some(Aim::Manager))
        };
        for text in ["alt+Tab", "alt + Tab", " alt+Tab\n", "alt+Tab alt+Tab"] {
            assert!(goes_to_manager(text), "{text}");
        }
        assert!(!goes_to_manager("a alt+Tab") && !goes_to_manager(" "));
    }
}
