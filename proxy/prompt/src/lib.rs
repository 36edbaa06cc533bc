//! The person's terminal. While a prompt is up, nothing else may write to it or read its keys.
//!
//! This serves hb's own programs, and is no interface for others.
#![doc(hidden)]

mod card;
mod prompt;
mod question;
mod terminal;

use tokio::sync::{RwLock, RwLockReadGuard};

pub use self::card::card;
pub use self::prompt::{Until, attend};
pub use self::terminal::Terminal;

/// A prompt holds this for writing, and all other users of the terminal for reading.
static FLOOR: RwLock<()> = RwLock::const_new(());

/// Waits until no prompt is up. None comes up until the guard is dropped.
pub async fn between_prompts() -> RwLockReadGuard<'static, ()> {
    FLOOR.read().await
}

/// The same, for a thread that is outside the runtime.
pub fn blocking_between_prompts() -> RwLockReadGuard<'static, ()> {
    FLOOR.blocking_read()
}
