//! A real terminal, with a test in the user's place.

use std::fs::File;
use std::io::Write;
use std::process::Command;

use rustix::pty::{OpenptFlags, grantpt, ioctl_tiocgptpeer, openpt, unlockpt};

use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use crate::{Output, Running};

pub struct Pty {
    keyboard: File,
    pub screen: Output,
    pub process: Running,
}

impl Pty {
    /// Starts `command` in a new session, whose controlling terminal is all of its stdio.
    pub fn start(command: &Command) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = openpt(flags).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let device = ioctl_tiocgptpeer(&master, flags).unwrap();
        let mut session = Command::new("setsid");
        session.arg("--ctty").arg(command.get_program()).args(command.get_args());
        session.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        session.current_dir(command.get_current_dir().unwrap_or(".".as_ref()));
        session
            .stdin(device.try_clone().unwrap())
            .stdout(device.try_clone().unwrap())
            .stderr(device);
        let keyboard = File::from(master);
        let process = Running::start_as_is(&mut session);
        Self { screen: Output::collect(keyboard.try_clone().unwrap()), keyboard, process }
    }

    pub fn resize(&self, rows: u16, columns: u16) {
        let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        tcsetwinsize(&self.keyboard, size).unwrap();
    }

    /// Whether the terminal is in its usual mode, and not raw.
    pub fn edits_lines(&self) -> bool {
        tcgetattr(&self.keyboard).unwrap().local_modes.contains(LocalModes::ICANON)
    }

    pub fn type_keys(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// Waits for the `nth` question, types a line, and gives the screen as it was.
    #[track_caller]
    pub fn answer(&mut self, nth: usize, line: &str) -> String {
        let screen = self.screen.wait_for_nth("[y/n] ", nth);
        self.type_keys(&format!("{line}\r"));
        screen
    }

    /// The exit status, and all that was on the screen.
    pub fn finish(&mut self) -> (i32, String) {
        (self.process.finish().status, String::from_utf8_lossy(&self.screen.to_end()).into())
    }
}
