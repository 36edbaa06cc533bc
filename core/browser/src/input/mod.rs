//! The agent's input: the mouse, the keyboard, and the commands that fill in forms with them.

mod fill;
mod forms;
mod keyboard;
mod mouse;

pub(crate) use self::forms::Forms;
pub(crate) use self::keyboard::Keyboard;
pub(crate) use self::mouse::Mouse;
