//! The person's terminal. While a prompt is up, nothing else may write to it or read its keys.

mod card;
mod notices;
mod prompt;
mod question;
mod terminal;

use tokio::sync::{RwLock, RwLockReadGuard};

pub(crate) use self::card::card;
pub use self::notices::Notices;
pub(crate) use self::prompt::{Until, attend};
pub use self::terminal::Terminal;

/// A prompt holds this for writing, and all other users of the terminal for reading.
static FLOOR: RwLock<()> = RwLock::const_new(());

/// Waits until no prompt is up. None comes up until the guard is dropped.
pub async fn between_prompts() -> RwLockReadGuard<'static, ()> {
    FLOOR.read().await
}
