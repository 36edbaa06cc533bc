//! The way of one request: parse, judge the name, resolve, judge the addresses, hold, record, send.

use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use hb_control::Outcome;
use hb_policy::{Cleared, Permit, Request, Ruling, Verdict};
use http_body_util::Either;
use hyper::Response;
use hyper::body::{Body as _, Incoming};
use hyper::http::request::Parts;

use crate::audit::{Receipt, Record};
use crate::body::{Body, whole};
use crate::client::Turn;
use crate::gateway::Gateway;
use crate::hold::{Approval, Intake, Terms};
use crate::parse::{self, Via};
use crate::preview::masked_url;
use crate::refusal::{Code, Format, Refusal};
use crate::upstream::{self, Failure};

/// A request that has passed every check, with all that is needed to send it.
struct Admitted {
    request: Request,
    permit: Permit,
    head: Parts,
    body: Body,
    approval: Option<Approval>,
}

/// Answers one request, with the origin's reply or a refusal.
pub(crate) async fn exchange(
    gateway: &Arc<Gateway>,
    via: &Via,
    turn: &Turn,
    request: hyper::Request<Incoming>,
) -> Response<Body> {
    let format = Format::wanted_by(request.headers());
    let mut record = gateway.audit.begin();
    let sent = match turn.while_client_stays(admit(gateway, via, request, &mut record)).await {
        Err(refusal) => return refuse(gateway, record, &refusal, format).map(whole),
        // Once a person has said yes, a client that leaves must not cut the write in half.
        Ok(admitted) if admitted.approval.is_some() => {
            let sending = gateway.writes.spawn(send(gateway.clone(), admitted, record));
            sending.await.ok().flatten().unwrap_or_else(|| Err(interrupted()))
        }
        Ok(admitted) => send(gateway.clone(), admitted, record).await,
    };
    match sent {
        Ok(response) => response.map(Either::Left),
        Err(refusal) => refusal.response(format).map(whole),
    }
}

/// Records a refusal, tells the person, and gives the reply.
pub(crate) fn refuse(
    gateway: &Gateway,
    mut record: Record,
    refusal: &Refusal,
    format: Format,
) -> Response<Bytes> {
    record.refused(refusal);
    gateway.tell(refusal, &record.addresses);
    refusal.response(format)
}

async fn admit(
    gateway: &Gateway,
    via: &Via,
    request: hyper::Request<Incoming>,
    record: &mut Record,
) -> Result<Admitted, Refusal> {
    let (mut head, body) = request.into_parts();
    record.method = Some(head.method.to_string());
    let target = parse::target(via, &head)?;
    record.url = Some(masked_url(&target));
    let mut request = parse::request(target, &mut head, !body.is_end_stream())?;
    let mut body = Intake::Unread(body);

    let mut cleared = judge(gateway, &request, &head, record).await?;
    record.addresses = gateway.resolver.resolve(&cleared).await?;
    let mut permit = gateway.permit(&cleared, &record.addresses)?;
    let limits = gateway.policy().limits();
    if cleared.wants_body() {
        let (bytes, room) = Box::pin(gateway.holds.take_in(body, limits)).await?;
        request.show_body(&bytes);
        body = Intake::Whole(bytes, room);
        cleared = judge(gateway, &request, &head, record).await?;
        permit = gateway.permit(&cleared, &record.addresses)?;
    }
    if !cleared.must_hold() {
        return Ok(Admitted { request, permit, head, body: body.into_body(), approval: None });
    }

    let terms = Terms { limits, may_recall: cleared.may_recall() };
    let held = gateway.holds.hold_write(&request, &head.headers, body, terms, record);
    let (approval, body) = Box::pin(held).await?;
    // The policy may have been tightened while the person thought.
    cleared = judge(gateway, &request, &head, record).await?;
    permit = gateway.permit(&cleared, &record.addresses)?;
    Ok(Admitted { request, permit, head, body, approval: Some(approval) })
}

/// Judges the name, asking the person if it is a first visit.
async fn judge(
    gateway: &Gateway,
    request: &Request,
    head: &Parts,
    record: &mut Record,
) -> Result<Cleared, Refusal> {
    let mut agreed = record.first_visit.is_some();
    let cleared = loop {
        let policy = gateway.policy();
        match policy.judge(request, SystemTime::now()) {
            Ruling::Deny(denial) => return Err(denial.into()),
            Ruling::Proceed(cleared) => break cleared,
            Ruling::Ask(question) if agreed => break question.agreed(),
            Ruling::Ask(question) => {
                record.verdict = Verdict::Ask;
                let site = question.subject();
                let terms = Terms { limits: policy.limits(), may_recall: question.may_recall() };
                let holds = &gateway.holds;
                Box::pin(holds.hold_visit(site, request, &head.headers, terms, record)).await?;
                agreed = true;
            }
        }
    };
    record.verdict = if cleared.must_hold() { Verdict::Hold } else { Verdict::Allow };
    record.basis = cleared.basis().cloned();
    Ok(cleared)
}

async fn send(
    gateway: Arc<Gateway>,
    admitted: Admitted,
    record: Record,
) -> Result<Response<Incoming>, Refusal> {
    let Admitted { request, permit, head, body, approval } = admitted;
    // A rule holds a read when it changes something, so it too is sent only once.
    let is_write = request.is_write() || approval.is_some();
    let result = match record.forwarding(is_write).await {
        Ok(receipt) => {
            let mut progress = Progress { receipt, approval };
            let result = deliver(&gateway, &request, &permit, head, body, &mut progress).await;
            progress.receipt.reason = result.as_ref().err().map(|refusal| refusal.code);
            result
        }
        Err(refusal) => Err(refusal),
    };
    result.inspect_err(|refusal| gateway.tell(refusal, &[]))
}

async fn deliver(
    gateway: &Gateway,
    request: &Request,
    permit: &Permit,
    head: Parts,
    body: Body,
    progress: &mut Progress,
) -> Result<Response<Incoming>, Refusal> {
    let head = upstream::outgoing(request.target(), head, &body)?;
    let is_write = progress.receipt.outcome.is_some();
    let refusal = |failure: Failure| failure.refusal(request, is_write);
    if !is_write {
        return gateway.upstream.read(permit, &head).await.map_err(refusal);
    }
    // On a kept connection, a write that fails cannot be told from one that arrived.
    let connection = gateway.upstream.connect(permit).await.map_err(refusal)?;
    progress.reach(Outcome::Unknown);
    let response = gateway.upstream.write(connection, head, body).await.map_err(refusal)?;
    progress.reach(Outcome::Sent);
    progress.receipt.status = Some(response.status().as_u16());
    Ok(response)
}

/// How far a write has come. Dropping it gives that to the log, and then to the person.
struct Progress {
    receipt: Receipt,
    approval: Option<Approval>,
}

impl Progress {
    fn reach(&mut self, outcome: Outcome) {
        self.receipt.outcome = Some(outcome);
        if let Some(approval) = &mut self.approval {
            approval.outcome = outcome;
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        // With no reason noted, the write was cut off, and no refusal will tell of it.
        let fate = match self.receipt.outcome.filter(|_| self.receipt.reason.is_none()) {
            Some(Outcome::Unknown) => {
                "outcome-unknown: it may have taken effect. Check on the site before you send it again"
            }
            Some(Outcome::NotSent) => "not-sent: it can be sent again",
            _ => return,
        };
        tracing::error!("{} was cut off before its reply; {fate}.", self.receipt.request());
    }
}

fn interrupted() -> Refusal {
    Refusal::new(
        Code::OutcomeUnknown,
        "The proxy stopped while it sent the write, which may have taken effect.",
        "Check on the site before you send it again.",
    )
}
