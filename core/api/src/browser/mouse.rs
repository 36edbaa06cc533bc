//! What the mouse can be told to do.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// CSS pixels from the left and the top of the viewport.
pub type Point = [f64; 2];

// A point of a screenshot, written as `X,Y`. A doc comment would be repeated in the tool's schema.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct PicturePoint(pub Point);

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

impl FromStr for PicturePoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number =
            |text: &str| text.trim().parse().ok().filter(|number| (0.0..1e6).contains(number));
        let pair = text.trim().trim_matches(['(', ')', '[', ']']).split_once(',');
        pair.and_then(|(x, y)| Some(Self([number(x)?, number(y)?])))
            .ok_or("give the pixels from the left and from the top, as in 120,45")
    }
}

impl TryFrom<String> for PicturePoint {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<PicturePoint> for String {
    fn from(PicturePoint([x, y]): PicturePoint) -> Self {
        format!("{x},{y}")
    }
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
