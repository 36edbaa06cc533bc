//! Message framing, and the matching of replies to calls.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use hb_api::{Fault, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{mpsc, oneshot};

use super::events::Event;
use super::lenient;
use super::methods::Method;
use super::types::SessionId;
use crate::sync::lock;

const MAX_MESSAGE_BYTES: u64 = 256 << 20;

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
    reply: oneshot::Sender<Result<Box<RawValue>>>,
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
    result: Option<Box<RawValue>>,
    #[serde(default)]
    error: Value,
    #[serde(default)]
    session_id: SessionId,
    #[serde(default)]
    method: &'a str,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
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
        loop {
            let mut bytes = Vec::new();
            let read = (&mut output).take(MAX_MESSAGE_BYTES).read_until(0, &mut bytes).await;
            if read.is_err() || bytes.pop() != Some(0) {
                break;
            }
            replace_lone_surrogates(&mut bytes);
            let text = String::from_utf8(bytes)
                .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into());
            match serde_json::from_str(&text) {
                Ok(Incoming { id: Some(id), result, error, .. }) => self.reply(id, result, error),
                Ok(Incoming { session_id, method, params, .. }) => {
                    on_event(&session_id, Event::parse(method, params.map_or("", RawValue::get)));
                }
                Err(_) => break,
            }
        }
        *lock(&self.calls) = PendingCalls { is_closed: true, ..PendingCalls::default() };
    }

    fn reply(&self, id: u64, result: Option<Box<RawValue>>, error: Value) {
        let failure = || Fault::browser(&lenient::from_value::<ProtocolError>(error).message);
        if let Some(call) = lock(&self.calls).by_id.remove(&id) {
            let _ = call.reply.send(result.ok_or_else(failure));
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
        if let (false, Ok(mut bytes)) = (calls.is_closed, serde_json::to_vec(&message)) {
            calls.by_id.insert(id, PendingCall { session: self.id.clone(), reply });
            bytes.push(0);
            let _ = self.connection.outgoing.send(bytes);
        }
        let parse: fn(&str) -> serde_json::Result<M::Reply> = M::parse_reply;
        Box::pin(async move {
            let raw = receiver.await.map_err(|_| Fault::browser("the page has closed"))??;
            parse(raw.get()).map_err(|error| Fault::browser(&error.to_string()))
        })
    }

    /// Sends a call and ignores its reply.
    pub(crate) fn send(&self, params: impl Method) {
        drop(self.call(params));
    }
}

/// The reply to a call that has been sent. It borrows nothing, so a task can take it.
type Call<T> = futures_util::future::BoxFuture<'static, Result<T>>;

/// Replaces each escaped lone surrogate with U+FFFD. JavaScript strings can hold one, Rust's cannot.
pub(crate) fn replace_lone_surrogates(json: &mut [u8]) {
    let code_unit = |json: &[u8], at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(br"\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut at = 0;
    while let Some(found) = json.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += found;
        match (code_unit(json, at), code_unit(json, at + 6)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => at += 6,
            (Some(0xd800..=0xdfff), _) => {
                json.iter_mut().skip(at).zip(br"\ufffd").for_each(|(old, new)| *old = *new);
            }
            _ => {}
        }
        at += 2;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cdp::methods::GetVersion;

    #[test]
    fn only_lone_surrogates_are_replaced() {
        let mut json = br#""\ud83d\ude42 \ud83d \ude42\ud83d \\ud83d""#.to_vec();
        replace_lone_surrogates(&mut json);
        assert_eq!(serde_json::from_slice::<String>(&json).unwrap(), "🙂 � �� \\ud83d");
    }

    #[tokio::test]
    async fn malformed_events_do_not_stop_the_reader() {
        let connection = Connection::new(tokio::io::sink());
        let version = connection.browser().call(GetVersion {});
        let too_deep = "[".repeat(200) + &"]".repeat(200);
        let messages = [
            r#"{"method":"Network.loadingFailed","params":{"requestId":7,"errorText":"lost"}}"#,
            r#"{"method":"Network.loadingFailed"}"#,
            &format!(r#"{{"method":"Network.loadingFailed","params":{too_deep}}}"#),
            r#"{"method":"Future.event","params":1}"#,
            r#"{"id":1,"result":{"product":"Chrome/1"}}"#,
            "",
        ];
        let mut errors = Vec::new();
        let on_event = |_: &SessionId, event| {
            if let Event::LoadingFailed(failure) = event {
                errors.push(failure.error_text);
            }
        };
        connection.read(messages.join("\0").as_bytes(), on_event).await;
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
