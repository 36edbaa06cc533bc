//! One step of a routine, from the command that made it to the command that repeats it.

use hb_browser::{Answer, Command, Direction, Locator, Motion, Need, Point, Ref};
use hb_policy::{Keep, MASK, mask_url};
use serde::{Deserialize, Serialize};

use crate::Inputs;

const MAX_NAME_CHARS: usize = 30;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    pub action: Action,
    /// The place of its tab among the open ones, from 0.
    #[serde(default, skip_serializing_if = "is_first")]
    pub tab: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<Locator>,
    /// The input that can stand in for its text or its URL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<String>,
    /// What it sent when it was recorded. A step with any is a lasting one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub writes: Vec<Write>,
    /// The HTTP error that its page had when it was recorded, and so may have again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub page_error: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Write {
    pub method: String,
    /// The site and the path.
    pub place: String,
    /// Whether it was the page's own doing, so that the step does not depend on it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
}

impl Write {
    /// Whether its path may be another the next time.
    pub fn has_id(&self) -> bool {
        self.place.split('/').skip(1).any(is_id)
    }

    /// Whether a part of its path was not stored, so that no rule can name it.
    pub fn is_masked(&self) -> bool {
        self.place.contains(MASK)
    }

    /// Whether a request is the same, but for the ids in its path. Either place may be masked.
    pub fn is_like(&self, method: &str, place: &str) -> bool {
        let places =
            [&*self.place, place].map(|place| mask_url(&format!("//{place}"), Keep::Names));
        // What follows a `;` is a session's id, and no part of the name.
        let [own, other] = places.each_ref().map(|place| {
            let segments = place.trim_start_matches('/').split('/');
            segments.map(|segment| segment.split(';').next().unwrap_or_default()).enumerate()
        });
        self.method == method
            && own.clone().count() == other.clone().count()
            && own
                .zip(other)
                .all(|((at, own), (_, other))| own == other || at > 0 && is_id(own) && is_id(other))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Action {
    /// With `is_cut`, the URL lacks its query or a secret, and the whole must be given.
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
    Fill {
        text: String,
    },
    /// At the end of a field.
    Type {
        text: String,
    },
    /// At the caret.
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

impl Action {
    /// `None` for a command that only reads, or only turns to another tab.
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

    /// Whether it does the same each time, and so must send the same.
    pub fn may_submit(&self) -> bool {
        !self.only_looks()
            && matches!(
                self,
                Self::Mouse { .. } | Self::Keys { .. } | Self::Dialog { .. } | Self::Upload { .. }
            )
    }

    fn only_looks(&self) -> bool {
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

    /// The default of its input. Text that was not stored is `MASK`, and leaves none.
    pub(crate) fn typed(&self) -> Option<&str> {
        self.value().filter(|text| *text != MASK)
    }

    /// The value that an input can stand in for.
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

impl Step {
    pub fn new(action: Action, tab: usize, target: Option<Locator>) -> Self {
        Self { action, tab, target, input: None, writes: Vec::new(), page_error: None }
    }

    /// Its action, with the given value in place of the typed one.
    pub fn action_with(&self, given: &Inputs) -> Action {
        let mut action = self.action.clone();
        let Some(value) = self.input.as_ref().and_then(|name| given.get(name)).cloned() else {
            return action;
        };
        match &mut action {
            Action::Fill { text } | Action::Type { text } | Action::Write { text } => *text = value,
            Action::Select { options } => *options = vec![value],
            Action::Dialog { text, .. } => *text = Some(value),
            Action::Open { url, is_cut, .. } => (*url, *is_cut) = (value, false),
            _ => {}
        }
        action
    }

    /// The command for the element that its target has been found as. `None` if it needs one, and has none.
    pub fn command(&self, given: &Inputs, r#ref: Option<Ref>) -> Option<Command> {
        Some(match self.action_with(given) {
            Action::Open { url, new_tab, account, .. } => Command::Open { url, new_tab, account },
            Action::Back => Command::Back {},
            Action::Forward => Command::Forward {},
            Action::Refresh => Command::Refresh {},
            Action::Mouse { at, motion } => Command::Mouse { r#ref, at, motion },
            Action::Fill { text } => Command::Fill { r#ref: r#ref?, text },
            Action::Type { text } => Command::Type { r#ref: r#ref?, text },
            Action::Write { text } => Command::Write { r#ref, text },
            Action::Check { on: true } => Command::Check { r#ref: r#ref? },
            Action::Check { on: false } => Command::Uncheck { r#ref: r#ref? },
            Action::Select { options } => Command::Select { r#ref: r#ref?, options },
            Action::Keys { keys, seconds } => Command::Keys { r#ref, keys, seconds },
            Action::Scroll { direction, pixels } => Command::Scroll { direction, r#ref, pixels },
            Action::Wait { text, gone, url } => Command::Wait { text, gone, url },
            Action::CloseTab => Command::CloseTab { tab: None },
            Action::Dialog { accept, text } => Command::Dialog {
                answer: if accept { Answer::Accept } else { Answer::Dismiss },
                text,
            },
            Action::Upload { files } => Command::Upload { r#ref: r#ref?, files },
            Action::Eval { script } => Command::Eval { script },
            Action::Handover { reason } => Command::Handover { reason, note: None },
        })
    }

    /// Whether all that is sent with it is the page's own doing.
    pub fn only_looks(&self) -> bool {
        let role = self.target.as_ref().and_then(|it| it.last()).map(|it| &*it.role);
        self.action.only_looks()
            || matches!((&self.action, role), (Action::Mouse { .. }, Some("textbox" | "searchbox")))
    }

    /// Whether it takes place in the tab that `tab` names.
    pub fn needs_tab(&self) -> bool {
        !matches!(
            self.action,
            Action::Open { new_tab: true, .. } | Action::Dialog { .. } | Action::Handover { .. }
        )
    }

    pub(crate) fn input_name(&self) -> Option<String> {
        if let Action::Open { is_cut, .. } = self.action {
            return is_cut.then(|| "url".into());
        }
        self.action.value().filter(|text| !text.is_empty())?;
        let field = self
            .target
            .as_ref()
            .and_then(|it| it.last())
            .map(|it| it.name.to_lowercase())
            .unwrap_or_default();
        let words: Vec<_> =
            field.split(|it: char| !it.is_alphanumeric()).filter(|it| !it.is_empty()).collect();
        Some(if words.is_empty() {
            "text".into()
        } else {
            words.join("_").chars().take(MAX_NAME_CHARS).collect()
        })
    }
}

/// Of a part of a path. A version, such as `v2`, is none.
fn is_id(part: &str) -> bool {
    part == MASK
        || part.contains(|it: char| it.is_ascii_digit())
            && part.strip_prefix('v').is_none_or(|it| it.parse::<u8>().is_err())
}

fn is_first(tab: &usize) -> bool {
    *tab == 0
}
