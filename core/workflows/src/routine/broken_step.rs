//! What a replay saves when a step cannot find or use its element, for a later repair.

use hb_api::browser::Locator;
use hb_api::{Code, Fault, Result};
use hb_browser::Browser;
use hb_policy::Keep;
use hb_run::{Run, log};
use hb_store::mask::{mask_strings, mask_text};
use hb_store::records::Records;
use hb_store::routines::SavedRoutine;
use serde::{Deserialize, Serialize};

const FILE_NAME: &str = "break.json";

#[derive(Serialize, Deserialize)]
pub(super) struct BrokenStep {
    /// The hash of the routine's version.
    sha256: String,
    #[serde(rename = "step")]
    pub(super) index: usize,
    #[serde(rename = "found")]
    pub(super) error: String,
    /// The controls that the page had.
    pub(super) controls: Vec<Locator>,
    /// How many more it had.
    #[serde(default)]
    pub(super) unlisted: usize,
}

impl BrokenStep {
    pub(super) fn new(
        saved: &SavedRoutine,
        index: usize,
        fault: &Fault,
        browser: &Browser,
    ) -> Self {
        let (controls, unlisted) = browser.elements().controls();
        Self {
            sha256: saved.sha256.clone(),
            index,
            error: fault.message.clone(),
            controls,
            unlisted,
        }
    }

    /// Saves it, masked, in the run's folder, and returns its path there.
    pub(super) fn save(&self, run: &Run) -> Option<String> {
        let mut json = serde_json::to_value(self).ok()?;
        mask_strings(&mut json, &|text| mask_text(text, Keep::PlainValues));
        log::if_unrecorded(run.records().files.save(
            run.id(),
            "results",
            FILE_NAME,
            json.to_string().as_bytes(),
        ))
    }

    /// The one that was saved last. It must be of this version of the routine.
    pub(super) fn latest(records: &Records, saved: &SavedRoutine) -> Result<Self> {
        let path = format!("results/{FILE_NAME}");
        let run = records.runs.last_with_file(&saved.name, &path)?;
        let bytes = run.and_then(|run| std::fs::read(records.folder(&run.id).join(path)).ok());
        let latest = bytes.and_then(|bytes| serde_json::from_slice::<Self>(&bytes).ok());
        latest.filter(|broken| broken.sha256 == saved.sha256).ok_or_else(|| {
            let message =
                format!("No run of this version of {} has missed an element.", saved.name);
            let next = "Run it first. For any other failure, do the task again, and save that.";
            Fault::new(Code::Usage, message, next)
        })
    }
}
