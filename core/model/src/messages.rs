//! The JSON of the Messages API, as far as hb sends or reads it.

use std::collections::BTreeMap;
use std::fmt;

use hb_api::model::Price;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Serialize)]
pub(crate) struct MessagesRequest<'a> {
    pub(crate) model: &'a str,
    pub(crate) max_tokens: u32,
    pub(crate) system: [Cacheable<'a>; 1],
    pub(crate) thinking: Thinking,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) context_management: Option<ContextManagement<'a>>,
    pub(crate) tools: &'a [ToolDefinition],
    pub(crate) messages: Vec<RequestMessage<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Thinking {
    Adaptive {
        block_binding: BlockBinding,
        #[serde(skip_serializing_if = "Option::is_none")]
        display: Option<ThinkingDisplay>,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ThinkingDisplay {
    /// A `thinking` block then has text only if it is a note.
    Updates,
}

/// The kind of block in which a model writes its notes between calls.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Notes {
    AsText,
    AsThinking,
}

impl Notes {
    pub(crate) fn of(model: &str) -> Self {
        let families =
            ["claude-fable-5", "claude-mythos-5-", "claude-opus-5-5", "claude-sonnet-5-5"];
        if families.iter().any(|family| model.contains(family)) {
            Self::AsThinking
        } else {
            Self::AsText
        }
    }
}

/// What the server leaves out before the model reads the conversation.
#[derive(Serialize)]
pub(crate) struct ContextManagement<'a> {
    pub(crate) edits: [ContextEdit<'a>; 1],
}

#[derive(Serialize)]
#[serde(tag = "type")]
pub(crate) enum ContextEdit<'a> {
    #[serde(rename = "clear_tool_uses_20250919")]
    ClearResults { trigger: Amount, keep: Amount, exclude_tools: Vec<&'a str> },
}

#[derive(Clone, Copy, Serialize)]
#[serde(tag = "type", content = "value", rename_all = "snake_case")]
pub(crate) enum Amount {
    ToolUses(usize),
}

/// What the API does with a thinking block if the messages before it have changed since it was written.
#[derive(Serialize)]
#[serde(tag = "prefix_mismatch_behavior", rename_all = "snake_case")]
pub(crate) enum BlockBinding {
    DropBlock,
}

#[derive(Serialize)]
#[serde(tag = "role", content = "content", rename_all = "snake_case")]
pub(crate) enum RequestMessage<'a> {
    User(Vec<Cacheable<'a>>),
    Assistant(&'a [Box<RawValue>]),
}

/// A block that may end a prefix for the API to cache.
#[derive(Serialize)]
pub(crate) struct Cacheable<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cache_control: Option<CacheControl>,
    #[serde(flatten)]
    pub(crate) block: &'a UserBlock,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum CacheControl {
    Ephemeral,
}

/// A block that hb writes.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum UserBlock {
    Text {
        text: NonBlank,
    },
    ToolResult {
        tool_use_id: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        toolset_name: Option<Toolset>,
        is_error: bool,
        content: Vec<ResultBlock>,
    },
}

/// A part of a tool's result.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ResultBlock {
    Text { text: NonBlank },
    Image { source: ImageSource },
    BrowserState(BrowserState),
}

impl ResultBlock {
    pub fn text(text: &str) -> Self {
        Self::Text { text: text.into() }
    }

    pub fn jpeg(base64: String) -> Self {
        Self::Image { source: ImageSource::Base64 { media_type: "image/jpeg", data: base64 } }
    }
}

/// Text that the API accepts. It refuses a text block with nothing but whitespace.
#[derive(Serialize)]
pub struct NonBlank(String);

impl From<&str> for NonBlank {
    fn from(text: &str) -> Self {
        Self(if text.trim().is_empty() { "(empty)" } else { text }.into())
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ImageSource {
    Base64 { media_type: &'static str, data: String },
}

/// The open tabs, which end each successful result of the browser toolset.
#[derive(Serialize)]
pub struct BrowserState {
    tabs: Vec<TabState>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    state_changes: Vec<StateChange>,
}

#[derive(Serialize)]
pub struct TabState {
    pub tab_id: String,
    pub title: String,
    pub url: String,
    pub active: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum StateChange {
    TabOpened { tab_id: String },
}

impl BrowserState {
    /// The API requires exactly one active tab, so the first stands in if none is.
    pub fn new(mut tabs: Vec<TabState>, is_new: impl Fn(&TabState) -> bool) -> Self {
        let active = tabs.iter().position(|tab| tab.active).unwrap_or_default();
        tabs.iter_mut().enumerate().for_each(|(index, tab)| tab.active = index == active);
        let opened = tabs.iter().filter(|tab| is_new(tab));
        let state_changes =
            opened.map(|tab| StateChange::TabOpened { tab_id: tab.tab_id.clone() }).collect();
        Self { tabs, state_changes }
    }
}

/// A group of tools that the API defines.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Toolset {
    Browser,
    Computer,
    #[serde(untagged)]
    Other(String),
}

#[derive(Serialize)]
#[serde(tag = "type")]
pub(crate) enum ToolDefinition {
    #[serde(rename = "browser_toolset_20260801")]
    BrowserToolset { configs: BTreeMap<&'static str, MemberConfig> },
    #[serde(rename = "computer_toolset_20260801")]
    ComputerToolset,
    #[serde(untagged)]
    Custom { name: &'static str, description: &'static str, input_schema: Schema },
}

#[derive(Serialize)]
pub(crate) struct MemberConfig {
    pub(crate) enabled: bool,
}

/// The part of JSON Schema that hb's own tools need.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Schema {
    String,
    Boolean,
    Integer,
    Array {
        items: Box<Self>,
    },
    Object {
        properties: BTreeMap<&'static str, Self>,
        required: Vec<&'static str>,
    },
    /// An object with any keys.
    #[serde(rename = "object")]
    Map {
        #[serde(rename = "additionalProperties")]
        values: Box<Self>,
    },
    #[serde(untagged)]
    OneOf {
        #[serde(rename = "enum")]
        values: &'static [&'static str],
    },
    #[serde(untagged)]
    Described {
        description: &'static str,
        #[serde(flatten, serialize_with = "through_value")]
        schema: Box<Self>,
    },
}

/// Flattening a type into itself would make the compiler nest serializer types without end.
fn through_value<S: Serializer>(schema: &Schema, serializer: S) -> Result<S::Ok, S::Error> {
    serde_json::to_value(schema).map_err(serde::ser::Error::custom)?.serialize(serializer)
}

#[derive(Deserialize)]
pub(crate) struct MessagesResponse {
    /// Kept as raw JSON, because the API wants its own blocks back unchanged, also those of a type that hb does not know.
    pub(crate) content: Vec<Box<RawValue>>,
    pub(crate) stop_reason: StopReason,
    pub(crate) stop_details: Option<StopDetails>,
    pub(crate) usage: Usage,
}

/// Why the model has refused.
#[derive(Deserialize)]
pub(crate) struct StopDetails {
    pub(crate) category: Option<String>,
    pub(crate) explanation: Option<String>,
}

/// What hb reads of a block that the model wrote.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum AssistantBlock {
    Text {
        text: String,
    },
    ToolUse {
        id: String,
        name: String,
        toolset_name: Option<Toolset>,
        #[serde(default)]
        input: Value,
    },
    #[serde(alias = "redacted_thinking")]
    Thinking {
        #[serde(default)]
        thinking: String,
    },
    #[serde(other)]
    Unknown,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    EndTurn,
    StopSequence,
    ToolUse,
    MaxTokens,
    PauseTurn,
    ModelContextWindowExceeded,
    #[serde(untagged)]
    Other(String),
}

impl fmt::Display for StopReason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// Token counts. The first two are required, because a missing count does not mean a free call.
#[derive(Deserialize)]
pub(crate) struct Usage {
    input_tokens: u64,
    output_tokens: u64,
    cache_creation_input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
}

impl Usage {
    pub(crate) fn cost_usd(&self, price: &Price) -> f64 {
        let written = self.cache_creation_input_tokens.unwrap_or(0);
        let read = self.cache_read_input_tokens.unwrap_or(0);
        let per_million = self.input_tokens as f64 * price.input
            + self.output_tokens as f64 * price.output
            + written as f64 * price.cache_write
            + read as f64 * price.cache_read;
        let prompt_tokens = self.input_tokens.saturating_add(written).saturating_add(read);
        per_million * price.factor_for(prompt_tokens) / 1e6
    }
}
