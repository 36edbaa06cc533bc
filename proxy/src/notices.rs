//! hb's own words on stderr. They wait for a prompt to end, and never hold up a request.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};

use rustix::termios::{OutputModes, tcgetattr};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Notices past this many are dropped while stderr is not being read. The audit log has them all.
const BACKLOG: usize = 256;

/// Sends `tracing` events to stderr. Dropping it waits a moment for those that are on their way.
pub struct Notices(Queue);

#[derive(Clone)]
struct Queue(SyncSender<Item>);

enum Item {
    Text(Vec<u8>),
    Flush(SyncSender<()>),
}

impl Notices {
    /// Starts each notice with `program`. `HB_LOG=debug` adds detail, and `HB_LOG=error` quietens.
    pub fn start(program: &'static str) -> Self {
        let (sender, receiver) = mpsc::sync_channel(BACKLOG);
        std::thread::spawn(move || print(program, &receiver));
        let level = std::env::var("HB_LOG").ok().and_then(|level| level.parse().ok());
        let queue = Queue(sender.clone());
        let format =
            tracing_subscriber::fmt::layer().without_time().with_level(false).with_target(false);
        let _ = tracing_subscriber::registry()
            .with(format.with_writer(move || queue.clone()))
            .with(Targets::new().with_target("hb_", level.unwrap_or(Level::INFO)))
            .try_init();
        Self(Queue(sender))
    }
}

impl Drop for Notices {
    fn drop(&mut self) {
        let deadline = Instant::now() + Duration::from_secs(2);
        let (done, flushed) = mpsc::sync_channel(1);
        while self.0.0.try_send(Item::Flush(done.clone())).is_err() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
        }
        let _ = flushed.recv_timeout(deadline.saturating_duration_since(Instant::now()));
    }
}

impl Write for Queue {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        let _ = self.0.try_send(Item::Text(text.to_vec()));
        Ok(text.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn print(program: &str, queue: &Receiver<Item>) {
    for item in queue {
        match item {
            Item::Text(text) => {
                // A pipe may stall for good, so only a write to the terminal keeps a prompt away.
                let _floor = Some(hb_prompt::blocking_between_prompts())
                    .filter(|_| io::stderr().is_terminal());
                let mut text = format!("{program}: {}", String::from_utf8_lossy(&text));
                // So it is while a workload has the terminal.
                if tcgetattr(io::stderr())
                    .is_ok_and(|modes| !modes.output_modes.contains(OutputModes::OPOST))
                {
                    text = text.replace('\n', "\r\n");
                }
                let _ = io::stderr().write_all(text.as_bytes());
            }
            Item::Flush(done) => drop(done.send(())),
        }
    }
}
