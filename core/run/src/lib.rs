//! One run: a sandbox, the holds that wait for the user there, the steps made in it, and its record.
//!
//! A [`Run`] is a set of parts, each of which owns one piece of state. A [`Workflow`] decides what
//! is done in the run, and [`RunHandle::start`] takes the two from start to end. This crate knows
//! neither the workflows nor the daemon: what runs share comes to it as [`Services`].
//!
//! The parts wake each other through one change signal for each run. Readers get immutable
//! snapshots, so a condition may read several parts without holding a lock.
#![doc(hidden)]
#![allow(missing_docs)]

pub mod approvals;
mod attribution;
mod changes;
mod driver;
mod files;
mod finalize;
mod handle;
mod info;
mod lifecycle;
pub mod log;
mod login;
mod recording;
mod run;
pub mod sandbox_log;
mod services;
mod step_log;
mod steps;
mod supervisor;
mod takeover;
#[cfg(test)]
mod testing;
mod timers;
mod trace;
mod transfers;
mod workflow;

pub use crate::attribution::{Attributor, DesktopAction};
pub use crate::changes::{Changes, Observed};
pub use crate::driver::stop;
pub use crate::files::{TRACE_FILE, audit_log};
pub use crate::finalize::Finalizer;
pub use crate::handle::{RunHandle, RunSpec};
pub use crate::info::{LastPage, Preapproval, Profile, RunInfo, Shape};
pub use crate::lifecycle::{Ending, Lifecycle, OUTCOME_UNKNOWN, Stage};
pub use crate::login::LoginGuard;
pub use crate::recording::{Pictures, PlanRecorder, Screencast, StatusRecorder, Watcher, site_of};
pub use crate::run::Run;
pub use crate::services::{CardPage, OpenTab, Services, Unmasked};
pub use crate::step_log::{Author, StepLog, StepStart};
pub use crate::steps::{FinishedStep, HANDED_OVER, StepObserver, Steps};
pub use crate::supervisor::{Control, Sandbox, SandboxNeeds, Stdio, Workload, supervisor_command};
pub use crate::takeover::Takeover;
pub use crate::timers::{UserTime, timeout_unless_paused};
pub use crate::workflow::{RunEnd, Workflow};
