//! Replays a saved routine without a model, and has a model repair one that has broken.

mod broken_step;
mod failure;
mod player;
mod repair;
mod replay;
mod writes;

pub use self::repair::Repair;
pub use self::replay::Replay;
