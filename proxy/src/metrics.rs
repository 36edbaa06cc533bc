//! What the proxy counts, in Prometheus's text format. No label names a site or a client.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use hb_control::Outcome;

use crate::gateway::Gateway;
use crate::lock;

type Labelled<const N: usize> = Mutex<BTreeMap<[&'static str; N], u64>>;

#[derive(Debug, Default)]
pub(crate) struct Metrics {
    requests: Labelled<3>,
    outcomes: Labelled<2>,
    turned_away: Labelled<1>,
    reloads: Labelled<1>,
    pub(crate) dials: AtomicU64,
    pub(crate) connections: Gauge,
    pub(crate) sockets: Gauge,
}

/// How many of something are open.
#[derive(Debug, Default)]
pub(crate) struct Gauge(Arc<AtomicUsize>);

/// One that is counted, until it is dropped.
#[derive(Debug)]
pub(crate) struct Counted(Arc<AtomicUsize>);

impl Metrics {
    pub(crate) fn count_request(
        &self,
        verdict: &'static str,
        action: &'static str,
        reason: Option<&'static str>,
    ) {
        count(&self.requests, [verdict, action, reason.unwrap_or_default()]);
    }

    /// A read has no outcome, and is counted only when it fails.
    pub(crate) fn count_outcome(&self, outcome: Option<Outcome>, reason: Option<&'static str>) {
        let outcome = match outcome {
            None => "failed",
            Some(Outcome::Sent) => "sent",
            Some(Outcome::NotSent) => "not-sent",
            Some(_) => "unknown",
        };
        count(&self.outcomes, [outcome, reason.unwrap_or_default()]);
    }

    pub(crate) fn count_turned_away(&self, reason: &'static str) {
        count(&self.turned_away, [reason]);
    }

    pub(crate) fn count_reload(&self, worked: bool) {
        count(&self.reloads, [if worked { "ok" } else { "failed" }]);
    }
}

impl Gauge {
    /// Counts one more, unless there are `most` already.
    pub(crate) fn admit(&self, most: usize) -> Option<Counted> {
        let admitted =
            self.0.fetch_update(Relaxed, Relaxed, |open| (open < most).then_some(open + 1));
        admitted.ok().map(|_| Counted(self.0.clone()))
    }

    pub(crate) fn open(&self) -> usize {
        self.0.load(Relaxed)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

pub(crate) fn exposition(gateway: &Gateway) -> String {
    let (metrics, holds) = (&gateway.metrics, &gateway.holds);
    let plain = |value: u64| vec![(String::new(), value)];
    let mut text = String::new();
    for (name, help, samples) in [
        (
            "requests_total",
            "Requests, as the audit log has them.",
            samples(&metrics.requests, ["verdict", "action", "reason"]),
        ),
        (
            "outcomes_total",
            "Forwarded writes, and reads that then failed.",
            samples(&metrics.outcomes, ["outcome", "reason"]),
        ),
        (
            "turned_away_total",
            "Clients that were refused before any request was judged.",
            samples(&metrics.turned_away, ["reason"]),
        ),
        ("reloads_total", "Reloads of the policy.", samples(&metrics.reloads, ["result"])),
        ("dials_total", "Connections opened to origins.", plain(metrics.dials.load(Relaxed))),
        ("connections", "Open client connections.", plain(metrics.connections.open() as u64)),
        ("websockets", "Open WebSockets.", plain(metrics.sockets.open() as u64)),
        ("pending_holds", "Holds that wait for an answer.", plain(holds.count() as u64)),
        ("held_bytes", "The size of all held bodies.", plain(holds.store.bytes())),
        (
            "unread_bytes",
            "The bytes of replies that wait for their clients.",
            plain(gateway.budget.reply_bytes() as u64),
        ),
        ("cached_certificates", "Certificates kept for reuse.", plain(gateway.ca.cached() as u64)),
    ] {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(text, "# HELP hb_{name} {help}\n# TYPE hb_{name} {kind}");
        for (labels, value) in samples {
            let _ = writeln!(text, "hb_{name}{labels} {value}");
        }
    }
    text
}

fn count<const N: usize>(counts: &Labelled<N>, labels: [&'static str; N]) {
    *lock(counts).entry(labels).or_default() += 1;
}

fn samples<const N: usize>(counts: &Labelled<N>, names: [&str; N]) -> Vec<(String, u64)> {
    let sample = |(values, count): (&[&str; N], &u64)| {
        let pairs = names.iter().zip(values).map(|(name, value)| format!("{name}=\"{value}\""));
        (format!("{{{}}}", pairs.collect::<Vec<_>>().join(",")), *count)
    };
    lock(counts).iter().map(sample).collect()
}
