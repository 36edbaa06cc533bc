//! A client of the control socket.

use std::collections::VecDeque;
use std::io;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;

use crate::attribution::Attribution;
use crate::message::{Detail, Event, Hold, Remembered, Scope};

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The socket failed, or the proxy has gone.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The proxy rejected the call, as it does an answer to a hold that is settled.
    #[error("{0}")]
    Refused(String),
    /// The other end does not speak the protocol.
    #[error("the control socket sent a message that cannot be read: {0}")]
    Protocol(#[from] serde_json::Error),
}

/// A connection to a proxy or a supervisor.
#[derive(Debug)]
pub struct Client {
    lines: Lines<BufReader<UnixStream>>,
    /// Notifications that came while a call waited for its reply.
    events: VecDeque<Event>,
    calls: u64,
}

impl Client {
    /// Connects to the socket at `path`.
    pub async fn connect(path: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(UnixStream::connect(path).await?.into())
    }

    /// The next notification, or `None` once the proxy has gone. It is safe to cancel.
    pub async fn next_event(&mut self) -> Result<Option<Event>, Error> {
        while self.events.is_empty() && self.read().await?.is_some() {}
        Ok(self.events.pop_front())
    }

    /// Answers a hold. With no `scope`, the kind's default applies and a denial is not remembered.
    pub async fn answer(
        &mut self,
        id: &str,
        allow: bool,
        scope: Option<Scope>,
    ) -> Result<(), Error> {
        let params = json!({ "id": id, "allow": allow, "scope": scope });
        self.call::<Value>("answer", params).await.map(drop)
    }

    /// The same, with a name for the audit log.
    pub async fn answer_as(
        &mut self,
        by: &str,
        id: &str,
        allow: bool,
        scope: Option<Scope>,
    ) -> Result<(), Error> {
        let params = json!({ "id": id, "allow": allow, "scope": scope, "by": by });
        self.call::<Value>("answer", params).await.map(drop)
    }

    /// The headers and the whole body of a pending hold.
    pub async fn detail(&mut self, id: &str) -> Result<Detail, Error> {
        self.call("detail", json!({ "id": id })).await
    }

    /// The pending holds, oldest first.
    pub async fn holds(&mut self) -> Result<Vec<Hold>, Error> {
        #[derive(Deserialize)]
        struct Listed {
            holds: Vec<Hold>,
        }
        Ok(self.call::<Listed>("holds", json!({})).await?.holds)
    }

    /// The answers that are remembered, oldest first.
    pub async fn answers(&mut self) -> Result<Vec<Remembered>, Error> {
        #[derive(Deserialize)]
        struct Listed {
            answers: Vec<Remembered>,
        }
        Ok(self.call::<Listed>("answers", json!({})).await?.answers)
    }

    /// Revokes a remembered answer of one client of a gateway.
    pub async fn revoke_for(&mut self, client: &str, id: &str) -> Result<(), Error> {
        self.call::<Value>("revoke", json!({ "id": id, "client": client })).await.map(drop)
    }

    /// Revokes a remembered answer, for every client that has it.
    pub async fn revoke(&mut self, id: &str) -> Result<(), Error> {
        self.call::<Value>("revoke", json!({ "id": id })).await.map(drop)
    }

    /// Makes the proxy read its policy again. If that fails, the current policy stays in force.
    pub async fn reload(&mut self) -> Result<(), Error> {
        self.call::<Value>("reload", json!({})).await.map(drop)
    }

    /// Says that the user starts or stops operating the client by hand. Meanwhile the audit log keeps only
    /// the method and the origin of each request.
    pub async fn handover(&mut self, on: bool) -> Result<(), Error> {
        self.call::<Value>("handover", json!({ "on": on })).await.map(drop)
    }

    /// From now on, opening a page on an unlisted site needs approval each time, unless the user may have logged
    /// in to that site during a handover.
    pub async fn guard_login(&mut self) -> Result<(), Error> {
        self.call::<Value>("guard_login", json!({})).await.map(drop)
    }

    /// From now on, each write that would be held comes to this client first, as an [`Event::Unattributed`].
    pub async fn attribute_writes(&mut self) -> Result<(), Error> {
        self.call::<Value>("attribute_writes", json!({})).await.map(drop)
    }

    /// Says what led to the write with this id. The proxy then holds it, withholds it, or applies an earlier answer.
    pub async fn attribute(&mut self, id: &str, attribution: &Attribution) -> Result<(), Error> {
        let params = json!({ "id": id, "attribution": attribution });
        self.call::<Value>("attribute", params).await.map(drop)
    }

    /// Has the page's next write with this [`Withheld`](crate::Withheld) id held. A message that waits is held now.
    pub async fn ask(&mut self, id: &str) -> Result<(), Error> {
        self.call::<Value>("ask", json!({ "id": id })).await.map(drop)
    }

    /// Turns this connection into one to `port` on the sandbox's loopback. It needs a supervisor.
    pub async fn into_port(
        mut self,
        port: u16,
    ) -> Result<impl AsyncRead + AsyncWrite + Send + Unpin + use<>, Error> {
        self.call::<Value>("connect", json!({ "port": port })).await?;
        Ok(self.lines.into_inner())
    }

    /// Turns this connection into the stdin and stdout of a new process in the sandbox. It needs a supervisor.
    pub async fn into_process(
        mut self,
        argv: &[&str],
    ) -> Result<impl AsyncRead + AsyncWrite + Send + Unpin + use<>, Error> {
        self.call::<Value>("exec", json!({ "argv": argv })).await?;
        Ok(self.lines.into_inner())
    }

    /// Turns this connection into the one that `hb-supervisor exec` drives a process over.
    #[doc(hidden)]
    pub async fn into_attached(
        mut self,
    ) -> Result<impl AsyncRead + AsyncWrite + Send + Unpin + use<>, Error> {
        self.call::<Value>("attach", json!({})).await?;
        Ok(self.lines.into_inner())
    }

    async fn call<T: DeserializeOwned>(&mut self, method: &str, params: Value) -> Result<T, Error> {
        self.calls += 1;
        let id = json!(self.calls);
        let request = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
        self.lines.get_mut().write_all(format!("{request}\n").as_bytes()).await?;
        loop {
            let mut reply =
                self.read().await?.ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?;
            if let Some(message) = reply.pointer("/error/message").and_then(Value::as_str) {
                return Err(Error::Refused(message.to_owned()));
            }
            if reply.get("id") == Some(&id) {
                let result = reply.get_mut("result").map(Value::take).unwrap_or_default();
                return Ok(serde_json::from_value(result)?);
            }
        }
    }

    /// Reads one message, and queues it if it is a notification that this version knows.
    async fn read(&mut self) -> Result<Option<Value>, Error> {
        let Some(line) = self.lines.next_line().await? else { return Ok(None) };
        let message: Value = serde_json::from_str(&line)?;
        self.events.extend(Event::deserialize(&message));
        Ok(Some(message))
    }
}

impl From<UnixStream> for Client {
    fn from(stream: UnixStream) -> Self {
        Self { lines: BufReader::new(stream).lines(), events: VecDeque::new(), calls: 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Outcome;

    #[tokio::test]
    async fn unknown_fields_and_events_are_ignored_and_events_during_a_call_are_kept() {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        let script = concat!(
            r#"{"jsonrpc":"2.0","method":"novelty","params":{}}"#,
            "\n",
            r#"{"jsonrpc":"2.0","method":"settled","params":{"id":"a","outcome":"odd","more":1}}"#,
            "\n",
            r#"{"jsonrpc":"2.0","id":1,"result":{"holds":[],"more":1}}"#,
            "\n",
        );
        theirs.write_all(script.as_bytes()).await.unwrap();
        theirs.shutdown().await.unwrap();
        let mut client = Client::from(ours);
        assert_eq!(client.holds().await.unwrap(), []);
        let settled = Event::Settled { id: "a".into(), outcome: Outcome::Unknown };
        assert_eq!(client.next_event().await.unwrap(), Some(settled));
        assert_eq!(client.next_event().await.unwrap(), None);
    }
}
