//! What the black-box tests and the demo share. Every server here listens on loopback only.

mod agent;
mod control;
mod dns;
mod http2;
pub mod machines;
mod model;
mod process;
mod project;
mod pty;
mod scripted;
mod shop;
mod tab;
mod tcp;
mod wire;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use agent::Agent;
pub use control::Control;
pub use dns::{Dns, Records};
pub use http2::{Http2, Stream};
pub use model::Model;
pub use process::{Finished, Output, Running, binary, python_with, tool};
pub use project::Project;
pub use pty::Pty;
pub use scripted::{Scripted, Tls, reset};
pub use shop::{Certificate, Received, Shop};
pub use tab::Tab;
pub use tcp::TcpServer;
pub use wire::{Reply, Wire};

/// How long any one event may take. It only turns a hang into a failure.
pub const EVENT_TIMEOUT: Duration = Duration::from_secs(60);

static RUNTIME: LazyLock<tokio::runtime::Runtime> =
    LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());

/// Waits until `found` gives something.
#[track_caller]
pub fn eventually<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + EVENT_TIMEOUT;
    // Some checks start a program, and would take the CPU from what they wait for.
    let mut pause = Duration::from_millis(2);
    loop {
        let began = Instant::now();
        if let Some(value) = found() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(pause.max(2 * began.elapsed()).min(Duration::from_millis(200)));
        pause = (2 * pause).min(Duration::from_millis(10));
    }
}
