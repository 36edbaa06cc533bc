//! The DevTools protocol on a pipe. The browser is in the sandbox, so nothing that it sends is trusted.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{mpsc, oneshot};

use crate::fault::{Fault, Result};
use crate::lock;

const MAX_MESSAGE_BYTES: u64 = 256 << 20;

/// The session of the browser itself.
pub(crate) const ROOT: &str = "";

pub(crate) struct Cdp {
    outbox: mpsc::UnboundedSender<Vec<u8>>,
    calls: Mutex<Calls>,
}

/// The session that a call went to, and where its result goes.
type Caller = (String, oneshot::Sender<Result<Box<RawValue>>>);

#[derive(Default)]
struct Calls {
    last: u64,
    waiting: HashMap<u64, Caller>,
    is_closed: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Message<'a> {
    id: Option<u64>,
    result: Option<Box<RawValue>>,
    error: Option<Value>,
    #[serde(default)]
    session_id: &'a str,
    #[serde(default)]
    method: &'a str,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
}

impl Cdp {
    pub(crate) fn new(mut input: impl AsyncWrite + Send + Unpin + 'static) -> Arc<Self> {
        let (outbox, mut queued) = mpsc::unbounded_channel::<Vec<u8>>();
        tokio::spawn(async move {
            while let Some(mut bytes) = queued.recv().await {
                while let Ok(more) = queued.try_recv() {
                    bytes.extend(more);
                }
                if input.write_all(&bytes).await.is_err() {
                    break;
                }
            }
        });
        Arc::new(Self { outbox, calls: Mutex::default() })
    }

    /// Sends the call at once, so that several can be on their way. The future gives its result.
    pub(crate) fn ask<T: DeserializeOwned>(
        &self,
        session: &str,
        method: &str,
        params: Value,
    ) -> impl Future<Output = Result<T>> + use<T> {
        let (sender, receiver) = oneshot::channel();
        let mut calls = lock(&self.calls);
        calls.last += 1;
        let id = calls.last;
        if !calls.is_closed {
            calls.waiting.insert(id, (session.into(), sender));
        }
        let message = json!({ "id": id, "sessionId": session, "method": method, "params": params });
        let _ = self.outbox.send(format!("{message}\0").into_bytes());
        async move {
            let raw = receiver.await.map_err(|_| Fault::browser("its page has gone"))??;
            serde_json::from_str(raw.get()).map_err(|error| Fault::browser(&error.to_string()))
        }
    }

    pub(crate) fn call(
        &self,
        session: &str,
        method: &str,
        params: Value,
    ) -> impl Future<Output = Result<Value>> + use<> {
        self.ask(session, method, params)
    }

    /// A call whose result does not matter.
    pub(crate) fn send(&self, session: &str, method: &str, params: Value) {
        drop(self.call(session, method, params));
    }

    /// Fails the calls that a session will never answer.
    pub(crate) fn abandon(&self, session: &str) {
        lock(&self.calls).waiting.retain(|_, (owner, _)| owner != session);
    }

    /// Reads to the end, and gives each event's session, method and params to `on_event`.
    pub(crate) async fn read(
        &self,
        output: impl AsyncRead + Unpin,
        mut on_event: impl FnMut(&str, &str, &Value),
    ) {
        let mut output = BufReader::with_capacity(256 << 10, output);
        loop {
            let mut bytes = Vec::new();
            let read = (&mut output).take(MAX_MESSAGE_BYTES).read_until(0, &mut bytes).await;
            if read.is_err() || bytes.pop() != Some(0) {
                break;
            }
            mend_surrogates(&mut bytes);
            let text = String::from_utf8(bytes)
                .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into());
            match serde_json::from_str(&text) {
                Ok(Message { id: Some(id), result, error, .. }) => {
                    let why = || error.as_ref().map_or("", |error| error.text("/message"));
                    if let Some((_, caller)) = lock(&self.calls).waiting.remove(&id) {
                        let _ = caller.send(result.ok_or_else(|| Fault::browser(why())));
                    }
                }
                Ok(Message { session_id, method, params, .. }) => {
                    let params = params.and_then(|raw| serde_json::from_str(raw.get()).ok());
                    on_event(session_id, method, &params.unwrap_or_default());
                }
                Err(_) => break,
            }
        }
        *lock(&self.calls) = Calls { is_closed: true, ..Calls::default() };
    }
}

/// Lenient reading of the protocol's values, by JSON pointer. What is missing is empty.
pub(crate) trait Fields {
    fn at(&self, pointer: &str) -> &Value;

    fn text(&self, pointer: &str) -> &str {
        self.at(pointer).as_str().unwrap_or_default()
    }

    fn number(&self, pointer: &str) -> f64 {
        self.at(pointer).as_f64().unwrap_or_default()
    }

    fn is(&self, pointer: &str) -> bool {
        self.at(pointer).as_bool().unwrap_or_default()
    }

    fn list(&self, pointer: &str) -> &[Value] {
        self.at(pointer).as_array().map_or(&[], Vec::as_slice)
    }
}

impl Fields for Value {
    fn at(&self, pointer: &str) -> &Value {
        self.pointer(pointer).unwrap_or(&Value::Null)
    }
}

/// A page's strings may hold half a character, which Rust's cannot. It becomes U+FFFD.
pub(crate) fn mend_surrogates(json: &mut [u8]) {
    let unit = |json: &[u8], at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(br"\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut at = 0;
    while let Some(found) = json.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += found;
        match (unit(json, at), unit(json, at + 6)) {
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

    #[test]
    fn half_a_character_is_replaced_and_nothing_else() {
        let mut json = br#""\ud83d\ude42 \ud83d \ude42\ud83d \\ud83d""#.to_vec();
        mend_surrogates(&mut json);
        assert_eq!(serde_json::from_slice::<String>(&json).unwrap(), "🙂 � �� \\ud83d");
    }
}
