//! What has been said, as the API wants it back. It lives in memory, and nowhere else.

use serde::Deserialize;
use serde_json::{Value, json};

const MAX_TOKENS: u32 = 8192;
const MAX_PICTURES: usize = 3;

const REMOVED: &str = "[An earlier screenshot, which has been removed.]";

/// The API's own words for this.
const NOT_EXECUTED: &str = "Not executed: an earlier action in this turn failed.";
const NOT_EXECUTED_ON_DESKTOP: &str =
    "Not executed: an earlier computer action in this turn failed.";

/// It has no `Debug`, so that no log can hold it.
pub struct Conversation {
    system: &'static str,
    tools: Vec<Value>,
    messages: Vec<Message>,
    /// The message that lost a picture last.
    last_changed: Option<usize>,
}

struct Message {
    is_own: bool,
    content: Vec<Value>,
}

/// One reply of the model.
pub struct Turn {
    /// Its text after the last call, or all of it if there is no call.
    pub text: String,
    pub calls: Vec<Call>,
    pub stop_reason: String,
    /// In US dollars.
    pub cost: f64,
}

#[derive(Deserialize)]
pub struct Call {
    id: String,
    pub name: String,
    pub toolset_name: Option<String>,
    #[serde(default)]
    pub input: Value,
    /// The text that stood before it.
    #[serde(skip)]
    pub reason: String,
}

/// What came of a call.
pub enum Outcome {
    Done(Vec<Value>),
    Failed(String),
    NotExecuted,
}

impl Outcome {
    pub fn text(text: &str) -> Self {
        Self::Done(vec![text_block(text)])
    }

    pub fn picture(jpeg: &str) -> Self {
        Self::Done(vec![
            json!({ "type": "image", "source": { "type": "base64", "media_type": "image/jpeg", "data": jpeg } }),
        ])
    }
}

impl Conversation {
    pub(crate) fn new(system: &'static str, tools: Vec<Value>, texts: &[&str]) -> Self {
        let content = texts.iter().map(|text| text_block(text)).collect();
        Self {
            system,
            tools,
            messages: vec![Message { is_own: true, content }],
            last_changed: None,
        }
    }

    /// Answers each call of the last turn.
    pub fn answer<'a>(&mut self, outcomes: impl IntoIterator<Item = (&'a Call, Outcome)>) {
        let result = |(call, outcome): (&Call, Outcome)| {
            let (content, is_error) = match outcome {
                Outcome::Done(content) => (content, false),
                Outcome::Failed(text) => (vec![text_block(&text)], true),
                Outcome::NotExecuted if call.toolset_name.as_deref() == Some("computer") => {
                    (vec![text_block(NOT_EXECUTED_ON_DESKTOP)], true)
                }
                Outcome::NotExecuted => (vec![text_block(NOT_EXECUTED)], true),
            };
            let result = json!({ "type": "tool_result", "tool_use_id": call.id, "content": content, "is_error": is_error });
            call.toolset_name
                .iter()
                .fold(result, |it, name| hb_browser::merge(it, json!({ "toolset_name": name })))
        };
        self.messages
            .push(Message { is_own: true, content: outcomes.into_iter().map(result).collect() });
        let mut pictures: Vec<_> = self
            .messages
            .iter_mut()
            .enumerate()
            .flat_map(|(at, it)| it.pictures().map(move |picture| (at, picture)))
            .collect();
        pictures.truncate(pictures.len().saturating_sub(MAX_PICTURES));
        self.last_changed = pictures.first().map(|(at, _)| *at).or(self.last_changed);
        pictures.into_iter().for_each(|(_, picture)| *picture = text_block(REMOVED));
    }

    pub fn say(&mut self, text: &str) {
        self.messages.push(Message { is_own: true, content: vec![text_block(text)] });
    }

    /// All of the request but the model.
    ///
    /// To remove a picture changes all that follows it, so the cache is also marked just before the last
    /// that was removed and the next to be. The thinking after it no longer fits, and the API drops that.
    pub(crate) fn request(&mut self) -> Value {
        let next_to_change = self.messages.iter_mut().position(|it| it.pictures().next().is_some());
        let before = [self.last_changed, next_to_change]
            .into_iter()
            .flatten()
            .filter_map(|at| at.checked_sub(1));
        let own_before = |at: usize| self.messages.iter().take(at + 1).rposition(|it| it.is_own);
        let marked: Vec<_> = before.chain([self.messages.len()]).filter_map(own_before).collect();
        let cached = |block: Value| {
            hb_browser::merge(block, json!({ "cache_control": { "type": "ephemeral" } }))
        };
        let message = |(at, Message { is_own, content }): (usize, &Message)| {
            let mut content = content.clone();
            if let Some(last) = content.last_mut().filter(|_| marked.contains(&at)) {
                *last = cached(last.take());
            }
            json!({ "role": if *is_own { "user" } else { "assistant" }, "content": content })
        };
        json!({
            "max_tokens": MAX_TOKENS,
            "system": [cached(text_block(self.system))],
            "thinking": { "type": "adaptive", "block_binding": { "prefix_mismatch_behavior": "drop_block" } },
            "tools": self.tools,
            "messages": self.messages.iter().enumerate().map(message).collect::<Vec<_>>(),
        })
    }

    /// `None` if `reply` is no message.
    pub(crate) fn hear(&mut self, reply: &Value, cost: f64) -> Option<Turn> {
        let mut content = reply.get("content")?.as_array()?.clone();
        let (stop_reason, mut texts, mut calls) =
            (reply.get("stop_reason")?.as_str()?.into(), Vec::new(), Vec::new());
        // The API sends empty text, and refuses to get it.
        content.retain(|block| {
            block.get("text").and_then(Value::as_str).is_none_or(|it| !it.trim().is_empty())
        });
        // Nor does it take a reply that ends in thinking, as one that was cut off may.
        while content
            .pop_if(|it| {
                it.get("type").and_then(Value::as_str).is_some_and(|it| it.ends_with("thinking"))
            })
            .is_some()
        {}
        for block in &content {
            match block.get("type")?.as_str()? {
                "text" => texts.push(block.get("text")?.as_str()?.trim()),
                "tool_use" => calls.push(Call {
                    reason: std::mem::take(&mut texts).join("\n"),
                    ..Call::deserialize(block).ok()?
                }),
                _ => {}
            }
        }
        let text = texts.join("\n");
        if !content.is_empty() {
            self.messages.push(Message { is_own: false, content });
        }
        Some(Turn { text, calls, stop_reason, cost })
    }
}

impl Message {
    fn pictures(&mut self) -> impl Iterator<Item = &mut Value> {
        let inside =
            self.content.iter_mut().filter_map(|block| block.get_mut("content")?.as_array_mut());
        inside.flatten().filter(|block| block.get("type").is_some_and(|it| it == "image"))
    }
}

fn text_block(text: &str) -> Value {
    json!({ "type": "text", "text": if text.trim().is_empty() { "(empty)" } else { text } })
}
