//! Relays a WebSocket. The server's messages pass, and each of the client's is a write.

mod frames;
mod inbox;
mod outbox;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use hb_policy::Reason;
use hyper::Response;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper_util::rt::TokioIo;
use tokio::io::{ReadHalf, WriteHalf};
use tokio::sync::Mutex;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use self::frames::{Fault, Reader, Writer};
use self::outbox::Outbox;
use crate::body::Body;
use crate::client::Io;
use crate::pulse::Pulse;
use crate::redact::Redactor;
use crate::refusal::{Code, Refusal};
use crate::standing::Standing;
use crate::upstream::Failure;

/// How long each step of closing may take.
const CLOSING: Duration = Duration::from_secs(5);

/// A WebSocket that an origin has accepted.
pub(crate) struct Socket {
    handshake: Arc<Standing>,
    headers: HeaderMap,
    /// Finds the secret that the handshake carried.
    redactor: Option<Arc<Redactor>>,
    origin: Io,
}

type Input = Reader<ReadHalf<Io>>;
type Output = Mutex<Writer<WriteHalf<Io>>>;

enum End {
    /// A side has gone. The other has had its closing frame, if it sent one.
    Gone,
    Idle,
    Stopping,
    Refused(Refusal),
}

impl Socket {
    /// Takes over the connection of a 101 reply, and readies that reply for the client.
    pub(crate) async fn accept(
        handshake: &Arc<Standing>,
        mut headers: HeaderMap,
        redactor: Option<Arc<Redactor>>,
        response: &mut Response<Body>,
    ) -> Result<Self, Failure> {
        let origin = hyper::upgrade::on(&mut *response).await.map_err(Failure::Broken)?;
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
        response.headers_mut().insert(header::UPGRADE, HeaderValue::from_static("websocket"));
        // These would decide how each message is previewed, and say nothing about messages.
        headers.remove(header::CONTENT_TYPE);
        headers.remove(header::CONTENT_ENCODING);
        Ok(Self {
            handshake: handshake.clone(),
            headers,
            redactor,
            origin: Box::new(TokioIo::new(origin)),
        })
    }

    pub(crate) async fn relay(self, client: Io, pulse: &Pulse) {
        let Self { handshake, headers, redactor, origin } = self;
        let gateway = &handshake.gateway;
        let _counted = gateway.metrics.sockets.admit(usize::MAX);
        let ((from_client, to_client), (from_origin, to_origin)) =
            (tokio::io::split(client), tokio::io::split(origin));
        let (mut from_client, from_origin) =
            (Reader::new(from_client, true), Reader::new(from_origin, false));
        let (to_client, to_origin) = (
            Mutex::new(Writer::new(to_client, false)),
            Arc::new(Mutex::new(Writer::new(to_origin, true))),
        );
        let closing = CancellationToken::new();
        let outbox =
            Outbox::new(handshake.of_messages(), headers, to_origin.clone(), closing.clone());
        let mut down = pin!(inbox::pass_down(from_origin, &to_client, redactor, &closing).fuse());
        let end = tokio::select! {
            biased;
            () = gateway.stopping.child_token().cancelled_owned() => End::Stopping,
            end = outbox.run(&mut from_client, pulse) => end,
            refusal = handshake.lost(false) => {
                gateway.refuse(handshake.record(), &refusal);
                End::Refused(refusal)
            }
            fault = &mut down => match fault {
                Fault::Gone => End::Gone,
                Fault::Illegal(what) => illegal(&handshake, Code::UpstreamFailed, "site", what),
            },
            () = pulse.silent_for(gateway.settings().limits.idle_time) => End::Idle,
        };
        drop(outbox);
        if let Some((code, reason)) = end.closing_frame() {
            let to_origin = async { to_origin.lock().await.close(GOING_AWAY, "").await };
            let to_client = async {
                let mut to_client = to_client.lock().await;
                to_client.close(code, &reason).await.and(to_client.shutdown().await)
            };
            // The origin's side goes on meanwhile, since it may be in the middle of a frame.
            let going_on = (&mut down).then(|_| std::future::pending::<()>());
            tokio::select! {
                _ = timeout(CLOSING, async { tokio::join!(to_origin, to_client) }) => {}
                () = going_on => {}
            }
        }
        down.set(futures_util::future::Fuse::terminated());
        let hang_up = async {
            let _ = tokio::join!(async { to_origin.lock().await.shutdown().await }, async {
                to_client.lock().await.shutdown().await
            });
            tokio::io::copy(&mut from_client.into_inner(), &mut tokio::io::sink()).await
        };
        let _ = timeout(CLOSING, hang_up).await;
    }
}

const GOING_AWAY: u16 = 1001;

impl End {
    /// The code and the reason that the client is given.
    fn closing_frame(&self) -> Option<(u16, String)> {
        let refusal = match self {
            Self::Gone => return None,
            Self::Idle => {
                return Some((GOING_AWAY, "hb: nothing came for longer than idle_seconds".into()));
            }
            Self::Stopping => return Some((GOING_AWAY, "hb: the proxy is stopping".into())),
            Self::Refused(refusal) => refusal,
        };
        let code = match refusal.code {
            Code::Policy(Reason::Malformed) | Code::UpstreamFailed => 1002,
            Code::BodyTooLarge => 1009,
            Code::OutcomeUnknown | Code::NotSent => 1011,
            Code::Overloaded => 1013,
            _ => 1008,
        };
        Some((code, format!("hb: {}: {} {}", refusal.code.name(), refusal.cause, refusal.next)))
    }
}

/// Ends a socket on which `side` has broken the protocol.
fn illegal(standing: &Standing, code: Code, side: &str, what: &str) -> End {
    let site = standing.request.target().host_header();
    let cause = format!("The {side} sent a frame with {what} on a WebSocket to {site}.");
    let refusal = Refusal::new(code, cause, "Keep to RFC 6455, with no extension.");
    standing.gateway.refuse(standing.record(), &refusal);
    End::Refused(refusal)
}
