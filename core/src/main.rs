//! `hb` gives an agent a browser in a sandbox, from the command line and over MCP.
//!
//! This crate is only the front: it parses commands, asks the daemon, prompts the user and prints.
// These macros panic when the disk is full, or when the reader has gone.
#![deny(clippy::print_stderr, clippy::print_stdout)]

mod cli;
mod client;
mod commands;
mod jq;
mod mcp;
mod output;
mod prompt;
#[cfg(test)]
mod reference;

use std::process::ExitCode;

use crate::cli::{Cli, Command, DaemonCommand};

fn main() -> ExitCode {
    match Cli::from_command_line() {
        Ok(Cli { command: Command::Daemon(DaemonCommand::Serve), .. }) => hb_daemon::main(),
        Ok(cli) => cli::run(cli),
        Err(status) => status,
    }
}
