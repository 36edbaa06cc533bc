//! Puts the user's terminal in raw mode under `--tty`, so that every key goes to the workload.

use std::convert::Infallible;
use std::ffi::OsString;
use std::io::IsTerminal;
use std::time::Duration;

use hb_guest::message::{Instruction, TerminalSize};
use hb_proxy::console::prompt_ended;
use rustix::stdio::{stdin, stdout};
use rustix::termios::{
    OptionalActions, QueueSelector, Termios, tcflush, tcgetattr, tcgetpgrp, tcgetwinsize, tcsetattr,
};
use tokio::sync::mpsc;

use crate::failure::Failure;

/// How long a program gets to notice one size before it is given the next.
const REDRAW_DELAY: Duration = Duration::from_millis(150);

/// Dropping it restores the terminal's modes.
pub(crate) struct RawMode(Termios);

impl RawMode {
    /// Returns `None` if stdin is not a terminal, or this job is in the background.
    pub(crate) fn enter() -> Result<Option<Self>, Failure> {
        let enter = || {
            let modes = tcgetattr(stdin())?;
            let mut raw = modes.clone();
            raw.make_raw();
            tcsetattr(stdin(), OptionalActions::Now, &raw).map(|()| Self(modes))
        };
        is_in_foreground().then(enter).transpose().map_err(|error| {
            Failure::new(format!("cannot take over the terminal: {error}"), "leave out --tty")
        })
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        if is_in_foreground() {
            // Unread input may be the terminal's reply to the workload, and must not reach the
            // shell.
            let _ = tcflush(stdin(), QueueSelector::IFlush);
            // The other options wait for pending output, which nobody may be reading.
            let _ = tcsetattr(stdin(), OptionalActions::Now, &self.0);
        }
    }
}

/// The user's `TERM`.
pub(crate) fn variable() -> (OsString, OsString) {
    ("TERM".into(), std::env::var_os("TERM").unwrap_or_else(|| "xterm".into()))
}

/// Has a full-screen program draw itself again after each prompt, which has wiped a part of its screen.
pub(crate) async fn redraw_after_prompts(instructions: &mpsc::Sender<Instruction>) -> Infallible {
    loop {
        prompt_ended().await;
        // Many programs ignore a resize that changes nothing.
        let TerminalSize { rows, columns } = size();
        let other = TerminalSize { rows: if rows > 1 { rows - 1 } else { 2 }, columns };
        let _ = instructions.send(Instruction::Resize(other)).await;
        tokio::time::sleep(REDRAW_DELAY).await;
        let _ = instructions.send(Instruction::Resize(size())).await;
    }
}

pub(crate) fn size() -> TerminalSize {
    let size = tcgetwinsize(stdout()).or_else(|_| tcgetwinsize(stdin())).ok();
    let size = size.filter(|size| size.ws_row > 0 && size.ws_col > 0);
    size.map_or(TerminalSize { rows: 24, columns: 80 }, |size| TerminalSize {
        rows: size.ws_row,
        columns: size.ws_col,
    })
}

/// A background job that sets the modes is stopped.
fn is_in_foreground() -> bool {
    stdin().is_terminal()
        && tcgetpgrp(stdin()).map_or(true, |group| group == rustix::process::getpgrp())
}
