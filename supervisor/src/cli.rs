//! The command line of `hb-supervisor`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{CommandFactory, Parser, Subcommand, ValueEnum};
use hb_guest::guest::SetUp;
use hb_guest::message::Access;
use hb_proxy::console::Notices;

use crate::failure::{Failure, OWN_FAILURE};
use crate::limits::Limits;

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
    Run(Box<Run>),
    /// Try real sandboxes on this machine, and say how to mend what fails
    Doctor(crate::doctor::Doctor),
    /// Make or fetch the image for `--image browser` or `--image desktop`
    #[command(subcommand)]
    Image(crate::image::Command),
    /// Remove what killed runs have left, and never a live run
    Gc(crate::gc::Gc),
    Answers(hb_proxy::cli::Answers),
    #[command(flatten)]
    Manual(hb_manual::Manual),
    /// The first process of a sandbox
    #[command(hide = true)]
    Guest {
        #[arg(requires = "gid")]
        downloads_bytes: Option<u64>,
        uid: Option<u32>,
        gid: Option<u32>,
        links: Vec<PathBuf>,
    },
    /// Clears up after a supervisor that was killed
    #[command(hide = true)]
    Sweep,
    /// The workload of `doctor`
    #[command(hide = true)]
    Probe,
}

#[derive(clap::Args)]
pub(crate) struct Run {
    /// What makes the sandbox [default: docker with --image, else bubblewrap]
    #[arg(long, value_enum)]
    pub(crate) backend: Option<Backend>,
    /// Run in this Docker image, instead of using this host's programs. `browser` and `desktop` are hb's own
    #[arg(long)]
    pub(crate) image: Option<String>,
    /// Show this folder at /workspace, and start there. It is read-only unless it ends in :rw
    #[arg(long, value_name = "DIR[:rw]", value_parser = OsStringValueParser::new().map(parse_work))]
    pub(crate) work: Option<(PathBuf, Access)>,
    /// Lift the default protection of this path in a folder that is shown. Repeat it for more
    #[arg(long, value_name = "PATH", requires = "work")]
    pub(crate) expose: Vec<PathBuf>,
    /// The same for every .env file
    #[arg(long, requires = "work")]
    pub(crate) expose_dotenv: bool,
    /// Save here what is left in /downloads
    #[arg(long, value_name = "DIR")]
    pub(crate) out: Option<PathBuf>,
    /// Set a variable. Nothing else of this environment enters the sandbox
    #[arg(long, short, value_name = "K=V", value_parser = OsStringValueParser::new().try_map(parse_env))]
    pub(crate) env: Vec<(OsString, OsString)>,
    /// Give the program a terminal
    #[arg(long, short)]
    pub(crate) tty: bool,
    #[command(flatten, next_help_heading = "Limits")]
    pub(crate) limits: Limits,
    #[command(flatten, next_help_heading = "Policy and proxy")]
    pub(crate) proxy: hb_proxy::Options,
    /// The program to run [default: a shell with --tty, or hb-browser with --image browser]
    #[arg(value_name = "COMMAND", trailing_var_arg = true, help_heading = "Arguments")]
    pub(crate) command: Vec<OsString>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Backend {
    Docker,
    Bubblewrap,
}

/// Runs the `hb-supervisor` command with this process's arguments.
pub fn main() -> ExitCode {
    match Cli::try_parse().map(|cli| cli.command) {
        Ok(Command::Guest { downloads_bytes, uid, gid, links }) => {
            let set_up =
                || Some(SetUp { downloads_bytes: downloads_bytes?, uid: uid?, gid: gid?, links });
            hb_guest::guest::main(set_up())
        }
        Ok(Command::Sweep) => {
            crate::sweeper::main();
            ExitCode::SUCCESS
        }
        Ok(Command::Answers(answers)) => hb_proxy::cli::answers(answers),
        Ok(Command::Manual(manual)) => manual.run(Cli::command()),
        Ok(Command::Probe) => crate::doctor::probe::main(),
        Ok(Command::Doctor(doctor)) => on_runtime(doctor.run()).unwrap_or(1).into(),
        Ok(Command::Image(command)) => on_runtime(command.run()).unwrap_or(1).into(),
        Ok(Command::Run(mut options)) => {
            on_runtime(crate::run::run(&mut options)).unwrap_or_else(|status| status).into()
        }
        Ok(Command::Gc(gc)) => on_runtime(gc.run()).unwrap_or(1).into(),
        // Status 2 could be the workload's own.
        Err(error)
            if error.use_stderr()
                && std::env::args_os().nth(1).is_some_and(|word| word == "run") =>
        {
            let _ = error.print();
            OWN_FAILURE.into()
        }
        Err(error) => error.exit(),
    }
}

/// Writes a command's result, and does not mind a reader that has gone.
pub(crate) fn print(text: &str) {
    let _ = std::io::Write::write_all(&mut std::io::stdout(), text.as_bytes());
}

/// Gives the status, which for a failure that has been shown is the error.
fn on_runtime(command: impl Future<Output = Result<u8, Failure>>) -> Result<u8, u8> {
    // A descriptor that the caller leaked, perhaps a socket, must not travel on into the sandbox.
    close_fds::set_fds_cloexec(3, &[]);
    let _notices = Notices::start("hb-supervisor");
    let result = match tokio::runtime::Runtime::new() {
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

fn parse_work(text: OsString) -> (PathBuf, Access) {
    let bytes = text.as_bytes();
    let (path, access) = match bytes.strip_suffix(b":rw") {
        Some(path) => (path, Access::Writable),
        None => (bytes.strip_suffix(b":ro").unwrap_or(bytes), Access::ReadOnly),
    };
    (OsStr::from_bytes(path).into(), access)
}

fn parse_env(text: OsString) -> Result<(OsString, OsString), &'static str> {
    let mut halves = text.as_bytes().splitn(2, |byte| *byte == b'=').map(OsStr::from_bytes);
    match (halves.next(), halves.next()) {
        (Some(name), Some(value)) if !name.is_empty() => Ok((name.into(), value.into())),
        _ => Err("write NAME=value. To pass one of your own on, write NAME=\"$NAME\""),
    }
}
