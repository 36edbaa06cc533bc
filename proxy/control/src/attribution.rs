//! Telling an agent's writes from a page's own. Only the program that drives the browser can do that.
//!
//! What it says may group a write, label it or get it refused. Without the user's approval, it lets none pass.

use serde::{Deserialize, Serialize};

use crate::kind::Kind;

/// A write or a WebSocket message that would be held, and first waits for its [`Attribution`].
///
/// Nothing in it is masked.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unattributed {
    /// If it is held, its hold has the same id.
    pub id: String,
    /// `write` or `websocket`.
    pub kind: Kind,
    /// The method on the request line.
    pub method: String,
    /// The whole URL.
    pub url: String,
    /// The SHA-256 of the body, in hex.
    pub sha256: String,
}

/// What led to a write.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attribution {
    /// Who caused it.
    pub cause: Cause,
    /// What they did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub action: Option<Action>,
    /// The texts that the agent has typed into the page, latest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub typed: Vec<String>,
    /// Whether to ask about it even if it is the page's own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_expected: bool,
    /// Whether it follows from an action, but looks like the page's bookkeeping. If the page has also made such a
    /// write by itself, this one is withheld.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_incidental: bool,
}

/// Who caused a write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    /// An agent's click, key or other action.
    Agent,
    /// The user, who operates the browser by hand.
    User,
    /// The page itself, as on loading or on a timer.
    Page,
    /// It is treated as the page's, except that no approval for the run or the socket covers it.
    #[default]
    #[serde(other)]
    Unknown,
}

/// What an agent did, as hb saw it. Only `why` is the agent's own word, and the other texts are the page's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Action {
    /// Holds with the same value come from one action, and belong in one question.
    pub id: String,
    /// The kind of action.
    pub verb: Verb,
    /// The name of the element.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// The key that was pressed, the option that was chosen, or the message of the dialog.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// The title of the page.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub page: Option<String>,
    /// The fields that the agent has changed on that page.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<FieldChange>,
    /// The purpose that the agent gave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
}

/// A kind of action.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verb {
    /// Clicked an element or a point.
    Click,
    /// Dragged something with the mouse.
    Drag,
    /// Pressed a key.
    Press,
    /// Chose an option.
    Select,
    /// Checked a box.
    Check,
    /// Unchecked a box.
    Uncheck,
    /// Gave files to the page.
    Upload,
    /// Accepted the page's dialog.
    Accept,
    /// Dismissed the page's dialog.
    Dismiss,
    /// Opened or reloaded a page.
    Open,
    /// Sent a request of its own from the page.
    Fetch,
    /// Ran a script or a site adapter in the page.
    Script,
    /// Anything else.
    #[default]
    #[serde(other)]
    Other,
}

/// A field whose value an agent has changed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FieldChange {
    /// What the page calls it.
    pub label: String,
    /// Its name in a form, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Its value before the agent's first change.
    pub old: String,
    /// Its value after the last.
    pub new: String,
}

/// The page's own writes of one shape, which were neither sent nor asked about. Its texts are masked.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Withheld {
    /// What to give to `ask`, such as `w3`. It stays the same for the whole run.
    pub id: String,
    /// `write` or `websocket`.
    pub kind: Kind,
    /// The method on the request line.
    pub method: String,
    /// The destination of the latest.
    pub url: String,
    /// How many there have been.
    pub count: u64,
    /// Whether the latest carries text that the agent typed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_typed_text: bool,
}

impl Action {
    /// Every text that a page or an agent has chosen.
    #[doc(hidden)]
    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let Self { id: _, verb: _, target, detail, page, changes, why } = self;
        let changes = changes.iter_mut().flat_map(|FieldChange { label, name, old, new }| {
            [label, old, new].into_iter().chain(name)
        });
        [target, detail, page, why].into_iter().flatten().chain(changes)
    }
}
