//! The commands about schedules.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Code, Fault, Language, Result, Timing};

/// What the person approves. The records store this.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    pub routine: String,
    pub version: u32,
    pub sha256: String,
    /// The folder of its policy.
    pub project: Option<PathBuf>,
    pub timing: Timing,
    pub inputs: BTreeMap<String, String>,
}

/// A schedule as it is asked for. With no time, it is the one that there is, for the routine as it is now.
#[derive(Serialize, Deserialize)]
pub struct Wanted {
    pub routine: String,
    pub project: Option<PathBuf>,
    pub at: Option<String>,
    pub on: Option<String>,
    pub zone: Option<String>,
    pub every: Option<String>,
    #[serde(default)]
    pub inputs: BTreeMap<String, String>,
    pub language: Language,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "kebab-case")]
pub enum ScheduleCall {
    /// Gives the `terms`, and what they mean.
    Propose(Box<Wanted>),
    Approve {
        terms: Box<Terms>,
    },
    List,
    Pause {
        routine: String,
    },
    Remove {
        routine: String,
    },
}

impl Wanted {
    pub fn timing(&self) -> Result<Option<Timing>> {
        match (&self.at, &self.every) {
            (Some(at), None) => Timing::at(at, self.on.as_deref(), self.zone.as_deref()).map(Some),
            (None, Some(every)) => Timing::every(every).map(Some),
            (None, None) => Ok(None),
            _ => Err(Fault::new(
                Code::Usage,
                "A schedule has a time of day or an interval.",
                "Give one of the two.",
            )),
        }
    }
}
