//! The person's terminal under `--tty`, where every key is the workload's.

use std::io::IsTerminal;

use hb_guest::message::Size;
use rustix::stdio::{stdin, stdout};
use rustix::termios::{
    OptionalActions, QueueSelector, Termios, tcflush, tcgetattr, tcgetpgrp, tcgetwinsize, tcsetattr,
};

use crate::failure::Failure;

/// Dropping it puts the terminal's modes back.
pub(crate) struct Raw(Termios);

impl Raw {
    /// There is none if stdin is no terminal, or this job is in its background.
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

impl Drop for Raw {
    fn drop(&mut self) {
        if is_in_foreground() {
            // What is unread may be the terminal's reply to the workload, and is not for the shell.
            let _ = tcflush(stdin(), QueueSelector::IFlush);
            // Any other way waits for the output, which nobody may be reading.
            let _ = tcsetattr(stdin(), OptionalActions::Now, &self.0);
        }
    }
}

pub(crate) fn size() -> Size {
    let size = tcgetwinsize(stdout()).or_else(|_| tcgetwinsize(stdin())).ok();
    let size = size.filter(|size| size.ws_row > 0 && size.ws_col > 0);
    size.map_or(Size { rows: 24, columns: 80 }, |size| Size {
        rows: size.ws_row,
        columns: size.ws_col,
    })
}

/// A background job that sets the modes is stopped.
fn is_in_foreground() -> bool {
    stdin().is_terminal()
        && tcgetpgrp(stdin()).map_or(true, |group| group == rustix::process::getpgrp())
}
