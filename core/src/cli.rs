//! The command line of `hb`.

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use hb_browser::{Code, Fault, Result};
use serde_json::json;

use crate::notice::Feature;
use crate::op::{Flight, Op};
use crate::reply::Reply;
use crate::routine::{self, RoutineCommand};
use crate::schedule::{self, ScheduleCommand};
use crate::site::{self, SiteCommand};
use crate::wire::Request;
use crate::{client, follow, jq, mcp, person, show, stop};

/// Gives an AI agent a browser and a desktop that cannot reach your network, or change things on the web unasked.
#[derive(Parser)]
#[command(name = "hb", version, propagate_version = true)]
pub(crate) struct Cli {
    /// Print one JSON object, whose `status` is ok, error or held
    #[arg(long, global = true, display_order = 100)]
    json: bool,
    /// Print what this jq filter makes of that object, if its status is ok
    #[arg(long, global = true, value_name = "FILTER", display_order = 101)]
    jq: Option<String>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Use a browser in a sandbox
    Browser {
        /// The run's name. Each name has a browser of its own
        #[arg(long, global = true, value_name = "NAME", display_order = 98)]
        #[arg(env = "HB_RUN", hide_env_values = true, default_value = "default")]
        run: String,
        /// How long to wait. Without this, 5 for an element and 30 for all else
        #[arg(long, global = true, value_name = "SECONDS", display_order = 99)]
        timeout: Option<f64>,
        #[command(subcommand)]
        command: hb_browser::Command,
    },
    /// Use site adapters, which turn a web site into a command
    Site {
        #[command(flatten)]
        options: site::Options,
        #[command(subcommand)]
        command: SiteCommand,
    },
    /// Ask for a task, repeat it, see and stop runs, and answer what waits for you
    #[command(subcommand)]
    Op(OpCommand),
    /// Open the card page, where you watch, answer, take over and share
    Ui {
        /// Show the link at the terminal, and start no browser
        #[arg(long)]
        no_open: bool,
        /// Shut out every browser that has been let in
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
    /// See or stop the process that keeps the runs. It starts and ends by itself
    #[command(subcommand)]
    Daemon(DaemonCommand),
    #[command(flatten)]
    Manual(hb_manual::Manual),
    /// Applies --jq to stdin, for `hb mcp`
    #[command(hide = true)]
    Trim,
}

#[derive(Subcommand)]
enum OpCommand {
    #[command(flatten)]
    Shared(Op),
    /// Have a model do a task in a sandboxed browser. It needs ANTHROPIC_API_KEY
    Browse(Task),
    /// Have a model do a task on a sandboxed Linux desktop. It needs ANTHROPIC_API_KEY
    Desktop(Task),
    /// Save a run, and repeat it with no model
    #[command(subcommand)]
    Routine(RoutineCommand),
    /// Repeat a routine at set times
    #[command(subcommand)]
    Schedule(ScheduleCommand),
    /// Run Playwright tests in a sandbox
    #[command(subcommand)]
    Test(TestCommand),
    /// Answer what waits for you, at a terminal. With --json or no terminal, only list it
    Holds {
        /// Keep asking about new ones
        #[arg(long)]
        follow: bool,
    },
    /// Read a feature's notice, and agree to it or not, at a terminal
    Consent {
        /// The feature
        feature: Feature,
    },
}

#[derive(clap::Args)]
struct Task {
    /// The task, in words
    #[arg(required = true)]
    task: Vec<String>,
    /// Return at once, and do not wait for the end
    #[arg(long)]
    detach: bool,
}

#[derive(Subcommand)]
enum TestCommand {
    /// Run a project's tests as they are, behind the proxy. It exits with 1 if any fails
    Run {
        /// The folder that has playwright.config.ts. Without this, the current one
        dir: Option<String>,
        /// Return at once, and do not wait for the end
        #[arg(long)]
        detach: bool,
        /// Arguments for `playwright test`, such as a file or --grep
        #[arg(last = true)]
        args: Vec<String>,
    },
    /// Have a model mend the tests that failed, on a new git branch. It needs ANTHROPIC_API_KEY
    Mend {
        /// The id of their run. Without one, the latest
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
enum PolicyCommand {
    /// Read what the nearest hb-policy.toml allows and what has changed, and accept it or its deletion, at a terminal
    Trust,
}

#[derive(Subcommand)]
enum DaemonCommand {
    /// Say whether it runs
    Status,
    /// Stop it, and all of its runs
    Stop,
    #[command(hide = true)]
    Serve,
}

pub(crate) fn main() -> ExitCode {
    let mut cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() && std::env::args_os().any(|word| word == "--json") => {
            let text = error.render().to_string();
            let words = text.split("\n\n").next().unwrap_or_default().split_whitespace();
            let message = words.skip_while(|word| *word == "error:").collect::<Vec<_>>().join(" ");
            return finish(&Fault::new(Code::Usage, message, "See --help.").into(), true, None);
        }
        Err(error) => error.exit(),
    };
    if matches!(cli.command, Command::Daemon(DaemonCommand::Serve)) {
        return hb_daemon::main();
    }
    if matches!(cli.command, Command::Trim) {
        return jq::main(cli.jq.as_deref().unwrap_or("."));
    }
    if let Command::Manual(manual) = &cli.command {
        return manual.run(Cli::command());
    }
    cli.take_trailing_options();
    let is_json = cli.json || cli.jq.is_some();
    let result = cli.jq.as_deref().map_or(Ok(()), jq::check).and_then(|()| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Fault::system("start", error))?;
        let result = runtime.block_on(run(cli.command, is_json));
        // A read of stdin may never return.
        runtime.shutdown_background();
        result
    });
    match result {
        Ok(None) => ExitCode::SUCCESS,
        Ok(Some(reply)) => finish(&reply, is_json, cli.jq.as_deref()),
        Err(fault) => finish(&fault.into(), is_json, None),
    }
}

impl Cli {
    /// All that follows an adapter's name is taken for its arguments. These two are hb's own there too.
    fn take_trailing_options(&mut self) {
        let Command::Site { command: SiteCommand::Run { words, .. }, .. } = &mut self.command
        else {
            return;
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
    }
}

async fn run(command: Command, is_json: bool) -> Result<Option<Reply>> {
    let not_running = || Reply::ok(json!({ "running": false }));
    Ok(Some(match command {
        Command::Browser { run, timeout, command } => {
            client::browse(command, run, timeout, "the command line".into()).await?
        }
        Command::Site { options, command } => site::carry_out(command, options).await?,
        Command::Trim | Command::Manual(_) => return Ok(None),
        Command::Op(OpCommand::Shared(op)) => client::op(op).await?,
        Command::Op(OpCommand::Desktop(Task { task, detach })) => {
            follow::at_command_line(Flight::Desktop { task: task.join(" "), detach }, is_json)
                .await?
        }
        Command::Op(OpCommand::Browse(Task { task, detach })) => {
            follow::at_command_line(Flight::Browse { task: task.join(" "), detach }, is_json)
                .await?
        }
        Command::Op(OpCommand::Test(TestCommand::Run { dir, detach, args })) => {
            follow::at_command_line(Flight::TestRun { dir, args, detach }, is_json).await?
        }
        Command::Op(OpCommand::Test(TestCommand::Mend { run, pull_request, detach })) => {
            let pull_request = pull_request && person::wants_pull_request().await?;
            follow::at_command_line(Flight::TestMend { run, pull_request, detach }, is_json).await?
        }
        Command::Op(OpCommand::Routine(command)) => routine::carry_out(command, is_json).await?,
        Command::Op(OpCommand::Schedule(command)) => schedule::carry_out(command).await?,
        Command::Op(OpCommand::Holds { follow }) => person::holds(follow, is_json).await?,
        Command::Op(OpCommand::Consent { feature }) => person::consent(feature).await?,
        Command::Policy(PolicyCommand::Trust) => person::trust().await?,
        Command::Ui { no_open, forget } => person::ui(!no_open, forget).await?,
        Command::Mcp { browser } => return mcp::serve(browser).await.map(|()| None),
        Command::Daemon(DaemonCommand::Stop) => stop::daemon().await?.unwrap_or_else(not_running),
        Command::Daemon(_) => {
            client::ask_if_running(&Request::DaemonStatus).await?.unwrap_or_else(not_running)
        }
    }))
}

/// Prints the reply, and does not mind a reader that has gone.
fn finish(reply: &Reply, is_json: bool, filter: Option<&str>) -> ExitCode {
    let text = match filter.filter(|_| reply.text("status") == "ok") {
        Some(filter) => {
            match site::whole(reply).and_then(|whole| jq::apply(filter, &whole.to_string())) {
                Ok(text) => {
                    let beside = site::beside_data(reply);
                    if beside.as_object().is_some_and(|it| it.len() > 1) {
                        let _ =
                            std::io::stderr().write_all(show::text(&Reply::ok(beside)).as_bytes());
                    }
                    text
                }
                Err(fault) => return finish(&Reply::from(fault).marked_as_data(), true, None),
            }
        }
        None if is_json => show::json(&reply.to_string()) + "\n",
        None => show::text(reply),
    };
    let written = match reply.text("status") == "error" && !is_json {
        true => std::io::stderr().write_all(text.as_bytes()),
        false => {
            std::io::stdout().write_all(text.as_bytes()).and_then(|()| std::io::stdout().flush())
        }
    };
    if !is_json && reply.get("warning").is_string() {
        let _ = writeln!(std::io::stderr(), "warning: {}", show::field(reply.json(), "warning"));
    }
    // A script must not take a cut reply for a whole one.
    match written {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            let _ = writeln!(
                std::io::stderr(),
                "error: the command has been carried out, but its reply cannot be written: {error}"
            );
            ExitCode::FAILURE
        }
        _ => reply.exit_status().into(),
    }
}
