//! The signals that ask a run to end.

use std::future::poll_fn;
use std::io;
use std::task::Poll;

use tokio::signal::unix::{Signal, SignalKind, signal};

pub(crate) struct Signals(Vec<(SignalKind, Signal)>);

impl Signals {
    pub(crate) fn watch() -> io::Result<Self> {
        let kinds = [
            SignalKind::hangup(),
            SignalKind::interrupt(),
            SignalKind::quit(),
            SignalKind::terminate(),
        ];
        let ignored = ignored_mask();
        // Under `nohup`, a hang-up stays ignored.
        let watched =
            kinds.into_iter().filter(|kind| *kind != SignalKind::hangup() || ignored & 1 == 0);
        watched.map(|kind| Ok((kind, signal(kind)?))).collect::<io::Result<_>>().map(Self)
    }

    /// The number of the next one. It is safe to cancel.
    pub(crate) async fn next(&mut self) -> i32 {
        poll_fn(|cx| {
            let mut signals = self.0.iter_mut();
            let arrived =
                signals.find_map(|(kind, signal)| signal.poll_recv(cx).is_ready().then_some(*kind));
            arrived.map_or(Poll::Pending, |kind| Poll::Ready(kind.as_raw_value()))
        })
        .await
    }
}

/// The signals that this process ignores. SIGHUP is the lowest bit.
fn ignored_mask() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0)
}
