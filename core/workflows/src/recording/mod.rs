//! Makes routines out of runs.
//!
//! While a run is open, each browser step is noted in the form in which a routine would replay it.
//! [`save`] later joins those notes with the writes in the run's audit log.

mod browser_routine;
mod desktop_plan;
mod final_page;
mod notes;
mod save;
mod secrets;

pub(crate) use self::final_page::{is_expected_page, last_page};
pub(crate) use self::notes::{note_step, note_unreplayable};
pub use self::save::save;
pub(crate) use self::secrets::masked_inputs;
