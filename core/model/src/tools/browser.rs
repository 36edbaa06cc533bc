//! Translates calls of the API's browser toolset into hb's browser commands.

use std::time::Duration;

use hb_api::browser::{Button, Command, Direction, Motion, Point, Property, Ref};
use hb_api::exact::may_be_rounded;
use serde::Deserialize;
use serde_json::Number;

use crate::call::{InvalidCall, ToolCall};

/// The longer side of a screenshot. The API refuses large images, and charges by the pixel.
const SCREENSHOT_PIXELS: u32 = 1024;

/// Screenshot pixels per page pixel, for the default window. It applies until a screenshot has been taken.
pub const DEFAULT_SCALE: f64 = SCREENSHOT_PIXELS as f64 / 1280.0;

const MAX_SECONDS: f64 = 30.0;
const MAX_KEYS: usize = 200;
const WHEEL_NOTCH_PIXELS: f64 = 100.0;
const DEFAULT_DEPTH: usize = 15;

pub struct BrowserCall {
    /// The tab to switch to before the action.
    pub tab: Option<u32>,
    pub action: BrowserAction,
    pub result_form: ResultForm,
}

pub enum BrowserAction {
    Command(Command),
    /// Takes a snapshot, and drops its lines that are nested deeper than `depth`.
    ReadPage {
        snapshot: Command,
        depth: usize,
    },
    /// Fills a text field or selects in a list, whichever `field` turns out to be.
    SetField {
        field: Ref,
        text: String,
    },
    /// Reads the messages and errors since the last such read.
    ReadConsole,
    /// Reads the requests since the last such read.
    ReadNetwork,
    /// Holds a key down for a time.
    HoldKey(Command),
    Sleep(Duration),
}

/// What the API accepts as the result of a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ResultForm {
    ContentAndState,
    StateOnly,
    /// Only the browser's state, in which the active tab is the only one reported as opened.
    StateOfNewTab,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Member {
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
    FormInput { target: Target, value: FormValue },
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

/// The part of the input that any member may have.
#[derive(Deserialize)]
struct CommonInput {
    tab_id: Option<String>,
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

#[derive(Deserialize)]
#[serde(untagged, expecting = "value must be a string, a number or a boolean")]
enum FormValue {
    Checked(bool),
    Text(String),
    Number(Number),
}

impl BrowserCall {
    /// The call's coordinates are those of a screenshot with `scale` pixels per page pixel.
    pub fn parse(call: &ToolCall, scale: f64) -> Result<Self, InvalidCall> {
        let member: Member = call.decode()?;
        let tab = CommonInput::deserialize(&call.input)?.tab_id.map(|id| id.parse()).transpose();
        let tab = tab.map_err(|_| InvalidCall::new("no tab has that tab_id"))?;
        let result_form = match member {
            Member::NewTab {} => ResultForm::StateOfNewTab,
            Member::ListTabs {} | Member::SwitchTab {} | Member::CloseTab {} => {
                ResultForm::StateOnly
            }
            _ => ResultForm::ContentAndState,
        };
        let action = member.into_action(tab, scale)?;
        Ok(Self {
            tab: tab.filter(|_| result_form == ResultForm::ContentAndState),
            action,
            result_form,
        })
    }
}

impl Member {
    fn into_action(self, tab: Option<u32>, scale: f64) -> Result<BrowserAction, InvalidCall> {
        let tab = || tab.ok_or_else(|| InvalidCall::new("tab_id is missing"));
        let mouse = |target: Target, motion| match target {
            Target::Ref { r#ref } => Command::Mouse { r#ref: Some(r#ref), at: None, motion },
            Target::Coordinate { x, y } => {
                Command::Mouse { r#ref: None, at: Some(page_point([x, y], scale)), motion }
            }
        };
        let click = |Click { target, modifiers }, button, count| {
            let modifiers = modifiers.unwrap_or_default();
            let names = modifiers.split('+').map(str::trim).filter(|name| !name.is_empty());
            mouse(
                target,
                Motion::Click { button, count, modifiers: names.map(String::from).collect() },
            )
        };
        Ok(BrowserAction::Command(match self {
            Self::ReadPage { depth, filter, r#ref } => {
                let interactive = filter.is_some_and(|filter| filter == "interactive");
                let snapshot =
                    Command::Snapshot { r#ref, interactive, changes: false, offset: None };
                let depth = depth.unwrap_or(DEFAULT_DEPTH).max(1);
                return Ok(BrowserAction::ReadPage { snapshot, depth });
            }
            Self::ReadConsole {} => return Ok(BrowserAction::ReadConsole),
            Self::ReadNetwork {} => return Ok(BrowserAction::ReadNetwork),
            Self::FormInput { target, value } => return value.into_action(target.element()?),
            Self::Wait { duration } => {
                return Ok(BrowserAction::Sleep(Duration::from_secs_f64(checked_seconds(
                    duration,
                )?)));
            }
            Self::HoldKey { text, duration } => {
                let seconds = checked_seconds(duration)?;
                return Ok(BrowserAction::HoldKey(Command::Keys {
                    r#ref: None,
                    keys: vec![text],
                    seconds,
                }));
            }
            Self::ListTabs {} => Command::Tabs {},
            Self::NewTab {} => {
                Command::Open { url: "about:blank".into(), new_tab: true, account: None }
            }
            Self::SwitchTab {} => Command::Tab { tab: tab()? },
            Self::CloseTab {} => Command::CloseTab { tab: Some(tab()?) },
            Self::Navigate { url } => match url.trim() {
                "back" => Command::Back {},
                "forward" => Command::Forward {},
                "reload" => Command::Refresh {},
                _ => Command::Open { url, new_tab: false, account: None },
            },
            Self::GetPageText {} => {
                Command::Get { what: Property::Text, r#ref: None, name: None, offset: None }
            }
            Self::Find { query } => Command::Search { query },
            Self::FileUpload { target, paths } => {
                let files = paths.filter(|paths| !paths.is_empty());
                let files = files
                    .ok_or_else(|| InvalidCall::new("give paths: no document is staged here"))?;
                Command::Upload { r#ref: target.element()?, files }
            }
            Self::ScrollTo { target } => Command::Scroll {
                direction: Direction::To,
                r#ref: Some(target.element()?),
                pixels: None,
            },
            Self::Screenshot {} => Command::Look { region: None, pixels: SCREENSHOT_PIXELS },
            Self::Zoom { region: [left, top, right, bottom] } => {
                let corners =
                    [[left, top], [right, bottom]].map(|corner| page_point(corner, scale));
                Command::Look { region: Some(corners), pixels: SCREENSHOT_PIXELS }
            }
            Self::LeftClick(input) => click(input, Button::Left, 1),
            Self::RightClick(input) => click(input, Button::Right, 1),
            Self::MiddleClick(input) => click(input, Button::Middle, 1),
            Self::DoubleClick(input) => click(input, Button::Left, 2),
            Self::TripleClick(input) => click(input, Button::Left, 3),
            Self::Hover { target } | Self::MouseMove { target } => mouse(target, Motion::Move),
            Self::LeftMouseDown { target } => mouse(target, Motion::Down),
            Self::LeftMouseUp { target } => mouse(target, Motion::Up),
            Self::LeftClickDrag { from: Target::Coordinate { x, y }, target } => {
                mouse(target, Motion::Drag { from: page_point([x, y], scale) })
            }
            Self::LeftClickDrag { .. } => {
                return Err(InvalidCall::new("from must be a coordinate"));
            }
            Self::Scroll { target, scroll_direction, scroll_amount } => {
                mouse(target, wheel(scroll_direction, scroll_amount.unwrap_or(3))?)
            }
            Self::Type { text } => Command::Write { r#ref: None, text },
            Self::Key { text, repeat } => Command::Keys {
                r#ref: None,
                keys: key_presses(&text, repeat.unwrap_or(1))?,
                seconds: 0.0,
            },
            Self::JavascriptExec { text } => Command::Eval { script: text },
        }))
    }
}

impl Target {
    fn element(self) -> Result<Ref, InvalidCall> {
        match self {
            Self::Ref { r#ref } => Ok(r#ref),
            Self::Coordinate { .. } => Err(InvalidCall::new("target must be a ref")),
        }
    }
}

impl FormValue {
    fn into_action(self, field: Ref) -> Result<BrowserAction, InvalidCall> {
        let text = match self {
            Self::Checked(true) => {
                return Ok(BrowserAction::Command(Command::Check { r#ref: field }));
            }
            Self::Checked(false) => {
                return Ok(BrowserAction::Command(Command::Uncheck { r#ref: field }));
            }
            Self::Text(text) => text,
            Self::Number(number) if may_be_rounded(&number) => {
                return Err(InvalidCall::new(
                    "value has too many digits for a number, so give a string",
                ));
            }
            // This writes 3.0 as "3".
            Self::Number(number) if number.is_f64() => {
                number.as_f64().unwrap_or_default().to_string()
            }
            Self::Number(number) => number.to_string(),
        };
        Ok(BrowserAction::SetField { field, text })
    }
}

fn wheel(direction: Direction, notches: u32) -> Result<Motion, InvalidCall> {
    if !(1..=10).contains(&notches) {
        return Err(InvalidCall::new("scroll_amount must be 1 to 10"));
    }
    let pixels = f64::from(notches) * WHEEL_NOTCH_PIXELS;
    let (across, down) = match direction {
        Direction::Left => (-pixels, 0.0),
        Direction::Right => (pixels, 0.0),
        Direction::Up => (0.0, -pixels),
        Direction::Down => (0.0, pixels),
        _ => return Err(InvalidCall::new("scroll_direction must be up, down, left or right")),
    };
    Ok(Motion::Wheel { across, down })
}

fn key_presses(text: &str, repeat: usize) -> Result<Vec<String>, InvalidCall> {
    let keys: Vec<_> = if text == " " { vec![" "] } else { text.split_whitespace().collect() };
    let count = keys.len().saturating_mul(repeat);
    if !(1..=MAX_KEYS).contains(&count) {
        return Err(InvalidCall::new(format!("one call presses 1 to {MAX_KEYS} keys")));
    }
    Ok(keys.into_iter().cycle().take(count).map(String::from).collect())
}

fn page_point(in_screenshot: Point, scale: f64) -> Point {
    in_screenshot.map(|coordinate| (coordinate / scale).round())
}

fn checked_seconds(duration: f64) -> Result<f64, InvalidCall> {
    match (0.0..=MAX_SECONDS).contains(&duration) {
        true => Ok(duration),
        false => Err(InvalidCall::new(format!("duration must be 0 to {MAX_SECONDS} seconds"))),
    }
}
