//! The list of everything that waits for the user.

use serde::{Deserialize, Serialize};

use crate::step::ListedHold;
use crate::{Render, Text};

/// The reply of `hb op holds` without a terminal.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HoldList {
    pub holds: Vec<RunHold>,
    /// The client adds this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

/// A hold, and the run that it belongs to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunHold {
    #[serde(flatten)]
    pub listed: ListedHold,
    /// The run's name.
    pub name: String,
    /// The run's folder, which holds its proxy's control socket.
    pub folder: String,
}

impl Render for HoldList {
    fn render(&self, text: &mut Text) {
        self.message.iter().for_each(|message| text.line(message));
        for hold in self.holds.iter().map(|entry| &entry.listed.hold) {
            text.fenced(|fence| {
                format!("  {}: {} {}", hold.kind, fence.open(&hold.method), fence.open(&hold.url))
            });
        }
    }
}
