//! The job of proposing a repair for a routine's broken step.

use serde::Deserialize;

use super::{optional, required, tool};
use crate::call::ToolCall;
use crate::conversation::Conversation;
use crate::messages::Schema;

/// The numbers are indices into the list of controls that the model was given.
#[derive(Deserialize)]
pub struct ProposedRepair {
    pub control: Option<usize>,
    pub click_first: Option<usize>,
    #[serde(default)]
    pub skip: bool,
    pub why: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum RepairTool {
    ProposeRepair(ProposedRepair),
}

impl ProposedRepair {
    pub fn parse(call: &ToolCall) -> Option<Self> {
        call.decode().ok().map(|RepairTool::ProposeRepair(repair)| repair)
    }
}

/// `context` has the routine's steps, the error and the page's controls.
pub fn repair_conversation(context: &str) -> Conversation {
    let described =
        |schema: Schema, description| Schema::Described { description, schema: schema.into() };
    let control = "The control that the step should act on from now on";
    let click_first = "A control to click before the step, such as one that closes a banner";
    let input = [
        optional("control", described(Schema::Integer, control)),
        optional("click_first", described(Schema::Integer, click_first)),
        optional("skip", described(Schema::Boolean, "Whether the step is no longer needed")),
        required("why", described(Schema::String, "One line for the user")),
    ];
    let tools = vec![tool("propose_repair", "Proposes a change to the broken step.", input)];
    Conversation::new(system_prompt!("repair.txt"), tools, &[context])
}
