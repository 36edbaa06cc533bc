//! What the mouse can be told to do.

use serde::{Deserialize, Serialize};

/// CSS pixels from the left and the top of the viewport.
pub type Point = [f64; 2];

/// What the mouse does. Routines store this.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Motion {
    Click { button: Button, count: u8, modifiers: Vec<String> },
    Move,
    Down,
    Up,
    Drag { from: Point },
    Wheel { across: f64, down: f64 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Button {
    Left,
    Right,
    Middle,
}

impl Motion {
    pub const LEFT_CLICK: Self =
        Self::Click { button: Button::Left, count: 1, modifiers: Vec::new() };

    /// The motion for the flags of the `click` command.
    pub fn click(double: bool, right: bool) -> Self {
        let button = if right { Button::Right } else { Button::Left };
        Self::Click { button, count: 1 + u8::from(double), modifiers: Vec::new() }
    }
}
