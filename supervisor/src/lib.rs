//! Runs a program in a fresh sandbox whose only way out is a policy proxy.
//!
//! Other programs use it as a child process, through its stdio and its control socket.
//!
//! `cli` turns the command line into options for `run`. That describes the sandbox as a `spec`,
//! has a `backend` start it, and then drives the `session` with the guest inside.

mod autorun;
mod backend;
mod ca;
mod cleanup;
mod cli;
mod cluster;
mod downloads;
mod engine;
mod failure;
mod guest_program;
mod home;
mod live_runs;
mod named;
mod paths;
mod process;
mod projects;
mod run;
mod session;
mod shared_folder;
mod signals;
mod spec;
mod terminal;
mod tools;

pub use cli::main;
