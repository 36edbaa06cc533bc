//! hb's messages on stderr. They wait while a prompt is shown, and never delay a request.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use jiff::Timestamp;
use rustix::termios::{OutputModes, tcgetattr};
use tracing::{Level, Metadata};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;

/// Notices past this many are dropped while stderr is not being read. The audit log has them all.
const BACKLOG: usize = 256;

/// Errors get a longer queue, because one may say that a write's outcome is unknown.
const ERROR_BACKLOG: usize = 8192;

/// Sends `tracing` events to stderr. Dropping it waits a moment for those that are still queued.
pub struct Notices(Queue);

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    /// One object on each line, with time, level and message
    Json,
}

#[derive(Clone)]
struct Queue {
    items: Sender<Item>,
    counts: Arc<Counts>,
    /// The level of what is written to it.
    level: Level,
}

#[derive(Default)]
struct Counts {
    waiting: AtomicUsize,
    dropped: AtomicUsize,
}

enum Item {
    Notice(Notice),
    Flush(Sender<()>),
}

struct Notice {
    time: Timestamp,
    level: Level,
    message: String,
}

impl Notice {
    fn new(level: Level, message: &str) -> Self {
        Self { time: Timestamp::now(), level, message: message.trim_end_matches('\n').into() }
    }

    fn line(&self, format: LogFormat, program: &str) -> String {
        let Self { time, level, message } = self;
        match format {
            LogFormat::Text => format!("{program}: {message}\n"),
            LogFormat::Json => {
                let level = level.as_str().to_lowercase();
                format!(
                    "{}\n",
                    serde_json::json!({ "time": time, "level": level, "message": message })
                )
            }
        }
    }
}

impl Notices {
    /// Starts each notice with `program`. `HB_LOG=debug` adds detail, and `HB_LOG=error` leaves only errors.
    pub fn start(program: &'static str) -> Self {
        Self::start_in(LogFormat::Text, program)
    }

    pub(crate) fn start_in(format: LogFormat, program: &'static str) -> Self {
        let (items, receiver) = mpsc::channel();
        let queue = Queue { items, counts: Arc::default(), level: Level::INFO };
        let counts = queue.counts.clone();
        std::thread::spawn(move || print(format, program, &receiver, &counts));
        let level = std::env::var("HB_LOG").ok().and_then(|level| level.parse().ok());
        let format =
            tracing_subscriber::fmt::layer().without_time().with_level(false).with_target(false);
        let _ = tracing_subscriber::registry()
            .with(format.with_writer(queue.clone()))
            .with(Targets::new().with_target("hb_", level.unwrap_or(Level::INFO)))
            .try_init();
        Self(queue)
    }
}

impl Drop for Notices {
    fn drop(&mut self) {
        let (done, flushed) = mpsc::channel();
        let _ = self.0.items.send(Item::Flush(done));
        let _ = flushed.recv_timeout(Duration::from_secs(2));
    }
}

impl MakeWriter<'_> for Queue {
    type Writer = Self;

    fn make_writer(&self) -> Self {
        self.clone()
    }

    fn make_writer_for(&self, event: &Metadata<'_>) -> Self {
        Self { level: *event.level(), ..self.clone() }
    }
}

impl Write for Queue {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        let Counts { waiting, dropped } = &*self.counts;
        if waiting.load(Relaxed) < if self.level == Level::ERROR { ERROR_BACKLOG } else { BACKLOG }
        {
            waiting.fetch_add(1, Relaxed);
            let _ = self
                .items
                .send(Item::Notice(Notice::new(self.level, &String::from_utf8_lossy(text))));
        } else {
            dropped.fetch_add(1, Relaxed);
        }
        Ok(text.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn print(format: LogFormat, program: &str, queue: &Receiver<Item>, counts: &Counts) {
    for item in queue {
        match item {
            Item::Notice(notice) => {
                // A pipe may block for ever, so the lock is kept only for a write to the terminal.
                let _no_prompt = Some(hb_prompt::blocking_between_prompts())
                    .filter(|_| io::stderr().is_terminal());
                let mut text = notice.line(format, program);
                if counts.waiting.fetch_sub(1, Relaxed) == 1
                    && let dropped @ 1.. = counts.dropped.swap(0, Relaxed)
                {
                    let message = format!(
                        "{dropped} notices were dropped, as stderr was not being read. See the audit log"
                    );
                    text += &Notice::new(Level::WARN, &message).line(format, program);
                }
                // The terminal is in raw mode while a workload has it.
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
