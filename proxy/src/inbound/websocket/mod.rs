//! Relays a WebSocket. The server's messages pass, and each of the client's is a write.

mod from_client;
mod from_origin;
mod queue;

use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::Fuse;
use hb_policy::Reason;
use tokio::io::{ReadHalf, WriteHalf};
use tokio::sync::Mutex;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tungstenite::protocol::frame::coding::{CloseCode, Control};

use self::from_client::ClientMessages;
use super::connection::ClientConnection;
use crate::admission::PolicyWatch;
use crate::http::frames::{FrameError, FrameReader, FrameWriter, Peer, close_payload};
use crate::io::Io;
use crate::outbound::AcceptedSocket;
use crate::refusal::{Code, Refusal};

/// How long each step of closing may take.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

type ClientReader = FrameReader<ReadHalf<Io>>;
type ClientWriter = Mutex<FrameWriter<WriteHalf<Io>>>;

enum SocketEnd {
    /// One side has gone. If it sent a closing frame, the other side has had that.
    Disconnected,
    Idle,
    Stopping,
    /// It has been logged and reported.
    Refused(Refusal),
}

pub(super) async fn relay(client: &ClientConnection, socket: AcceptedSocket, io: Io) {
    let AcceptedSocket { reader: from_origin, writer: to_origin, handshake, messages, redactor } =
        socket;
    let _counted = client.server.metrics.websockets.take(1);
    let (from_client, to_client) = tokio::io::split(io);
    let mut from_client = FrameReader::new(from_client, Peer::Client);
    let to_client = Mutex::new(FrameWriter::new(to_client, Peer::Client));
    let closing = CancellationToken::new();
    let messages = ClientMessages::new(client, messages, &to_origin, &closing);
    let mut downstream =
        pin!(from_origin::relay(from_origin, &to_client, redactor, &closing).fuse());
    let idle_time = client.tenant.settings.current().limits.idle_time;
    let end = tokio::select! {
        biased;
        () = client.server.lifecycle.stopping.child_token().cancelled_owned() => SocketEnd::Stopping,
        end = messages.relay(&mut from_client) => end,
        refusal = handshake.until_revoked() => SocketEnd::Refused(handshake.refuse(refusal)),
        error = &mut downstream => SocketEnd::after(error, Peer::Origin, &handshake),
        () = client.idle_timer.idle_for(idle_time) => SocketEnd::Idle,
    };
    drop(messages);
    if let Some((code, reason)) = end.closing_frame() {
        let going_away = close_payload(CloseCode::Away, "");
        let tell_origin = to_origin.send_control(Control::Close, &going_away);
        let tell_client = async {
            let mut to_client = to_client.lock().await;
            let written =
                to_client.write_control(Control::Close, &close_payload(code, &reason)).await;
            written.and(to_client.shutdown().await)
        };
        // The origin's frames keep flowing meanwhile, because one may be half written and hold the lock.
        let keep_relaying = (&mut downstream).then(|_| std::future::pending::<()>());
        tokio::select! {
            _ = timeout(CLOSE_TIMEOUT, async { tokio::join!(tell_origin, tell_client) }) => {}
            () = keep_relaying => {}
        }
    }
    downstream.set(Fuse::terminated());
    let disconnect = async {
        let _ =
            tokio::join!(to_origin.shutdown(), async { to_client.lock().await.shutdown().await });
        tokio::io::copy(&mut from_client.into_inner(), &mut tokio::io::sink()).await
    };
    let _ = timeout(CLOSE_TIMEOUT, disconnect).await;
}

impl SocketEnd {
    /// The end of a socket on which reading from `peer` has failed.
    fn after(error: FrameError, peer: Peer, watch: &PolicyWatch) -> Self {
        let FrameError::Protocol(violation) = error else { return Self::Disconnected };
        let (code, sender) = match peer {
            Peer::Client => (Code::Policy(Reason::Malformed), "client"),
            Peer::Origin => (Code::UpstreamFailed, "site"),
        };
        let site = watch.site();
        let cause = format!("The {sender} sent a frame with {violation} on a WebSocket to {site}.");
        Self::Refused(watch.refuse(Refusal::new(
            code,
            cause,
            "Follow RFC 6455, with no extension.",
        )))
    }

    /// The code and the reason for the client.
    fn closing_frame(&self) -> Option<(CloseCode, String)> {
        let refusal = match self {
            Self::Disconnected => return None,
            Self::Idle => {
                let reason = "hb: no data arrived for longer than idle_seconds";
                return Some((CloseCode::Away, reason.into()));
            }
            Self::Stopping => return Some((CloseCode::Away, "hb: the proxy is stopping".into())),
            Self::Refused(refusal) => refusal,
        };
        let code = match refusal.code {
            Code::Policy(Reason::Malformed) | Code::UpstreamFailed => CloseCode::Protocol,
            Code::BodyTooLarge => CloseCode::Size,
            Code::OutcomeUnknown | Code::NotSent => CloseCode::Error,
            Code::Overloaded => CloseCode::Again,
            _ => CloseCode::Policy,
        };
        Some((code, format!("hb: {}: {} {}", refusal.code.name(), refusal.cause, refusal.next)))
    }
}
