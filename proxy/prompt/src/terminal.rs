//! Reading from and writing to the terminal device.

use std::io::{self, IsTerminal};
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{
    self, InputModes, LocalModes, OptionalActions, OutputModes, QueueSelector, Termios,
};
use tokio::net::unix::pipe;
use tokio::sync::RwLockWriteGuard;

/// Undoes what earlier output may have done to hide or garble a prompt.
const RESET: &str = concat!(
    "\x18\x1b\\",                   // end a sequence that was left open
    "\x1b[?2026l",                  // draw at once
    "\x1b[?69l\x1b7\x1b[r\x1b8",    // use the whole screen
    "\x0f\x1b(B\x1b[0m\x1b[4l",     // plain characters, with no attributes
    "\x1b[?7h\x1b[?25h",            // wrap lines, and show the cursor
    "\x1b]110\x1b\\\x1b]111\x1b\\", // the user's own colours
    "\r\n\x1b[J",                   // a new line, with nothing below it
);

/// The pause before a question. If earlier output made the terminal send a reply, that arrives now and is discarded.
pub(crate) const QUESTION_DELAY: Duration = Duration::from_millis(150);

/// The terminal that this process was started at.
pub struct Terminal {
    // Tokio's pipe types do plain reads and writes, which suit a terminal just as well.
    keys: pipe::Receiver,
    screen: pipe::Sender,
}

/// A prompt's exclusive use of the terminal. Dropping it restores the terminal's modes.
pub(crate) struct LockedTerminal<'a> {
    terminal: &'a Terminal,
    modes: Termios,
    _guard: RwLockWriteGuard<'static, ()>,
}

impl Terminal {
    /// The terminal behind stdin, stderr or stdout, if there is one.
    ///
    /// With all three redirected, another program has the terminal, and a prompt would interfere with it.
    pub fn open() -> Option<Self> {
        let standard = [stdin(), stderr(), stdout()].into_iter().find(IsTerminal::is_terminal)?;
        // The device is opened again, so that non-blocking mode does not affect descriptors that the shell shares.
        let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let path = match termios::tcgetsid(standard) {
            Ok(_) => c"/dev/tty".into(),
            Err(_) => termios::ttyname(standard, Vec::new()).ok()?,
        };
        let device = rustix::fs::open(path, flags, Mode::empty()).ok()?;
        let keys = pipe::Receiver::from_owned_fd_unchecked(device.try_clone().ok()?).ok()?;
        Some(Self { keys, screen: pipe::Sender::from_owned_fd_unchecked(device).ok()? })
    }

    /// Reads keys that are typed while no prompt is shown.
    pub async fn read_between_prompts(&self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            self.keys.readable().await?;
            self.until_foreground().await;
            let _no_prompt = super::between_prompts().await;
            if let Some(length) = unless_blocked(self.keys.try_read(buffer))? {
                return Ok(length);
            }
        }
    }

    /// Waits for exclusive use of the terminal, and puts it in line mode.
    pub(crate) async fn lock(&self) -> io::Result<LockedTerminal<'_>> {
        if !self.is_foreground() {
            tracing::warn!(
                "a request waits for your answer: bring this job to the foreground with `fg`"
            );
            self.until_foreground().await;
        }
        let guard = super::TERMINAL_LOCK.write().await;
        let modes = termios::tcgetattr(&self.keys)?;
        let mut lines = modes.clone();
        lines.local_modes |= LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG;
        lines.input_modes |= InputModes::ICRNL;
        lines.output_modes |= OutputModes::OPOST | OutputModes::ONLCR;
        termios::tcsetattr(&self.keys, OptionalActions::Now, &lines)?;
        Ok(LockedTerminal { terminal: self, modes, _guard: guard })
    }

    /// Shows `card`, and asks `question` until the answer is yes or no. The end of input is a no.
    pub async fn confirm(&self, card: &str, question: &str) -> io::Result<bool> {
        let locked = self.lock().await?;
        let prompt = format!("{question} [y/n] ");
        tokio::time::sleep(QUESTION_DELAY).await;
        locked.show(&format!("{card}{prompt}")).await?;
        loop {
            match locked.read_line().await?.as_deref() {
                Some("y" | "yes") => return Ok(true),
                Some("n" | "no") | None => return Ok(false),
                Some(_) => locked.write(&prompt).await?,
            }
        }
    }

    /// Quotes untrusted text in full. Each row starts with a bar, so the text cannot pose as hb's own.
    pub fn quote(&self, text: &str) -> String {
        crate::text::quoted(text, self.columns())
    }

    /// Writes `text` as it is.
    pub async fn write(&self, text: &str) -> io::Result<()> {
        let mut rest = text.as_bytes();
        while !rest.is_empty() {
            self.screen.writable().await?;
            let written = unless_blocked(self.screen.try_write(rest))?.unwrap_or(0);
            rest = rest.get(written..).unwrap_or_default();
        }
        Ok(())
    }

    fn columns(&self) -> usize {
        let size = termios::tcgetwinsize(&self.keys).ok();
        size.map(|size| size.ws_col.into()).filter(|columns| *columns > 0).unwrap_or(80)
    }

    /// A background job that reads the terminal is stopped, and the whole proxy with it.
    fn is_foreground(&self) -> bool {
        termios::tcgetpgrp(&self.keys).map_or(true, |group| group == rustix::process::getpgrp())
    }

    async fn until_foreground(&self) {
        while !self.is_foreground() {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
}

impl LockedTerminal<'_> {
    /// Shows a question. Nothing that was typed before it counts as the answer.
    pub(crate) async fn show(&self, text: &str) -> io::Result<()> {
        self.discard_keys();
        self.write(RESET).await?;
        self.write(text).await
    }

    pub(crate) async fn write(&self, text: &str) -> io::Result<()> {
        self.terminal.write(text).await
    }

    /// The next line, or `None` at the end of input. It is safe to cancel.
    pub(crate) async fn read_line(&self) -> io::Result<Option<String>> {
        let mut line = [0; 4096];
        let length = loop {
            self.terminal.keys.readable().await?;
            if let Some(length) = unless_blocked(self.terminal.keys.try_read(&mut line))? {
                break length;
            }
        };
        let line = String::from_utf8_lossy(line.get(..length).unwrap_or_default());
        Ok((length > 0).then(|| line.trim().to_lowercase()))
    }

    pub(crate) fn columns(&self) -> usize {
        self.terminal.columns()
    }

    fn discard_keys(&self) {
        let _ = termios::tcflush(&self.terminal.keys, QueueSelector::IFlush);
    }
}

impl Drop for LockedTerminal<'_> {
    fn drop(&mut self) {
        // A half-typed answer to a question that has gone must not reach the workload.
        self.discard_keys();
        let _ = termios::tcsetattr(&self.terminal.keys, OptionalActions::Now, &self.modes);
        super::PROMPT_ENDED.notify_one();
    }
}

fn unless_blocked(result: io::Result<usize>) -> io::Result<Option<usize>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
        result => result.map(Some),
    }
}
