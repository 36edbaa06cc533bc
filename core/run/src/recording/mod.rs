//! What is recorded about a run while it is open: its state, its plan, pictures and a video.
//!
//! Nothing on the screen is recorded while the user has control, since it shows what they type.

mod outline;
mod pictures;
mod plan;
mod screencast;
mod status;

pub use self::pictures::Pictures;
pub use self::plan::{PlanRecorder, site_of};
pub use self::screencast::{Screencast, Watcher};
pub use self::status::StatusRecorder;
