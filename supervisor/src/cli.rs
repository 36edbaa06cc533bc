//! The command line of `hb-supervisor`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{Parser, Subcommand, ValueEnum};
use hb_proxy::console::Notices;

use crate::failure::{Failure, OWN_FAILURE};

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
    /// Remove the containers that killed runs have left, and never a live run's
    Gc(crate::gc::Gc),
    /// The first process of a sandbox
    #[command(hide = true)]
    Guest {
        #[arg(requires = "gid")]
        uid: Option<u32>,
        gid: Option<u32>,
    },
}

#[derive(clap::Args)]
pub(crate) struct Run {
    /// What makes the sandbox [default: docker with --image, else bubblewrap]
    #[arg(long, value_enum)]
    pub(crate) backend: Option<Backend>,
    /// Run in this Docker image, instead of using this host's programs
    #[arg(long)]
    pub(crate) image: Option<String>,
    /// Show this folder at /workspace, read-only, and start there
    #[arg(long, value_name = "DIR", value_parser = OsStringValueParser::new().try_map(parse_work))]
    pub(crate) work: Option<PathBuf>,
    /// Set a variable. Nothing else of this environment enters the sandbox
    #[arg(long, value_name = "K=V", value_parser = OsStringValueParser::new().try_map(parse_env))]
    pub(crate) env: Vec<(OsString, OsString)>,
    /// End the run after this long, with status 124
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    pub(crate) timeout: Option<Duration>,
    #[command(flatten)]
    pub(crate) proxy: hb_proxy::Options,
    /// The program to run
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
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
        Ok(Command::Guest { uid, gid }) => hb_guest::guest::main(uid.zip(gid)),
        Ok(Command::Run(options)) => {
            on_runtime(crate::run::run(&options)).unwrap_or_else(|status| status).into()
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

fn parse_work(text: OsString) -> Result<PathBuf, &'static str> {
    let bytes = text.as_bytes();
    if bytes.ends_with(b":rw") {
        return Err("a work folder is always read-only: have the program write to /tmp or stdout");
    }
    Ok(OsStr::from_bytes(bytes.strip_suffix(b":ro").unwrap_or(bytes)).into())
}

fn parse_env(text: OsString) -> Result<(OsString, OsString), &'static str> {
    let mut halves = text.as_bytes().splitn(2, |byte| *byte == b'=').map(OsStr::from_bytes);
    match (halves.next(), halves.next()) {
        (Some(name), Some(value)) if !name.is_empty() => Ok((name.into(), value.into())),
        _ => Err("write NAME=value. To pass one of your own on, write NAME=\"$NAME\""),
    }
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).ok_or("write a number of seconds above zero, with no unit")
}
