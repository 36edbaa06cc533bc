//! The origin server's end of a WebSocket. Control frames go out freely, and data frames only with a clearance.

use std::io;
use std::pin::pin;
use std::sync::Arc;

use futures_util::{FutureExt, TryStreamExt};
use hyper::Response;
use hyper::header::{self, HeaderValue};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, ReadHalf, WriteHalf};
use tokio::sync::Mutex;
use tokio::time::timeout;
use tungstenite::protocol::frame::coding::Control;

use super::failure::Failure;
use crate::admission::{
    Attempt, Clearance, HttpRequest, Message, MessageGate, MessageStream, PolicyWatch,
};
use crate::http::body::Body;
use crate::http::frames::{FrameError, FrameHead, FrameReader, FrameWriter, Peer};
use crate::io::Io;
use crate::lifecycle::{IfAbandoned, Lifecycle};
use crate::redact::Redactor;
use crate::refusal::Refusal;

/// A WebSocket that an origin server has accepted.
pub(crate) struct AcceptedSocket {
    pub(crate) reader: OriginReader,
    pub(crate) writer: OriginWriter,
    pub(crate) handshake: Arc<PolicyWatch>,
    pub(crate) messages: MessageGate,
    /// Finds the secrets that the handshake carried.
    pub(crate) redactor: Option<Arc<Redactor>>,
}

pub(crate) type OriginReader = FrameReader<ReadHalf<Io>>;

/// Writes whole frames to the origin server, one at a time.
pub struct OriginWriter(Arc<Mutex<FrameWriter<WriteHalf<Io>>>>);

/// Why frames stopped flowing.
pub(crate) enum RelayError {
    Frame(FrameError),
    /// It has not been logged yet.
    Refused(Refusal),
}

impl AcceptedSocket {
    /// Takes over the connection of a 101 reply, and prepares that reply for the client.
    pub(super) async fn new(
        clearance: &Clearance<HttpRequest>,
        response: &mut Response<Body>,
    ) -> Result<Self, Failure> {
        let messages = clearance.message_gate().ok_or(Failure::NotPlainHttp)?;
        let upgraded = hyper::upgrade::on(&mut *response).await.map_err(Failure::Broken)?;
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
        response.headers_mut().insert(header::UPGRADE, HeaderValue::from_static("websocket"));
        let (reader, writer) = tokio::io::split(Box::new(TokioIo::new(upgraded)) as Io);
        Ok(Self {
            reader: FrameReader::new(reader, Peer::Origin),
            writer: OriginWriter(Arc::new(FrameWriter::new(writer, Peer::Origin).into())),
            handshake: clearance.watch().clone(),
            messages,
            redactor: clearance.content().redactor().cloned(),
        })
    }
}

impl OriginWriter {
    /// Sends one whole message, and finishes it even if the socket ends meanwhile.
    ///
    /// A failure is logged and reported before it is returned.
    pub async fn send(
        &self,
        mut clearance: Box<Clearance<Message>>,
        lifecycle: &Lifecycle,
    ) -> Result<(), Refusal> {
        let mut writer = self.0.clone().lock_owned().await;
        let write = async move {
            let limit = clearance.settings().limits.idle_time;
            let sending = async {
                let written =
                    timeout(limit, write_message(&mut writer, clearance.attempt()?)).await;
                written.ok().and_then(Result::ok).ok_or_else(|| {
                    Refusal::outcome_unknown(
                        "The WebSocket broke while a message was sent, which may have taken effect.",
                    )
                })
            };
            let result = sending.await;
            result.map_err(|refusal| clearance.fail(refusal))
        };
        lifecycle.run_write(IfAbandoned::Finish, write.boxed()).await
    }

    /// Copies one data frame from the client, for as long as the policy needs no approval for it.
    pub(crate) async fn relay_frame(
        &self,
        clearance: &Clearance<MessageStream>,
        head: FrameHead,
        client: &mut FrameReader<impl AsyncRead + Unpin>,
    ) -> Result<(), RelayError> {
        clearance.confirm()?;
        let mut writer = self.0.lock().await;
        writer.start_frame(head).await?;
        while let Some(chunk) = client.next_chunk().await? {
            clearance.confirm()?;
            writer.write_chunk(&chunk).await?;
        }
        Ok(())
    }

    /// Sends a ping, a pong or a closing frame. None of these is a write.
    pub(crate) async fn send_control(&self, control: Control, payload: &[u8]) -> io::Result<()> {
        self.0.lock().await.write_control(control, payload).await
    }

    pub(crate) async fn shutdown(&self) -> io::Result<()> {
        self.0.lock().await.shutdown().await
    }
}

async fn write_message(
    writer: &mut FrameWriter<WriteHalf<Io>>,
    attempt: Attempt<'_, Message>,
) -> io::Result<()> {
    let message = attempt.clearance().content();
    writer.start_frame(FrameHead::whole(message.opcode(), message.body().size())).await?;
    let mut chunks = pin!(message.body().clone().chunks());
    while let Some(chunk) = chunks.try_next().await? {
        writer.write_chunk(&chunk).await?;
    }
    attempt.sent(None);
    Ok(())
}

impl From<FrameError> for RelayError {
    fn from(error: FrameError) -> Self {
        Self::Frame(error)
    }
}

impl From<io::Error> for RelayError {
    fn from(_: io::Error) -> Self {
        Self::Frame(FrameError::Disconnected)
    }
}

impl From<Refusal> for RelayError {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}
