//! A tab's latest requests, console messages and errors, on one rising sequence number.

use std::collections::VecDeque;

use serde::Serialize;
use serde_json::{Value, json};

use crate::cdp::Fields;
use crate::fault::clip;
use crate::state::State;
use crate::text::MAX_CHARS;

const MAX_TEXT: usize = 2000;

#[derive(Default)]
pub(crate) struct Journal {
    pub(crate) network: Ring<Request, 500>,
    pub(crate) console: Ring<Message, 200>,
    pub(crate) errors: Ring<Message, 100>,
}

pub(crate) struct Ring<T, const MOST: usize> {
    entries: VecDeque<Entry<T>>,
    /// The number of the latest entry that made way for a newer one.
    dropped_through: u64,
}

#[derive(Serialize)]
struct Entry<T> {
    seq: u64,
    #[serde(flatten)]
    item: T,
}

#[derive(Serialize)]
pub(crate) struct Request {
    method: String,
    url: String,
    kind: String,
    pub(crate) status: Option<u64>,
    pub(crate) error: Option<String>,
    pub(crate) reason: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct Message {
    level: String,
    text: String,
}

impl Request {
    pub(crate) fn new(method: &str, url: &str, kind: &str) -> Self {
        let (method, url, kind) = (method.into(), url.into(), kind.to_lowercase());
        Self { method, url, kind, status: None, error: None, reason: None }
    }
}

impl<T, const MOST: usize> Default for Ring<T, MOST> {
    fn default() -> Self {
        Self { entries: VecDeque::new(), dropped_through: 0 }
    }
}

impl<T: Serialize, const MOST: usize> Ring<T, MOST> {
    pub(crate) fn push(&mut self, seq: u64, item: T) {
        if self.entries.len() == MOST {
            self.dropped_through = self.entries.pop_front().map_or(0, |entry| entry.seq);
        }
        self.entries.push_back(Entry { seq, item });
    }

    pub(crate) fn get(&mut self, seq: u64) -> Option<&mut T> {
        let at = self.entries.binary_search_by_key(&seq, |entry| entry.seq).ok()?;
        self.entries.get_mut(at).map(|entry| &mut entry.item)
    }

    /// The entries after `since`, as many as fit in a result. Its `seq` is where to go on from.
    pub(crate) fn after(&self, since: u64, now: u64) -> Value {
        let (mut entries, mut used, mut last) = (Vec::new(), 0, since);
        let mut has_more = false;
        for entry in self.entries.iter().filter(|entry| entry.seq > since) {
            let value = json!(entry);
            used += value.to_string().chars().count();
            has_more = used > MAX_CHARS;
            if has_more {
                break;
            }
            entries.push(value);
            last = entry.seq;
        }
        json!({
            "entries": entries,
            "seq": if has_more { last } else { now },
            "more": has_more,
            "dropped": self.dropped_through > since,
        })
    }
}

pub(crate) fn on_event(state: &mut State, tab: u32, event: &str, said: &Value) {
    let seq = state.tick();
    let Some(journal) = state.tabs.get_mut(&tab).map(|tab| &mut tab.journal) else { return };
    let message =
        |level, text: &str| Message { level: clip(level, 20), text: clip(text, MAX_TEXT) };
    match event {
        "consoleAPICalled" => {
            let words: Vec<_> = said.list("/args").iter().map(describe).collect();
            journal.console.push(seq, message(said.text("/type"), &words.join(" ")));
        }
        "entryAdded" => {
            journal.console.push(seq, message(said.text("/entry/level"), said.text("/entry/text")));
        }
        "exceptionThrown" => {
            journal.errors.push(seq, message("error", &thrown(said.at("/exceptionDetails"))));
        }
        _ => {}
    }
}

/// The text of the protocol's `ExceptionDetails`.
pub(crate) fn thrown(details: &Value) -> String {
    details.get("exception").map_or_else(|| details.text("/text").into(), describe)
}

fn describe(object: &Value) -> String {
    let properties = object.list("/preview/properties");
    match (object.get("value"), object.get("description")) {
        (Some(Value::String(text)), _) => text.clone(),
        (Some(Value::Number(_)), Some(Value::String(digits))) => digits.clone(),
        (Some(value), _) => value.to_string(),
        _ if !properties.is_empty() && object.text("/subtype") != "error" => {
            let pair = |it: &Value| format!("{}: {}", it.text("/name"), it.text("/value"));
            let more = object.is("/preview/overflow").then(|| "…".into());
            format!(
                "{{{}}}",
                properties.iter().map(pair).chain(more).collect::<Vec<_>>().join(", ")
            )
        }
        (None, Some(_)) => object.text("/description").into(),
        (None, None) => object.text("/type").into(),
    }
}
