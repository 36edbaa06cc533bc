//! The members of `browser_toolset_20260801`, as hb's browser commands.

use std::time::Duration;

use hb_browser::{Button, Command, Direction, Motion, Point, Property, Ref};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Call;

/// The longer side of a screenshot. The API refuses one that is too large, and each pixel costs.
const PICTURE_PIXELS: u32 = 1024;

const MAX_SECONDS: f64 = 30.0;
const MAX_KEYS: usize = 200;
const NOTCH_PIXELS: f64 = 100.0;

/// A call of a member.
pub struct Member {
    /// The tab to turn to first.
    pub tab: Option<u32>,
    pub deed: Deed,
    /// Whether its result must be the browser's state alone.
    pub is_about_tabs: bool,
}

pub enum Deed {
    Do(Command),
    /// A snapshot, without its lines below `depth`.
    Read {
        command: Command,
        depth: usize,
    },
    /// What that takes depends on the kind of field.
    Set {
        field: Ref,
        text: String,
    },
    /// The entries since the last such read.
    Console,
    Network,
    Pause(Duration),
}

#[derive(Deserialize)]
#[serde(tag = "name", content = "input", rename_all = "snake_case")]
enum Asked {
    Navigate { url: String },
    ListTabs {},
    NewTab {},
    SwitchTab {},
    CloseTab {},
    ReadPage { depth: Option<usize>, filter: Option<String>, r#ref: Option<Ref> },
    GetPageText {},
    ReadConsole {},
    ReadNetwork {},
    Find { query: String },
    FormInput { target: Target, value: Value },
    FileUpload { target: Target, paths: Option<Vec<String>> },
    ScrollTo { target: Target },
    Screenshot {},
    Zoom { region: [f64; 4] },
    LeftClick(Click),
    RightClick(Click),
    MiddleClick(Click),
    DoubleClick(Click),
    TripleClick(Click),
    Hover { target: Target },
    MouseMove { target: Target },
    LeftClickDrag { from: Target, target: Target },
    LeftMouseDown { target: Target },
    LeftMouseUp { target: Target },
    Scroll { target: Target, scroll_direction: Direction, scroll_amount: Option<u32> },
    Type { text: String },
    Key { text: String, repeat: Option<usize> },
    HoldKey { text: String, duration: f64 },
    Wait { duration: f64 },
    JavascriptExec { text: String },
}

#[derive(Deserialize)]
struct Click {
    target: Target,
    modifiers: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Target {
    Coordinate { x: f64, y: f64 },
    Ref { r#ref: Ref },
}

impl Member {
    /// The scale of a screenshot of the usual window, which counts until one has been taken.
    pub const SCALE: f64 = PICTURE_PIXELS as f64 / 1280.0;

    /// Reads a call whose coordinates are those of a picture of this `scale`. The error is for the model.
    pub fn of(call: &Call, scale: f64) -> Result<Self, String> {
        let input = Asked::deserialize(json!({ "name": call.name, "input": call.input }))
            .map_err(|error| error.to_string())?;
        let tab = call.input.get("tab_id").filter(|it| !it.is_null());
        let tab = tab
            .map(|it| {
                it.as_str().and_then(|it| it.parse().ok()).ok_or("there is no tab of that tab_id")
            })
            .transpose()?;
        let command = match (&input, tab) {
            (Asked::ListTabs {}, _) => Command::Tabs {},
            (Asked::NewTab {}, _) => {
                Command::Open { url: "about:blank".into(), new_tab: true, account: None }
            }
            (Asked::SwitchTab {}, Some(tab)) => Command::Tab { tab },
            (Asked::CloseTab {}, Some(_)) => Command::CloseTab { tab },
            _ => return Ok(Self { tab, deed: input.deed(scale)?, is_about_tabs: false }),
        };
        Ok(Self { tab: None, deed: Deed::Do(command), is_about_tabs: true })
    }
}

impl Asked {
    fn deed(self, scale: f64) -> Result<Deed, String> {
        let mouse = |target: Target, motion| match target {
            Target::Ref { r#ref } => Command::Mouse { r#ref: Some(r#ref), at: None, motion },
            Target::Coordinate { x, y } => {
                Command::Mouse { r#ref: None, at: Some(unscaled([x, y], scale)), motion }
            }
        };
        let click = |Click { target, modifiers }, button, count| {
            let modifiers = modifiers.unwrap_or_default();
            let modifiers = modifiers
                .split('+')
                .map(str::trim)
                .filter(|it| !it.is_empty())
                .map(String::from)
                .collect();
            mouse(target, Motion::Click { button, count, modifiers })
        };
        Ok(Deed::Do(match self {
            Self::ListTabs {} | Self::NewTab {} | Self::SwitchTab {} | Self::CloseTab {} => {
                return Err("tab_id is missing".into());
            }
            Self::Navigate { url } => match url.trim() {
                "back" => Command::Back {},
                "forward" => Command::Forward {},
                "reload" => Command::Refresh {},
                _ => Command::Open { url, new_tab: false, account: None },
            },
            Self::ReadPage { depth, filter, r#ref } => {
                let interactive = filter.is_some_and(|it| it == "interactive");
                let command =
                    Command::Snapshot { r#ref, interactive, changes: false, offset: None };
                return Ok(Deed::Read { command, depth: depth.unwrap_or(15).max(1) });
            }
            Self::GetPageText {} => {
                Command::Get { what: Property::Text, r#ref: None, name: None, offset: None }
            }
            Self::ReadConsole {} => return Ok(Deed::Console),
            Self::ReadNetwork {} => return Ok(Deed::Network),
            Self::Find { query } => Command::Search { query },
            Self::FormInput { target, value } => match (target.element()?, value) {
                (r#ref, Value::Bool(true)) => Command::Check { r#ref },
                (r#ref, Value::Bool(false)) => Command::Uncheck { r#ref },
                (field, Value::String(text)) => return Ok(Deed::Set { field, text }),
                (_, Value::Number(number)) if hb_browser::may_be_rounded(&number) => {
                    return Err("value has too many digits for a number, so give a string".into());
                }
                (field, Value::Number(number)) if number.is_f64() => {
                    return Ok(Deed::Set {
                        field,
                        text: number.as_f64().unwrap_or_default().to_string(),
                    });
                }
                (field, Value::Number(number)) => {
                    return Ok(Deed::Set { field, text: number.to_string() });
                }
                _ => return Err("value is a string, a number or a boolean".into()),
            },
            Self::FileUpload { target, paths } => {
                let files = paths
                    .filter(|it| !it.is_empty())
                    .ok_or("give paths: no document is staged here")?;
                Command::Upload { r#ref: target.element()?, files }
            }
            Self::ScrollTo { target } => Command::Scroll {
                direction: Direction::To,
                r#ref: Some(target.element()?),
                pixels: None,
            },
            Self::Screenshot {} => Command::Look { region: None, pixels: PICTURE_PIXELS },
            Self::Zoom { region: [left, top, right, bottom] } => Command::Look {
                region: Some([[left, top], [right, bottom]].map(|it| unscaled(it, scale))),
                pixels: PICTURE_PIXELS,
            },
            Self::LeftClick(it) => click(it, Button::Left, 1),
            Self::RightClick(it) => click(it, Button::Right, 1),
            Self::MiddleClick(it) => click(it, Button::Middle, 1),
            Self::DoubleClick(it) => click(it, Button::Left, 2),
            Self::TripleClick(it) => click(it, Button::Left, 3),
            Self::Hover { target } | Self::MouseMove { target } => mouse(target, Motion::Move),
            Self::LeftMouseDown { target } => mouse(target, Motion::Down),
            Self::LeftMouseUp { target } => mouse(target, Motion::Up),
            Self::LeftClickDrag { from: Target::Coordinate { x, y }, target } => {
                mouse(target, Motion::Drag { from: unscaled([x, y], scale) })
            }
            Self::LeftClickDrag { .. } => return Err("from must be a coordinate".into()),
            Self::Scroll { target, scroll_direction, scroll_amount } => {
                let notches = scroll_amount.unwrap_or(3);
                if !(1..=10).contains(&notches) {
                    return Err("scroll_amount is 1 to 10".into());
                }
                let far = f64::from(notches) * NOTCH_PIXELS;
                let (across, down) = match scroll_direction {
                    Direction::Left => (-far, 0.0),
                    Direction::Right => (far, 0.0),
                    Direction::Up => (0.0, -far),
                    Direction::Down => (0.0, far),
                    _ => return Err("scroll_direction is up, down, left or right".into()),
                };
                mouse(target, Motion::Wheel { across, down })
            }
            Self::Type { text } => Command::Write { r#ref: None, text },
            Self::Key { text, repeat } => {
                let once: Vec<_> =
                    if text == " " { vec![" "] } else { text.split_whitespace().collect() };
                let count = once.len().saturating_mul(repeat.unwrap_or(1));
                if !(1..=MAX_KEYS).contains(&count) {
                    return Err(format!("one call presses 1 to {MAX_KEYS} keys"));
                }
                Command::Keys {
                    r#ref: None,
                    keys: once.into_iter().cycle().take(count).map(String::from).collect(),
                    seconds: 0.0,
                }
            }
            Self::HoldKey { text, duration } => {
                Command::Keys { r#ref: None, keys: vec![text], seconds: seconds(duration)? }
            }
            Self::Wait { duration } => {
                return Ok(Deed::Pause(Duration::from_secs_f64(seconds(duration)?)));
            }
            Self::JavascriptExec { text } => Command::Eval { script: text },
        }))
    }
}

impl Target {
    fn element(self) -> Result<Ref, &'static str> {
        if let Self::Ref { r#ref } = self { Ok(r#ref) } else { Err("target must be a ref") }
    }
}

fn unscaled(point: Point, scale: f64) -> Point {
    point.map(|it| (it / scale).round())
}

fn seconds(duration: f64) -> Result<f64, String> {
    Some(duration)
        .filter(|it| (0.0..=MAX_SECONDS).contains(it))
        .ok_or(format!("duration is 0 to {MAX_SECONDS} seconds"))
}
