//! Decides whether something may leave the proxy: an HTTP request, a WebSocket message, an uninspected tunnel or a
//! plain TCP connection.
//!
//! No unapproved write leaves, for these reasons:
//!
//! 1. `outbound` dials and sends only when it is handed a [`Clearance`], which carries the one thing that it clears.
//! 2. A `Clearance` comes only from [`Authorized::record`], after the audit line is written (`clearance.rs`).
//! 3. An [`Authorized`] comes only from `Candidate::authorize`. Its loop ends only when the latest policy permits the
//!    site and every address, and either needs no approval or has the user's (`candidate.rs`).
//! 4. An approval is the user's answer to a hold that showed the buffered body, or a remembered answer for the same
//!    shape or pattern of request, or the answer to the batch that named this Git LFS object (`approval.rs`). A TCP
//!    connection is approved as a whole, before it is dialled. That same buffer is what the `Clearance` carries. What the attributor
//!    says of its cause only withholds it, labels its hold, or keeps a remembered approval from it (`withholding.rs`).
//! 5. Each attempt to send a request or a message checks the policy again, and a write that may have left gets no
//!    second attempt (`clearance.rs`). Streams and tunnels are cut when the policy turns against them
//!    (`policy_watch.rs`, `guarded_body.rs`).
//!
//! `request.rs`, `message.rs` and `tunnel.rs` are the three ways into that loop, which the proxy's own fetch of a
//! certificate takes too. However an exchange ends, `receipt.rs` decides its outcome and reports it.
//!
//! This folder takes two things on trust. `outbound` sends only a clearance's own content, and says truly whether
//! anything left (`forward.rs`, `websocket.rs`). `hold` decides what a remembered answer covers (`topic.rs`,
//! `lfs_uploads.rs`).

mod approval;
mod candidate;
mod clearance;
mod guarded_body;
mod message;
mod policy_watch;
mod receipt;
mod request;
#[cfg(test)]
mod tests;
mod tunnel;
mod withheld_messages;
mod withholding;
mod write_slots;

use std::net::IpAddr;
use std::sync::Arc;

use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

pub(crate) use self::clearance::{Attempt, Authorizer};
pub use self::clearance::{Authorized, Clearance};
pub use self::message::Message;
pub(crate) use self::message::{MessageGate, MessageStream};
pub(crate) use self::policy_watch::PolicyWatch;
use self::receipt::Receipt;
pub use self::request::HttpRequest;
pub use self::tunnel::RawTunnel;
pub(crate) use self::tunnel::TunnelWatch;
pub(crate) use self::withheld_messages::WithheldMessages;
use self::write_slots::WriteSlots;
use crate::audit::AuditLog;
use crate::machine::ThisMachine;
use crate::refusal::{Code, Refusal};
use crate::report::Reporter;
use crate::resolve::Resolver;
use crate::tenant::{Refused, Tenant};

/// What admission needs that is the same for every tenant.
pub(crate) struct Admission {
    pub(crate) resolver: Arc<Resolver>,
    pub(crate) machine: ThisMachine,
    pub(crate) audit: Arc<AuditLog>,
    pub(crate) reporter: Reporter,
    /// Cancelled when the proxy starts to stop. Held requests are then refused.
    pub(crate) stopping: CancellationToken,
}

/// Admission for one client connection.
pub(crate) struct Gate {
    shared: Arc<Admission>,
    tenant: Arc<Tenant>,
    write_slots: WriteSlots,
    /// Taken while a WebSocket message is described, so that holds open in the order of their messages.
    message_turn: Mutex<()>,
}

impl Gate {
    pub(crate) fn new(shared: Arc<Admission>, tenant: Arc<Tenant>) -> Arc<Self> {
        let write_slots = WriteSlots::default();
        Arc::new(Self { shared, tenant, write_slots, message_turn: Mutex::default() })
    }

    /// Logs and reports the refusal of a request that could not be parsed far enough to have a URL.
    pub(crate) fn refuse_unparsed(
        self: &Arc<Self>,
        method: Option<&str>,
        refusal: Refusal,
    ) -> Refusal {
        let mut receipt = Receipt::open(self);
        if let Some(method) = method {
            receipt.set_method(method);
        }
        receipt.fail(refusal)
    }

    /// Logs and reports the refusal of a plain TCP connection that never reached the proxy as one.
    pub(crate) fn refuse_connection(self: &Arc<Self>, site: &str, refusal: Refusal) {
        let mut receipt = Receipt::open(self);
        receipt.set_method("CONNECT");
        receipt.set_tcp_url(site);
        drop(receipt.fail(refusal));
    }

    /// Tells the user of a refusal, without the tenant's secrets, which its text may quote.
    pub(crate) fn report(&self, request: String, refusal: &Refusal, addresses: &[IpAddr]) {
        let settings = self.tenant.settings.current();
        let cause = settings.redact(&refusal.cause).into_owned();
        let next = settings.redact(&refusal.next).into_owned();
        let whose = self.tenant.client().map(|name| format!("client {name}: ")).unwrap_or_default();
        self.shared.reporter.report(refusal.code, &(whose + &cause), &next, addresses);
        if !matches!(refusal.code, Code::GitProbe | Code::Withheld) {
            let (reason, time) = (refusal.code.name(), jiff::Timestamp::now());
            self.tenant.refusals.add(Refused { request, reason, cause, next, time });
        }
    }
}
