//! The client of a run's `hb-supervisor`, which hb knows only by its stdio and its control socket.

mod control;
mod languages;
mod process;
mod sandbox;

pub use self::control::Control;
pub(crate) use self::process::Supervisor;
pub use self::process::{Stdio, supervisor_command};
pub use self::sandbox::{Sandbox, SandboxNeeds, Workload};
