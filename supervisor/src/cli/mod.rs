//! The command line of `hb-supervisor`, with a module for each command.

mod doctor;
mod exec;
mod gc;
mod home;
mod image;
mod limits;
mod run;
mod saved;
mod sweep;

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use hb_proxy::console::Notices;
use serde::Serialize;
use tokio::runtime::Builder;

use crate::failure::{Failure, SUPERVISOR_FAILED};

/// Runs a program in a fresh sandbox whose only way out is a policy proxy.
#[derive(Parser)]
#[command(name = "hb-supervisor", version, propagate_version = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a program in a fresh sandbox
    Run(Box<run::RunArgs>),
    /// Run another program in a sandbox that is running, and exit with its status
    Exec(exec::ExecArgs),
    /// Have a running sandbox's proxy read its policy again
    Reload(exec::WhichRun),
    /// List and remove the homes of `run --home`
    #[command(subcommand)]
    Home(home::HomeCommand),
    /// List and remove the commands of `run --save`
    #[command(subcommand)]
    Saved(saved::SavedCommand),
    /// Test real sandboxes on this machine, and say how to fix what fails
    Doctor(doctor::DoctorArgs),
    /// Build or pull the image for `--image browser`, `--image desktop` or `--guest-image`
    #[command(subcommand)]
    Image(image::ImageCommand),
    /// Remove what killed runs have left behind. Live runs are never touched
    Gc(gc::GcArgs),
    Answers(hb_proxy::cli::Answers),
    #[command(flatten)]
    Manual(hb_manual::Manual),
    /// Clean up after a supervisor that was killed
    #[command(hide = true)]
    Sweep {
        supervisor_pid: i32,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum BackendName {
    Docker,
    Bubblewrap,
    Kubernetes,
}

/// Runs the `hb-supervisor` command with this process's arguments.
pub fn main() -> ExitCode {
    // Under bubblewrap, this program is mounted as the guest.
    if std::env::args_os()
        .next()
        .is_some_and(|name| Path::new(&name) == Path::new(hb_guest::message::GUEST_PATH))
    {
        return hb_guest::guest::main();
    }
    run_command(std::env::args_os())
}

fn run_command(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let is_run = || std::env::args_os().nth(1).is_some_and(|word| word == "run" || word == "exec");
    let command = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli.command,
        // clap's usual status, 2, could be mistaken for the workload's.
        Err(error) if error.use_stderr() && is_run() => {
            let _ = error.print();
            return SUPERVISOR_FAILED.into();
        }
        Err(error) => error.exit(),
    };
    match command {
        Command::Run(args) => match args.expand_saved() {
            Ok(None) => block_on(args.run()).unwrap_or_else(|status| status).into(),
            Ok(Some(words)) => run_command(
                ["hb-supervisor".into(), "run".into()].into_iter().chain(words).map(OsString::from),
            ),
            Err(failure) => block_on(async { Err(failure) }).unwrap_or_else(|status| status).into(),
        },
        Command::Exec(args) => block_on(args.run()).unwrap_or_else(|status| status).into(),
        Command::Reload(which) => block_on(which.reload()).unwrap_or(1).into(),
        Command::Home(command) => block_on(command.run()).unwrap_or(1).into(),
        Command::Saved(command) => block_on(command.run()).unwrap_or(1).into(),
        Command::Doctor(args) => block_on(args.run()).unwrap_or(1).into(),
        Command::Image(command) => block_on(command.run()).unwrap_or(1).into(),
        Command::Gc(args) => block_on(args.run()).unwrap_or(1).into(),
        Command::Answers(answers) => hb_proxy::cli::answers(answers),
        Command::Manual(manual) => manual.run(Cli::command()),
        Command::Sweep { supervisor_pid } => {
            sweep::main(supervisor_pid);
            ExitCode::SUCCESS
        }
    }
}

/// Runs a command, and returns its exit status. A failure is printed, and its status is the error.
fn block_on(command: impl Future<Output = Result<u8, Failure>>) -> Result<u8, u8> {
    // The sandbox must not inherit a file descriptor that the caller leaked, such as a socket.
    close_fds::set_fds_cloexec(3, &[]);
    let _notices = Notices::start("hb-supervisor");
    // All traffic comes through one pipe, so more threads would only hand it to each other.
    let result = match Builder::new_multi_thread().worker_threads(1).enable_all().build() {
        Ok(runtime) => {
            let result = runtime.block_on(command);
            // A read of stdin or a write to a stalled stdout may never return.
            runtime.shutdown_background();
            result
        }
        Err(error) => {
            Err(Failure::new(format!("cannot start threads: {error}"), "raise `ulimit -u`"))
        }
    };
    result.map_err(|failure| {
        tracing::error!("{failure}");
        failure.status()
    })
}

/// Writes to stdout. Unlike `print!`, it does not panic if the reader has gone.
fn print(text: &str) {
    let _ = std::io::stdout().write_all(text.as_bytes());
}

/// Prints one line of JSON. Going through a `Value` gives the keys the order of hb's other JSON.
fn print_json(report: &impl Serialize) {
    print(&format!("{}\n", serde_json::to_value(report).unwrap_or_default()));
}
