//! The commands about schedules.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::{Code, Fault, Language, Result, Timing};

/// What the user approves of a schedule. This is stored in the records.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, TS)]
pub struct Terms {
    pub routine: String,
    pub version: u32,
    pub sha256: String,
    /// The folder of the policy that its runs are under.
    pub project: Option<PathBuf>,
    #[ts(type = "unknown")]
    pub timing: Timing,
    pub inputs: BTreeMap<String, String>,
}

/// A schedule as the user typed it.
///
/// Without `at` or `every`, it stands for the existing schedule, applied to the routine's latest version.
#[derive(Serialize, Deserialize, TS)]
#[ts(optional_fields = nullable)]
pub struct ScheduleDraft {
    pub routine: String,
    pub project: Option<PathBuf>,
    pub at: Option<String>,
    pub on: Option<String>,
    pub zone: Option<String>,
    pub every: Option<String>,
    #[serde(default)]
    #[ts(as = "Option<BTreeMap<String, String>>", optional)]
    pub inputs: BTreeMap<String, String>,
    #[ts(type = "string")]
    pub language: Language,
}

/// Unless a variant names another, the reply is a `Message`.
#[derive(Serialize, Deserialize, TS)]
#[serde(tag = "do", rename_all = "kebab-case")]
pub enum ScheduleRequest {
    /// Works out the terms for the user to review. Reply: `ScheduleProposal`.
    Propose(Box<ScheduleDraft>),
    Approve {
        terms: Box<Terms>,
    },
    /// Reply: `ScheduleList`.
    List,
    Pause {
        routine: String,
    },
    Remove {
        routine: String,
    },
}

impl ScheduleDraft {
    pub fn timing(&self) -> Result<Option<Timing>> {
        match (&self.at, &self.every) {
            (Some(at), None) => Timing::at(at, self.on.as_deref(), self.zone.as_deref()).map(Some),
            (None, Some(every)) => Timing::every(every).map(Some),
            (None, None) => Ok(None),
            _ => Err(Fault::new(
                Code::Usage,
                "A schedule needs either a time of day or an interval.",
                "Give one of the two.",
            )),
        }
    }
}
