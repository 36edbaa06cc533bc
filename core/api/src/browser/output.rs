//! The result of each browser command.

use serde::{Deserialize, Serialize};

use super::command::Ref;
use super::journal::JournalPage;
use super::page::{Download, TabInfo};
use crate::escape::inert_json;
use crate::exact::ExactJson;
use crate::text::{Render, Text, Untrusted};

/// What a command produced.
///
/// The JSON has no tag, so it is read back as the first variant whose required fields are all there.
/// A variant therefore comes before any that requires only some of its fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Output {
    /// From `find`.
    Found(Found),
    Snapshot(Snapshot),
    Fetched(Fetched),
    /// From an `open` that loaded a page. A page that is not HTTP has no status.
    Opened {
        #[serde(deserialize_with = "Option::deserialize")]
        http_status: Option<u64>,
    },
    /// From `eval`.
    Evaluated(Evaluated),
    /// From `get`.
    Property(PropertyValue),
    Screenshot(Screenshot),
    /// The screenshot for a model.
    View(View),
    Checked {
        checked: bool,
    },
    /// The labels of the options that are now selected.
    Selected {
        selected: Vec<Untrusted>,
    },
    Scrolled {
        scroll: ScrollPosition,
    },
    Tabs {
        tabs: Vec<TabInfo>,
    },
    Frames {
        frames: Vec<FrameInfo>,
    },
    Downloads {
        downloads: Vec<Download>,
    },
    /// From `network`, `console` and `errors`.
    Journal(JournalPage),
    /// From a command that has nothing to report.
    Done {},
}

/// A page as text, or one piece of that text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub snapshot: Untrusted,
    /// Where the next piece starts, in characters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_offset: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Found {
    /// The number of matching lines, including those that are not listed.
    pub found: usize,
    #[serde(flatten)]
    pub lines: Snapshot,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fetched {
    pub http_status: u64,
    pub content_type: Untrusted,
    /// `None` if the body is not text.
    pub body: Option<Untrusted>,
    /// The file with the exact bytes, if `body` differs from them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evaluated {
    /// The script's result. If that is too long, a string with the start of it.
    pub value: Untrusted<ExactJson>,
    /// The file with the whole result, if `value` has only its start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(flatten)]
    pub inexact: Inexact,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PropertyValue {
    /// `None` for an attribute that the element lacks.
    #[serde(deserialize_with = "Option::deserialize")]
    pub value: Option<Untrusted>,
    /// Where the next piece starts, in characters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_offset: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Screenshot {
    /// The PNG file, once it has been saved.
    #[serde(deserialize_with = "Option::deserialize", skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// Where the next piece starts, in pixels from the top.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_offset: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct View {
    /// In Base64.
    pub jpeg: String,
    /// Image pixels for each CSS pixel, in a screenshot of the whole viewport.
    pub scale: f64,
}

/// In CSS pixels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScrollPosition {
    pub x: i64,
    pub y: i64,
    /// How much further it can scroll down.
    pub below: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FrameInfo {
    /// `None` if the frame's parent navigated while the frames were listed.
    pub r#ref: Option<Ref>,
    pub url: Untrusted,
}

/// The values in a script's result that its JSON may not represent exactly.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inexact {
    /// The first few of them.
    #[serde(rename = "inexact", skip_serializing_if = "Vec::is_empty")]
    pub listed: Vec<InexactValue>,
    #[serde(rename = "inexact_count", skip_serializing_if = "super::is_default")]
    pub count: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InexactValue {
    /// Its path in the reply, in jq's syntax.
    pub at: Untrusted,
    /// `unsafe-integer`, `half-character`, or the name of a JavaScript type or value.
    pub was: Untrusted,
}

impl Default for Output {
    fn default() -> Self {
        Self::Done {}
    }
}

impl Output {
    /// Records where the command's attachment was saved.
    pub fn set_path(&mut self, saved: String) {
        if let Some(path) = self.path_mut() {
            *path = Some(saved);
        }
    }

    /// Removes the path of the saved file, for a reader who cannot open files on this machine.
    pub fn take_path(&mut self) -> Option<String> {
        self.path_mut()?.take()
    }

    /// Removes the offset of the next piece, for a reader who cannot ask for one.
    pub fn take_next_offset(&mut self) -> Option<usize> {
        match self {
            Self::Snapshot(Snapshot { next_offset, .. })
            | Self::Found(Found { lines: Snapshot { next_offset, .. }, .. })
            | Self::Property(PropertyValue { next_offset, .. })
            | Self::Screenshot(Screenshot { next_offset, .. }) => next_offset.take(),
            _ => None,
        }
    }

    /// Renders what a reader must still be told when a filter has replaced the output.
    pub fn render_caveats(&self, text: &mut Text) {
        match self {
            Self::Snapshot(Snapshot { next_offset, .. })
            | Self::Found(Found { lines: Snapshot { next_offset, .. }, .. })
            | Self::Property(PropertyValue { next_offset, .. }) => {
                render_next_offset(*next_offset, text);
            }
            Self::Screenshot(Screenshot { next_offset: Some(_), .. }) => self.render(text),
            Self::Fetched(Fetched { path, .. }) => render_path(path, text),
            Self::Evaluated(Evaluated { path, inexact, .. }) => {
                inexact.render(text);
                render_path(path, text);
            }
            _ => {}
        }
    }

    fn path_mut(&mut self) -> Option<&mut Option<String>> {
        match self {
            Self::Screenshot(Screenshot { path, .. })
            | Self::Fetched(Fetched { path, .. })
            | Self::Evaluated(Evaluated { path, .. }) => Some(path),
            _ => None,
        }
    }
}

impl Render for Output {
    fn render(&self, text: &mut Text) {
        match self {
            Self::Found(Found { found, lines }) => {
                text.fenced(|_| format!("Lines found: {found}"));
                lines.render(text);
            }
            Self::Snapshot(snapshot) => snapshot.render(text),
            Self::Fetched(Fetched { http_status, content_type, body, path }) => {
                text.fenced(|fence| format!("HTTP {http_status} {}", fence.open(content_type)));
                text.fenced(|fence| fence.open_or_empty(body).into());
                render_path(path, text);
            }
            Self::Opened { http_status: Some(status) } => text.fenced(|_| format!("HTTP {status}")),
            Self::Evaluated(Evaluated { value, path, inexact }) => {
                text.fenced(|fence| {
                    let json = fence.open(value);
                    json.as_string().unwrap_or_else(|| inert_json(json.as_str()))
                });
                inexact.render(text);
                render_path(path, text);
            }
            Self::Property(PropertyValue { value, next_offset }) => {
                text.fenced(|fence| {
                    value.as_ref().map_or("null", |value| fence.open(value).as_str()).into()
                });
                render_next_offset(*next_offset, text);
            }
            Self::Screenshot(Screenshot { path, next_offset }) => {
                render_path(path, text);
                render_next_offset(*next_offset, text);
            }
            Self::Selected { selected } => {
                for label in selected {
                    text.fenced(|fence| format!("Selected: {}", fence.open(label)));
                }
            }
            Self::Scrolled { scroll: ScrollPosition { x, y, below } } => {
                text.fenced(|_| format!("Scrolled to {x}, {y}, with {below} pixels below."));
            }
            Self::Tabs { tabs } => super::render_list("tabs", tabs, text),
            Self::Frames { frames } => super::render_list("frames", frames, text),
            Self::Downloads { downloads } => super::render_list("downloads", downloads, text),
            Self::Journal(page) => page.render(text),
            Self::Opened { .. } | Self::View(_) | Self::Checked { .. } | Self::Done {} => {}
        }
    }
}

impl Render for Snapshot {
    fn render(&self, text: &mut Text) {
        text.fenced(|fence| match fence.open(&self.snapshot).as_str() {
            "" => "(nothing)".into(),
            lines => lines.into(),
        });
        render_next_offset(self.next_offset, text);
    }
}

impl Render for FrameInfo {
    fn render(&self, text: &mut Text) {
        let name = self.r#ref.map(String::from).unwrap_or_default();
        text.fenced(|fence| format!("- iframe [ref={name}] {}", fence.open(&self.url)));
    }
}

impl Render for Inexact {
    fn render(&self, text: &mut Text) {
        for InexactValue { at, was } in &self.listed {
            text.fenced(|fence| {
                let problem = match fence.open(was).as_str() {
                    "unsafe-integer" => "is past 2^53, so JavaScript may have rounded it. \
                        A string, a BigInt or the JSON's own text stays exact"
                        .into(),
                    "half-character" => "had half of a character, which is now U+FFFD".into(),
                    other => format!("was {other}, which JSON cannot hold"),
                };
                format!("Inexact: {} {problem}.", fence.open(at))
            });
        }
        if self.count > self.listed.len() as u64 {
            text.fenced(|_| format!("Inexact values in all: {}.", self.count));
        }
    }
}

fn render_path(path: &Option<String>, text: &mut Text) {
    path.iter().for_each(|path| text.line(format_args!("Saved in {path}")));
}

fn render_next_offset(offset: Option<usize>, text: &mut Text) {
    if let Some(offset) = offset {
        text.line(format_args!("There is more. Read on with offset {offset}."));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::mem::discriminant;

    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn each_output_is_read_back_as_its_own_variant_with_the_same_json() {
        let request = json!({
            "seq": 1, "method": "GET", "url": "/", "kind": "xhr",
            "status": null, "error": null, "reason": null,
        });
        let message = json!({ "seq": 2, "level": "log", "text": "hi" });
        let samples = [
            json!({ "snapshot": "a", "found": 1, "next_offset": 1 }),
            json!({ "snapshot": "a" }),
            json!({ "http_status": 200, "content_type": "image/png", "body": null, "path": "/a" }),
            json!({ "http_status": null }),
            json!({
                "value": { "exact-json": "null" }, "path": "/a",
                "inexact": [{ "at": ".value", "was": "NaN" }], "inexact_count": 1,
            }),
            json!({ "value": null }),
            json!({ "path": "/a", "next_offset": 8192 }),
            json!({ "jpeg": "AA==", "scale": 1.0 }),
            json!({ "checked": false }),
            json!({ "selected": ["a"] }),
            json!({ "scroll": { "x": -1, "y": 0, "below": 2 } }),
            json!({ "tabs": [{ "tab": 1, "url": "", "title": "", "current": true }] }),
            json!({ "frames": [{ "ref": "e1", "url": "" }] }),
            json!({ "downloads": [] }),
            json!({ "entries": [request, message], "seq": 2, "more": false, "dropped": false }),
            json!({}),
        ];
        let read = |sample: &Value| Output::deserialize(sample).unwrap();
        for sample in &samples {
            assert_eq!(json!(read(sample)), *sample);
        }
        let variants: HashSet<_> = samples.iter().map(|json| discriminant(&read(json))).collect();
        assert_eq!(variants.len(), samples.len());
    }
}
