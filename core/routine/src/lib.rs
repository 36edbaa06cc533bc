//! Routines: their stored format, their steps in English and Japanese, and their export as Playwright code.
//!
//! This crate does no I/O. It is internal to `hb`.
#![doc(hidden)]
#![allow(missing_docs)]

mod describe;
mod playwright;
mod routine;
mod step;
mod write;

pub use hb_api::{Language, Timing};

pub use crate::describe::{describe_element, describe_step};
pub use crate::routine::{FORMAT, Routine};
pub use crate::step::{Inputs, RoutineStep, StepAction};
pub use crate::write::RecordedWrite;

#[deprecated(note = "use RoutineStep")]
pub type Step = RoutineStep;
#[deprecated(note = "use StepAction")]
pub type Action = StepAction;
#[deprecated(note = "use RecordedWrite")]
pub type Write = RecordedWrite;

#[deprecated(note = "use describe_element")]
pub trait Wording {
    fn locator(self, hops: &[hb_api::browser::Hop]) -> String;
}

#[allow(deprecated)]
impl Wording for Language {
    fn locator(self, hops: &[hb_api::browser::Hop]) -> String {
        describe_element(hops, self)
    }
}

impl RoutineStep {
    #[deprecated(note = "use describe_step")]
    pub fn in_words(&self, language: Language, given: &Inputs) -> String {
        describe_step(self, language, given)
    }
}
