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

pub use crate::describe::{describe_element, describe_step};
pub use crate::routine::{FORMAT, Routine};
pub use crate::step::{Inputs, RoutineStep, StepAction};
pub use crate::write::RecordedWrite;
