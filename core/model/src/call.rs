//! A model's call of a tool, and the outcome that goes back to it.

use hb_api::clip;
use serde::de::DeserializeOwned;
use serde::de::value::{MapAccessDeserializer, MapDeserializer};
use serde_json::Value;

use crate::messages::{ResultBlock, Toolset, UserBlock};

/// The API's documentation prescribes these two texts.
const NOT_EXECUTED: &str = "Not executed: an earlier action in this turn failed.";
const NOT_EXECUTED_ON_DESKTOP: &str =
    "Not executed: an earlier computer action in this turn failed.";

pub struct ToolCall {
    pub(crate) id: String,
    pub name: String,
    /// `None` for one of hb's own tools.
    pub toolset: Option<Toolset>,
    pub input: Value,
    /// The text that the model wrote just before the call.
    pub reason: String,
}

pub enum ToolOutcome {
    Done(Vec<ResultBlock>),
    Failed(String),
    /// Skipped because of an earlier call in the same turn.
    NotExecuted,
}

/// Why a call's name or input is unusable. The model is told, and may try again.
#[derive(Debug, thiserror::Error)]
#[error("The call is invalid: {}.", clip(.0, 800))]
pub struct InvalidCall(String);

impl ToolCall {
    /// Reads the call as the variant of the enum `T` that has the tool's name.
    pub(crate) fn decode<T: DeserializeOwned>(&self) -> Result<T, InvalidCall> {
        let entry = MapDeserializer::new([(self.name.as_str(), &self.input)].into_iter());
        Ok(T::deserialize(MapAccessDeserializer::new(entry))?)
    }

    pub(crate) fn result(&self, outcome: ToolOutcome) -> UserBlock {
        let is_error = !matches!(outcome, ToolOutcome::Done(_));
        let content = match outcome {
            ToolOutcome::Done(content) => content,
            ToolOutcome::Failed(text) => vec![ResultBlock::text(&text)],
            ToolOutcome::NotExecuted if self.toolset == Some(Toolset::Computer) => {
                vec![ResultBlock::text(NOT_EXECUTED_ON_DESKTOP)]
            }
            ToolOutcome::NotExecuted => vec![ResultBlock::text(NOT_EXECUTED)],
        };
        let (tool_use_id, toolset_name) = (self.id.clone(), self.toolset.clone());
        UserBlock::ToolResult { tool_use_id, toolset_name, is_error, content }
    }
}

impl ToolOutcome {
    pub fn text(text: &str) -> Self {
        Self::Done(vec![ResultBlock::text(text)])
    }
}

impl From<InvalidCall> for ToolOutcome {
    fn from(error: InvalidCall) -> Self {
        Self::Failed(error.to_string())
    }
}

impl InvalidCall {
    pub(crate) fn new(reason: impl Into<String>) -> Self {
        Self(reason.into())
    }
}

impl From<serde_json::Error> for InvalidCall {
    fn from(error: serde_json::Error) -> Self {
        Self(error.to_string())
    }
}
