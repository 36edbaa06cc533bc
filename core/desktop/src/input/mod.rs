//! Keyboard and mouse input. All of a model's input goes through [`InputGuard`].

mod guard;
mod keyboard;
mod keymap;
mod mouse;
mod target;

pub(crate) use self::guard::InputGuard;
pub(crate) use self::keyboard::{Keyboard, Typist, release_keys};
pub(crate) use self::keymap::Keymap;
pub(crate) use self::mouse::{LEFT_BUTTON, MIDDLE_BUTTON, Mouse, RIGHT_BUTTON};
pub(crate) use self::target::InputTarget;
