//! The command line of `hb-proxy`.

mod answers;
mod audit;
mod check;
mod holds;
mod init;
mod lint;
mod presets;
mod remote;
mod serve;
mod show;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

pub use self::answers::AnswersCommand as Answers;
use crate::error::Error;
use crate::notices::{LogFormat, Notices};
use crate::options::POLICY_FILE;

/// A policy proxy: reads pass, private addresses are closed, and writes wait for your approval.
#[derive(Parser)]
#[command(name = "hb-proxy", version, propagate_version = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the proxy
    Serve(Box<serve::Serve>),
    /// Explain what the policy would do with a request, without touching the network
    Check(check::Check),
    /// Find mistakes in a policy, and run its [[test]] cases
    Lint(lint::Lint),
    /// Write a commented policy to start from
    Init(init::Init),
    /// List the presets that --use takes, or print one
    Presets(presets::Presets),
    /// Print the JSON Schema of a policy, for editors
    Schema,
    /// List the holds of a running proxy or supervisor, and ask about each
    Holds(holds::HoldsCommand),
    Answers(Answers),
    /// Verify or read an audit log, or draft a policy from one
    #[command(subcommand)]
    Audit(audit::Audit),
    #[command(flatten)]
    Manual(hb_manual::Manual),
}

/// The policy file that a command works on.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
struct PolicyFile {
    /// The policy file [default: hb-policy.toml]
    file: Option<PathBuf>,
    /// The same, as the other commands take it
    #[arg(long, value_name = "FILE", conflicts_with = "file")]
    policy: Option<PathBuf>,
}

impl PolicyFile {
    fn path(&self) -> &Path {
        self.file.as_deref().or(self.policy.as_deref()).unwrap_or(Path::new(POLICY_FILE))
    }
}

/// The state folder that a command reads.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
struct StateFolder {
    /// The state folder [default: that of this project]
    #[arg(long, value_name = "DIR", global = true)]
    state: Option<PathBuf>,
    /// The policy that hb ran with, whose folder is the project [default: the current folder is]
    #[arg(long, value_name = "FILE", global = true)]
    policy: Option<PathBuf>,
}

impl StateFolder {
    fn path(&self) -> Result<PathBuf, Error> {
        if let Some(missing) = self.state.iter().chain(&self.policy).find(|path| !path.exists()) {
            return Err(Error::usage(
                format!("{} does not exist", missing.display()),
                "check the path",
            ));
        }
        self.state.clone().map_or_else(|| crate::state::project_folder(self.policy.as_deref()), Ok)
    }
}

/// A failure of the control socket at `path`.
fn control_error(path: &Path, error: &hb_control::Error) -> Error {
    Error::system(
        format!("cannot use the control socket {}: {error}", path.display()),
        "check that hb runs with this --control path, as this user, and not in another container",
    )
}

/// `FILE:LINE`, safe to print.
fn location(file: &Path, line: Option<usize>) -> String {
    hb_policy::inert(&file.to_string_lossy())
        + &line.map(|line| format!(":{line}")).unwrap_or_default()
}

/// Runs `hb-proxy`.
pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    let format =
        if let Command::Serve(serve) = &command { serve.log_format } else { LogFormat::Text };
    let _notices = Notices::start_in(format, "hb-proxy");
    let result = match command {
        Command::Serve(serve) => on_runtime(serve.run()),
        Command::Check(check) => check.run(),
        Command::Lint(lint) => lint.run(),
        Command::Init(init) => init.run(),
        Command::Presets(presets) => presets.run(),
        Command::Schema => print(hb_policy::SCHEMA.trim_end()).map(|()| ExitCode::SUCCESS),
        Command::Holds(holds) => on_runtime(holds.run()),
        Command::Answers(answers) => on_runtime(answers.run()),
        Command::Audit(audit) => audit.run(),
        Command::Manual(manual) => Ok(manual.run(Cli::command())),
    };
    exit_status(result)
}

/// Runs `answers`, which the supervisor has too.
pub fn answers(answers: Answers) -> ExitCode {
    let _notices = Notices::start("hb-supervisor");
    exit_status(on_runtime(answers.run()))
}

fn exit_status(result: Result<ExitCode, Error>) -> ExitCode {
    result.unwrap_or_else(|error| {
        tracing::error!("{error}");
        ExitCode::from(if matches!(error, Error::System { .. }) { 1 } else { 2 })
    })
}

/// Lets this process have as many connections as the system allows it.
pub fn raise_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

fn on_runtime(command: impl Future<Output = Result<ExitCode, Error>>) -> Result<ExitCode, Error> {
    // On one core, a second thread would only add a switch to each new connection.
    let mut builder = match std::thread::available_parallelism().map(usize::from) {
        Ok(1) => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    let runtime = builder.enable_all().build().map_err(|error| {
        Error::system(format!("cannot start threads: {error}"), "raise `ulimit -u` and `ulimit -n`")
    })?;
    runtime.block_on(command)
}

/// Prints a line of results. Unlike `println!`, it does not panic when the reader has gone.
fn print(line: impl std::fmt::Display) -> Result<(), Error> {
    writeln!(std::io::stdout(), "{line}").map_err(|error| {
        Error::system(format!("cannot write to stdout: {error}"), "keep its reader open to the end")
    })
}
