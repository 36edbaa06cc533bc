//! Asks the user at the terminal. While a prompt is shown, nothing else may write to the terminal or read from it.
//!
//! This serves hb's own programs, and is not a public interface.
#![doc(hidden)]

mod card;
mod cause;
mod choice;
mod prompt;
mod question;
mod terminal;
mod text;

use tokio::sync::{Notify, RwLock, RwLockReadGuard};

pub use self::card::card;
pub use self::prompt::{Until, attend};
pub use self::terminal::Terminal;

/// A prompt holds this for writing, and all other users of the terminal for reading.
static TERMINAL_LOCK: RwLock<()> = RwLock::const_new(());

static PROMPT_ENDED: Notify = Notify::const_new();

/// Waits until a prompt has ended since the last call, after which a full-screen program must draw itself again.
pub async fn prompt_ended() {
    PROMPT_ENDED.notified().await;
}

/// Waits until no prompt is shown. None appears until the guard is dropped.
pub async fn between_prompts() -> RwLockReadGuard<'static, ()> {
    TERMINAL_LOCK.read().await
}

/// The same, for a thread that is outside the runtime.
pub fn blocking_between_prompts() -> RwLockReadGuard<'static, ()> {
    TERMINAL_LOCK.blocking_read()
}
