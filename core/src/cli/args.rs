//! The commands and options of `hb`. Their doc comments are the `--help` text.

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use hb_api::request::op::Op;
use hb_api::request::site::AdapterOptions;
use hb_api::{Code, Fault, Feature, browser};

use crate::commands::routine::RoutineCommand;
use crate::commands::schedule::ScheduleCommand;
use crate::commands::site::SiteCommand;
use crate::output::Format;

/// Gives an AI agent a browser and a desktop that cannot reach your network, or change things on the web unasked.
#[derive(Parser)]
#[command(name = "hb", version, propagate_version = true)]
pub(crate) struct Cli {
    /// Print one JSON object, whose `status` is ok, error or held
    #[arg(long, global = true, display_order = 100)]
    pub(super) json: bool,
    /// Apply this jq filter to that object, if its status is ok
    #[arg(long, global = true, value_name = "FILTER", display_order = 101)]
    pub(super) jq: Option<String>,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Use a browser in a sandbox
    Browser {
        /// The run's name. Each name has a browser of its own
        #[arg(long, global = true, value_name = "NAME", display_order = 98)]
        #[arg(env = "HB_RUN", hide_env_values = true, default_value = "default")]
        run: String,
        /// How long to wait. The default is 5 for an element, and 30 for everything else
        #[arg(long, global = true, value_name = "SECONDS", display_order = 99)]
        timeout: Option<f64>,
        /// Why you take this action. If it is held, the user sees this text, marked as the agent's
        #[arg(
            long,
            global = true,
            value_name = "TEXT",
            display_order = 97,
            allow_hyphen_values = true
        )]
        why: Option<String>,
        #[command(subcommand)]
        command: browser::Command,
    },
    /// Use site adapters, which turn a web site into a command
    Site {
        #[command(flatten)]
        options: AdapterOptions,
        #[command(subcommand)]
        command: SiteCommand,
    },
    /// Start tasks, routines and tests, list and stop runs, and answer holds
    #[command(subcommand)]
    Op(OpCommand),
    /// Open the card page, where you watch runs, answer holds and take over
    Ui {
        /// Show the link at the terminal, and start no browser
        #[arg(long)]
        no_open: bool,
        /// Revoke the access of every browser
        #[arg(long, conflicts_with = "no_open")]
        forget: bool,
    },
    /// Accept the project's policy
    #[command(subcommand)]
    Policy(PolicyCommand),
    /// Serve an MCP client on stdin and stdout
    Mcp {
        /// Offer the tools of the browser and of site adapters too
        #[arg(long)]
        browser: bool,
    },
    /// Check or stop the background process that owns the runs. It starts and exits by itself
    #[command(subcommand)]
    Daemon(DaemonCommand),
    #[command(flatten)]
    Manual(hb_manual::Manual),
    /// Applies --jq to stdin, for `hb mcp`
    #[command(hide = true)]
    Trim,
}

#[derive(Subcommand)]
pub(crate) enum OpCommand {
    #[command(flatten)]
    Shared(Op),
    /// Have a model do a task in a sandboxed browser. It needs ANTHROPIC_API_KEY
    Browse(Task),
    /// Have a model do a task on a sandboxed Linux desktop. It needs ANTHROPIC_API_KEY
    Desktop(Task),
    /// Save a run as a routine, and replay it without a model
    #[command(subcommand)]
    Routine(RoutineCommand),
    /// Repeat a routine at set times
    #[command(subcommand)]
    Schedule(ScheduleCommand),
    /// Run Playwright tests in a sandbox
    #[command(subcommand)]
    Test(TestCommand),
    /// Answer pending holds at a terminal. With --json or without a terminal, only list them
    Holds {
        /// Keep running, and ask about new holds as they come
        #[arg(long)]
        follow: bool,
    },
    /// Read a feature's notice, and accept or decline it, at a terminal
    Consent {
        /// The feature
        feature: Feature,
    },
}

#[derive(clap::Args)]
pub(crate) struct Task {
    /// The task, in words
    #[arg(required = true)]
    pub(super) task: Vec<String>,
    /// Return at once, and do not wait for the end
    #[arg(long)]
    pub(super) detach: bool,
}

#[derive(Subcommand)]
pub(crate) enum TestCommand {
    /// Run a project's tests as they are, behind the proxy. It exits with 1 if any fails
    Run {
        /// The folder that has playwright.config.ts. The default is the current folder
        dir: Option<String>,
        /// Return at once, and do not wait for the end
        #[arg(long)]
        detach: bool,
        /// Arguments for `playwright test`, such as a file or --grep
        #[arg(last = true)]
        args: Vec<String>,
    },
    /// Have a model fix the tests that failed, on a new git branch. It needs ANTHROPIC_API_KEY
    Mend {
        /// The id of their run. The default is the latest
        #[arg(default_value = "test", hide_default_value = true)]
        run: String,
        /// Then push the branch, and open a draft pull request with `gh`. This asks you first, at a terminal
        #[arg(long)]
        pull_request: bool,
        /// Return at once, and do not wait for the end
        #[arg(long)]
        detach: bool,
    },
}

#[derive(Subcommand)]
pub(crate) enum PolicyCommand {
    /// Review the nearest hb-policy.toml and its changes, and accept it or its deletion, at a terminal
    Trust,
}

#[derive(Subcommand)]
pub(crate) enum DaemonCommand {
    /// Say whether the daemon is running
    Status,
    /// Stop the daemon and all of its runs
    Stop,
    #[command(hide = true)]
    Serve,
}

impl Cli {
    /// Parses this process's arguments. An error has been printed already, as JSON if that was asked for.
    pub(crate) fn from_command_line() -> Result<Self, ExitCode> {
        match Self::try_parse() {
            Ok(cli) => Ok(cli.with_trailing_options()),
            Err(error)
                if error.use_stderr() && std::env::args_os().any(|word| word == "--json") =>
            {
                let text = error.render().to_string();
                let first_paragraph = text.split("\n\n").next().unwrap_or_default();
                let words = first_paragraph.split_whitespace().skip_while(|word| *word == "error:");
                let message = words.collect::<Vec<_>>().join(" ");
                Err(Format::Json.print_fault(Fault::new(Code::Usage, message, "See --help.")))
            }
            Err(error) => error.exit(),
        }
    }

    /// Finds `--json` and `--jq` after an adapter's name, where clap leaves every word to the adapter.
    fn with_trailing_options(mut self) -> Self {
        let Command::Site { command: SiteCommand::Run { words, .. }, .. } = &mut self.command
        else {
            return self;
        };
        let mut rest = std::mem::take(words).into_iter();
        while let Some(word) = rest.next() {
            match (&*word, word.strip_prefix("--jq=")) {
                (_, Some(filter)) => self.jq = Some(filter.into()),
                ("--jq", _) => self.jq = Some(rest.next().unwrap_or_default()),
                ("--json", _) => self.json = true,
                ("--", _) => words.extend([word].into_iter().chain(rest.by_ref())),
                _ => words.push(word),
            }
        }
        self
    }
}
