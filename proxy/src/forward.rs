//! Sends a request that has passed every check, and keeps account of how far it came.

use std::sync::Arc;

use hb_control::Outcome;
use hb_policy::{Permit, Request, is_judged_header};
use hyper::body::Body as _;
use hyper::header::{self, HeaderMap};
use hyper::http::request::Parts;
use hyper::{Response, StatusCode};
use tokio::sync::Semaphore;

use crate::audit::{Receipt, Record};
use crate::body::Body;
use crate::hold::{Approval, Payload};
use crate::pulse::Pulse;
use crate::redact::{ask_for_plain_reply, redact_reply};
use crate::refusal::{Code, REASON_HEADER, Refusal};
use crate::settings::Settings;
use crate::standing::Standing;
use crate::upstream::{Call, Failure, Outgoing};
use crate::vigil::Vigil;
use crate::websocket::Socket;

/// A request that may go out, with all that is needed to send it.
pub(crate) struct Admitted {
    pub(crate) standing: Arc<Standing>,
    /// The settings that it was judged under.
    pub(crate) settings: Arc<Settings>,
    pub(crate) permit: Permit,
    pub(crate) head: Parts,
    pub(crate) body: Payload,
    pub(crate) approval: Option<Approval>,
    pub(crate) is_websocket: bool,
    /// Those of its client's connection.
    pub(crate) lanes: Arc<Semaphore>,
}

/// A reply, and the WebSocket that follows it if it accepts one.
pub(crate) struct Forwarded {
    pub(crate) response: Response<Body>,
    pub(crate) socket: Option<Socket>,
}

/// How far a write has come. Dropping it gives that to the log, and then to the person.
pub(crate) struct Progress {
    pub(crate) receipt: Receipt,
    pub(crate) approval: Option<Approval>,
}

pub(crate) async fn forward(
    mut admitted: Box<Admitted>,
    record: Record,
) -> Result<Forwarded, Refusal> {
    let gateway = admitted.standing.gateway.clone();
    let tell = |refusal: &Refusal| gateway.tell(refusal, &[]);
    let receipt = record.forwarding().await.inspect_err(tell)?;
    let mut progress = Progress { receipt, approval: admitted.approval.take() };
    let settings = admitted.settings.clone();
    // A failure's cause may quote the origin.
    let result = deliver(admitted, &mut progress).await.map_err(|refusal| {
        let mut cause = settings.redact(&refusal.cause);
        if matches!(refusal.code, Code::NotSent | Code::OutcomeUnknown) {
            cause += &format!(" It was {}.", progress.receipt.request());
        }
        Refusal { cause, ..refusal }
    });
    progress.receipt.reason = result.as_ref().err().map(|refusal| refusal.code);
    drop(progress);
    result.inspect_err(tell)
}

async fn deliver(admitted: Box<Admitted>, progress: &mut Progress) -> Result<Forwarded, Refusal> {
    let Admitted { standing, settings, permit, mut head, body, is_websocket, lanes, .. } =
        *admitted;
    let (request, upstream) = (&standing.request, &standing.gateway.upstream);
    let is_write = progress.receipt.outcome.is_some();
    let unasked = progress.approval.is_none();
    let refusal = |failure: Failure| {
        failure.refusal(request.target().authority(), is_write.then(|| request.method()))
    };
    let handshake = is_websocket.then(|| head.headers.clone());
    if matches!(body, Payload::Whole(_)) {
        head.headers.remove(header::TRAILER);
    }
    let redactor = settings.add_secrets(request.target(), &mut head.headers);
    if redactor.is_some() {
        ask_for_plain_reply(&mut head.headers);
    }
    let (body, pulse) = (body.into_body(), Pulse::new());
    let outgoing = Outgoing::new(request.target(), head, body.size_hint().exact(), is_websocket)?;
    let call = Call { permit: &permit, settings: &settings, outgoing: &outgoing, pulse: &pulse };
    let watch = |body, unasked, clean_trailers| {
        let (standing, pulse) = (standing.clone(), pulse.clone());
        Vigil { standing, unasked, pulse, idle_time: settings.limits.idle_time, clean_trailers }
            .over(body)
    };

    let mut response = if is_write {
        let body =
            watch(body, unasked, |trailers| retain(trailers, |name| !is_judged_header(name)));
        Box::pin(write(&standing, &call, body, progress)).await?
    } else {
        tokio::select! {
            biased;
            refusal = standing.lost(false) => return Err(refusal),
            response = upstream.read(&call, &lanes) => response.map_err(refusal)?,
        }
    };
    let socket = match handshake.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS) {
        Some(headers) => Some(
            Socket::accept(&standing, headers, redactor.clone(), &mut response)
                .await
                .map_err(refusal)?,
        ),
        None => None,
    };
    if let Some(redactor) = &redactor {
        let redacted = redact_reply(redactor, response, &standing.gateway.budget);
        response = redacted.map_err(|fault| unreadable(request, &fault))?;
    }
    let clean_trailers = |trailers: &mut HeaderMap| drop(trailers.remove(REASON_HEADER));
    Ok(Forwarded { response: response.map(|body| watch(body, false, clean_trailers)), socket })
}

/// Sends a write, at most once. It is refused if the policy has turned against it by now.
async fn write(
    standing: &Standing,
    call: &Call<'_>,
    mut body: Body,
    progress: &mut Progress,
) -> Result<Response<Body>, Refusal> {
    let (request, upstream) = (&standing.request, &standing.gateway.upstream);
    let refusal =
        |failure: Failure| failure.refusal(request.target().authority(), Some(request.method()));
    let unasked = progress.approval.is_none();
    let mut attempt = async |connection, body, may_decline| {
        standing.confirm(unasked)?;
        progress.reach(Outcome::Unknown);
        let sent = upstream.send(connection, call, body).await;
        match &sent {
            Ok(response) => {
                progress.reach(Outcome::Sent);
                progress.receipt.status = Some(response.status().as_u16());
            }
            Err(Failure::Declined(_)) if may_decline => progress.reach(Outcome::NotSent),
            Err(failure) if !failure.may_have_left() => progress.reach(Outcome::NotSent),
            Err(_) => {}
        }
        Ok::<_, Refusal>(sent)
    };
    if unasked && let Some((kept, copy)) = upstream.share(call, &mut body).await.map_err(refusal)? {
        match attempt(kept, copy, true).await? {
            Err(Failure::Unsent(_) | Failure::Declined(_)) => {}
            sent => return sent.map_err(refusal),
        }
    }
    // On any other kept connection, a write that fails cannot be told from one that arrived.
    let fresh = upstream.connect(call).await.map_err(refusal)?;
    attempt(fresh, body, false).await?.map_err(refusal)
}

fn unreadable(request: &Request, fault: &str) -> Refusal {
    let site = request.target().authority();
    Refusal::new(
        Code::UpstreamFailed,
        format!(
            "{site} took the request, but hb cannot look for its secret in the reply, which {fault}."
        ),
        "Do not repeat a write. Ask the site for a reply that is not compressed.",
    )
}

fn retain(headers: &mut HeaderMap, keep: fn(&str) -> bool) {
    let unwanted: Vec<_> = headers.keys().filter(|name| !keep(name.as_str())).cloned().collect();
    for name in unwanted {
        headers.remove(name);
    }
}

impl Progress {
    pub(crate) fn reach(&mut self, outcome: Outcome) {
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
