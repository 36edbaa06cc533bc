//! Admits the messages that a client sends on a WebSocket. Each is a write.

use std::sync::Arc;

use hb_control::Cause;
use hyper::header::{self, HeaderMap};
use tungstenite::protocol::frame::coding::OpCode;

use super::approval::Payload;
use super::candidate::Candidate;
use super::clearance::Authorized;
use super::policy_watch::{PolicyWatch, Traffic};
use super::withholding;
use crate::hold::{Attributed, Reuse, Spool, Subject};
use crate::refusal::Refusal;

/// One whole message.
pub struct Message {
    opcode: OpCode,
    body: Spool,
    pub(super) attributed: Option<Attributed>,
}

/// Any number of messages that the policy lets pass without approval. One audit line stands for all of them.
pub(crate) struct MessageStream(());

/// Admission for the messages of one WebSocket. An answer for the whole socket lasts until this is dropped.
pub(crate) struct MessageGate {
    watch: Arc<PolicyWatch>,
    pub(super) subject: Subject,
    /// The handshake's headers, which are shown with each held message.
    headers: HeaderMap,
}

impl Message {
    pub(crate) fn new(opcode: OpCode, body: Spool) -> Self {
        Self { opcode, body, attributed: None }
    }

    /// Who caused it, if the attributor has said.
    pub(crate) fn cause(&self) -> Option<Cause> {
        self.attributed.as_ref()?.cause
    }

    pub(crate) fn opcode(&self) -> OpCode {
        self.opcode
    }

    pub(crate) fn body(&self) -> &Spool {
        &self.body
    }
}

impl MessageGate {
    pub(super) fn new(handshake: &PolicyWatch, mut headers: HeaderMap) -> Self {
        // These would decide how each message is previewed, though they say nothing about messages.
        headers.remove(header::CONTENT_TYPE);
        headers.remove(header::CONTENT_ENCODING);
        let settings = handshake.tenant().settings.current();
        let subject = Subject::socket(&handshake.request, &settings.secrets.redactor);
        let mut watch = handshake.clone();
        watch.request = handshake.request.websocket_message();
        watch.traffic = Traffic::Messages(subject.clone());
        Self { watch: watch.into(), subject, headers }
    }

    pub(crate) fn watch(&self) -> &PolicyWatch {
        &self.watch
    }

    /// Whether the policy would hold a message now. The caller must pass a refusal to [`PolicyWatch::refuse`].
    pub(crate) fn must_hold(&self) -> Result<bool, Refusal> {
        self.watch.must_hold_now()
    }

    /// Whether the user has denied all messages on this socket, which then stays open for the server's.
    pub(crate) fn is_muted(&self) -> bool {
        self.watch.tenant().answers.recall([&self.subject], Reuse::DenialsOnly).is_some()
    }

    /// Asks the attributor who caused `message`. It is ready at once if there is none, or if that cannot matter.
    pub(crate) async fn attribute(&self, mut message: Message) -> Message {
        let is_present = self.watch.tenant().attributor.is_present();
        if is_present && !self.is_muted() && self.must_hold().is_ok_and(|must_hold| must_hold) {
            message.attributed = Some(withholding::attribute(&self.watch, &message.body).await);
        }
        message
    }

    /// Waits until `message` may be sent. It is ready at once unless the user has to be asked.
    pub(crate) async fn authorize(
        &self,
        mut message: Message,
    ) -> Result<Authorized<Message>, Refusal> {
        let body = Payload::Buffered(message.body.clone());
        let receipt = self.watch.new_receipt();
        let mut candidate = Candidate::new(self.watch.clone(), receipt, self.headers.clone(), body);
        candidate.attributed = message.attributed.take();
        candidate.authorize(|_, _| Ok(message)).await
    }

    /// Authorizes relaying messages as they arrive, for as long as the policy holds none. It never waits.
    pub(crate) async fn authorize_stream(&self) -> Result<Authorized<MessageStream>, Refusal> {
        let mut receipt = self.watch.new_receipt();
        // A stream has no single outcome to record.
        receipt.decision.writes = false;
        let candidate =
            Candidate::new(self.watch.clone(), receipt, HeaderMap::new(), Payload::Relayed);
        candidate.authorize(|_, _| Ok(MessageStream(()))).await
    }
}

impl Drop for MessageGate {
    fn drop(&mut self) {
        self.watch.tenant().answers.forget(&self.subject);
        self.watch.tenant().withheld.forget(&self.subject);
    }
}
