//! What hb does in each kind of run. It is internal to `hb`.
//!
//! Each public module but `recording` has implementations of [`hb_run::Workflow`]. A workflow owns
//! its state, and acts only through the [`hb_run::Run`] that it is given. It knows nothing of the
//! daemon: one that starts other runs does so through a [`Launcher`].
#![doc(hidden)]
#![allow(missing_docs)]

pub mod adapter;
mod caller;
mod children;
mod conclusion;
mod driver;
pub mod interactive;
mod model;
pub mod playwright;
pub mod recording;
pub mod routine;
pub mod task;

pub use crate::caller::Caller;
pub use crate::children::Launcher;
pub use crate::model::ModelAccess;
