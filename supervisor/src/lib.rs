//! Runs a program in a fresh sandbox whose only way out is a policy proxy.
//!
//! Other programs use it as a child process, through its stdio and its control socket.

mod cli;
mod engine;
mod failure;
mod gc;
mod owner;
mod relay;
mod run;
mod sandbox;
mod session;
mod signals;

pub use cli::main;
