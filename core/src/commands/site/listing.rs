//! The replies that describe adapters and their sources. Their authors chose most of the text.

use hb_api::adapter::AdapterUsage;
use hb_api::request::site::Grant;
use hb_api::{Fence, Remarks, Render, Source, Text, Untrusted};
use serde::Serialize;

use crate::output::Body;

#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum QueryReply {
    All(AllAdapters),
    Found(AdapterList),
    Info(Box<AdapterInfo>),
    Recommended(Recommendation),
    Updated(SourceUpdates),
}

#[derive(Serialize)]
pub(crate) struct AdapterList {
    pub(super) adapters: Vec<AdapterRow>,
}

#[derive(Serialize)]
pub(crate) struct AdapterRow {
    pub(super) name: Untrusted,
    pub(super) description: Untrusted,
    pub(super) domain: Option<Untrusted>,
    pub(super) read_only: bool,
    pub(super) source: String,
    pub(super) approval: ApprovalState,
    /// In a recommendation: how many runs have opened the adapter's site.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) runs: Option<u32>,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum ApprovalState {
    Approved,
    Changed,
    New,
}

#[derive(Serialize)]
pub(crate) struct AllAdapters {
    #[serde(flatten)]
    pub(super) working: AdapterList,
    pub(super) broken: Vec<BrokenAdapter>,
    pub(super) note: Option<String>,
}

#[derive(Serialize)]
pub(super) struct BrokenAdapter {
    pub(super) name: Untrusted,
    pub(super) source: String,
    pub(super) file: Untrusted,
    pub(super) error: Untrusted,
}

#[derive(Serialize)]
pub(crate) struct AdapterInfo {
    #[serde(flatten)]
    pub(super) row: AdapterRow,
    #[serde(flatten)]
    pub(super) usage: AdapterUsage,
    pub(super) capabilities: Untrusted<Vec<String>>,
    pub(super) file: Untrusted,
    pub(super) sha256: String,
    /// The sources whose adapter of the same name it replaces.
    pub(super) overrides: Vec<String>,
    pub(super) grants: Vec<Grant>,
}

#[derive(Serialize)]
pub(crate) struct Recommendation {
    #[serde(flatten)]
    pub(super) matching: AdapterList,
    /// The most used sites that have no adapter.
    pub(super) lacking: Vec<UsedSite>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) cut: Option<String>,
    pub(super) note: Option<String>,
}

#[derive(Serialize)]
pub(super) struct UsedSite {
    pub(super) site: Untrusted,
    pub(super) runs: u32,
}

#[derive(Serialize)]
pub(super) struct SourceList {
    pub(super) sources: Vec<SourceRow>,
}

#[derive(Serialize)]
pub(super) struct SourceRow {
    pub(super) name: String,
    pub(super) url: Option<Untrusted>,
    pub(super) commit: Option<String>,
    /// The number of its working adapters.
    pub(super) count: usize,
    pub(super) folder: String,
}

#[derive(Serialize)]
pub(crate) struct SourceUpdates {
    pub(super) updates: Vec<SourceUpdate>,
    #[serde(flatten)]
    pub(super) remarks: Remarks,
}

#[derive(Serialize)]
pub(super) struct SourceUpdate {
    pub(super) name: String,
    /// The commit before the update.
    pub(super) from: Option<String>,
    #[serde(flatten)]
    pub(super) result: UpdateResult,
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum UpdateResult {
    Pulled {
        to: Option<String>,
        added: Vec<Untrusted>,
        changed: Vec<Untrusted>,
        removed: Vec<Untrusted>,
    },
    Failed {
        error: Untrusted,
    },
}

impl Body for SourceList {}

impl Body for QueryReply {
    fn render_caveats(&self, text: &mut Text) {
        match self {
            Self::All(AllAdapters { note, .. }) => note.iter().for_each(|note| text.line(note)),
            Self::Recommended(Recommendation { cut, note, .. }) => {
                cut.iter().chain(note).for_each(|remark| text.line(remark));
            }
            Self::Updated(updates) => updates.remarks.render(text),
            Self::Found(_) | Self::Info(_) => {}
        }
    }
}

impl Render for QueryReply {
    fn render(&self, text: &mut Text) {
        text.quotes(Source::AdapterFiles);
        match self {
            Self::All(AllAdapters { working, broken, .. }) => {
                working.render(text);
                for BrokenAdapter { file, error, .. } in broken {
                    text.fenced(|fence| {
                        format!("Broken: {}: {}", fence.open(file), fence.open(error))
                    });
                }
            }
            Self::Found(list) => list.render(text),
            Self::Info(info) => info.render(text),
            Self::Recommended(Recommendation { matching, lacking, .. }) => {
                matching.render(text);
                for UsedSite { site, runs } in lacking {
                    text.fenced(|fence| {
                        format!("No adapter for {} (runs: {runs})", fence.open(site))
                    });
                }
            }
            Self::Updated(SourceUpdates { updates, .. }) => {
                updates.iter().for_each(|update| text.fenced(|fence| update.lines(fence)));
            }
        }
        self.render_caveats(text);
    }
}

impl Render for AdapterList {
    fn render(&self, text: &mut Text) {
        if self.adapters.is_empty() {
            text.fenced(|_| "No adapters.".into());
        }
        self.adapters.render(text);
    }
}

impl Render for AdapterRow {
    fn render(&self, text: &mut Text) {
        let access = if self.read_only { "read-only" } else { "may write" };
        let approval = match self.approval {
            ApprovalState::Approved => "",
            ApprovalState::Changed => ", changed since its approval",
            ApprovalState::New => ", not approved yet",
        };
        text.fenced(|fence| {
            let domain =
                self.domain.as_ref().map_or("no site", |domain| fence.open(domain).as_str());
            let [name, description] = [&self.name, &self.description].map(|text| fence.open(text));
            format!("{name} ({domain}, {access}, {}{approval})  {description}", self.source)
        });
    }
}

impl Render for AdapterInfo {
    fn render(&self, text: &mut Text) {
        self.row.render(text);
        self.usage.render(text);
        text.fenced(|fence| format!("File: {}\nSHA-256: {}", fence.open(&self.file), self.sha256));
        for source in &self.overrides {
            text.fenced(|_| format!("It overrides the one of {source}."));
        }
        for Grant { kind, target } in &self.grants {
            text.fenced(|_| format!("Granted: {kind} {target}"));
        }
    }
}

impl Render for SourceList {
    fn render(&self, text: &mut Text) {
        text.quotes(Source::AdapterFiles);
        if self.sources.is_empty() {
            text.fenced(|_| "No sources.".into());
        }
        for SourceRow { name, url, commit, count, .. } in &self.sources {
            let commit = commit.as_deref().unwrap_or_default();
            text.fenced(|fence| {
                format!("{name}  {}  {commit}  adapters: {count}", fence.open_or_empty(url))
            });
        }
    }
}

impl SourceUpdate {
    fn lines(&self, fence: &Fence) -> String {
        let name = &self.name;
        let (to, changes) = match &self.result {
            UpdateResult::Failed { error } => return format!("{name}: {}", fence.open(error)),
            UpdateResult::Pulled { to, added, changed, removed } => {
                (to, [("added", added), ("changed", changed), ("removed", removed)])
            }
        };
        let mut lines = match [&self.from, to].map(|commit| commit.as_deref().unwrap_or_default()) {
            [from, to] if from == to => format!("{name} is up to date, at {to}"),
            [from, to] => format!("{name}: from {from} to {to}"),
        };
        for (label, adapters) in changes {
            lines.extend(
                adapters.iter().map(|adapter| format!("\n  {label}: {}", fence.open(adapter))),
            );
        }
        lines
    }
}
