//! The job of fixing failed Playwright tests.

use serde::Deserialize;

use super::{object, required, tool};
use crate::call::{InvalidCall, ToolCall};
use crate::conversation::Conversation;
use crate::messages::Schema;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MendTool {
    ReadFile { path: String },
    TryPatch { edits: Vec<Edit>, why: String },
}

/// Replaces `old`, which must occur exactly once in the file at `path`.
#[derive(Deserialize)]
pub struct Edit {
    pub path: String,
    pub old: String,
    pub new: String,
}

impl MendTool {
    pub fn parse(call: &ToolCall) -> Result<Self, InvalidCall> {
        call.decode()
    }
}

/// `context` has the failures and the names of the project's files.
pub fn mend_conversation(context: &str) -> Conversation {
    let edit = object(["path", "old", "new"].map(|name| required(name, Schema::String)));
    let tools = vec![
        tool(
            "read_file",
            "Returns the text of one of the listed files.",
            [required("path", Schema::String)],
        ),
        tool(
            "try_patch",
            "Runs the tests with these edits. Each replaces a text that occurs exactly once in its file. `why` is one line for the user.",
            [
                required("edits", Schema::Array { items: edit.into() }),
                required("why", Schema::String),
            ],
        ),
    ];
    Conversation::new(system_prompt!("mend.txt"), tools, &[context])
}
