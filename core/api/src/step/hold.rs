//! Holds as agents and the user see them.
//!
//! A hold is anything that waits for the user: a request in the proxy, a question of hb's own, or
//! a request to take the page over. All three are shown with the fields of the proxy's [`Hold`].

use std::fmt::{self, Display};
use std::ops::Not;

use hb_control::{Cause, Hold, Outcome};
use serde::{Deserialize, Deserializer, Serialize};
use ts_rs::TS;

use super::attribution::ActionView;
use crate::feature::Feature;
use crate::record::{HandoverOutcome, HandoverReason, HoldKind};
use crate::review::AdapterReview;
use crate::text::{Fence, Render, Text, Untrusted};

/// A pending hold. [`Hold`] describes the fields up to `difference`.
#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct HoldView {
    pub id: String,
    pub run: String,
    pub kind: HoldKind,
    pub method: Untrusted,
    pub url: Untrusted,
    pub preview: Untrusted,
    pub preview_truncated: bool,
    #[ts(type = "number")]
    pub size: u64,
    pub sha256: String,
    pub content_type: Option<Untrusted>,
    pub expires_at: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeat_of: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site: Option<Untrusted>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub once_only: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub overrides: Vec<Untrusted>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub page: Option<Untrusted>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operation: Option<Untrusted>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub beacon: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shape: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[ts(type = "\"agent\" | \"user\" | \"page\" | \"unknown\"", optional)]
    pub cause: Option<Cause>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub action: Option<ActionView>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal_pattern: Option<Untrusted>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub read_pattern: Option<Untrusted>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub empty_fields: Vec<Untrusted>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub difference: Option<Untrusted>,
    /// Whether the page that sent it no longer waits for the reply. If it is approved, it is sent all the same.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_abandoned: bool,
    /// Set on a first visit that hb asks about itself, because the run has a login.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub with_login: bool,
    /// For a notice, the feature that it is about. Absent means the browser.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[ts(as = "Option<String>")]
    pub feature: Option<Feature>,
    /// For a handover, its reason.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<HandoverReason>,
    /// For a handover, whether the user has control.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub taken: Option<bool>,
    #[serde(flatten)]
    pub adapter: AdapterContext,
}

/// The extra fields of a hold in an adapter's run.
#[derive(Clone, Debug, Default, Serialize, Deserialize, TS)]
pub struct AdapterContext {
    /// The adapter's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adapter: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grant: Option<GrantOffer>,
    /// The adapter's code and what has changed in it, for the user to approve.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review: Option<AdapterReview>,
}

/// The grant that would answer a hold now and in later runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
pub struct GrantOffer {
    pub kind: String,
    pub target: String,
    /// The command line that makes the grant.
    pub command: String,
}

/// A pending hold in a listing.
#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct ListedHold {
    #[serde(flatten)]
    pub hold: HoldView,
    /// The path of its screenshot, or `null`. A handover does not have the field.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    #[ts(as = "Option<String>", optional = nullable)]
    pub screenshot: Option<Option<String>>,
    /// Only on the card page: the preview in Japanese, or `null` unless hb wrote the preview.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    #[ts(as = "Option<String>", optional = nullable)]
    pub japanese: Option<Option<String>>,
}

/// The few fields by which a step's reply mentions a hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HoldSummary {
    pub id: String,
    pub kind: HoldKind,
    /// A handover has neither a method nor a URL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub method: Option<Untrusted>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<Untrusted>,
}

/// A hold that has ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SettledHold {
    #[serde(flatten)]
    pub hold: HoldSummary,
    pub outcome: HoldOutcome,
}

/// How a hold ended. JSON's `expired` and `withdrawn` are read back as a handover's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum HoldOutcome {
    Handover(HandoverOutcome),
    Request(Outcome),
}

/// A held request in full and unmasked, for the card page.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
pub struct HoldDetail {
    pub url: Untrusted,
    pub headers: Vec<(Untrusted, Untrusted)>,
    pub body: Untrusted,
    /// Whether the body is longer than this.
    pub cut: bool,
}

impl HoldView {
    pub fn new(hold: Hold, kind: HoldKind) -> Self {
        Self {
            id: hold.id,
            run: hold.run,
            kind,
            method: hold.method.into(),
            url: hold.url.into(),
            preview: hold.preview.into(),
            preview_truncated: hold.preview_truncated,
            size: hold.size,
            sha256: hold.sha256,
            content_type: hold.content_type.map(Untrusted::new),
            expires_at: hold.expires_at,
            repeat_of: hold.repeat_of,
            site: hold.site.map(Untrusted::new),
            once_only: hold.once_only,
            overrides: hold.overrides.into_iter().map(Untrusted::new).collect(),
            group: hold.group,
            page: hold.page.map(Untrusted::new),
            secrets: hold.secrets,
            operation: hold.operation.map(Untrusted::new),
            beacon: hold.beacon,
            shape: hold.shape,
            digest: hold.digest,
            cause: hold.cause,
            action: hold.action.map(ActionView::from),
            refusal_pattern: hold.refusal_pattern.map(Untrusted::new),
            read_pattern: hold.read_pattern.map(Untrusted::new),
            empty_fields: hold.empty_fields.into_iter().map(Untrusted::new).collect(),
            difference: hold.difference.map(Untrusted::new),
            is_abandoned: false,
            with_login: false,
            feature: None,
            reason: None,
            taken: None,
            adapter: AdapterContext::default(),
        }
    }

    /// Its kind, method and URL on one line.
    pub fn describe(&self, fence: &Fence) -> String {
        describe(self.kind, fence.open(&self.method).as_str(), fence.open(&self.url).as_str())
    }
}

impl HoldSummary {
    /// Its kind, method and URL on one line.
    pub fn describe(&self, fence: &Fence) -> String {
        describe(self.kind, fence.open_or_empty(&self.method), fence.open_or_empty(&self.url))
    }
}

fn describe(kind: HoldKind, method: &str, url: &str) -> String {
    format!("{kind} {method} {url}").replace("  ", " ")
}

impl Render for HoldView {
    fn render(&self, text: &mut Text) {
        text.fenced(|fence| {
            format!("Waiting: {}\n{}", self.describe(fence), fence.open(&self.preview))
        });
    }
}

impl Render for SettledHold {
    fn render(&self, text: &mut Text) {
        text.fenced(|fence| format!("{}: {}", self.outcome, self.hold.describe(fence)));
    }
}

impl Display for HoldOutcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// Reads a field that is present, so that `null` differs from a missing field.
pub(crate) fn present<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}
