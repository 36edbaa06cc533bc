//! What the proxy counts for Prometheus. No label names a site or a client.

use std::borrow::Cow;
use std::time::Duration;

use hb_audit::{Completion, Decision};
use prometheus_client::encoding::{EncodeLabelSet, prometheus_text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use crate::usage::Usage;

pub(crate) const CONTENT_TYPE: &str = prometheus_text::CONTENT_TYPE;

const LATENCY_SECONDS: [f64; 12] =
    [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 60.0];

type Label = (&'static str, &'static str);

#[derive(Debug, Default)]
pub(crate) struct Metrics {
    requests: Family<RequestLabels, Counter>,
    outcomes: Family<OutcomeLabels, Counter>,
    turned_away: Family<[Label; 1], Counter>,
    reloads: Family<[Label; 1], Counter>,
    reply_time: Latency,
    pub(crate) received_bytes: Counter,
    pub(crate) sent_bytes: Counter,
    pub(crate) dials: Counter,
    pub(crate) connections: Usage,
    pub(crate) websockets: Usage,
}

#[derive(Debug)]
struct Latency(Histogram);

impl Default for Latency {
    fn default() -> Self {
        Self(Histogram::new(LATENCY_SECONDS))
    }
}

/// The gauges whose values other parts of the proxy own.
pub(crate) struct Levels {
    pub(crate) pending_holds: u64,
    pub(crate) held_bytes: u64,
    pub(crate) unread_bytes: u64,
    pub(crate) cached_certificates: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct RequestLabels {
    verdict: Cow<'static, str>,
    action: &'static str,
    reason: Cow<'static, str>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct OutcomeLabels {
    outcome: &'static str,
    reason: Cow<'static, str>,
}

impl Metrics {
    pub(crate) fn count_request(&self, decision: &Decision) {
        let labels = RequestLabels {
            verdict: decision.verdict.clone(),
            action: decision.action.name(),
            reason: decision.reason.clone().unwrap_or(Cow::Borrowed("")),
        };
        self.requests.get_or_create(&labels).inc();
    }

    pub(crate) fn count_outcome(&self, completion: &Completion) {
        let reason = completion.reason.clone().unwrap_or(Cow::Borrowed(""));
        self.outcomes.get_or_create(&OutcomeLabels { outcome: completion.name(), reason }).inc();
    }

    pub(crate) fn count_reply(&self, waited: Duration) {
        self.reply_time.0.observe(waited.as_secs_f64());
    }

    pub(crate) fn count_turned_away(&self, reason: &'static str) {
        self.turned_away.get_or_create(&[("reason", reason)]).inc();
    }

    pub(crate) fn count_reload<E>(&self, result: &Result<(), E>) {
        let result = if result.is_ok() { "ok" } else { "failed" };
        self.reloads.get_or_create(&[("result", result)]).inc();
    }

    /// All metrics, in Prometheus's text format.
    pub(crate) fn render(&self, levels: &Levels) -> Result<String, std::fmt::Error> {
        let mut registry = Registry::with_prefix("hb");
        registry.register("requests", "Requests, as the audit log has them", self.requests.clone());
        registry.register(
            "outcomes",
            "Forwarded writes, and reads that then failed",
            self.outcomes.clone(),
        );
        registry.register(
            "turned_away",
            "Clients that were refused before any request was judged",
            self.turned_away.clone(),
        );
        registry.register("reloads", "Reloads of the policy", self.reloads.clone());
        registry.register("dials", "Connections opened to origins", self.dials.clone());
        registry.register(
            "reply_seconds",
            "From sending a request to its reply's headers",
            self.reply_time.0.clone(),
        );
        registry.register("received_bytes", "Bytes from clients", self.received_bytes.clone());
        registry.register("sent_bytes", "Bytes to clients", self.sent_bytes.clone());
        for (name, help, value) in [
            ("connections", "Open client connections", self.connections.total()),
            ("websockets", "Open WebSockets", self.websockets.total()),
            ("pending_holds", "Holds that wait for an answer", levels.pending_holds),
            ("held_bytes", "The size of all held bodies", levels.held_bytes),
            (
                "unread_bytes",
                "The bytes of replies that wait for their clients",
                levels.unread_bytes,
            ),
            ("cached_certificates", "Certificates kept for reuse", levels.cached_certificates),
        ] {
            registry.register(name, help, ConstGauge::new(value));
        }
        let mut text = String::new();
        prometheus_text::encode(&mut text, &registry).map(|()| text)
    }
}
