//! Message framing, and the matching of replies to calls.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use hb_api::{Fault, Result};
use serde::de::value::Error as ParseError;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{mpsc, oneshot};

use super::events::Event;
use super::methods::Method;
use super::types::SessionId;
use super::{cbor, lenient};
use crate::sync::lock;

const MAX_MESSAGE_BYTES: usize = 256 << 20;

/// The pipe to the browser. Clones share it.
#[derive(Clone)]
pub(crate) struct Connection {
    outgoing: mpsc::UnboundedSender<Vec<u8>>,
    calls: Arc<Mutex<PendingCalls>>,
}

/// The connection to one target (a tab, an out-of-process frame or a worker), or to the browser itself.
#[derive(Clone)]
pub(crate) struct Session {
    connection: Connection,
    id: SessionId,
}

#[derive(Default)]
struct PendingCalls {
    last_id: u64,
    by_id: HashMap<u64, PendingCall>,
    is_closed: bool,
}

struct PendingCall {
    session: SessionId,
    reply: oneshot::Sender<Result<Vec<u8>>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Outgoing<'a, M> {
    id: u64,
    session_id: &'a SessionId,
    method: &'static str,
    params: M,
}

/// A reply if it has an `id`, and otherwise an event.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Incoming<'a> {
    id: Option<u64>,
    #[serde(borrow)]
    result: Option<&'a [u8]>,
    #[serde(default)]
    error: Value,
    #[serde(default)]
    session_id: SessionId,
    #[serde(default)]
    method: &'a str,
    #[serde(borrow)]
    params: Option<&'a [u8]>,
}

#[derive(Default, Deserialize)]
struct ProtocolError {
    message: String,
}

impl Connection {
    /// Starts the task that writes to the browser. The caller runs [`Self::read`].
    pub(crate) fn new(mut input: impl AsyncWrite + Send + Unpin + 'static) -> Self {
        let (outgoing, mut queue) = mpsc::unbounded_channel::<Vec<u8>>();
        tokio::spawn(async move {
            while let Some(mut bytes) = queue.recv().await {
                while let Ok(more) = queue.try_recv() {
                    bytes.extend(more);
                }
                if input.write_all(&bytes).await.is_err() {
                    break;
                }
            }
        });
        Self { outgoing, calls: Arc::default() }
    }

    pub(crate) fn browser(&self) -> Session {
        self.session(&SessionId::default())
    }

    pub(crate) fn session(&self, id: &SessionId) -> Session {
        Session { connection: self.clone(), id: id.clone() }
    }

    /// Fails the pending calls of a session that has closed or crashed, since no reply will come.
    pub(crate) fn fail_calls_of(&self, session: &SessionId) {
        lock(&self.calls).by_id.retain(|_, call| call.session != *session);
    }

    /// Reads until the pipe closes or carries something that is not a message. Then all calls fail.
    pub(crate) async fn read(
        &self,
        output: impl AsyncRead + Unpin,
        mut on_event: impl FnMut(&SessionId, Event),
    ) {
        let mut output = BufReader::with_capacity(256 << 10, output);
        while let Some(message) = next_message(&mut output).await {
            match cbor::from_slice(&message) {
                Ok(Incoming { id: Some(id), result, error, .. }) => self.reply(id, result, error),
                Ok(Incoming { session_id, method, params, .. }) => {
                    on_event(&session_id, Event::parse(method, params.unwrap_or_default()));
                }
                Err(_) => break,
            }
        }
        *lock(&self.calls) = PendingCalls { is_closed: true, ..PendingCalls::default() };
    }

    fn reply(&self, id: u64, result: Option<&[u8]>, error: Value) {
        let failure = || Fault::browser(&lenient::from_value::<ProtocolError>(error).message);
        if let Some(call) = lock(&self.calls).by_id.remove(&id) {
            let _ = call.reply.send(result.map(Vec::from).ok_or_else(failure));
        }
    }
}

impl Session {
    pub(crate) fn id(&self) -> &SessionId {
        &self.id
    }

    /// Sends the call now, not when the future is polled, so that calls are pipelined in order.
    pub(crate) fn call<M: Method>(&self, params: M) -> Call<M::Reply> {
        let (reply, receiver) = oneshot::channel();
        let mut calls = lock(&self.connection.calls);
        calls.last_id += 1;
        let id = calls.last_id;
        let message = Outgoing { id, session_id: &self.id, method: M::NAME, params };
        if let (false, Ok(message)) = (calls.is_closed, serde_json::to_value(&message)) {
            calls.by_id.insert(id, PendingCall { session: self.id.clone(), reply });
            let _ = self.connection.outgoing.send(cbor::to_vec(&message));
        }
        let parse: fn(&[u8]) -> Result<M::Reply, ParseError> = M::parse_reply;
        Box::pin(async move {
            let raw = receiver.await.map_err(|_| Fault::browser("the page has closed"))??;
            parse(&raw).map_err(|error| Fault::browser(&error.to_string()))
        })
    }

    /// Sends a call and ignores its reply.
    pub(crate) fn send(&self, params: impl Method) {
        drop(self.call(params));
    }
}

/// The reply to a call that has been sent. It borrows nothing, so a task can take it.
type Call<T> = futures_util::future::BoxFuture<'static, Result<T>>;

async fn next_message(output: &mut (impl AsyncRead + Unpin)) -> Option<Vec<u8>> {
    let mut message = vec![0; cbor::HEADER_BYTES];
    output.read_exact(&mut message).await.ok()?;
    let length =
        cbor::length_after_header(&message).filter(|length| *length <= MAX_MESSAGE_BYTES)?;
    message.reserve_exact(length);
    let read = output.take(length as u64).read_to_end(&mut message).await.ok()?;
    (read == length).then_some(message)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cdp::methods::GetVersion;

    #[tokio::test]
    async fn malformed_events_do_not_stop_the_reader() {
        let connection = Connection::new(tokio::io::sink());
        let version = connection.browser().call(GetVersion {});
        let too_deep = (0..200).fold(json!([]), |inner, _| json!([inner]));
        let messages = [
            json!({"method": "Network.loadingFailed", "params": {"requestId": 7, "errorText": "lost"}}),
            json!({"method": "Network.loadingFailed"}),
            json!({"method": "Network.loadingFailed", "params": too_deep}),
            json!({"method": "Future.event", "params": 1}),
            json!({"id": 1, "result": {"product": "Chrome/1"}}),
        ];
        let bytes: Vec<_> = messages.iter().flat_map(cbor::to_vec).collect();
        let mut errors = Vec::new();
        let on_event = |_: &SessionId, event| {
            if let Event::LoadingFailed(failure) = event {
                errors.push(failure.error_text);
            }
        };
        connection.read(&*bytes, on_event).await;
        assert_eq!(errors, ["lost", "", ""]);
        assert_eq!(version.await.unwrap().product, "Chrome/1");
    }

    #[tokio::test]
    async fn calls_fail_once_the_pipe_has_closed() {
        let connection = Connection::new(tokio::io::sink());
        let before = connection.browser().call(GetVersion {});
        connection.read(tokio::io::empty(), |_, _| ()).await;
        assert!(before.await.is_err());
        assert!(connection.browser().call(GetVersion {}).await.is_err());
    }
}
