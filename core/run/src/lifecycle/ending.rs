//! The reasons for which a run ends.

use hb_api::{Code, Fault};

/// The `reason` of a failure after which a write may or may not have taken effect.
pub const OUTCOME_UNKNOWN: &str = "outcome-unknown";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The agent or the workflow has finished.
    Closed,
    /// The agent closed the run before any page had opened.
    Unused,
    Stopped,
    Idle,
    Failed(Fault),
}

impl Ending {
    /// Whether the run ends by itself, with a sandbox that still works.
    pub(crate) fn is_orderly(&self) -> bool {
        match self {
            Self::Closed | Self::Unused | Self::Idle => true,
            Self::Stopped => false,
            Self::Failed(fault) => {
                matches!(fault.code, Code::Adapter | Code::Model | Code::Routine | Code::Tests)
            }
        }
    }

    /// Whether the workflow has reported a write whose outcome it does not know.
    pub(crate) fn has_write_in_doubt(&self) -> bool {
        matches!(self, Self::Failed(fault) if fault.reason.as_deref() == Some(OUTCOME_UNKNOWN))
    }
}
