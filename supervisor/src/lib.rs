//! Runs a program in a fresh sandbox whose only way out is a policy proxy.
//!
//! Other programs use it as a child process, through its stdio and its control socket.

mod cli;
mod doctor;
mod engine;
mod failure;
mod gc;
mod image;
mod limits;
mod out;
mod owner;
mod relay;
mod run;
mod sandbox;
mod session;
mod shown;
mod signals;
mod streams;
mod sweeper;
mod terminal;
mod trust;

pub use cli::main;
