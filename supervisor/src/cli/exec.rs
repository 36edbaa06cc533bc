//! `hb-supervisor exec` and `hb-supervisor reload`, which act on a run from another terminal.

use std::ffi::OsString;
use std::path::PathBuf;

use hb_control::Client;
use hb_guest::message::Launch;

use super::run::SHELL;
use crate::failure::Failure;
use crate::{live_runs, session, terminal};

/// Which run a command is for.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub(super) struct WhichRun {
    /// The run's control socket [default: the run of this folder]
    #[arg(long, value_name = "PATH")]
    control: Option<PathBuf>,
    /// The run's id, if this folder has several runs or none
    #[arg(long, value_name = "ID", conflicts_with = "control")]
    run: Option<String>,
}

#[derive(clap::Args)]
pub(super) struct ExecArgs {
    #[command(flatten)]
    which: WhichRun,
    /// Give the program a terminal
    #[arg(long, short)]
    tty: bool,
    /// The program to run [default: a shell with a terminal]
    #[arg(value_name = "COMMAND", trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl WhichRun {
    async fn connect(&self) -> Result<Client, Failure> {
        let Some(path) = &self.control else {
            return live_runs::connect(self.run.as_deref()).await;
        };
        Client::connect(path).await.map_err(|error| {
            Failure::new(
                format!("cannot use the control socket {}: {error}", path.display()),
                "check that the run has this --control path",
            )
        })
    }

    pub(super) async fn reload(self) -> Result<u8, Failure> {
        match self.connect().await?.reload().await {
            Ok(()) => tracing::info!("the run has read its policy again"),
            Err(hb_control::Error::Refused(why)) => {
                // The proxy's message has several lines, each of which is safe to print.
                let why: Vec<_> = why.lines().map(hb_policy::inert).collect();
                tracing::error!("the run keeps its old policy. {}", why.join("\n"));
                return Ok(1);
            }
            Err(error) => return Err(lost(error)),
        }
        Ok(0)
    }
}

impl ExecArgs {
    pub(super) async fn run(self) -> Result<u8, Failure> {
        let has_terminal = self.tty || self.command.is_empty();
        let argv =
            if self.command.is_empty() { SHELL.map(OsString::from).into() } else { self.command };
        let env = has_terminal.then(terminal::variable).into_iter().collect();
        let stream = self.which.connect().await?.into_attached().await.map_err(lost)?;
        session::attach(stream, &Launch { argv, env, terminal: has_terminal.then(terminal::size) })
            .await
    }
}

fn lost(error: hb_control::Error) -> Failure {
    Failure::new(
        format!("the run did not take the command: {error}"),
        "check that it is still running, as your user and outside any container",
    )
}
