//! One pending hold or question, and what may be shown of it.

use std::collections::BTreeSet;
use std::sync::Arc;

use hb_api::record::HoldKind;
use hb_api::step::{HoldSummary, HoldView};
use hb_api::{Feature, clip};
use hb_browser::PendingRequest;
use hb_control::{Cause, Hold, Kind};
use tokio::time::Instant;

use super::matching::{Precision, is_hold_of};

const HIDDEN_PREVIEW: &str = "[hidden: it may hold a secret]";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Approve,
    Deny,
}

/// What one of hb's own questions asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QuestionKind {
    Notice(Feature),
    Javascript,
    Upload,
    Account,
    Adapter,
    /// The model has found an instruction in a page.
    Instruction,
    Limit,
    Repair,
    /// The agent's command would send text to another site while the run has a login.
    CommandWithLogin,
    /// A navigation would do the same. The browser has paused it, and its tab is frozen meanwhile.
    NavigationWithLogin,
}

/// A question of hb's own. It is shown with the same fields as a hold of the proxy.
#[derive(Clone, Debug)]
pub struct Question {
    pub(super) kind: QuestionKind,
    pub(super) hold: Hold,
    pub(super) japanese: Option<String>,
}

impl Question {
    pub fn new(kind: QuestionKind, url: &str, preview: &str) -> Self {
        let mut hold = Hold::default();
        hold.url = url.into();
        hold.preview = preview.into();
        Self { kind, hold, japanese: None }.about_content(preview)
    }

    /// Asks whether the run may log in to a saved account, which is for these `sites`.
    pub fn account(url: &str, name: &str, sites: &BTreeSet<String>) -> Self {
        let lines: Vec<_> = [name].into_iter().chain(sites.iter().map(String::as_str)).collect();
        Self::new(QuestionKind::Account, url, &lines.join("\n"))
    }

    /// Shows the size and hash of `content`, and not those of the preview.
    pub fn about_content(mut self, content: &str) -> Self {
        self.hold.size = content.len() as u64;
        self.hold.sha256 = hb_store::sha256(content.as_bytes());
        self
    }

    pub fn with_japanese(self, preview: String) -> Self {
        Self { japanese: Some(preview), ..self }
    }

    /// Shows it as a first visit to `host`, whose approval covers one request.
    pub(crate) fn for_first_visit(mut self, method: &str, host: &str) -> Self {
        self.hold.kind = Kind::FirstVisit;
        self.hold.once_only = true;
        self.hold.site = Some(host.into());
        self.hold.method = method.into();
        self
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Screenshot {
    Wanted,
    Unavailable,
    /// With its path below the run's folder.
    Saved(String),
}

#[derive(Clone, Debug)]
pub struct PendingHold {
    /// Its position among all holds of the run, from 1.
    pub number: u64,
    pub since: Instant,
    /// The step that has caused it if that is known, and otherwise the latest before it, not counting `wait`.
    pub step: u32,
    pub hold: Arc<Hold>,
    /// `None` for a hold of the proxy.
    pub question: Option<QuestionKind>,
    /// Whether the user is known to have approved it, so that it only waits for the site's reply.
    pub is_answered: bool,
    /// Whether the page that sent it no longer waits for the reply.
    pub is_abandoned: bool,
    pub screenshot: Screenshot,
    pub(super) japanese: Option<String>,
    /// Whether its body may contain a secret that the user typed, under any field name.
    pub(super) is_private: bool,
    /// Whether it repeats a private hold. Saying so would tell an agent that it has guessed the body.
    pub(super) repeats_private: bool,
    pub(super) came_during_takeover: bool,
}

impl PendingHold {
    pub fn is_from_proxy(&self) -> bool {
        self.question.is_none()
    }

    /// Whether its body may contain a secret that the user typed.
    pub(crate) fn is_private(&self) -> bool {
        self.is_private
    }

    pub fn is_beacon(&self) -> bool {
        self.hold.kind == Kind::Write && self.hold.beacon
    }

    /// Whether no page waits for it alone: it is a beacon, or one of the first visits that a page loads from.
    pub fn is_background(&self) -> bool {
        self.hold.group.is_some() || self.is_beacon()
    }

    /// Whether it follows from this step. If nothing has said what caused it, that goes by when it came.
    pub(crate) fn follows_from(&self, step: u32) -> bool {
        self.step == step && self.hold.cause.is_none_or(|cause| cause == Cause::Agent)
    }

    pub fn kind(&self) -> HoldKind {
        match self.question {
            Some(QuestionKind::Notice(_)) => HoldKind::Notice,
            Some(QuestionKind::Javascript) => HoldKind::Javascript,
            Some(QuestionKind::Upload) => HoldKind::Upload,
            Some(QuestionKind::Account) => HoldKind::Account,
            Some(QuestionKind::Adapter) => HoldKind::Adapter,
            Some(QuestionKind::Instruction) => HoldKind::Instruction,
            Some(QuestionKind::Limit) => HoldKind::Limit,
            Some(QuestionKind::Repair) => HoldKind::Repair,
            Some(QuestionKind::CommandWithLogin | QuestionKind::NavigationWithLogin) | None => {
                self.hold.kind.into()
            }
        }
    }

    /// The path of its screenshot below the run's folder.
    pub(crate) fn screenshot_path(&self) -> Option<&str> {
        if let Screenshot::Saved(path) = &self.screenshot { Some(path) } else { None }
    }

    /// Its preview in Japanese, if hb wrote the preview.
    pub(crate) fn japanese(&self) -> Option<&str> {
        self.japanese.as_deref()
    }

    /// The hold without anything from which an agent could learn a secret.
    pub fn view_for_agent(&self) -> HoldView {
        let mut hold = Hold::clone(&self.hold);
        if self.repeats_private {
            hold.repeat_of = None;
        }
        if self.question == Some(QuestionKind::Account) {
            // The account's name is on the first line, and its sites follow.
            hold.preview = hold.preview.lines().next().unwrap_or_default().into();
            hold.size = 0;
            hold.sha256.clear();
        }
        if self.is_private && hold.size > 0 {
            hold.preview = HIDDEN_PREVIEW.into();
            // A short password could be guessed against either hash.
            hold.sha256.clear();
            hold.digest = None;
            hold.empty_fields.clear();
            // Either pattern has the values of the fields that select an operation.
            hold.refusal_pattern = None;
            hold.read_pattern = None;
        }
        // It quotes an earlier write, which may have been the user's own.
        hold.difference = None;
        self.view(hold)
    }

    /// The whole hold, for the card page.
    pub(crate) fn view_for_user(&self) -> HoldView {
        self.view(Hold::clone(&self.hold))
    }

    fn view(&self, hold: Hold) -> HoldView {
        let with_login = !self.is_from_proxy() && hold.kind == Kind::FirstVisit;
        let feature = match self.question {
            Some(QuestionKind::Notice(feature)) if feature != Feature::Browse => Some(feature),
            _ => None,
        };
        let is_abandoned = self.is_abandoned;
        HoldView { with_login, feature, is_abandoned, ..HoldView::new(hold, self.kind()) }
    }

    pub fn summary(&self) -> HoldSummary {
        HoldSummary {
            id: self.hold.id.clone(),
            kind: self.kind(),
            method: Some(self.hold.method.clone().into()),
            url: Some(clip(&self.hold.url, 200).into()),
        }
    }

    /// Whether this hold may be why the browser has no reply to `request`, going by its host.
    pub(crate) fn may_hold(&self, request: &PendingRequest) -> bool {
        self.question.is_none_or(|kind| kind == QuestionKind::NavigationWithLogin)
            && is_hold_of(&self.hold, request, Precision::Host)
    }
}
