//! The state of the browser that accompanies a command's result: tabs, dialogs, downloads and refusals.

use std::fmt;

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::is_default;
use super::output::Output;
use super::popup::Popup;
use crate::text::{Render, Text, Untrusted};

/// The current tab, and what has happened in the browser that no earlier result has reported.
///
/// A struct that flattens both this and an [`Output`] must declare this first. Both have a
/// `downloads` field, and only a struct takes its fields away from those that follow.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PageState {
    /// `None` if no tab is open.
    #[serde(skip_serializing_if = "is_default")]
    pub tab: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub url: Option<Untrusted>,
    #[serde(skip_serializing_if = "is_default")]
    pub title: Option<Untrusted>,
    #[serde(skip_serializing_if = "is_default")]
    pub loading: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub dialog: Option<Dialog>,
    /// The tabs that opened during the command.
    #[serde(skip_serializing_if = "is_default")]
    pub new_tabs: Vec<u32>,
    /// The downloads that began during the command, if any did.
    #[serde(skip_serializing_if = "is_default")]
    pub downloads: Option<Vec<Download>>,
    #[serde(skip_serializing_if = "is_default")]
    pub refusals: Vec<Refusal>,
    /// The number of earlier refused requests for which `refusals` has no room.
    #[serde(skip_serializing_if = "is_default")]
    pub unlisted_refusals: usize,
    /// The number of new tabs that were closed because of the limit on tabs.
    #[serde(skip_serializing_if = "is_default")]
    pub refused_tabs: usize,
}

/// An alert, confirm, prompt or beforeunload dialog.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dialog {
    pub kind: Untrusted,
    pub message: Untrusted,
    /// The tab that shows it, unless that is clear from the context.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tab: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TabInfo {
    pub tab: u32,
    pub url: Untrusted,
    pub title: Untrusted,
    pub current: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dialog: Option<Dialog>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Download {
    pub name: Untrusted,
    pub url: Untrusted,
    pub state: DownloadState,
    /// The bytes received so far.
    pub size: u64,
    /// The saved file, whose name the page chose.
    pub path: Option<Untrusted>,
    pub error: Option<Untrusted>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DownloadState {
    Receiving,
    Saved,
    Failed,
}

/// Requests that were refused for one cause. A site that is not inspected can forge every field.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    /// The method of the first request.
    pub method: Untrusted,
    /// The URL of the first request.
    pub url: Untrusted,
    pub reason: Untrusted,
    pub cause: Untrusted,
    pub next: Untrusted,
    pub count: usize,
}

/// What the card page draws around the live view: the tab strip, the address, and any dialog or popup.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, TS)]
pub struct BrowserWindow {
    pub tabs: Vec<WindowTab>,
    pub current: u32,
    pub dialog: Option<PageDialog>,
    pub popup: Option<Popup>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, TS)]
pub struct WindowTab {
    pub tab: u32,
    /// The page's origin, which is empty if its URL has no host.
    pub site: Untrusted,
    pub path: Untrusted,
    pub loading: bool,
}

/// A dialog as the user sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, TS)]
pub struct PageDialog {
    pub kind: Untrusted,
    pub message: Untrusted,
    /// The initial text of a prompt.
    pub suggested: Untrusted,
}

impl PageDialog {
    /// The dialog as an agent sees it.
    pub fn summary(&self, tab: Option<u32>) -> Dialog {
        Dialog { kind: self.kind.clone(), message: self.message.clone(), tab }
    }
}

impl PageState {
    /// The state without what `output`, in the same reply, already lists.
    pub fn beside(self, output: &Output) -> Self {
        match output {
            Output::Downloads { .. } => Self { downloads: None, ..self },
            _ => self,
        }
    }

    /// The first half of [`Render::render`]: the current tab.
    pub fn render_tab(&self, text: &mut Text) {
        if let Some(tab) = self.tab {
            text.fenced(|fence| {
                let title = fence.open_or_empty(&self.title);
                format!("Tab {tab}: {title} <{}>", fence.open_or_empty(&self.url))
            });
        }
        if self.loading {
            text.fenced(|_| "The page is still loading.".into());
        }
    }

    /// The second half: refusals, a dialog, new tabs and downloads.
    pub fn render_events(&self, text: &mut Text) {
        self.refusals.render(text);
        if let count @ 1.. = self.unlisted_refusals {
            text.fenced(|_| format!("Earlier refused requests that are not listed: {count}"));
        }
        if let count @ 1.. = self.refused_tabs {
            text.fenced(|_| format!("New tabs that were closed because of the tab limit: {count}"));
        }
        self.dialog.render(text);
        for tab in &self.new_tabs {
            text.fenced(|_| format!("Tab {tab} has opened. Switch to it with `tab`."));
        }
        if let Some(downloads) = &self.downloads {
            super::render_list("downloads", downloads, text);
        }
    }
}

impl Render for PageState {
    fn render(&self, text: &mut Text) {
        self.render_tab(text);
        self.render_events(text);
    }
}

impl Render for Dialog {
    fn render(&self, text: &mut Text) {
        text.fenced(|fence| {
            let [kind, message] = [&self.kind, &self.message].map(|part| fence.open(part));
            format!("A dialog ({kind}) waits for `dialog accept` or `dialog dismiss`: {message}")
        });
    }
}

impl Render for TabInfo {
    fn render(&self, text: &mut Text) {
        let dialog = if self.dialog.is_some() { " (shows a dialog)" } else { "" };
        text.fenced(|fence| {
            format!("{}: {} <{}>{dialog}", self.tab, fence.open(&self.title), fence.open(&self.url))
        });
    }
}

impl Render for Download {
    fn render(&self, text: &mut Text) {
        let Self { name, state, size, path, error, .. } = self;
        text.fenced(|fence| {
            let [path, error] = [path, error].map(|part| fence.open_or_empty(part));
            format!("Download {}: {state}, {size} bytes {path}{error}", fence.open(name))
        });
    }
}

impl fmt::Display for DownloadState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl Render for Refusal {
    fn render(&self, text: &mut Text) {
        let Self { method, url, reason, cause, next, count } = self;
        text.fenced(|fence| {
            let [method, url, reason, cause, next] =
                [method, url, reason, cause, next].map(|part| fence.open(part));
            format!("Refused {count}× ({reason}): {method} {url}: {cause} {next}")
        });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[derive(Serialize, Deserialize)]
    struct Body {
        #[serde(flatten)]
        page: PageState,
        #[serde(flatten)]
        output: Output,
    }

    #[test]
    fn downloads_are_listed_once_whether_the_state_or_the_output_had_them() {
        let download = json!({
            "name": "a.csv", "url": "/a", "state": "saved", "size": 1, "path": "/a", "error": null,
        });
        for sent in [json!({ "downloads": [] }), json!({ "downloads": [download], "tab": 1 })] {
            let body = Body::deserialize(&sent).unwrap();
            assert_eq!(body.output, Output::Done {});
            assert_eq!(json!(body), sent);
        }
    }
}
