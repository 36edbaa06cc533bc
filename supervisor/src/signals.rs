//! What comes to a run from outside: a signal, or the death of the process that started it.

use std::future::poll_fn;
use std::io;
use std::task::Poll;
use std::time::Duration;

use rustix::process::{Pid, getppid};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::failure::Failure;

/// The kernel can signal a parent's death, but does so too when only its starting thread ends.
const GLANCE: Duration = Duration::from_millis(200);

/// What has come.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Cue {
    /// A signal that asks for the end.
    End(i32),
    /// A signal that is only for the workload.
    Pass(i32),
    Resized,
    Orphaned,
}

pub(crate) struct Signals {
    watched: Vec<(Cue, Signal)>,
    /// The process that the run must not outlive. The first process of a container has none.
    parent: Option<Pid>,
}

impl Signals {
    pub(crate) fn watch() -> Result<Self, Failure> {
        let mut cues = vec![(SignalKind::window_change(), Cue::Resized)];
        let ending = [SignalKind::interrupt(), SignalKind::quit(), SignalKind::terminate()];
        // Under `nohup`, a hang-up stays ignored.
        let hangup = Some(SignalKind::hangup()).filter(|_| ignored_mask() & 1 == 0);
        cues.extend(ending.into_iter().chain(hangup).map(|kind| (kind, Cue::End(kind.into()))));
        let passing = [SignalKind::user_defined1(), SignalKind::user_defined2()];
        cues.extend(passing.map(|kind| (kind, Cue::Pass(kind.into()))));
        let watched = cues.into_iter().map(|(kind, cue)| Ok((cue, signal(kind)?)));
        let watched = watched.collect::<io::Result<_>>().map_err(|error| {
            Failure::new(format!("cannot watch signals: {error}"), "raise `ulimit -n`")
        })?;
        Ok(Self { watched, parent: getppid() })
    }

    /// It is safe to cancel.
    pub(crate) async fn next(&mut self) -> Cue {
        let arrived = poll_fn(|cx| {
            let mut signals = self.watched.iter_mut();
            let arrived =
                signals.find_map(|(cue, signal)| signal.poll_recv(cx).is_ready().then_some(*cue));
            arrived.map_or(Poll::Pending, Poll::Ready)
        });
        let orphaned = async {
            while getppid() == self.parent {
                tokio::time::sleep(GLANCE).await;
            }
        };
        tokio::select! {
            cue = arrived => cue,
            () = orphaned, if self.parent.is_some() => {
                self.parent = None;
                Cue::Orphaned
            }
        }
    }

    /// Waits for one that asks for the end, and gives the status for it.
    pub(crate) async fn end(&mut self) -> u8 {
        loop {
            if let Some(status) = self.next().await.status() {
                return status;
            }
        }
    }
}

impl Cue {
    /// The status of a run that this ends.
    pub(crate) fn status(self) -> Option<u8> {
        match self {
            Self::End(signal) => (128 + signal).try_into().ok(),
            Self::Orphaned => Self::End(SignalKind::hangup().into()).status(),
            Self::Pass(_) | Self::Resized => None,
        }
    }
}

/// The signals that this process ignores. SIGHUP is the lowest bit.
fn ignored_mask() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0)
}
