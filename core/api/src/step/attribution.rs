//! What led to a write, and the page's own writes that were withheld, as agents and the user see them.

use std::ops::Not;

use hb_control::{Action, FieldChange, Verb, Withheld};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::clip;
use crate::record::HoldKind;
use crate::text::{Render, Text, Untrusted};

/// Long enough that masking a URL again still finds each whole token in its path.
const MAX_URL_CHARS: usize = 2000;

/// The action that caused a hold. [`Action`] describes the fields.
#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct ActionView {
    pub id: String,
    #[ts(as = "String")]
    pub verb: Verb,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<Untrusted>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<Untrusted>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub page: Option<Untrusted>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<ChangeView>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why: Option<Untrusted>,
}

/// [`FieldChange`] describes the fields.
#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct ChangeView {
    pub label: Untrusted,
    pub old: Untrusted,
    pub new: Untrusted,
}

/// [`Withheld`] describes the fields.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
pub struct WithheldView {
    pub id: String,
    pub kind: HoldKind,
    pub method: Untrusted,
    pub url: Untrusted,
    #[ts(type = "number")]
    pub count: u64,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub has_typed_text: bool,
}

impl From<Action> for ActionView {
    fn from(Action { id, verb, target, detail, page, changes, why }: Action) -> Self {
        let view = |FieldChange { label, old, new, .. }| ChangeView {
            label: label.into(),
            old: old.into(),
            new: new.into(),
        };
        Self {
            id,
            verb,
            target: target.map(Untrusted::new),
            detail: detail.map(Untrusted::new),
            page: page.map(Untrusted::new),
            changes: changes.into_iter().map(view).collect(),
            why: why.map(Untrusted::new),
        }
    }
}

impl From<Withheld> for WithheldView {
    fn from(Withheld { id, kind, method, url, count, has_typed_text }: Withheld) -> Self {
        let url = clip(&url, MAX_URL_CHARS).into();
        Self { id, kind: kind.into(), method: method.into(), url, count, has_typed_text }
    }
}

impl Render for WithheldView {
    fn render(&self, text: &mut Text) {
        let Self { id, count, .. } = self;
        let times = if *count > 1 { format!(", {count} times") } else { String::new() };
        let typed = if self.has_typed_text { ", with text that you typed" } else { "" };
        text.fenced(|fence| {
            let (method, url) =
                (fence.open(&self.method), clip(fence.open(&self.url).as_str(), 200));
            format!("Withheld {id}: {method} {url}{times}{typed}")
        });
    }
}
