//! The client's side of a WebSocket: its messages go out in order, each by the policy or by a yes.
//!
//! Reading goes on while a message is held, so that pings pass and a client that leaves is noticed.

use std::io;
use std::pin::pin;
use std::sync::Arc;

use futures_util::TryStreamExt;
use hb_control::{Outcome, Scope};
use hb_policy::Reason;
use hyper::HeaderMap;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use tungstenite::protocol::frame::coding::{Control, OpCode};

use super::frames::{Fault, Head};
use super::{CLOSING, End, Input, Output, illegal};
use crate::audit::Record;
use crate::forward::Progress;
use crate::hold::{Approval, Plea, Spool, Subject, overloaded};
use crate::pulse::Pulse;
use crate::refusal::{Code, Refusal};
use crate::settings::Settings;
use crate::standing::Standing;

/// The messages that may wait behind a held one.
const MAX_QUEUED: usize = 16_384;

pub(super) struct Outbox {
    standing: Standing,
    /// Those of the handshake.
    headers: HeaderMap,
    subject: Subject,
    origin: Arc<Output>,
    backlog: watch::Sender<Backlog>,
    /// Cancelled when either side has said its last.
    closing: CancellationToken,
}

#[derive(Default)]
struct Backlog {
    messages: usize,
    /// Whether the first waits for the person.
    asking: bool,
}

struct Message {
    opcode: OpCode,
    body: Spool,
}

/// Why reading stopped.
enum Stop {
    /// The client sent a closing frame with this payload.
    Close(Vec<u8>),
    Fault(Fault),
    Refused(Refusal),
}

impl Outbox {
    pub(super) fn new(
        standing: Standing,
        headers: HeaderMap,
        origin: Arc<Output>,
        closing: CancellationToken,
    ) -> Self {
        let subject = Subject::socket(&standing.request);
        Self { standing, headers, subject, origin, backlog: watch::Sender::default(), closing }
    }

    pub(super) async fn run(&self, client: &mut Input, pulse: &Pulse) -> End {
        let (queue, queued) = mpsc::unbounded_channel();
        let reading = async {
            let Err(stop) = self.read(client, queue).await;
            self.closing.cancel();
            Ok(stop)
        };
        // What needs no answer still goes out after the client's last word. The rest is withdrawn.
        match tokio::try_join!(reading, self.release(queued, pulse)) {
            Err(refusal) => End::Refused(refusal),
            Ok((Stop::Refused(refusal), ())) => {
                self.standing.gateway.refuse(self.standing.record(), &refusal);
                End::Refused(refusal)
            }
            Ok((Stop::Fault(Fault::Gone), ())) => End::Gone,
            Ok((Stop::Fault(Fault::Illegal(what)), ())) => {
                illegal(&self.standing, Code::Policy(Reason::Malformed), "client", what)
            }
            Ok((Stop::Close(payload), ())) => {
                let passed = self
                    .origin
                    .lock()
                    .await
                    .control(OpCode::Control(Control::Close), &payload)
                    .await;
                if passed.is_ok() {
                    // The origin sends what it has left and its own closing frame, and hangs up.
                    pulse.silent_for(CLOSING).await;
                }
                End::Gone
            }
        }
    }

    async fn read(
        &self,
        client: &mut Input,
        queue: mpsc::UnboundedSender<Message>,
    ) -> Result<std::convert::Infallible, Stop> {
        let (mut backlog, mut recorded) = (self.backlog.subscribe(), false);
        loop {
            let head = self.next_data(client).await?;
            // While messages are going out, a client that sends faster waits.
            let waiting = backlog.wait_for(|backlog| backlog.messages == 0 || backlog.asking).await;
            let waiting = waiting.map_or(0, |backlog| backlog.messages);
            let settings = self.standing.gateway.settings();
            let cleared = self.standing.judge(&settings)?;
            if waiting == 0 && !cleared.must_hold() {
                // One line stands for all the messages that the policy lets pass.
                if !std::mem::replace(&mut recorded, true) {
                    let mut record = self.standing.record();
                    record.judged(&cleared);
                    record.writes = false;
                    drop(record.forwarding().await?);
                }
                self.pass(client, head).await?;
            } else if waiting >= MAX_QUEUED {
                return Err(overloaded(&format!(
                    "{MAX_QUEUED} messages already wait on this WebSocket"
                ))
                .into());
            } else {
                let body = self.take_in(client, head, &settings).await?;
                self.backlog.send_modify(|backlog| backlog.messages += 1);
                let _ = queue.send(Message { opcode: head.opcode, body });
            }
        }
    }

    /// The next data frame. Pings and pongs before it pass at once.
    async fn next_data(&self, client: &mut Input) -> Result<Head, Stop> {
        loop {
            let head = client.head().await?;
            if let OpCode::Data(_) = head.opcode {
                return Ok(head);
            }
            let payload = client.rest().await?;
            if head.is_close() {
                return Err(Stop::Close(payload));
            }
            self.origin.lock().await.control(head.opcode, &payload).await?;
        }
    }

    /// Streams a message that needs no answer.
    async fn pass(&self, client: &mut Input, mut head: Head) -> Result<(), Stop> {
        loop {
            self.standing.confirm(true)?;
            let mut origin = self.origin.lock().await;
            origin.head(head).await?;
            while let Some(piece) = client.piece().await? {
                self.standing.confirm(true)?;
                origin.piece(&piece).await?;
            }
            drop(origin);
            if head.is_final {
                return Ok(());
            }
            head = self.next_data(client).await?;
        }
    }

    async fn take_in(
        &self,
        client: &mut Input,
        mut head: Head,
        settings: &Settings,
    ) -> Result<Spool, Stop> {
        let mut intake = self.standing.gateway.holds.store.intake(&settings.limits);
        loop {
            intake.expect(head.length)?;
            while let Some(piece) = client.piece().await? {
                intake.add(&piece).await?;
            }
            if head.is_final {
                return Ok(intake.finish().await?);
            }
            head = self.next_data(client).await?;
        }
    }

    /// Sends the queued messages in order, asking about each in its turn.
    async fn release(
        &self,
        mut queued: mpsc::UnboundedReceiver<Message>,
        pulse: &Pulse,
    ) -> Result<(), Refusal> {
        let gateway = &self.standing.gateway;
        while let Some(message) = queued.recv().await {
            let mut record = self.standing.record();
            let cleared = tokio::select! {
                biased;
                cleared = self.clear(&message, &mut record, pulse) => cleared,
                () = self.closing.cancelled() => return Ok(()),
            };
            self.backlog.send_modify(|backlog| backlog.asking = false);
            match cleared {
                Ok(approval) => self
                    .send(message, record, approval)
                    .await
                    .inspect_err(|refusal| gateway.tell(refusal, &[]))?,
                Err(refusal) => {
                    // A no for the whole socket leaves it open, for the server's messages.
                    let muted = refusal.code == Code::Denied
                        && record
                            .write
                            .as_ref()
                            .is_some_and(|asked| asked.scope == Some(Scope::Socket));
                    gateway.refuse(record, &refusal);
                    if !muted {
                        return Err(refusal);
                    }
                }
            }
            self.backlog.send_modify(|backlog| backlog.messages -= 1);
        }
        Ok(())
    }

    /// Judges a message, and holds it if it must be. It waits only if the person is asked.
    async fn clear(
        &self,
        message: &Message,
        record: &mut Record,
        pulse: &Pulse,
    ) -> Result<Option<Approval>, Refusal> {
        let settings = self.standing.gateway.settings();
        let cleared = self.standing.judge(&settings)?;
        record.judged(&cleared);
        if !cleared.must_hold() {
            return Ok(None);
        }
        let plea = Plea {
            standing: &self.standing,
            headers: &self.headers,
            settings: &settings,
            may_recall: cleared.may_recall(),
        };
        let _busy = pulse.busy();
        let asking = async {
            self.backlog.send_modify(|backlog| backlog.asking = true);
            std::future::pending().await
        };
        tokio::select! {
            biased;
            approval = plea.message(&self.subject, message.body.clone(), record) => approval.map(Some),
            never = asking => never,
        }
    }

    async fn send(
        &self,
        message: Message,
        record: Record,
        approval: Option<Approval>,
    ) -> Result<(), Refusal> {
        let unasked = approval.is_none();
        let mut progress = Progress { receipt: record.forwarding().await?, approval };
        let mut origin = self.origin.clone().lock_owned().await;
        self.standing
            .confirm(unasked)
            .inspect_err(|refusal| progress.receipt.reason = Some(refusal.code))?;
        let patience = self.standing.gateway.settings().limits.idle_time;
        // A socket that ends now must not cut the message in half.
        let sending =
            self.standing.gateway.writes.spawn(tokio::time::timeout(patience, async move {
                progress.reach(Outcome::Unknown);
                origin.head(Head::whole(message.opcode, message.body.size())).await?;
                let mut pieces = pin!(message.body.pieces());
                while let Some(piece) = pieces.try_next().await? {
                    origin.piece(&piece).await?;
                }
                progress.reach(Outcome::Sent);
                io::Result::Ok(())
            }));
        match sending.await {
            Ok(Some(Ok(Ok(())))) => Ok(()),
            _ => Err(Refusal::new(
                Code::OutcomeUnknown,
                "The WebSocket broke while a message was sent, which may have taken effect.",
                "Check on the site before you send it again.",
            )),
        }
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        self.standing.gateway.holds.answers.forget(&self.subject);
    }
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<io::Error> for Stop {
    fn from(_: io::Error) -> Self {
        Self::Fault(Fault::Gone)
    }
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}
