//! The way of one request: parse, judge the name, resolve, judge the addresses, hold, record, send.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hb_policy::Verdict;
use hyper::body::Body as _;
use hyper::header::{EXPECT, HeaderValue};
use hyper::{Request, Version};

use crate::audit::Record;
use crate::body::{Body, unless_empty, whole};
use crate::budget::Reserved;
use crate::client::{Client, STREAM_WINDOW};
use crate::forward::{Admitted, Forwarded, forward};
use crate::gateway::Gateway;
use crate::hold::{Payload, Plea, with_body_read};
use crate::parse;
use crate::refusal::{Code, Format, Refusal};
use crate::standing::{Standing, Step};

/// How long a write that needed no answer goes on after its client has left, so that its outcome is known.
const ABANDONED_WRITE_GRACE: Duration = Duration::from_secs(3);

/// A write that is being sent. If it is dropped, it goes on for a moment by itself.
struct Sending<'a> {
    gateway: &'a Gateway,
    write: Option<BoxFuture<'static, Result<Forwarded, Refusal>>>,
}

/// Answers one request, with the origin's reply or a refusal.
pub(crate) async fn exchange(client: &Client, request: Request<Body>) -> Forwarded {
    let (gateway, _busy) = (&client.gateway, client.pulse.busy());
    let format = Format::wanted_by(request.headers());
    let mut record = gateway.audit.begin();
    let waiting = client.turn.watch_client();
    let reserved = gateway.budget.reserve(memory_for(&request));
    let admitted = admit(client, request, &mut record, &reserved).await;
    drop(waiting);
    let forwarded = match admitted {
        Err(refusal) => {
            gateway.refuse(record, &refusal);
            Err(refusal)
        }
        // Once a person has said yes, a client that leaves must not cut the write in half.
        Ok(admitted) if admitted.approval.is_some() => {
            let sending = gateway.writes.spawn(forward(admitted, record));
            sending.await.ok().flatten().unwrap_or_else(|| Err(interrupted()))
        }
        Ok(admitted) if record.writes => {
            Sending { gateway, write: Some(forward(admitted, record).boxed()) }.finish().await
        }
        Ok(admitted) => forward(admitted, record).await,
    };
    let Forwarded { response, socket } = forwarded.unwrap_or_else(|refusal| Forwarded {
        response: refusal.response(format).map(whole),
        socket: None,
    });
    Forwarded { response: response.map(|body| reserved.meter(body)), socket }
}

/// Each turn of the loop judges anew, so that a request goes out under one policy: the latest.
async fn admit(
    client: &Client,
    request: Request<Body>,
    record: &mut Record,
    reserved: &Reserved,
) -> Result<Box<Admitted>, Refusal> {
    let gateway = &client.gateway;
    let (mut head, mut body) = request.into_parts();
    let settings = gateway.settings();
    record.set_method(&settings.redact(head.method.as_str()));
    let target = parse::target(&client.via, &head)?;
    let logged_url = record.set_url(&settings.redact(&target.to_string())).to_owned();
    reserved.check()?;
    let limits = settings.limits;
    drop(settings);
    if head.version == Version::HTTP_2 {
        parse::http2_fields(&mut head, limits.header_bytes)?;
        // Some clients end even a GET with an empty frame, which is no body.
        if head.method.is_safe() && !body.is_end_stream() && body.size_hint().lower() == 0 {
            let first = tokio::time::timeout(limits.header_time, unless_empty(body)).await;
            body = first.ok().and_then(Result::ok).ok_or_else(unended)?;
        }
    }
    let has_body = !body.is_end_stream();
    let expects_continue = head.version == Version::HTTP_11 && head.headers.contains_key(EXPECT);
    let is_websocket = !has_body && parse::opens_websocket(&head);
    let mut standing =
        Standing::new(gateway, parse::request(target, &mut head, has_body)?, logged_url);
    record.writes = standing.request.is_write();
    if record.is_in_handover {
        gateway.login.note_by_hand(&standing.request, &head.headers);
    }
    let mut body = Payload::Unread(body);
    let (mut is_shown, mut place, mut approval) = (false, None, None);
    loop {
        let settings = gateway.settings();
        let (cleared, permit) = match standing.step(&settings)? {
            Step::Ask(question) => {
                record.verdict = Verdict::Ask;
                let to_hold = question.must_hold().then_some(&mut body);
                let may_recall = question.may_recall();
                let plea = Plea {
                    standing: &standing,
                    headers: &head.headers,
                    settings: &settings,
                    may_recall,
                };
                Box::pin(plea.visit(question.subject(), to_hold, record)).await?;
                standing.agreed = true;
                continue;
            }
            Step::Resolve(cleared) => {
                record.judged(&cleared);
                let (addresses, has_waited) = noting_wait(gateway.resolver.resolve(&cleared)).await;
                standing.addresses = addresses?;
                record.addresses.clone_from(&standing.addresses);
                if has_waited {
                    continue;
                }
                let permit = gateway.permit(&settings, &cleared, &standing.addresses)?;
                (cleared, permit)
            }
            Step::Go(cleared, permit) => (cleared, permit),
        };
        record.judged(&cleared);
        let plea = |may_recall| Plea {
            standing: &standing,
            headers: &head.headers,
            settings: &settings,
            may_recall,
        };
        let must_ask = cleared.must_hold() && approval.is_none();
        if must_ask && !cleared.wants_body() && place.is_none() {
            // A rule holds a read when it changes something, so it too is sent only once.
            record.writes = true;
            place = Some(plea(cleared.may_recall()).make_room(&client.beacons, record)?);
        }
        if (must_ask || cleared.wants_body()) && !std::mem::replace(&mut is_shown, true) {
            let spool = Box::pin(plea(false).take_in(&mut body)).await?;
            let reading = with_body_read(standing.request.clone(), &head.headers, spool);
            standing.request = Box::pin(reading).await.ok_or_else(Refusal::stopping)?;
        } else if must_ask {
            let spool = Box::pin(plea(false).take_in(&mut body)).await?;
            approval = Some(Box::pin(plea(cleared.may_recall()).write(spool, record)).await?);
        } else {
            record.secrets = settings.secret_names(standing.request.target());
            if expects_continue && has_body && matches!(body, Payload::Unread(_)) {
                head.headers.insert(EXPECT, HeaderValue::from_static("100-continue"));
            }
            let (standing, lanes) = (Arc::new(standing), client.lanes.clone());
            return Ok(Box::new(Admitted {
                standing,
                settings,
                permit,
                head,
                body,
                approval,
                is_websocket,
                lanes,
            }));
        }
    }
}

/// Also gives whether `future` was not ready at once, so that the policy may have changed meanwhile.
async fn noting_wait<T>(future: impl Future<Output = T>) -> (T, bool) {
    let mut future = std::pin::pin!(future);
    match future.as_mut().now_or_never() {
        Some(ready) => (ready, false),
        None => (future.await, true),
    }
}

/// The most that a request's head, and what its client may send ahead of its body, take.
fn memory_for(request: &Request<Body>) -> usize {
    let fields = request.headers().iter().map(|(name, value)| name.as_str().len() + value.len());
    let url = request.uri().path_and_query().map_or(0, |path| path.as_str().len());
    let ahead = request.body().size_hint().upper().unwrap_or(u64::MAX).min(STREAM_WINDOW.into());
    // The head is copied for the engine, for a hold and for the origin.
    3 * (url + fields.sum::<usize>()) + usize::try_from(ahead).unwrap_or_default()
}

impl Sending<'_> {
    async fn finish(mut self) -> Result<Forwarded, Refusal> {
        let result = self.write.as_mut().ok_or_else(interrupted)?.await;
        self.write = None;
        result
    }
}

impl Drop for Sending<'_> {
    fn drop(&mut self) {
        let Gateway { clients, writes, .. } = self.gateway;
        if let Some(write) = self.write.take()
            && !clients.is_ending()
            && tokio::runtime::Handle::try_current().is_ok()
        {
            writes.spawn(async { drop(tokio::time::timeout(ABANDONED_WRITE_GRACE, write).await) });
        }
    }
}

fn unended() -> Refusal {
    Refusal::malformed(
        "The request neither ended nor sent a body.",
        "End the stream with the headers of a request that has no body.",
    )
}

fn interrupted() -> Refusal {
    Refusal::new(
        Code::OutcomeUnknown,
        "The proxy stopped while it sent the write, which may have taken effect.",
        "Check on the site before you send it again.",
    )
}
