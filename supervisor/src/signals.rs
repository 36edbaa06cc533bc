//! What comes to a run from outside: a signal, or the death of the process that started it.

use std::future::poll_fn;
use std::io;
use std::task::Poll;
use std::time::Duration;

use hb_guest::message::Order;
use rustix::process::{Pid, Signal, getpid, getppid, kill_process};
use tokio::signal::unix::{self, SignalKind};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use crate::failure::Failure;
use crate::terminal;

/// The kernel can signal a parent's death, but does so too when only its starting thread ends.
const GLANCE: Duration = Duration::from_millis(200);

/// How long the workload has to end by itself after a signal.
const GRACE: Duration = Duration::from_secs(2);

const ENDING: [Signal; 4] = [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM];
const OTHERS: [Signal; 4] = [Signal::USR1, Signal::USR2, Signal::WINCH, Signal::TSTP];

/// The status of a run whose parent has died.
const ORPHANED: u8 = 129;

pub(crate) struct Signals {
    watched: Vec<(Signal, unix::Signal)>,
    parent: Parent,
    /// The signals so far that asked for the end.
    endings: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Parent {
    Alive(Pid),
    Dead,
    /// Its death has been acted on, or this is the first process of a container.
    Unwatched,
}

impl Signals {
    pub(crate) fn watch() -> Result<Self, Failure> {
        let parent = match getppid() {
            Some(parent) if has_adopted_this(parent) => Parent::Dead,
            parent => parent.map_or(Parent::Unwatched, Parent::Alive),
        };
        // Under `nohup`, a hang-up stays ignored.
        let signals = ENDING
            .into_iter()
            .chain(OTHERS)
            .filter(|signal| *signal != Signal::HUP || !ignores_hangup());
        let watched = signals
            .map(|signal| Ok((signal, unix::signal(SignalKind::from_raw(signal.as_raw()))?)));
        let watched = watched.collect::<io::Result<_>>().map_err(|error| {
            Failure::new(format!("cannot watch signals: {error}"), "raise `ulimit -n`")
        })?;
        Ok(Self { watched, parent, endings: 0 })
    }

    /// Waits until the end is asked for, and gives the status for that.
    pub(crate) async fn end(&mut self) -> u8 {
        loop {
            match self.next().await {
                None => return ORPHANED,
                Some(signal) if ENDING.contains(&signal) => return self.count(signal),
                Some(_) => {}
            }
        }
    }

    /// Waits until two signals in all have asked for the end.
    pub(crate) async fn until_insistent(&mut self) {
        while self.endings < 2 {
            self.end().await;
        }
    }

    /// Passes signals on. Once one has asked for the end, it gives a status at a second or after the grace.
    pub(crate) async fn pass_on(&mut self, orders: &mpsc::Sender<Order>, has_terminal: bool) -> u8 {
        let order = |order| drop(orders.try_send(order));
        loop {
            match self.next().await {
                None => return ORPHANED,
                Some(Signal::WINCH) => order(Order::Resize(terminal::size())),
                // These are keys, typed while a prompt had the terminal.
                Some(signal @ (Signal::INT | Signal::QUIT)) if has_terminal => {
                    order(Order::SignalJob(signal.as_raw()));
                }
                Some(Signal::TSTP) => {
                    order(Order::Pause);
                    // The order needs a moment to leave.
                    sleep(Duration::from_millis(100)).await;
                    let _ = kill_process(getpid(), Signal::STOP);
                    order(Order::Resume);
                }
                Some(signal) if ENDING.contains(&signal) => {
                    order(Order::SignalGroup(signal.as_raw()));
                    let status = self.count(signal);
                    let _ = timeout(GRACE, self.end()).await;
                    return status;
                }
                Some(signal) => order(Order::Signal(signal.as_raw())),
            }
        }
    }

    fn count(&mut self, signal: Signal) -> u8 {
        self.endings += 1;
        (128 + signal.as_raw()).try_into().unwrap_or(u8::MAX)
    }

    /// It gives `None` once, when the parent has died. It is safe to cancel.
    async fn next(&mut self) -> Option<Signal> {
        let arrived = poll_fn(|cx| {
            let mut watched = self.watched.iter_mut();
            let arrived = watched
                .find_map(|(signal, stream)| stream.poll_recv(cx).is_ready().then_some(*signal));
            arrived.map_or(Poll::Pending, Poll::Ready)
        });
        let orphaned = async {
            while getppid().map(Parent::Alive) == Some(self.parent) {
                sleep(GLANCE).await;
            }
        };
        tokio::select! {
            signal = arrived => Some(signal),
            () = orphaned, if self.parent != Parent::Unwatched => {
                self.parent = Parent::Unwatched;
                None
            }
        }
    }
}

/// A process that leads no session is in its parent's. If not, that has died, and `parent` came after.
fn has_adopted_this(parent: Pid) -> bool {
    let session = |process: Pid| status_field(&process.to_string(), "NSsid:")?.parse::<i32>().ok();
    let sessions = session(getpid()).zip(session(parent));
    sessions.is_some_and(|(own, theirs)| ![0, getpid().as_raw_pid(), theirs].contains(&own))
}

fn ignores_hangup() -> bool {
    let mask = status_field("self", "SigIgn:").and_then(|mask| u64::from_str_radix(&mask, 16).ok());
    mask.is_some_and(|mask| mask & 1 != 0)
}

fn status_field(process: &str, name: &str) -> Option<String> {
    let status = std::fs::read(format!("/proc/{process}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    Some(status.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.into())
}
