//! `hb-supervisor run`: turns its flags into a run's options and a back end.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use clap::ValueEnum;
use clap::builder::{OsStringValueParser, TypedValueParser};
use hb_guest::browser::LAUNCHER;
use hb_guest::message::Access;

use super::limits::LimitArgs;
use crate::backend::bubblewrap::Bubblewrap;
use crate::backend::docker::Docker;
use crate::engine::images::BuiltIn;
use crate::failure::Failure;
use crate::run::{RunOptions, WorkFolder, run};
use crate::shared_folder::Exposures;

const SHELL: [&str; 3] = ["sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"];

#[derive(clap::Args)]
pub(super) struct RunArgs {
    /// What creates the sandbox [default: docker with --image, else bubblewrap]
    #[arg(long, value_enum)]
    backend: Option<BackendName>,
    /// Run in this Docker image, instead of using this host's programs. `browser` and `desktop` are hb's own
    #[arg(long)]
    image: Option<String>,
    /// Mount this folder at /workspace, and start there. It is read-only unless it ends in :rw
    #[arg(long, value_name = "DIR[:rw]", value_parser = OsStringValueParser::new().map(parse_work))]
    work: Option<(PathBuf, Access)>,
    /// Remove the default protection of this path in the work folder. It can be repeated
    #[arg(long, value_name = "PATH", requires = "work")]
    expose: Vec<PathBuf>,
    /// Remove the default protection of every .env file
    #[arg(long, requires = "work")]
    expose_dotenv: bool,
    /// Save the content of /downloads here when the run ends
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Set a variable. Nothing else of this environment enters the sandbox
    #[arg(long, short, value_name = "K=V", value_parser = OsStringValueParser::new().try_map(parse_env))]
    env: Vec<(OsString, OsString)>,
    /// Give the program a terminal
    #[arg(long, short)]
    tty: bool,
    #[command(flatten, next_help_heading = "Limits")]
    limits: LimitArgs,
    #[command(flatten, next_help_heading = "Policy and proxy")]
    proxy: hb_proxy::Options,
    /// The program to run [default: a shell with --tty, or hb-browser with --image browser]
    #[arg(value_name = "COMMAND", trailing_var_arg = true, help_heading = "Arguments")]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, ValueEnum)]
enum BackendName {
    Docker,
    Bubblewrap,
}

impl RunArgs {
    pub(super) async fn run(self) -> Result<u8, Failure> {
        match (self.backend, self.image.clone()) {
            (None | Some(BackendName::Bubblewrap), None) => {
                run(self.into_options()?, Bubblewrap::default()).await
            }
            (None | Some(BackendName::Docker), Some(image)) => {
                run(self.into_options()?, Docker::new(image)).await
            }
            (Some(BackendName::Docker), None) => {
                Err(Failure::new("--backend docker needs an image", "name one with --image"))
            }
            (Some(BackendName::Bubblewrap), Some(_)) => Err(Failure::new(
                "bubblewrap runs this host's programs, and cannot use an image",
                "leave out --image or --backend",
            )),
        }
    }

    fn into_options(self) -> Result<RunOptions, Failure> {
        let argv = if !self.command.is_empty() {
            self.command
        } else if self.tty {
            SHELL.map(OsString::from).into()
        } else if self.image.as_deref() == Some(BuiltIn::Browser.alias()) {
            vec![LAUNCHER.into()]
        } else {
            let help = "end with `-- COMMAND`, or give --tty for a shell";
            return Err(Failure::new("there is no command to run", help));
        };
        let exposures = Exposures { paths: self.expose, dotenv: self.expose_dotenv };
        Ok(RunOptions {
            argv,
            env: self.env,
            has_terminal: self.tty,
            work: self.work.map(|(path, access)| WorkFolder { path, access, exposures }),
            out: self.out,
            limits: self.limits.with_defaults(),
            proxy: self.proxy,
        })
    }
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
