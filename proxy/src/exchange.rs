//! The way of one request: parse, judge the name, resolve, judge the addresses, hold, record, send.

use std::io::Read;
use std::sync::Arc;

use futures_util::FutureExt;
use hb_policy::Verdict;
use hyper::body::Body as _;
use hyper::header::{EXPECT, HeaderValue};
use hyper::{Request, Version};

use crate::audit::Record;
use crate::body::{Body, unless_empty, whole};
use crate::client::Client;
use crate::forward::{Admitted, Forwarded, forward};
use crate::hold::{Payload, Plea, Spool};
use crate::parse;
use crate::refusal::{Code, Format, Refusal};
use crate::standing::{Standing, Step};

/// No rule reads a larger body, so it is not brought into memory for one.
const MAX_SHOWN_BYTES: u64 = 2 << 20;

/// Answers one request, with the origin's reply or a refusal.
pub(crate) async fn exchange(client: &Client, request: Request<Body>) -> Forwarded {
    let (gateway, _busy) = (&client.gateway, client.pulse.busy());
    let format = Format::wanted_by(request.headers());
    let mut record = gateway.audit.begin();
    let waiting = client.turn.watch_client();
    let admitted = admit(client, request, &mut record).await;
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
        Ok(admitted) => forward(admitted, record).await,
    };
    forwarded.unwrap_or_else(|refusal| Forwarded {
        response: refusal.response(format).map(whole),
        socket: None,
    })
}

/// Each turn of the loop judges anew, so that a request goes out under one policy: the latest.
async fn admit(
    client: &Client,
    request: Request<Body>,
    record: &mut Record,
) -> Result<Box<Admitted>, Refusal> {
    let gateway = &client.gateway;
    let (mut head, mut body) = request.into_parts();
    record.method = Some(head.method.to_string());
    let target = parse::target(&client.via, &head)?;
    record.url = Some(gateway.audit.mask(&target));
    let limits = gateway.settings().limits;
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
    let mut standing = Standing::new(gateway, parse::request(target, &mut head, has_body)?);
    record.writes = standing.request.is_write();
    let (mut body, mut shown, mut approval) = (Payload::Unread(body), false, None);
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
        if cleared.wants_body() && !std::mem::replace(&mut shown, true) {
            let spool = Box::pin(plea(false).take_in(&mut body)).await?;
            if let Some(bytes) = in_memory(spool).await {
                standing.request.show_body(&bytes);
            }
        } else if cleared.must_hold() && approval.is_none() {
            // A rule holds a read when it changes something, so it too is sent only once.
            record.writes = true;
            approval = Some(
                Box::pin(plea(cleared.may_recall()).write(&mut body, &client.beacons, record))
                    .await?,
            );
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

async fn in_memory(spool: Spool) -> Option<Vec<u8>> {
    let spool = Some(spool).filter(|spool| spool.size() <= MAX_SHOWN_BYTES)?;
    let read = tokio::task::spawn_blocking(move || {
        let mut bytes = Vec::new();
        spool.reader().read_to_end(&mut bytes).map(|_| bytes)
    });
    read.await.ok()?.ok()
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
