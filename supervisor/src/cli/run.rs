//! `hb-supervisor run`: turns its flags into a run's options and a back end.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use clap::builder::{OsStringValueParser, TypedValueParser};
use hb_guest::browser::LAUNCHER;
use hb_guest::message::Access;
use hb_proxy::Prompt;

use super::BackendName;
use super::limits::LimitArgs;
use super::saved::Saved;
use crate::backend::bubblewrap::Bubblewrap;
use crate::backend::docker::Docker;
use crate::backend::kubernetes::{ClusterOptions, Kubernetes};
use crate::engine::env_value;
use crate::engine::images::BuiltIn;
use crate::failure::Failure;
use crate::named::parse_name;
use crate::run::{RunOptions, Variable, run};
use crate::session::Publication;
use crate::shared_folder::{Exposures, Requested, Roots};

pub(super) const SHELL: [&str; 3] =
    ["sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"];

#[derive(clap::Args)]
#[command(args_override_self = true, group = clap::ArgGroup::new("shown").args(["work", "mount", "saved"]).multiple(true))]
pub(super) struct RunArgs {
    /// What creates the sandbox [default: docker with --image, else bubblewrap]
    #[arg(long, value_enum)]
    backend: Option<BackendName>,
    /// Run in this image, instead of using this host's programs. `browser` and `desktop` are hb's own
    #[arg(long)]
    image: Option<String>,
    /// Docker's runtime for the container, such as runsc, or a pod's RuntimeClass [default: $HB_RUNTIME]
    #[arg(long, value_name = "NAME")]
    runtime: Option<String>,
    /// Show this folder at its own path and at /workspace, and start there. It is read-only unless it ends in :rw
    #[arg(long, value_name = "DIR[:rw]", value_parser = OsStringValueParser::new().map(parse_shown))]
    work: Option<Requested>,
    /// Also show this folder or file, at its own path. It can be repeated
    #[arg(long, value_name = "PATH[:rw]", value_parser = OsStringValueParser::new().map(parse_shown))]
    mount: Vec<Requested>,
    /// Remove the default protection of this path in a folder that is shown. It can be repeated
    #[arg(long, value_name = "PATH", requires = "shown")]
    expose: Vec<PathBuf>,
    /// Remove the default protection of every .env file
    #[arg(long, requires = "shown")]
    expose_dotenv: bool,
    /// Show the toolchains on your PATH, read-only and without their credentials
    #[arg(long)]
    tools: bool,
    /// Keep the sandbox's home folder between this project's runs, under this name
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    home: Option<String>,
    /// Reach a server of the sandbox on this machine's loopback. It can be repeated
    #[arg(long, value_name = "[HOST_PORT:]PORT", value_parser = parse_publication)]
    publish: Vec<Publication>,
    /// Save the content of /downloads here when the run ends
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Set a variable, or pass one of yours on. Nothing else of this environment enters the sandbox
    #[arg(long, short, value_name = "NAME[=VALUE]", value_parser = OsStringValueParser::new().try_map(parse_env))]
    env: Vec<Variable>,
    /// Give the program a terminal
    #[arg(long, short)]
    tty: bool,
    /// Never ask at the terminal. Only a client of --control can then answer
    #[arg(long)]
    no_prompt: bool,
    /// Save this command under a name, and do not run it
    #[arg(long, value_name = "NAME", value_parser = parse_name, conflicts_with = "saved")]
    save: Option<String>,
    /// Run the command that --save gave this name, in the folder where it was saved
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    saved: Option<String>,
    #[command(flatten, next_help_heading = "Kubernetes")]
    cluster: ClusterOptions,
    #[command(flatten, next_help_heading = "Limits")]
    limits: LimitArgs,
    #[command(flatten, next_help_heading = "Policy and proxy")]
    proxy: hb_proxy::Options,
    /// The program to run [default: a shell with --tty, or hb-browser with --image browser]
    #[arg(value_name = "COMMAND", trailing_var_arg = true, help_heading = "Arguments")]
    command: Vec<OsString>,
}

impl RunArgs {
    /// With `--saved`, changes to that command's folder, and returns the arguments to parse in place of these.
    pub(super) fn expand_saved(&self) -> Result<Option<Vec<String>>, Failure> {
        let expand =
            |name| Saved::load(name)?.enter(Saved::of_arguments("--saved", &self.command)?);
        self.saved.as_deref().map(expand).transpose()
    }

    pub(super) async fn run(self) -> Result<u8, Failure> {
        if let Some(name) = self.save.clone() {
            let saved = Saved::of_arguments("--save", &self.command)?;
            let options = self.into_options()?;
            options.env.iter().try_for_each(Variable::check_may_be_stored)?;
            Roots::resolve(options.work.as_ref(), &options.mounts)?;
            return saved.save(&name).map(|()| 0);
        }
        let runtime = self.runtime.clone().or_else(|| env_value("HB_RUNTIME"));
        if let Some(flag) =
            self.cluster.words().first().filter(|_| self.backend != Some(BackendName::Kubernetes))
        {
            return Err(Failure::new(format!("{flag} is for a pod"), "add --backend kubernetes"));
        }
        match (self.backend, self.image.clone()) {
            (None | Some(BackendName::Bubblewrap), None) if self.runtime.is_some() => {
                Err(Failure::new("--runtime needs an image", "name one with --image"))
            }
            (None | Some(BackendName::Bubblewrap), None) => {
                run(self.into_options()?, Bubblewrap::default()).await
            }
            (None | Some(BackendName::Docker), Some(image)) => {
                run(self.into_options()?, Docker::new(image, runtime)).await
            }
            (Some(BackendName::Kubernetes), Some(image)) => {
                let backend = Kubernetes::new(image, runtime, self.cluster.clone());
                run(self.into_options()?, backend).await
            }
            (Some(BackendName::Kubernetes), None) => {
                Err(Failure::new("--backend kubernetes needs an image", "name one with --image"))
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

    fn into_options(mut self) -> Result<RunOptions, Failure> {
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
        let is_launcher =
            |program: &OsString| Path::new(program).file_name() == Path::new(LAUNCHER).file_name();
        self.proxy.policy.for_browser |= argv.first().is_some_and(is_launcher);
        Ok(RunOptions {
            argv,
            env: self.env,
            has_terminal: self.tty,
            work: self.work,
            mounts: self.mount,
            exposures: Exposures { paths: self.expose, dotenv: self.expose_dotenv },
            shows_tools: self.tools,
            home: self.home,
            published: self.publish,
            prompt: if self.no_prompt { Prompt::Never } else { Prompt::BesideSocket },
            out: self.out,
            limits: self.limits.with_defaults(),
            proxy: self.proxy,
        })
    }
}

fn parse_shown(text: OsString) -> Requested {
    let bytes = text.as_bytes();
    let (path, access) = match bytes.strip_suffix(b":rw") {
        Some(path) => (path, Access::Writable),
        None => (bytes.strip_suffix(b":ro").unwrap_or(bytes), Access::ReadOnly),
    };
    let path = Path::new(OsStr::from_bytes(path));
    // A shell does not expand the tilde in `--mount=~/data` or `--mount ~:rw`.
    let in_home = path.strip_prefix("~").ok().zip(std::env::home_dir()).filter(|_| !path.exists());
    Requested { path: in_home.map_or(path.into(), |(rest, home)| home.join(rest)), access }
}

fn parse_env(text: OsString) -> Result<Variable, &'static str> {
    let mut halves = text.as_bytes().splitn(2, |byte| *byte == b'=').map(OsStr::from_bytes);
    let name = halves
        .next()
        .filter(|name| !name.is_empty())
        .ok_or("write NAME=value, or NAME to pass one of yours on")?;
    Ok(Variable { name: name.into(), value: halves.next().map(Into::into) })
}

fn parse_publication(text: &str) -> Result<Publication, &'static str> {
    let (host_port, port) = text.trim().split_once(':').unwrap_or((text.trim(), text.trim()));
    match (host_port.parse(), port.parse()) {
        (Ok(host_port), Ok(port @ 1..)) => Ok(Publication { host_port, port }),
        _ => Err(
            "write PORT or HOST_PORT:PORT, as in 3000 or 8080:3000. It is always published on 127.0.0.1",
        ),
    }
}
