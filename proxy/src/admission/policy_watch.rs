//! Judges one request, WebSocket or tunnel, and judges it again whenever the policy or a remembered answer changes.

use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use hb_policy::{Cleared, Permit, Question, Reason, Request, Ruling};

use super::Gate;
use super::receipt::Receipt;
use crate::hold::{Reuse, Subject};
use crate::lock;
use crate::refusal::{Code, Refusal};
use crate::tenant::{Changes, Settings, Tenant};

pub(crate) struct PolicyWatch {
    pub(super) gate: Arc<Gate>,
    pub(super) traffic: Traffic,
    /// For a tunnel, only its target is used.
    pub(super) request: Request,
    /// The masked URL, as the first audit line has it. For plain TCP, the host and port.
    logged_url: String,
    /// What the host resolved to. It is empty until the host may be looked up.
    pub(super) addresses: Vec<IpAddr>,
    /// Whether the host has no address here, and the parent proxy is to resolve it.
    pub(super) is_left_to_parent: bool,
    /// Whether the user has approved of the site, now or earlier.
    pub(super) is_site_approved: bool,
    /// Reports every change since the request began.
    changes: Changes,
    latest: Mutex<Option<CachedVerdict>>,
}

/// What is being judged.
#[derive(Clone)]
pub(super) enum Traffic {
    /// An HTTP request, which may be a WebSocket's handshake.
    Request,
    /// The proxy's own `GET` of a certificate that an origin names. Nobody is asked about it.
    IssuerFetch,
    /// The client's messages on the WebSocket that this subject stands for.
    Messages(Subject),
    /// TLS that the proxy does not open.
    Tunnel,
    /// A connection that `[[tcp]]` lists.
    Tcp,
}

/// What one version of the settings says, short of a refusal.
pub(super) enum Judgement {
    NeedsSiteApproval(Question),
    NeedsAddresses(Cleared),
    Permitted(Cleared, Permit),
}

/// What traffic that is under way needs from the policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Permission {
    /// That it is not refused. This is enough for a reply, and for a request that the user approved.
    Any,
    /// That it would not be held either.
    WithoutApproval,
}

/// Saves judging each chunk of a stream after a change.
struct CachedVerdict {
    later_changes: Changes,
    must_hold: bool,
}

impl PolicyWatch {
    pub(super) fn new(
        gate: &Arc<Gate>,
        traffic: Traffic,
        request: Request,
        logged_url: String,
    ) -> Self {
        Self {
            gate: gate.clone(),
            traffic,
            request,
            logged_url,
            addresses: Vec::new(),
            is_left_to_parent: false,
            is_site_approved: false,
            changes: gate.tenant.settings.subscribe(),
            latest: None.into(),
        }
    }

    pub(super) fn tenant(&self) -> &Tenant {
        &self.gate.tenant
    }

    pub(super) fn is_http_request(&self) -> bool {
        matches!(self.traffic, Traffic::Request)
    }

    /// The host, with the port unless it is the scheme's default.
    pub(crate) fn site(&self) -> String {
        self.request.target().host_header()
    }

    /// A receipt for a further audit line about this traffic, such as one message or the end of a stream.
    pub(super) fn new_receipt(&self) -> Receipt {
        let mut receipt = Receipt::open(&self.gate);
        match self.traffic {
            Traffic::Tunnel | Traffic::Tcp => receipt.set_method("CONNECT"),
            _ => {
                receipt.set_method(&self.tenant().settings.current().redact(self.request.method()))
            }
        }
        match self.traffic {
            Traffic::Tcp => receipt.set_tcp_url(&self.logged_url),
            _ => drop(receipt.set_url(&self.logged_url)),
        }
        receipt.set_addresses(&self.addresses);
        receipt.decision.writes = self.request.is_write();
        receipt
    }

    /// Logs and reports the refusal that ends a stream, for which no reply can give the cause.
    pub(crate) fn refuse(&self, refusal: Refusal) -> Refusal {
        self.new_receipt().fail(refusal)
    }

    /// Judges the host and then the addresses, both under `settings`.
    pub(super) fn judge(&self, settings: &Settings) -> Result<Judgement, Refusal> {
        if let Some(refusal) = &settings.refusal {
            return Err(refusal.clone());
        }
        let now = SystemTime::now();
        let site = self.request.target().authority();
        let cleared = if let Traffic::Tcp = self.traffic {
            settings.policy.judge_tcp(site, now)?
        } else if let Traffic::Tunnel = self.traffic {
            settings.policy.judge_tunnel(site, now).ok_or_else(|| {
                let cause =
                    format!("The policy has changed, and {site} no longer passes uninspected.");
                Refusal::new(Code::Policy(Reason::Rule), cause, "Connect again, and trust hb's CA.")
            })?
        } else {
            match settings.policy.judge(&self.request, now) {
                Ruling::Deny(denial) => return Err(denial.into()),
                Ruling::Proceed(cleared) => cleared,
                Ruling::Ask(question) if self.is_still_approved(&question) => question.agreed(),
                Ruling::Ask(question)
                    if matches!(self.traffic, Traffic::IssuerFetch)
                        && !self.is_denied(&question) =>
                {
                    question.agreed()
                }
                Ruling::Ask(question) => return Ok(Judgement::NeedsSiteApproval(question)),
            }
        };
        if matches!(self.traffic, Traffic::IssuerFetch) && cleared.must_hold() {
            let cause = format!("A rule holds requests to {site}.");
            return Err(Refusal::new(
                Code::Policy(Reason::Rule),
                cause,
                "Ask the policy's owner to change that rule.",
            ));
        }
        // A reload may have taken that parent away.
        let has_parent = || settings.policy.parent().is_some_and(|parent| parent.resolves(site));
        if self.addresses.is_empty() && !(self.is_left_to_parent && has_parent()) {
            return Ok(Judgement::NeedsAddresses(cleared));
        }
        let permit = self.permit(settings, &cleared)?;
        Ok(Judgement::Permitted(cleared, permit))
    }

    /// Judges the addresses against `settings` and this machine's current interfaces.
    pub(super) fn permit(&self, settings: &Settings, cleared: &Cleared) -> Result<Permit, Refusal> {
        let machine = self.gate.shared.machine.current().map_err(|error| {
            let cause = format!("The proxy cannot list this machine's own addresses: {error}.");
            Refusal::new(Code::Overloaded, cause, "Try again in a moment.")
        })?;
        Ok(settings.policy.permit(cleared, &self.addresses, &machine)?)
    }

    /// Judges traffic that is under way, and so cannot wait for a site to be approved. Returns whether it would be held.
    pub(super) fn must_hold_now(&self) -> Result<bool, Refusal> {
        match self.judge(&self.tenant().settings.current())? {
            Judgement::Permitted(cleared, _) => Ok(cleared.must_hold()),
            _ => Err(self.site_revoked()),
        }
    }

    pub(super) fn is_refused_by_policy(&self) -> bool {
        let judged = self.judge(&self.tenant().settings.current());
        judged.is_err_and(|refusal| matches!(refusal.code, Code::Policy(_)))
    }

    /// Refuses if a change since the request began has taken `permission` away.
    pub(super) fn confirm(&self, permission: Permission) -> Result<(), Refusal> {
        let is_unchanged = |changes: &Changes| changes.has_changed().is_ok_and(|changed| !changed);
        if is_unchanged(&self.changes) {
            return Ok(());
        }
        let mut latest = lock(&self.latest);
        let must_hold = match &*latest {
            Some(cached) if is_unchanged(&cached.later_changes) => cached.must_hold,
            _ => {
                let later_changes = self.tenant().settings.subscribe();
                let must_hold = self.must_hold_now()?;
                latest.insert(CachedVerdict { later_changes, must_hold }).must_hold
            }
        };
        if must_hold && permission == Permission::WithoutApproval {
            return Err(self.approval_now_needed());
        }
        Ok(())
    }

    /// Waits until the policy refuses this traffic, or the site's approval is revoked.
    pub(crate) async fn until_revoked(&self) -> Refusal {
        self.until_lost(Permission::Any).await
    }

    /// Waits until [`Self::confirm`] would refuse.
    pub(super) async fn until_lost(&self, permission: Permission) -> Refusal {
        self.check_after_each_change(|| self.confirm(permission)).await
    }

    /// Waits until an answer from the user could no longer let the request pass.
    pub(super) async fn until_refused_or_stopping(&self) -> Refusal {
        let judge = || self.judge(&self.tenant().settings.current()).map(drop);
        tokio::select! {
            refusal = self.check_after_each_change(judge) => refusal,
            () = self.gate.shared.stopping.cancelled() => Refusal::stopping(),
        }
    }

    pub(super) fn site_revoked(&self) -> Refusal {
        self.changed(Reason::UnlistedSite, "may no longer be read")
    }

    pub(super) fn approval_now_needed(&self) -> Refusal {
        self.changed(Reason::Rule, "no longer takes this request without approval")
    }

    async fn check_after_each_change(&self, check: impl Fn() -> Result<(), Refusal>) -> Refusal {
        let mut changes = self.changes.clone();
        while changes.changed().await.is_ok() {
            if let Err(refusal) = check() {
                return refusal;
            }
        }
        Refusal::stopping()
    }

    /// An approval that was remembered lasts only until it is revoked.
    fn is_still_approved(&self, question: &Question) -> bool {
        let remembered =
            || self.tenant().answers.recall([&Subject::site(question.subject())], Reuse::AnyAnswer);
        self.is_site_approved
            && (!question.may_recall() || remembered().is_some_and(|answer| answer.allow))
    }

    fn is_denied(&self, question: &Question) -> bool {
        let site = Subject::site(question.subject());
        self.tenant().answers.recall([&site], Reuse::AnyAnswer).is_some_and(|answer| !answer.allow)
    }

    fn changed(&self, reason: Reason, consequence: &str) -> Refusal {
        Refusal::new(
            Code::Policy(reason),
            format!("The policy or an answer has changed, and {} {consequence}.", self.site()),
            "Send the request again, so that the user can be asked.",
        )
    }
}

/// A copy is about to be changed, so it does not inherit the cached verdict.
impl Clone for PolicyWatch {
    fn clone(&self) -> Self {
        Self {
            gate: self.gate.clone(),
            traffic: self.traffic.clone(),
            request: self.request.clone(),
            logged_url: self.logged_url.clone(),
            addresses: self.addresses.clone(),
            is_left_to_parent: self.is_left_to_parent,
            is_site_approved: self.is_site_approved,
            changes: self.changes.clone(),
            latest: None.into(),
        }
    }
}
