//! Admits an uninspected tunnel: TLS to a writable site that the policy marks `inspect = false`.

use std::sync::Arc;

use hb_policy::{Authority, Request, Scheme, Target};
use hyper::HeaderMap;

use super::Gate;
use super::approval::Payload;
use super::candidate::Candidate;
use super::clearance::Authorized;
use super::policy_watch::{PolicyWatch, Traffic};
use crate::refusal::Refusal;

/// Any bytes, to and from one site.
pub struct RawTunnel(());

impl RawTunnel {
    /// Waits until a tunnel to `site` may be opened. A refusal is logged and reported before it is returned.
    pub(crate) async fn authorize(
        gate: &Arc<Gate>,
        site: Authority,
    ) -> Result<Authorized<Self>, Refusal> {
        let logged_url = format!("https://{site}/");
        let request = Target::new(Scheme::Https, site, "/")
            .and_then(|target| Request::new("GET", target, [], false))
            .map_err(|denial| gate.refuse_unparsed(Some("CONNECT"), denial.into()))?;
        let watch = PolicyWatch::new(gate, Traffic::Tunnel, request, logged_url);
        let receipt = watch.new_receipt();
        let candidate = Candidate::new(watch.into(), receipt, HeaderMap::new(), Payload::Relayed);
        candidate.authorize(|_, _| Ok(Self(()))).await
    }
}
