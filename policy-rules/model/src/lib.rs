//! A naive model of `hb-policy`, and the laws that the property tests and the fuzz targets share.
//!
//! The model is written from the manual. It shares no code with the engine, and scans plain lists.

mod address;
mod generate;
mod judge;
pub mod laws;
mod servers;

pub use generate::Case;
