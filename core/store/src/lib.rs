//! Everything that hb stores: its home folder, the settings, the records of runs, and what the user has approved.
//!
//! The command line and the daemon both use this crate. It is no interface for other programs.
#![doc(hidden)]
#![allow(missing_docs)]

pub mod accounts;
pub mod adapter;
pub mod disk;
pub mod git;
mod hash;
pub mod home;
pub mod mask;
pub mod narrowing;
pub mod playwright;
pub mod project;
pub mod records;
pub mod routines;
pub mod schedule;
pub mod settings;
pub mod stop_marks;
pub mod supervisors;
mod sync;
pub mod trace_viewers;
mod user;
pub mod video;

#[cfg(test)]
mod released_formats;

pub use crate::hash::sha256;
pub use crate::sync::lock;
pub use crate::user::current_user;
