//! Applies the browser's events to the state, and passes them to the parts that keep their own.

mod frames;
mod router;
mod targets;

pub(crate) use self::router::EventRouter;
pub use self::targets::ConsoleCapture;
pub(crate) use self::targets::TargetTracker;
