//! The command line: runs the command that was parsed, and prints its reply.

mod args;

use std::process::ExitCode;

use clap::CommandFactory;
use hb_api::request::op::WorkflowCommand;
use hb_api::{Fault, Result, browser};

pub(crate) use self::args::{Cli, Command, DaemonCommand};
use self::args::{OpCommand, PolicyCommand, Task, TestCommand};
use crate::commands::{
    self, COMMAND_LINE, follow, holds, routine, schedule, site, stop, trust, ui,
};
use crate::output::Format;
use crate::{client, jq, mcp, prompt};

pub(crate) fn run(Cli { json, jq: filter, command }: Cli) -> ExitCode {
    let format = match (filter, &command) {
        (_, Command::Manual(manual)) => return manual.run(Cli::command()),
        (filter, Command::Trim) => return jq::serve_child(filter.as_deref().unwrap_or(".")),
        (Some(filter), _) => Format::Filtered(filter),
        (None, _) if json => Format::Json,
        (None, _) => Format::Text,
    };
    let running = || {
        if let Format::Filtered(filter) = &format {
            jq::check(filter)?;
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Fault::system("start", error))?;
        let result = runtime.block_on(dispatch(command, &format));
        // Dropping the runtime would wait for a read of stdin, which may never return.
        runtime.shutdown_background();
        result
    };
    running().unwrap_or_else(|fault| format.print_fault(fault))
}

async fn dispatch(command: Command, format: &Format) -> Result<ExitCode> {
    Ok(match command {
        Command::Browser { run, timeout, command: browser::Command::Close {}, .. } => {
            format.print(client::close_browser(run, timeout).await?)
        }
        Command::Browser { run, timeout, why, command } => {
            format.print(client::browse(command, run, timeout, why, COMMAND_LINE.into()).await?)
        }
        Command::Site { options, command } => site::run(command, options, format).await?,
        Command::Op(command) => dispatch_op(command, format).await?,
        Command::Policy(PolicyCommand::Trust) => format.print_ok(trust::run().await?),
        Command::Ui { forget: true, .. } => format.print_ok(ui::revoke_browsers().await?),
        Command::Ui { no_open: true, .. } => format.print_ok(ui::show_link().await?),
        Command::Ui { .. } => format.print_ok(ui::open().await?),
        Command::Mcp { browser } => {
            let tools = if browser { mcp::ToolSet::All } else { mcp::ToolSet::RunsOnly };
            mcp::serve(tools).await.map(|()| ExitCode::SUCCESS)?
        }
        Command::Daemon(DaemonCommand::Stop) => format.print_ok(stop::daemon().await?),
        Command::Daemon(DaemonCommand::Status) => format.print_ok(client::daemon_status().await?),
        // These need no runtime, and have been handled before it started.
        Command::Daemon(DaemonCommand::Serve) | Command::Trim | Command::Manual(_) => {
            ExitCode::SUCCESS
        }
    })
}

async fn dispatch_op(command: OpCommand, format: &Format) -> Result<ExitCode> {
    let workflow = match command {
        OpCommand::Shared(op) => return Ok(format.print(commands::op(op).await?)),
        OpCommand::Routine(command) => return routine::run(command, format).await,
        OpCommand::Schedule(command) => return schedule::run(command, format).await,
        OpCommand::Holds { follow: true } if format.is_text() => {
            return Ok(format.print_ok(holds::follow().await?));
        }
        OpCommand::Holds { .. } => return holds::run(format).await,
        OpCommand::Consent { feature } => {
            return Ok(format.print_ok(holds::consent(feature).await?));
        }
        OpCommand::Browse(Task { task, detach }) => {
            WorkflowCommand::Browse { task: task.join(" "), detach }
        }
        OpCommand::Desktop(Task { task, detach }) => {
            WorkflowCommand::Desktop { task: task.join(" "), detach }
        }
        OpCommand::Test(TestCommand::Run { dir, detach, args }) => {
            WorkflowCommand::TestRun { dir, args, detach }
        }
        OpCommand::Test(TestCommand::Mend { run, pull_request, detach }) => {
            let pull_request = pull_request && prompt::confirm_pull_request().await?;
            WorkflowCommand::TestMend { run, pull_request, detach }
        }
    };
    follow::run(workflow, format).await
}
