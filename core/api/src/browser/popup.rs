//! The parts of a browser that are drawn outside the page, and so are not in the live view.
//!
//! During a takeover, the card page shows a control of the user's own browser in the place of each.

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::text::Untrusted;

/// What the browser asks of the user.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, TS)]
pub struct Popup {
    /// An answer names this, so that it cannot reach a later popup, which may be another site's.
    pub id: u64,
    /// The origin that gets the answer.
    pub site: Untrusted,
    #[serde(flatten)]
    pub kind: PopupKind,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, TS)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum PopupKind {
    /// HTTP's Basic or Digest authentication.
    Login,
    Files {
        multiple: bool,
    },
    Picker(Picker),
}

/// A drop-down list, or the picker of a date, a time or a colour.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, TS)]
pub struct Picker {
    /// `select`, or the type of an `<input>`.
    pub r#type: Untrusted,
    pub value: Untrusted,
    pub min: Untrusted,
    pub max: Untrusted,
    pub step: Untrusted,
    pub options: Vec<PickerOption>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct PickerOption {
    pub value: Untrusted,
    pub label: Untrusted,
    pub is_disabled: bool,
}

/// The user's answer. It has no `Debug`, so that no log can record a password.
#[derive(Deserialize, TS)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum PopupAnswer {
    Login { user: String, password: String },
    Files { files: Vec<ChosenFile> },
    Picker { value: String },
    Cancel,
}

#[derive(Deserialize, TS)]
pub struct ChosenFile {
    pub name: String,
    pub base64: String,
}
