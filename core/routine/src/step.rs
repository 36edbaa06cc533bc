//! One step of a routine, and its conversion from and to a browser command.

use std::collections::BTreeMap;

use hb_api::browser::{Answer, Command, Direction, Hop, Locator, Motion, Need, Point, Ref};
use hb_policy::MASK;
use serde::{Deserialize, Serialize};

use crate::write::RecordedWrite;

const MAX_NAME_CHARS: usize = 30;

/// The values given for a routine's inputs, by name.
pub type Inputs = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RoutineStep {
    pub action: StepAction,
    /// The index of the step's tab among the open tabs.
    #[serde(default, skip_serializing_if = "is_first")]
    pub tab: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<Locator>,
    /// The name of the input that replaces the step's text or URL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<String>,
    /// The write requests that the step sent when it was recorded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub writes: Vec<RecordedWrite>,
    /// The HTTP error status of the page when the step was recorded. A replay tolerates the same status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub page_error: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "kebab-case", deny_unknown_fields)]
pub enum StepAction {
    /// With `is_cut`, a query or a secret was removed from the URL, so the whole URL must be given as an input.
    Open {
        url: String,
        is_cut: bool,
        new_tab: bool,
        account: Option<String>,
    },
    Back,
    Forward,
    Refresh,
    Mouse {
        at: Option<Point>,
        motion: Motion,
    },
    /// Drops the step's element on another.
    Drag {
        onto: Locator,
    },
    Fill {
        text: String,
    },
    /// Types at the end of a field.
    Type {
        text: String,
    },
    /// Types at the caret.
    Write {
        text: String,
    },
    Check {
        on: bool,
    },
    Select {
        options: Vec<String>,
    },
    Keys {
        keys: Vec<String>,
        seconds: f64,
    },
    Scroll {
        direction: Direction,
        pixels: Option<u32>,
    },
    Wait {
        text: Option<String>,
        gone: Option<String>,
        url: Option<String>,
    },
    CloseTab,
    Dialog {
        accept: bool,
        text: Option<String>,
    },
    Upload {
        files: Vec<String>,
    },
    Eval {
        script: String,
    },
    Handover {
        reason: Need,
    },
}

impl StepAction {
    /// `None` for a command that only reads, or only switches tabs.
    pub fn of(command: Command) -> Option<Self> {
        Some(match command {
            Command::Open { url, new_tab, account } => {
                Self::Open { url, is_cut: false, new_tab, account }
            }
            Command::Back {} => Self::Back,
            Command::Forward {} => Self::Forward,
            Command::Refresh {} => Self::Refresh,
            Command::Click { double, right, .. } => {
                Self::Mouse { at: None, motion: Motion::click(double, right) }
            }
            Command::Drag { .. } => Self::Drag { onto: Locator::new() },
            Command::Hover { .. } => Self::Mouse { at: None, motion: Motion::Move },
            Command::Mouse { at, motion, .. } => Self::Mouse { at, motion },
            Command::Fill { text, .. } => Self::Fill { text },
            Command::Type { text, .. } => Self::Type { text },
            Command::Write { text, .. } => Self::Write { text },
            Command::Check { .. } => Self::Check { on: true },
            Command::Uncheck { .. } => Self::Check { on: false },
            Command::Select { options, .. } => Self::Select { options },
            Command::Press { key, .. } => Self::Keys { keys: vec![key], seconds: 0.0 },
            Command::Keys { keys, seconds, .. } => Self::Keys { keys, seconds },
            Command::Scroll { direction, pixels, .. } => Self::Scroll { direction, pixels },
            Command::Wait { text: None, gone: None, url: None } => return None,
            Command::Wait { text, gone, url } => Self::Wait { text, gone, url },
            Command::CloseTab { .. } => Self::CloseTab,
            Command::Dialog { answer, text } => {
                Self::Dialog { accept: answer == Answer::Accept, text }
            }
            Command::Upload { files, .. } => Self::Upload { files },
            Command::Eval { script } => Self::Eval { script },
            _ => return None,
        })
    }

    /// Whether the action may submit something, so that a replay must see its recorded writes again.
    pub fn may_submit(&self) -> bool {
        !self.is_passive()
            && matches!(
                self,
                Self::Mouse { .. }
                    | Self::Drag { .. }
                    | Self::Keys { .. }
                    | Self::Dialog { .. }
                    | Self::Upload { .. }
            )
    }

    /// Whether any write during it is the page's own, because it only reads, moves or types.
    pub fn causes_no_writes(&self) -> bool {
        self.is_passive()
            || matches!(self, Self::Fill { .. } | Self::Type { .. } | Self::Write { .. })
    }

    fn is_passive(&self) -> bool {
        matches!(
            self,
            Self::Open { .. }
                | Self::Back
                | Self::Forward
                | Self::Refresh
                | Self::Scroll { .. }
                | Self::Wait { .. }
                | Self::CloseTab
                | Self::Mouse { motion: Motion::Move | Motion::Wheel { .. }, .. }
        )
    }

    /// The recorded value, unless it was masked as a secret.
    pub(crate) fn stored_value(&self) -> Option<&str> {
        self.value().filter(|text| *text != MASK)
    }

    /// The value that an input can replace.
    fn value(&self) -> Option<&str> {
        match self {
            Self::Fill { text } | Self::Type { text } | Self::Write { text } => Some(text),
            Self::Select { options } if options.len() == 1 => options.first().map(String::as_str),
            Self::Dialog { text, .. } => text.as_deref(),
            Self::Open { url, is_cut: false, .. } => Some(url),
            _ => None,
        }
    }
}

impl RoutineStep {
    pub fn new(action: StepAction, tab: usize, target: Option<Locator>) -> Self {
        Self { action, tab, target, input: None, writes: Vec::new(), page_error: None }
    }

    /// The step's action, with the given input in place of the recorded value.
    pub fn action_with(&self, given: &Inputs) -> StepAction {
        let mut action = self.action.clone();
        let Some(value) = self.input.as_ref().and_then(|name| given.get(name)).cloned() else {
            return action;
        };
        match &mut action {
            StepAction::Fill { text } | StepAction::Type { text } | StepAction::Write { text } => {
                *text = value
            }
            StepAction::Select { options } => *options = vec![value],
            StepAction::Dialog { text, .. } => *text = Some(value),
            StepAction::Open { url, is_cut, .. } => (*url, *is_cut) = (value, false),
            _ => {}
        }
        action
    }

    /// The element that it drops its own on.
    pub fn destination(&self) -> Option<&Locator> {
        if let StepAction::Drag { onto } = &self.action { Some(onto) } else { None }
    }

    /// The command that replays the step on the element `ref`. `None` if the action needs an element and there is none.
    pub fn command(
        &self,
        given: &Inputs,
        r#ref: Option<Ref>,
        destination: Option<Ref>,
    ) -> Option<Command> {
        Some(match self.action_with(given) {
            StepAction::Open { url, new_tab, account, .. } => {
                Command::Open { url, new_tab, account }
            }
            StepAction::Back => Command::Back {},
            StepAction::Forward => Command::Forward {},
            StepAction::Refresh => Command::Refresh {},
            StepAction::Mouse { at, motion } => Command::Mouse { r#ref, at, motion },
            StepAction::Drag { .. } => Command::Drag { r#ref: r#ref?, onto: destination? },
            StepAction::Fill { text } => Command::Fill { r#ref: r#ref?, text },
            StepAction::Type { text } => Command::Type { r#ref: r#ref?, text },
            StepAction::Write { text } => Command::Write { r#ref, text },
            StepAction::Check { on: true } => Command::Check { r#ref: r#ref? },
            StepAction::Check { on: false } => Command::Uncheck { r#ref: r#ref? },
            StepAction::Select { options } => Command::Select { r#ref: r#ref?, options },
            StepAction::Keys { keys, seconds } => Command::Keys { r#ref, keys, seconds },
            StepAction::Scroll { direction, pixels } => {
                Command::Scroll { direction, r#ref, pixels }
            }
            StepAction::Wait { text, gone, url } => Command::Wait { text, gone, url },
            StepAction::CloseTab => Command::CloseTab { tab: None },
            StepAction::Dialog { accept, text } => Command::Dialog {
                answer: if accept { Answer::Accept } else { Answer::Dismiss },
                text,
            },
            StepAction::Upload { files } => Command::Upload { r#ref: r#ref?, files },
            StepAction::Eval { script } => Command::Eval { script },
            StepAction::Handover { reason } => Command::Handover { reason, note: None },
        })
    }

    /// Whether the step only navigates or moves the focus, so that any write during it is the page's own.
    pub fn is_passive(&self) -> bool {
        let role = self.element().map(|element| &*element.role);
        self.action.is_passive()
            || matches!(
                (&self.action, role),
                (StepAction::Mouse { .. }, Some("textbox" | "searchbox"))
            )
    }

    /// Whether a replay must switch to `tab` first.
    pub fn needs_tab(&self) -> bool {
        !matches!(
            self.action,
            StepAction::Open { new_tab: true, .. }
                | StepAction::Dialog { .. }
                | StepAction::Handover { .. }
        )
    }

    pub(crate) fn input_with_default(&self) -> Option<(&str, Option<&str>)> {
        Some((self.input.as_deref()?, self.action.stored_value()))
    }

    /// A name for this step's input, if it has a value that the user may want to change.
    pub(crate) fn input_name(&self) -> Option<String> {
        if let StepAction::Open { is_cut, .. } = self.action {
            return is_cut.then(|| "url".into());
        }
        self.action.value().filter(|text| !text.is_empty())?;
        let label = self.element().map(|element| element.name.to_lowercase()).unwrap_or_default();
        let words = label.split(|character: char| !character.is_alphanumeric());
        let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
        Some(if name.is_empty() {
            "text".into()
        } else {
            name.chars().take(MAX_NAME_CHARS).collect()
        })
    }

    fn element(&self) -> Option<&Hop> {
        self.target.as_ref()?.last()
    }
}

fn is_first(tab: &usize) -> bool {
    *tab == 0
}
