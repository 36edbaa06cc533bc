//! Admits bytes that the proxy does not read: TLS to a writable site that the policy marks `inspect = false`, or a
//! connection that `[[tcp]]` lists.

use std::sync::Arc;
use std::time::SystemTime;

use hb_policy::{Authority, Request, Scheme, Target};
use hyper::HeaderMap;

use super::Gate;
use super::approval::Payload;
use super::candidate::Candidate;
use super::clearance::{Authorized, Clearance};
use super::policy_watch::{Permission, PolicyWatch, Traffic};
use crate::hold::{Reuse, Topic};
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

    /// The same for plain TCP. If the user has to be asked, and `client_left` comes first, the result is `None`.
    pub(crate) async fn authorize_tcp(
        gate: &Arc<Gate>,
        site: Authority,
        client_left: impl Future<Output = ()>,
    ) -> Option<Result<Authorized<Self>, Refusal>> {
        let cleared = gate.tenant.settings.current().policy.judge_tcp(&site, SystemTime::now());
        let must_ask = cleared.is_ok_and(|cleared| {
            let topic = Topic::connection(&site, Reuse::allowed_if(cleared.may_recall()));
            cleared.must_hold() && gate.tenant.answers.covering(&topic).is_none()
        });
        let logged_site = site.to_string();
        let request = Target::new(Scheme::Http, site, "/")
            .and_then(|target| Request::new("CONNECT", target, [], false));
        let watch = PolicyWatch::new(gate, Traffic::Tcp, request.ok()?, logged_site);
        let receipt = watch.new_receipt();
        let candidate = Candidate::new(watch.into(), receipt, HeaderMap::new(), Payload::Relayed);
        tokio::select! {
            biased;
            authorized = candidate.authorize(|_, _| Ok(Self(()))) => Some(authorized),
            () = client_left, if must_ask => None,
        }
    }
}

/// Watches an open tunnel, whose outcome is already in the log.
pub(crate) struct TunnelWatch {
    watch: Arc<PolicyWatch>,
    permission: Permission,
}

impl Clearance<RawTunnel> {
    /// Records that the tunnel is open. That settles its hold, since a connection may last for days.
    pub(crate) fn opened(mut self: Box<Self>) -> Result<TunnelWatch, Refusal> {
        match self.attempt().map(|attempt| attempt.sent(None)) {
            Ok(()) => Ok(TunnelWatch {
                watch: self.watch().clone(),
                permission: self.authorizer().permission(),
            }),
            Err(refusal) => Err(self.fail(refusal)),
        }
    }
}

impl TunnelWatch {
    /// Waits until the policy no longer allows the tunnel, and logs that.
    pub(crate) async fn until_revoked(&self) {
        drop(self.watch.refuse(self.watch.until_lost(self.permission).await));
    }
}
