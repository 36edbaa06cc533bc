//! The records of runs and of the user's decisions: one SQLite database, and a folder of files for each run.
//!
//! Each table has a type of its own, and only that type masks and writes its rows.

mod adapters;
mod column;
mod consents;
mod database;
mod error;
mod expiry;
mod files;
mod handovers;
mod holds;
mod part_file;
mod pending_results;
mod policies;
mod runs;
mod schedules;
mod steps;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use hb_api::record::RunDetails;

pub use self::adapters::{AdapterTable, AdapterVersion};
pub use self::consents::{Consent, ConsentTable};
use self::database::Database;
pub(crate) use self::database::RUNS_FOLDER;
use self::error::Result;
pub use self::error::{Damage, RecordsError};
pub use self::expiry::{Expiry, Retention};
pub use self::files::{FileTable, Sensitivity};
pub use self::handovers::HandoverTable;
pub use self::holds::{HoldTable, NewHold};
pub use self::part_file::{PartFile, part_name, safe_file_name};
pub use self::pending_results::{PendingResult, PendingResultTable};
pub use self::policies::PolicyTable;
pub use self::runs::{NewRun, RunTable};
pub use self::schedules::{ScheduleRecord, ScheduleTable};
pub use self::steps::{NewStep, StepTable};

/// The records in one home folder. Several processes may have them open at once.
pub struct Records {
    pub runs: RunTable,
    pub steps: StepTable,
    pub holds: HoldTable,
    pub handovers: HandoverTable,
    pub files: FileTable,
    pub consents: ConsentTable,
    pub policies: PolicyTable,
    pub adapters: AdapterTable,
    pub pending_results: PendingResultTable,
    pub schedules: ScheduleTable,
    pub expiry: Arc<Expiry>,
    database: Arc<Database>,
}

impl Records {
    /// Opens the records in `home`, which must exist. They are created on first use.
    pub fn open(home: &Path) -> Result<Self> {
        let database = Arc::new(Database::open(home)?);
        let expiry = Arc::new(Expiry::new(database.clone()));
        Ok(Self {
            runs: RunTable::new(database.clone(), expiry.clone()),
            steps: StepTable(database.clone()),
            holds: HoldTable(database.clone()),
            handovers: HandoverTable(database.clone()),
            files: FileTable::new(database.clone(), expiry.clone()),
            consents: ConsentTable(database.clone()),
            policies: PolicyTable(database.clone()),
            adapters: AdapterTable(database.clone()),
            pending_results: PendingResultTable(database.clone()),
            schedules: ScheduleTable(database.clone()),
            expiry,
            database,
        })
    }

    /// The folder that holds a run's files.
    pub fn folder(&self, run: &str) -> PathBuf {
        self.database.run_folder(run)
    }

    /// Reads the whole database, and fails if any of it is damaged.
    pub(crate) fn check(&self) -> Result<()> {
        self.database.check_integrity()
    }

    /// Everything that is recorded about a run besides its `RunRecord`. `None` if there is no such run.
    pub fn run_details(&self, run: &str) -> Result<Option<RunDetails>> {
        let Some(setup) = self.runs.setup(run)? else { return Ok(None) };
        Ok(Some(RunDetails {
            setup,
            steps: self.steps.of_run(run)?,
            holds: self.holds.of_run(run)?,
            handovers: self.handovers.of_run(run)?,
            files: self.files.of_run(run)?,
        }))
    }
}
