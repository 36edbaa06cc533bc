//! Takes the client's buffered messages through admission, and sends them in order.
//!
//! Each is attributed as it arrives. One that the page sent by itself then steps out of line, and later ones overtake it.

use std::collections::VecDeque;
use std::pin::pin;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use crate::admission::{Authorized, Message, MessageGate, WithheldMessages};
use crate::inbound::connection::ClientConnection;
use crate::outbound::OriginWriter;
use crate::refusal::{Code, Refusal};

/// Once this much waits for the attributor, the client has to wait too.
const MAX_UNATTRIBUTED: usize = 64;
const MAX_UNATTRIBUTED_BYTES: u64 = 1 << 20;

/// The attributed messages that may be held at once. Any other is held only when it is first in line.
const MAX_HELD: usize = 16;

/// What the reader of the client's frames needs to know.
#[derive(Default)]
pub(super) struct QueueState {
    /// The messages that are in line. Withheld ones are not.
    pub(super) length: usize,
    /// Whether the queue waits for the user or the attributor, and can take another message meanwhile.
    pub(super) wants_more: bool,
    pub(super) has_withheld: bool,
}

pub(super) struct Queue<'a> {
    connection: &'a ClientConnection,
    gate: &'a MessageGate,
    origin: &'a OriginWriter,
    state: &'a watch::Sender<QueueState>,
    // A message passes through these three in turn.
    attributing: FuturesOrdered<BoxFuture<'a, Message>>,
    due: VecDeque<Message>,
    admitting: FuturesOrdered<BoxFuture<'a, Result<Authorized<Message>, Refusal>>>,
    attributing_bytes: u64,
    withheld: WithheldMessages<'a>,
}

/// What has happened next.
enum Step {
    Admitted(Result<Authorized<Message>, Refusal>),
    Attributed(Message),
    Arrived(Message),
    Asked,
    Closing,
}

impl QueueState {
    pub(super) fn add_one(&mut self) {
        self.length += 1;
        self.wants_more = false;
    }
}

impl<'a> Queue<'a> {
    pub(super) fn new(
        connection: &'a ClientConnection,
        gate: &'a MessageGate,
        origin: &'a OriginWriter,
        state: &'a watch::Sender<QueueState>,
    ) -> Self {
        Self {
            connection,
            gate,
            origin,
            state,
            attributing: FuturesOrdered::new(),
            due: VecDeque::new(),
            admitting: FuturesOrdered::new(),
            attributing_bytes: 0,
            withheld: WithheldMessages::new(gate),
        }
    }

    /// Ends when the socket is closing and no message can go on without an answer, or at a refusal that closes it.
    pub(super) async fn run(
        mut self,
        mut arrivals: mpsc::UnboundedReceiver<Message>,
        closing: &CancellationToken,
    ) -> Result<(), Refusal> {
        loop {
            self.due.extend(self.withheld.release());
            self.start_admitting();
            match self.next_step(&mut arrivals, closing).await {
                Step::Admitted(Ok(authorized)) => {
                    let lifecycle = &self.connection.server.lifecycle;
                    self.origin.send(authorized.record().await?, lifecycle).await?;
                    self.withheld.refuse_gap()?;
                }
                Step::Admitted(Err(refusal)) => match refusal.code {
                    Code::Withheld => {}
                    Code::Denied if self.gate.is_muted() => {}
                    _ => return Err(refusal),
                },
                Step::Attributed(message) => {
                    self.attributing_bytes -= message.body().size();
                    self.due.extend(self.withheld.sort(message).await);
                }
                Step::Arrived(message) => {
                    self.attributing_bytes += message.body().size();
                    self.attributing.push_back(self.gate.attribute(message).boxed());
                }
                Step::Asked => {}
                Step::Closing => return Ok(()),
            }
        }
    }

    fn start_admitting(&mut self) {
        while let Some(message) = self.due.pop_front_if(|next| {
            self.admitting.len() < if next.cause().is_some() { MAX_HELD } else { 1 }
        }) {
            self.admitting.push_back(self.gate.authorize(message).boxed());
        }
    }

    /// While this waits, the reader may queue more messages, and a socket with a waiting message is not idle.
    async fn next_step(
        &mut self,
        arrivals: &mut mpsc::UnboundedReceiver<Message>,
        closing: &CancellationToken,
    ) -> Step {
        let Self { connection, state, attributing, due, admitting, withheld, .. } = self;
        let length = arrivals.len() + attributing.len() + due.len() + admitting.len();
        let has_withheld = !withheld.is_empty();
        state.send_replace(QueueState { length, wants_more: false, has_withheld });
        let has_room =
            attributing.len() < MAX_UNATTRIBUTED && self.attributing_bytes < MAX_UNATTRIBUTED_BYTES;
        let _paused = (length > 0 || has_withheld).then(|| connection.idle_timer.pause());
        // A last message may need no answer, once its cause is known.
        let may_close = attributing.is_empty() || !admitting.is_empty();
        let mut step = pin!(async {
            tokio::select! {
                biased;
                Some(admitted) = admitting.next() => Step::Admitted(admitted),
                Some(message) = attributing.next() => Step::Attributed(message),
                Some(message) = arrivals.recv() => Step::Arrived(message),
                () = withheld.until_asked() => Step::Asked,
                () = closing.cancelled(), if may_close => Step::Closing,
            }
        });
        if let Some(step) = step.as_mut().now_or_never() {
            return step;
        }
        state.send_modify(|state| state.wants_more = has_room);
        let step = step.await;
        state.send_modify(|state| state.wants_more = false);
        step
    }
}
