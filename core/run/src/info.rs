//! The facts about a run that never change.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use hb_api::record::{RunKind, Versions};
use hb_api::{Fault, Feature};
use hb_policy::Policy;
use hb_store::project::Project;
use hb_store::records::Records;
use hb_store::settings::Settings;

use crate::changes::Changes;
use crate::files::audit_log;
use crate::services::Services;

pub struct RunInfo {
    pub id: String,
    pub name: String,
    pub project: Option<Project>,
    pub settings: Settings,
    pub profile: Profile,
    pub services: Arc<Services>,
    pub changes: Changes,
}

/// What kind of run a workflow makes.
pub struct Profile {
    /// The feature whose notice and on/off setting apply.
    pub feature: Feature,
    pub kind: RunKind,
    /// What was asked for, in words, for the record.
    pub asked: String,
    /// The first page that the run opens, if that is known at its start.
    pub start_url: Option<String>,
    /// The routine that the record links the run to.
    pub routine: Option<String>,
    /// The versions of what is run, such as a routine's number or an adapter's hash.
    pub versions: Versions,
    /// The summary of the open run after this many steps, unless the workflow reports another.
    pub progress: Box<dyn Fn(u32) -> String + Send + Sync>,
    pub shape: Shape,
    pub preapproval: Preapproval,
    /// If the user may not take the run over, the error that says why.
    pub takeover_refusal: Option<Fault>,
    pub last_page: LastPage,
    /// The sites that the run may write to without asking, if they are not those of the policy.
    pub unasked_writes: Option<Vec<String>>,
}

/// How a run is driven. This decides when it ends, and what counts as waiting for the user.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// A client sends commands one by one. The run ends when none has come for `run_idle`.
    ClientCommands,
    /// hb makes the steps itself, and may finish without ever needing a sandbox.
    OwnSteps,
    /// One script runs in one page. Most holds of that page end with the run, so the user sees the
    /// proxy's holds only once the workflow has reported that it waits for one.
    OneScript,
}

/// What the user has approved before the run began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Preapproval {
    Nothing,
    /// All steps, with their inputs, sites and accounts. A narrowing policy keeps the run to those.
    AllSteps,
}

/// Whether the text of the last page is saved with the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LastPage {
    Skip,
    /// It is saved if the page answers quickly, because a client waits for the run's end.
    IfQuick,
    /// It is the run's result, and so is worth a longer wait.
    Result,
}

impl Profile {
    /// A run in which hb makes the steps, and to which nothing special applies.
    pub fn new(feature: Feature, kind: RunKind, asked: String) -> Self {
        Self {
            feature,
            kind,
            asked,
            start_url: None,
            routine: None,
            versions: Versions::default(),
            progress: Box::new(|steps| format!("Steps made: {steps}.")),
            shape: Shape::OwnSteps,
            preapproval: Preapproval::Nothing,
            takeover_refusal: None,
            last_page: LastPage::IfQuick,
            unasked_writes: None,
        }
    }
}

impl RunInfo {
    pub fn records(&self) -> &Records {
        &self.services.records
    }

    pub fn folder(&self) -> PathBuf {
        self.records().folder(&self.id)
    }

    pub fn audit_log(&self) -> PathBuf {
        audit_log(&self.folder())
    }

    /// The project's policy, or the default policy outside a project.
    pub fn policy(&self) -> Cow<'_, Policy> {
        self.project.as_ref().map(|project| Cow::Borrowed(&project.policy)).unwrap_or_default()
    }

    /// How long a hold waits for the user before it expires.
    pub fn hold_time(&self) -> Duration {
        self.policy().limits().hold_time
    }
}
