//! Reads the client's messages. Those that need no approval are relayed as they arrive, and the others are queued.
//!
//! Reading goes on while a message is held, so that pings pass and a client that leaves is noticed.

use std::convert::Infallible;

use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use tungstenite::protocol::frame::coding::{Control, OpCode};

use super::queue::{Queue, QueueState};
use super::{CLOSE_TIMEOUT, ClientReader, SocketEnd};
use crate::admission::{Clearance, Message, MessageGate, MessageStream};
use crate::http::frames::{FrameHead, Peer};
use crate::inbound::connection::ClientConnection;
use crate::outbound::{OriginWriter, RelayError};
use crate::refusal::Refusal;

/// The messages that may wait behind a held one.
const MAX_QUEUED: usize = 16_384;

pub(super) struct ClientMessages<'a> {
    connection: &'a ClientConnection,
    gate: MessageGate,
    origin: &'a OriginWriter,
    queue: watch::Sender<QueueState>,
    /// Cancelled when either side has sent its last frame.
    closing: &'a CancellationToken,
}

/// Why reading stopped.
enum ReadEnd {
    /// The client sent a closing frame with this payload.
    Close(Vec<u8>),
    Failed(RelayError),
    /// Admission refused, and has logged that.
    NotAdmitted(Refusal),
}

impl<'a> ClientMessages<'a> {
    pub(super) fn new(
        connection: &'a ClientConnection,
        gate: MessageGate,
        origin: &'a OriginWriter,
        closing: &'a CancellationToken,
    ) -> Self {
        Self { connection, gate, origin, queue: watch::Sender::default(), closing }
    }

    pub(super) async fn relay(&self, client: &mut ClientReader) -> SocketEnd {
        let (enqueue, queued) = mpsc::unbounded_channel();
        let reading = async {
            let Err(end) = self.read(client, enqueue).await;
            self.closing.cancel();
            Ok(end)
        };
        // After the client's last frame, queued messages that need no answer still go out. The rest are withdrawn.
        let watch = self.gate.watch();
        let queue = Queue::new(self.connection, &self.gate, self.origin, &self.queue);
        match tokio::try_join!(reading, queue.run(queued, self.closing)).map(|(end, ())| end) {
            Err(refusal) | Ok(ReadEnd::NotAdmitted(refusal)) => SocketEnd::Refused(refusal),
            Ok(ReadEnd::Failed(RelayError::Refused(refusal))) => {
                SocketEnd::Refused(watch.refuse(refusal))
            }
            Ok(ReadEnd::Failed(RelayError::Frame(error))) => {
                SocketEnd::after(error, Peer::Client, watch)
            }
            Ok(ReadEnd::Close(payload)) => {
                if self.origin.send_control(Control::Close, &payload).await.is_ok() {
                    // The origin now sends what it has left and its own closing frame, and disconnects.
                    self.connection.idle_timer.idle_for(CLOSE_TIMEOUT).await;
                }
                SocketEnd::Disconnected
            }
        }
    }

    async fn read(
        &self,
        client: &mut ClientReader,
        enqueue: mpsc::UnboundedSender<Message>,
    ) -> Result<Infallible, ReadEnd> {
        let mut queue = self.queue.subscribe();
        let mut stream_clearance = None;
        loop {
            let head = self.next_data_frame(client).await?;
            // A client that sends faster than its queued messages go out has to wait.
            let state = queue.wait_for(|queue| queue.length == 0 || queue.wants_more).await;
            let (queued, has_withheld) =
                state.map_or((0, false), |queue| (queue.length, queue.has_withheld));
            // A withheld message may be released at any time, and must not land between the frames of another.
            if !self.gate.must_hold()? && queued == 0 && !has_withheld {
                let clearance = match stream_clearance.take() {
                    Some(clearance) => clearance,
                    None => Box::pin(self.clear_stream()).await.map_err(ReadEnd::NotAdmitted)?,
                };
                self.stream_message(stream_clearance.insert(clearance), client, head).await?;
            } else if queued >= MAX_QUEUED {
                let state = format!("{MAX_QUEUED} messages already wait on this WebSocket");
                return Err(Refusal::too_many_holds(&state).into());
            } else {
                let message = self.buffer_message(client, head).await?;
                self.queue.send_modify(QueueState::add_one);
                let _ = enqueue.send(message);
            }
        }
    }

    /// Any pings and pongs before the data frame pass at once.
    async fn next_data_frame(&self, client: &mut ClientReader) -> Result<FrameHead, ReadEnd> {
        loop {
            let head = client.next_frame().await?;
            let OpCode::Control(control) = head.opcode else { return Ok(head) };
            let payload = client.control_payload().await?;
            if control == Control::Close {
                return Err(ReadEnd::Close(payload));
            }
            self.origin.send_control(control, &payload).await?;
        }
    }

    async fn clear_stream(&self) -> Result<Box<Clearance<MessageStream>>, Refusal> {
        self.gate.authorize_stream().await?.record().await
    }

    async fn stream_message(
        &self,
        clearance: &Clearance<MessageStream>,
        client: &mut ClientReader,
        mut head: FrameHead,
    ) -> Result<(), ReadEnd> {
        loop {
            self.origin.relay_frame(clearance, head, client).await?;
            if head.is_final {
                return Ok(());
            }
            head = self.next_data_frame(client).await?;
        }
    }

    async fn buffer_message(
        &self,
        client: &mut ClientReader,
        mut head: FrameHead,
    ) -> Result<Message, ReadEnd> {
        let opcode = head.opcode;
        let settings = self.connection.tenant.settings.current();
        let mut spool = self.connection.tenant.spools.writer(&settings.limits);
        loop {
            spool.check_size(head.length)?;
            while let Some(chunk) = client.next_chunk().await? {
                spool.add(&chunk).await?;
            }
            if head.is_final {
                return Ok(Message::new(opcode, spool.finish().await?));
            }
            head = self.next_data_frame(client).await?;
        }
    }
}

impl<E: Into<RelayError>> From<E> for ReadEnd {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}
