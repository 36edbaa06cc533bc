//! The proof that something may be sent.

use std::sync::Arc;

use hb_policy::Permit;

use super::policy_watch::{Permission, PolicyWatch};
use super::receipt::{Delivery, Receipt};
use crate::budget::Budget;
use crate::refusal::{Code, Refusal};
use crate::tenant::Settings;

/// Proof that the content `C` was judged, approved if it had to be, and written to the audit log.
///
/// It cannot be cloned. Dropping it, or [`Self::fail`], ends the exchange and records the outcome.
#[must_use]
pub struct Clearance<C> {
    content: C,
    /// The only addresses that may be dialled.
    permit: Permit,
    /// The settings under which the permit was issued.
    settings: Arc<Settings>,
    authorizer: Authorizer,
    watch: Arc<PolicyWatch>,
    receipt: Receipt,
}

/// A clearance that is not yet in the audit log, and so cannot be used.
#[must_use]
pub struct Authorized<C>(Box<Clearance<C>>);

/// Who authorized the content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Authorizer {
    /// The policy lets it pass without approval.
    Policy,
    /// The user approved it, now or by a remembered answer.
    User,
}

impl Authorizer {
    /// What the policy must go on granting until the content has been sent.
    pub(super) fn permission(self) -> Permission {
        match self {
            Self::Policy => Permission::WithoutApproval,
            Self::User => Permission::Any,
        }
    }
}

/// One attempt to send. Unless it is resolved by one of its methods, the outcome stays unknown.
#[must_use]
pub(crate) struct Attempt<'a, C>(&'a mut Clearance<C>);

impl<C> Authorized<C> {
    /// Only `Candidate::authorize` calls this.
    pub(super) fn new(
        content: C,
        permit: Permit,
        settings: Arc<Settings>,
        authorizer: Authorizer,
        watch: Arc<PolicyWatch>,
        receipt: Receipt,
    ) -> Self {
        let clearance = Clearance { content, permit, settings, authorizer, watch, receipt };
        Self(Box::new(clearance))
    }

    /// Who authorized it, if it is a write.
    pub(crate) fn write_authorizer(&self) -> Option<Authorizer> {
        self.0.is_write().then_some(self.0.authorizer)
    }

    /// Writes the audit line, and refuses if that fails. The line of an approved write is synced to disk.
    pub async fn record(mut self) -> Result<Box<Clearance<C>>, Refusal> {
        match self.0.receipt.record_forwarding().await {
            Ok(()) => Ok(self.0),
            Err(refusal) => Err(self.0.receipt.fail(refusal)),
        }
    }
}

impl<C> Clearance<C> {
    pub(crate) fn content(&self) -> &C {
        &self.content
    }

    pub(crate) fn permit(&self) -> &Permit {
        &self.permit
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    pub(crate) fn budget(&self) -> &Arc<Budget> {
        &self.watch.tenant().budget
    }

    pub(crate) fn authorizer(&self) -> Authorizer {
        self.authorizer
    }

    /// Whether the content must be sent at most once, and gets an outcome in the audit log.
    pub(crate) fn is_write(&self) -> bool {
        self.receipt.decision.writes
    }

    pub(crate) fn watch(&self) -> &Arc<PolicyWatch> {
        &self.watch
    }

    /// Refuses if the policy has changed and no longer covers the content, or if the site's approval was revoked.
    pub(crate) fn confirm(&self) -> Result<(), Refusal> {
        self.watch.confirm(self.authorizer.permission())
    }

    /// Starts an attempt to send. A write gets another only if the last one certainly sent nothing.
    pub(crate) fn attempt(&mut self) -> Result<Attempt<'_, C>, Refusal> {
        if self.is_write() && self.receipt.delivery != Delivery::NotSent {
            return Err(Refusal::outcome_unknown("The write may have taken effect already."));
        }
        self.confirm()?;
        self.receipt.delivery = Delivery::Unknown;
        Ok(Attempt(self))
    }

    /// Ends the exchange with a failure, which is logged and reported. Returns the refusal for the client.
    pub(crate) fn fail(self, refusal: Refusal) -> Refusal {
        // The cause may quote the origin server, which knows the secrets that it was sent.
        let mut cause = self.settings.redact(&refusal.cause).into_owned();
        if matches!(refusal.code, Code::NotSent | Code::OutcomeUnknown) {
            cause += &format!(" The request was {}.", self.receipt.summary());
        }
        self.receipt.fail(Refusal { cause, ..refusal })
    }
}

impl<C> Attempt<'_, C> {
    pub(crate) fn clearance(&self) -> &Clearance<C> {
        self.0
    }

    /// All of the content went out. `status` is the reply's, if the protocol has one.
    pub(crate) fn sent(self, status: Option<u16>) {
        self.0.receipt.delivery = Delivery::Sent { status };
    }

    /// No byte went out, or the origin server promises that it did not act on any.
    pub(crate) fn not_sent(self) {
        self.0.receipt.delivery = Delivery::NotSent;
    }
}
