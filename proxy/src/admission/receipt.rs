//! Accounts for one exchange, from its first byte to its outcome.
//!
//! An exchange can end at any `await`, because its future is dropped when the client leaves or the proxy stops. So
//! every ending goes through the one `Drop` here, which writes the audit log and then settles the holds.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use hb_audit::{Action, Completion, Consent, Decision, Header, Unsynced};
use hb_control::Outcome;
use hb_policy::{Basis, Cleared, Keep, Verdict, mask_url};

use super::Gate;
use super::policy_watch::PolicyWatch;
use crate::audit;
use crate::hold::{Subject, Ticket};
use crate::preview::tcp_url;
use crate::refusal::{Code, Refusal};

/// Together with the limit on a masked URL, these limit the length of a line.
const MAX_METHOD_CHARACTERS: usize = 32;
const MAX_ADDRESSES: usize = 32;

pub(super) struct Receipt {
    gate: Arc<Gate>,
    header: Header,
    pub(super) decision: Decision,
    /// If so, the user may be logging in, and the log keeps only the method and the origin.
    pub(super) began_in_takeover: bool,
    pub(super) delivery: Delivery,
    request_line: RequestLine,
    failure: Option<Code>,
    /// The holds in which the exchange has waited, each with the request as it was then.
    holds: Vec<(Ticket, Arc<PolicyWatch>)>,
    /// What the user approved.
    approved: Option<Subject>,
}

/// How far the content has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Delivery {
    NotSent,
    Unknown,
    Sent { status: Option<u16> },
}

enum RequestLine {
    Pending,
    /// It has its place in the log. It is written before anything is sent, and before any later line.
    Queued,
    Unwritable,
}

impl Receipt {
    pub(super) fn open(gate: &Arc<Gate>) -> Self {
        Self {
            gate: gate.clone(),
            header: gate.shared.audit.next_header(&gate.tenant.run, gate.tenant.client()),
            decision: Decision { verdict: Verdict::Deny.code().into(), ..Decision::default() },
            began_in_takeover: gate.tenant.takeover.is_active(),
            delivery: Delivery::NotSent,
            request_line: RequestLine::Pending,
            failure: None,
            holds: Vec::new(),
            approved: None,
        }
    }

    /// `method` must be free of secrets.
    pub(super) fn set_method(&mut self, method: &str) {
        self.header.method = Some(format!("{method:.MAX_METHOD_CHARACTERS$}"));
    }

    /// Masks `url`, which must be free of the tenant's secrets, and returns what the log will have.
    pub(super) fn set_url(&mut self, url: &str) -> &str {
        let keep = if self.began_in_takeover { Keep::Origin } else { self.gate.shared.audit.keep };
        self.header.url.insert(mask_url(url, keep))
    }

    /// The workload may have chosen the name, so it is treated as a URL's host is.
    pub(super) fn set_tcp_url(&mut self, site: &str) {
        self.header.url = Some(tcp_url(&self.gate.tenant.settings.current().redact(site)));
    }

    pub(super) fn set_addresses(&mut self, addresses: &[IpAddr]) {
        self.decision.addresses = addresses.iter().take(MAX_ADDRESSES).copied().collect();
    }

    pub(super) fn set_verdict(&mut self, cleared: &Cleared) {
        let verdict = if cleared.must_hold() { Verdict::Hold } else { Verdict::Allow };
        self.decision.verdict = verdict.code().into();
        self.decision.rule = cleared.basis().map(Basis::to_string);
    }

    /// A rule holds a read when it changes something, so whatever is held counts as a write.
    pub(super) fn expect_write_approval(&mut self, body_size: Option<u64>) {
        let size = body_size.filter(|_| !self.began_in_takeover);
        self.decision.writes = true;
        self.decision.write = Some(Box::new(Consent { size, ..Consent::default() }));
    }

    pub(super) fn set_approved(&mut self, subject: Subject) {
        self.approved = Some(subject);
    }

    /// Takes responsibility for settling a hold.
    pub(super) fn track_hold(&mut self, ticket: Ticket, watch: &Arc<PolicyWatch>) -> &Ticket {
        &self.holds.push_mut((ticket, watch.clone())).0
    }

    /// The method and the masked URL, for a message.
    pub(super) fn summary(&self) -> String {
        let method = self.header.method.as_deref().unwrap_or_default();
        format!("{method:.20} {:.200}", self.header.url.as_deref().unwrap_or_default())
    }

    /// Writes the line of an exchange that is about to go out.
    pub(super) async fn record_forwarding(&mut self) -> Result<(), Refusal> {
        self.decision.action = Action::Forwarded;
        self.gate.tenant.counts.count_request(&self.decision);
        self.request_line = RequestLine::Queued;
        let log = &self.gate.shared.audit;
        let written = log.write_request_with_others(&mut self.header, &self.decision).await;
        let line = written.map_err(|error| {
            self.request_line = RequestLine::Unwritable;
            audit::unwritable(error)
        })?;
        if self.decision.write.is_none() {
            return Ok(());
        }
        let synced = tokio::task::spawn_blocking(move || line.sync()).await;
        synced.unwrap_or_else(|error| Err(error.into())).map_err(audit::unwritable)
    }

    /// Ends the exchange with `refusal`, and tells the user. Returns the refusal, for the client.
    pub(super) fn fail(mut self, refusal: Refusal) -> Refusal {
        self.failure = Some(refusal.code);
        if let Code::Policy(_) = refusal.code {
            self.decision.verdict = Verdict::Deny.code().into();
            self.decision.rule = refusal.basis.as_ref().map(Basis::to_string);
        }
        let gate = self.gate.clone();
        let addresses = self.decision.addresses.clone();
        let request = self.summary();
        drop(self);
        gate.report(request, &refusal, &addresses);
        refusal
    }

    fn write_request(&mut self) -> io::Result<Unsynced> {
        self.gate.tenant.counts.count_request(&self.decision);
        self.gate.shared.audit.write_request(&mut self.header, &self.decision)
    }

    fn write_outcome(&mut self, completion: Completion) -> io::Result<Unsynced> {
        self.gate.tenant.counts.count_outcome(&completion);
        self.gate.shared.audit.write_outcome(&mut self.header, completion)
    }

    fn log_ending(&mut self, outcome: Outcome, status: Option<u16>) {
        let reason = self.failure.map(|code| code.name().into());
        let written = match self.request_line {
            RequestLine::Pending => {
                self.decision.action =
                    if reason.is_some() { Action::Refused } else { Action::Withdrawn };
                self.decision.reason = reason;
                self.write_request()
            }
            RequestLine::Queued if self.decision.writes => {
                // A failure is reported with its refusal. With none, the exchange was dropped.
                if reason.is_none() && outcome != Outcome::Sent {
                    report_interrupted(&self.summary(), outcome);
                }
                self.write_outcome(Completion { outcome: Some(outcome), status, reason })
            }
            RequestLine::Queued if reason.is_some() => {
                self.write_outcome(Completion { reason, ..Completion::default() })
            }
            RequestLine::Queued | RequestLine::Unwritable => return,
        };
        self.gate.shared.audit.report_if_lost(written);
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        let (outcome, status) = match self.delivery {
            Delivery::NotSent => (Outcome::NotSent, None),
            Delivery::Unknown => (Outcome::Unknown, None),
            Delivery::Sent { status } => (Outcome::Sent, status),
        };
        self.log_ending(outcome, status);
        let tenant = &self.gate.tenant;
        // If the client now retries, the user must be asked again.
        if let Some(subject) = self.approved.as_ref().filter(|_| outcome == Outcome::Unknown) {
            tenant.answers.forget_approval(subject);
        }
        for (ticket, watch) in self.holds.drain(..) {
            let is_overruled = !ticket.is_answered() && watch.is_refused_by_policy();
            let if_unanswered = if is_overruled { Outcome::Denied } else { Outcome::Withdrawn };
            tenant.holds.settle(ticket, if_unanswered, outcome);
        }
    }
}

fn report_interrupted(request: &str, outcome: Outcome) {
    let consequence = match outcome {
        Outcome::NotSent => "not-sent: it can be sent again",
        _ => {
            "outcome-unknown: it may have taken effect. Check on the site before you send it again"
        }
    };
    tracing::error!("{request} was cut off before its reply; {consequence}.");
}
