//! `hb` gives an agent a browser in a sandbox, from the command line and over MCP.
// These macros panic when the disk is full, or when the reader has gone.
#![deny(clippy::print_stderr, clippy::print_stdout)]

mod cli;
mod client;
mod follow;
mod jq;
mod mcp;
mod notice {
    pub(crate) use hb_api::Feature;
}
mod person;
mod routine;
mod schedule;
mod site;
mod stop;
mod tools;

#[cfg(test)]
mod reference;

extern crate hb_store as hb_records;

use hb_api::request::op;
use hb_api::untyped::show;
use hb_api::{random_hex, request as wire, untyped as reply};
use hb_store::legacy::{git, home, project, stop_marks};
use hb_store::{accounts, lock, supervisors};

fn main() -> std::process::ExitCode {
    cli::main()
}
