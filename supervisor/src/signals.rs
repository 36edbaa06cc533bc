//! What asks a run to end: a signal, or the death of the process that started it.

use std::future::poll_fn;
use std::io;
use std::task::Poll;
use std::time::Duration;

use rustix::process::{Pid, getppid};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// The kernel can signal a parent's death, but does so too when only its starting thread ends.
const GLANCE: Duration = Duration::from_millis(200);

pub(crate) struct Signals {
    watched: Vec<(SignalKind, Signal)>,
    /// The process that the run must not outlive. The first process of a container has none.
    parent: Option<Pid>,
}

impl Signals {
    pub(crate) fn watch() -> io::Result<Self> {
        let kinds = [
            SignalKind::hangup(),
            SignalKind::interrupt(),
            SignalKind::quit(),
            SignalKind::terminate(),
        ];
        // Under `nohup`, a hang-up stays ignored.
        let ignores_hangup = ignored_mask() & 1 != 0;
        let watched =
            kinds.into_iter().filter(|kind| *kind != SignalKind::hangup() || !ignores_hangup);
        let watched = watched.map(|kind| Ok((kind, signal(kind)?))).collect::<io::Result<_>>()?;
        Ok(Self { watched, parent: getppid() })
    }

    /// The number of the next one. With the parent gone, that is always a hang-up. It is safe to cancel.
    pub(crate) async fn next(&mut self) -> i32 {
        let arrived = poll_fn(|cx| {
            let mut signals = self.watched.iter_mut();
            let arrived =
                signals.find_map(|(kind, signal)| signal.poll_recv(cx).is_ready().then_some(*kind));
            arrived.map_or(Poll::Pending, Poll::Ready)
        });
        let orphaned = async {
            while getppid() == self.parent {
                tokio::time::sleep(GLANCE).await;
            }
        };
        tokio::select! {
            kind = arrived => kind.as_raw_value(),
            () = orphaned, if self.parent.is_some() => SignalKind::hangup().as_raw_value(),
        }
    }
}

/// The signals that this process ignores. SIGHUP is the lowest bit.
fn ignored_mask() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0)
}
