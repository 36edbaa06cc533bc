//! `hb` gives an agent a browser in a sandbox, from the command line and over MCP.
// These macros panic when the disk is full, or when the reader has gone.
#![deny(clippy::print_stderr, clippy::print_stdout)]

mod accounts;
mod audit;
mod cli;
mod client;
mod daemon;
mod desk;
mod follow;
mod git;
mod home;
mod jq;
mod mcp;
mod narrowing;
mod notice {
    pub(crate) use hb_api::Feature;
}
mod person;
mod project;
mod routine;
mod run;
mod schedule;
mod screen;
mod settings;
mod site;
mod stop;
mod stop_marks;
mod supervisors;
mod tools;
mod trace;
mod video;

#[cfg(test)]
mod reference;

use std::sync::{Mutex, MutexGuard, PoisonError};

use hb_api::request::op;
use hb_api::untyped::show;
use hb_api::{random_hex, request as wire, untyped as reply};

fn main() -> std::process::ExitCode {
    cli::main()
}

/// No critical section here leaves its data half changed, so poison means nothing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
