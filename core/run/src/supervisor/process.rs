//! The supervisor's process.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio as Redirect;
use std::time::Duration;

use hb_api::request::Environment;
use hb_api::{Code, Fault, Result};
use hb_store::home::Home;
use hb_store::supervisors::{END_SIGNALS, KILL_TIMEOUT};
use rustix::process::{Pid, kill_process};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::sandbox_log;

const PROGRAM: &str = "hb-supervisor";

/// How long the last lines of the log get to reach the disk.
const LOG_TIMEOUT: Duration = Duration::from_millis(100);

/// The stdin and stdout of the workload in a sandbox.
pub struct Stdio {
    pub input: ChildStdin,
    pub output: ChildStdout,
}

pub(crate) struct Supervisor {
    process: Child,
    logging: JoinHandle<()>,
    kept_input: Option<ChildStdin>,
}

/// A command for the supervisor beside this program, or else for the one on the `PATH` of `env`.
pub fn supervisor_command(home: &Home, env: &Environment) -> Command {
    let beside = std::env::current_exe().map(|this| this.with_file_name(PROGRAM));
    let program = beside.ok().filter(|path| path.is_file()).unwrap_or(PathBuf::from(PROGRAM));
    let mut command = Command::new(program);
    command.env_clear().envs(env.iter().cloned()).env("HB_HOME", home.path());
    command.env("HB_LOG", "error").kill_on_drop(true);
    command
}

impl Supervisor {
    /// Starts `command`, with its stderr going to the sandbox log in `folder`.
    pub(super) fn spawn(mut command: Command, folder: &Path) -> Result<(Self, Stdio)> {
        let log = sandbox_log::create(folder);
        let log = log.map_err(|error| Fault::system("make the run's log", error))?;
        command.stdin(Redirect::piped()).stdout(Redirect::piped()).stderr(Redirect::piped());
        let mut process = command.spawn().map_err(cannot_start)?;
        let (Some(input), Some(output), Some(errors)) =
            (process.stdin.take(), process.stdout.take(), process.stderr.take())
        else {
            return Err(cannot_start(io::ErrorKind::BrokenPipe.into()));
        };
        let logging = tokio::spawn(sandbox_log::copy(errors, log));
        Ok((Self { process, logging, kept_input: None }, Stdio { input, output }))
    }

    /// Keeps the workload's stdin open for as long as the supervisor runs.
    pub(crate) fn keep_open(&mut self, input: ChildStdin) {
        self.kept_input = Some(input);
    }

    /// Asks the supervisor to exit, and kills it after `grace`. The sandbox has no other way out.
    pub(crate) async fn end(&mut self, grace: Duration) {
        if let Some(pid) = self.process.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            for signal in END_SIGNALS {
                let _ = kill_process(pid, signal);
            }
        }
        if timeout(grace, self.process.wait()).await.is_err() {
            let _ = timeout(KILL_TIMEOUT, self.process.kill()).await;
        }
        if !self.logging.is_finished() {
            let _ = timeout(LOG_TIMEOUT, &mut self.logging).await;
        }
    }

    /// Waits until the supervisor exits by itself.
    pub(crate) async fn exited(&mut self) {
        let _ = self.process.wait().await;
    }
}

pub(super) fn cannot_start(error: io::Error) -> Fault {
    let next = "Install it beside hb, or on the PATH: scripts/install";
    Fault::new(Code::System, format!("Cannot start {PROGRAM}: {error}."), next)
}
