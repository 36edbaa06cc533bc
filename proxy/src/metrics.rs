//! What the proxy counts for Prometheus. No label names a site.

use std::borrow::Cow;
use std::sync::Mutex;
use std::time::Duration;

use foldhash::HashMap;
use hb_audit::{Completion, Decision};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use crate::lock;
use crate::usage::Usage;

const LATENCY_SECONDS: [f64; 12] =
    [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 60.0];

type Label = (&'static str, Cow<'static, str>);

/// What is counted for the proxy as a whole.
#[derive(Debug, Default)]
pub(crate) struct Metrics {
    turned_away: Family<[Label; 1], Counter>,
    reloads: Family<[Label; 1], Counter>,
    webhooks: Family<[Label; 1], Counter>,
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

/// The audit lines of one tenant, by the values of their labels.
#[derive(Debug, Default)]
pub(crate) struct RequestCounts {
    requests: Mutex<HashMap<[Cow<'static, str>; 3], u64>>,
    outcomes: Mutex<HashMap<[Cow<'static, str>; 2], u64>>,
}

impl RequestCounts {
    pub(crate) fn count_request(&self, decision: &Decision) {
        let reason = decision.reason.clone().unwrap_or_default();
        let values = [decision.verdict.clone(), decision.action.name().into(), reason];
        *lock(&self.requests).entry(values).or_default() += 1;
    }

    pub(crate) fn count_outcome(&self, completion: &Completion) {
        let values = [completion.name().into(), completion.reason.clone().unwrap_or_default()];
        *lock(&self.outcomes).entry(values).or_default() += 1;
    }

    /// Registers the counts of `tenants`, each under its client's name if it has one.
    pub(crate) fn register<'a>(
        registry: &mut Registry,
        tenants: impl Iterator<Item = (Option<&'a str>, &'a Self)>,
    ) {
        let [requests, outcomes] = [(); 2].map(|()| Family::<Vec<Label>, Counter>::default());
        for (client, counts) in tenants {
            let add = |family: &Family<_, Counter>, names: &[_], values: &[Cow<'_, str>], count| {
                let values = values.iter().map(|value| value.to_string().into());
                let client = client.map(|name| ("client", name.to_owned().into()));
                let labels = names.iter().copied().zip(values).chain(client).collect();
                family.get_or_create(&labels).inc_by(count);
            };
            for (values, count) in lock(&counts.requests).iter() {
                add(&requests, &["verdict", "action", "reason"], values, *count);
            }
            for (values, count) in lock(&counts.outcomes).iter() {
                add(&outcomes, &["outcome", "reason"], values, *count);
            }
        }
        registry.register("requests", "Requests, as the audit log has them", requests);
        registry.register("outcomes", "Forwarded writes, and reads that then failed", outcomes);
    }
}

impl Metrics {
    pub(crate) fn count_reply(&self, waited: Duration) {
        self.reply_time.0.observe(waited.as_secs_f64());
    }

    pub(crate) fn count_turned_away(&self, reason: &'static str) {
        self.turned_away.get_or_create(&[("reason", reason.into())]).inc();
    }

    pub(crate) fn count_reload<E>(&self, result: &Result<(), E>) {
        let result = if result.is_ok() { "ok" } else { "failed" };
        self.reloads.get_or_create(&[("result", result.into())]).inc();
    }

    pub(crate) fn count_webhook(&self, result: &'static str) {
        self.webhooks.get_or_create(&[("result", result.into())]).inc();
    }

    /// Registers the counters. The gauges are the caller's to add.
    pub(crate) fn register(&self, registry: &mut Registry) {
        registry.register(
            "turned_away",
            "Clients that were refused before any request was judged",
            self.turned_away.clone(),
        );
        registry.register("reloads", "Reloads of the policy", self.reloads.clone());
        registry.register("webhooks", "Attempts to call the webhook", self.webhooks.clone());
        registry.register("dials", "Connections opened to origins", self.dials.clone());
        registry.register(
            "reply_seconds",
            "From sending a request to its reply's headers",
            self.reply_time.0.clone(),
        );
        registry.register("received_bytes", "Bytes from clients", self.received_bytes.clone());
        registry.register("sent_bytes", "Bytes to clients", self.sent_bytes.clone());
    }
}
