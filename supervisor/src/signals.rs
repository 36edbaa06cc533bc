//! Watches for signals, and for the exit of the process that started the supervisor.

use std::future::poll_fn;
use std::io;
use std::task::Poll;
use std::time::Duration;

use hb_guest::message::{Instruction, Launch};
use rustix::process::{Pid, PidfdFlags, Signal, getpid, getppid, kill_process, pidfd_open};
use tokio::net::unix::pipe;
use tokio::signal::unix::{self, SignalKind};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use crate::failure::Failure;
use crate::terminal;

/// For a kernel that has no file descriptors for processes.
const PARENT_POLL_INTERVAL: Duration = Duration::from_millis(200);

/// How long the workload has to exit by itself after a signal.
const GRACE_PERIOD: Duration = Duration::from_secs(2);

const TERMINATING: [Signal; 4] = [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM];
const OTHERS: [Signal; 4] = [Signal::USR1, Signal::USR2, Signal::WINCH, Signal::TSTP];

/// The status of a run whose parent has died.
const ORPHANED_STATUS: u8 = 129;

pub(crate) struct Signals {
    watched: Vec<(Signal, unix::Signal)>,
    parent: Parent,
    pub(crate) can_suspend: bool,
    /// How many times the end has been requested.
    end_requests: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Parent {
    Alive(Pid),
    Dead,
    /// The parent's exit has been handled, or this is the first process of a container.
    Unwatched,
}

impl Signals {
    pub(crate) fn watch() -> Result<Self, Failure> {
        let parent = match getppid() {
            Some(parent) if was_reparented_to(parent) => Parent::Dead,
            parent => parent.map_or(Parent::Unwatched, Parent::Alive),
        };
        // Under `nohup`, a hang-up stays ignored.
        let signals = TERMINATING
            .into_iter()
            .chain(OTHERS)
            .filter(|signal| *signal != Signal::HUP || !ignores_hangup());
        let watched = signals
            .map(|signal| Ok((signal, unix::signal(SignalKind::from_raw(signal.as_raw()))?)));
        let watched = watched.collect::<io::Result<_>>().map_err(|error| {
            Failure::new(format!("cannot watch signals: {error}"), "raise `ulimit -n`")
        })?;
        Ok(Self { watched, parent, end_requests: 0, can_suspend: true })
    }

    /// Waits until the end is requested, and returns the exit status for that.
    pub(crate) async fn end_requested(&mut self) -> u8 {
        loop {
            match self.next().await {
                None => return ORPHANED_STATUS,
                Some(signal) if TERMINATING.contains(&signal) => {
                    return self.count_end_request(signal);
                }
                Some(_) => {}
            }
        }
    }

    /// Waits until the end has been requested twice in total.
    pub(crate) async fn second_end_request(&mut self) {
        while self.end_requests < 2 {
            self.end_requested().await;
        }
    }

    /// Forwards signals to the guest. After one that requests the end, it waits for the grace
    /// period or a second such signal, and returns the exit status.
    pub(crate) async fn forward(
        &mut self,
        instructions: &mpsc::Sender<Instruction>,
        launch: &Launch,
    ) -> u8 {
        let send = |instruction| drop(instructions.try_send(instruction));
        loop {
            match self.next().await {
                None => return ORPHANED_STATUS,
                Some(Signal::WINCH) => send(Instruction::Resize(terminal::size())),
                // These come from keys that were typed while a prompt had the terminal.
                Some(signal @ (Signal::INT | Signal::QUIT)) if launch.terminal.is_some() => {
                    send(Instruction::SignalJob(signal.as_raw()));
                }
                Some(Signal::TSTP) if !self.can_suspend => {
                    tracing::warn!(
                        "this run goes on, since a sandbox on another machine ends if hb is suspended"
                    );
                }
                Some(Signal::TSTP) => {
                    send(Instruction::Pause);
                    // Leave time for the instruction to be sent.
                    sleep(Duration::from_millis(100)).await;
                    let _ = kill_process(getpid(), Signal::STOP);
                    send(Instruction::Resume);
                }
                Some(signal) if TERMINATING.contains(&signal) => {
                    send(Instruction::SignalGroup(signal.as_raw()));
                    let status = self.count_end_request(signal);
                    let _ = timeout(GRACE_PERIOD, self.end_requested()).await;
                    return status;
                }
                Some(signal) => send(Instruction::Signal(signal.as_raw())),
            }
        }
    }

    fn count_end_request(&mut self, signal: Signal) -> u8 {
        self.end_requests += 1;
        (128 + signal.as_raw()).try_into().unwrap_or(u8::MAX)
    }

    /// The next signal, or `None` once when the parent has exited. It is cancel-safe.
    async fn next(&mut self) -> Option<Signal> {
        let arrived = poll_fn(|cx| {
            let mut watched = self.watched.iter_mut();
            let arrived = watched
                .find_map(|(signal, stream)| stream.poll_recv(cx).is_ready().then_some(*signal));
            arrived.map_or(Poll::Pending, Poll::Ready)
        });
        let orphaned = async {
            if let Parent::Alive(parent) = self.parent {
                until_orphaned(parent).await;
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

/// The kernel's parent-death signal would not do, because it also fires when only the parent's spawning thread exits.
async fn until_orphaned(parent: Pid) {
    // It is only waited on, for which it can pass as a pipe.
    let exit = pidfd_open(parent, PidfdFlags::empty()).ok();
    let exit = exit.and_then(|exit| pipe::Receiver::from_owned_fd_unchecked(exit).ok());
    // Checked after the opening, since the PID may have gone to another process.
    if let Some(exit) = exit.filter(|_| getppid() == Some(parent)) {
        let _ = exit.readable().await;
    }
    while getppid() == Some(parent) {
        sleep(PARENT_POLL_INTERVAL).await;
    }
}

/// Whether the original parent exited before this process started to watch. A process that is not a
/// session leader is in its real parent's session.
fn was_reparented_to(parent: Pid) -> bool {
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
