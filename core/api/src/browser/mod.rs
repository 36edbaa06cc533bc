//! The browser's commands, and what they give.

mod command;
mod key;
mod locator;
mod mouse;
pub mod scheme;

pub use self::command::{Answer, Command, Direction, Need, Property, Ref, Since};
pub use self::key::{Key, NAMED, chord, modifier_bits};
pub use self::locator::{Hop, Locator, quoted, unmarked};
pub use self::mouse::{Button, Motion, Point};
