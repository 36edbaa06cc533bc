//! One client's conversation on the control socket: JSON-RPC 2.0, one message to a line.

use std::io;
use std::sync::Arc;

use hb_control::{Event, Scope, VERSION};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::WriteHalf;
use tokio::sync::broadcast::error::RecvError;

use crate::gateway::Gateway;
use crate::hold::AnswerError;

const MAX_LINE: usize = 64 << 10;

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const UNKNOWN_METHOD: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;
const SETTLED: i32 = -32001;
const BAD_POLICY: i32 = -32002;

struct Failed(i32, String);

pub(super) async fn serve(gateway: Arc<Gateway>, mut stream: UnixStream) {
    if let Err(error) = converse(&gateway, &mut stream).await {
        tracing::debug!("a client of the control socket has gone: {error}");
    }
}

async fn converse(gateway: &Gateway, stream: &mut UnixStream) -> io::Result<()> {
    let Some((pending, mut events)) = gateway.holds.subscribe() else { return Ok(()) };
    let (reader, mut writer) = stream.split();
    let mut reader = BufReader::new(reader).take(0);
    send(&mut writer, json!(Event::Hello { version: VERSION })).await?;
    for hold in pending {
        send(&mut writer, json!(Event::Hold(Box::new(hold)))).await?;
    }
    let mut line = Vec::new();
    loop {
        reader.set_limit((MAX_LINE - line.len()) as u64);
        tokio::select! {
            // Events first, so that a reply never speaks of a hold that was not yet announced.
            biased;
            event = events.recv() => match event {
                Ok(event) => send(&mut writer, json!(event)).await?,
                Err(RecvError::Closed) => return Ok(()),
                // A client that has missed events must connect anew to learn the truth.
                Err(lagged) => return Err(io::Error::other(lagged)),
            },
            read = reader.read_until(b'\n', &mut line) => {
                let ended = read? == 0;
                if line.len() >= MAX_LINE {
                    let failed = Failed(INVALID_REQUEST, "a message may be 64 KiB at most".into());
                    return send(&mut writer, reply(&Value::Null, Err(failed))).await;
                }
                if let Some(reply) = respond(gateway, &std::mem::take(&mut line)) {
                    send(&mut writer, reply).await?;
                }
                if ended {
                    return Ok(());
                }
            }
        }
    }
}

async fn send(writer: &mut WriteHalf<'_>, mut message: Value) -> io::Result<()> {
    if let Some(fields) = message.as_object_mut() {
        fields.insert("jsonrpc".into(), "2.0".into());
    }
    writer.write_all(format!("{message}\n").as_bytes()).await
}

/// The reply to a line. A blank line or a notification gets none.
fn respond(gateway: &Gateway, line: &[u8]) -> Option<Value> {
    if line.trim_ascii().is_empty() {
        return None;
    }
    let message: Value = match serde_json::from_slice(line) {
        Ok(message) => message,
        Err(error) => {
            let failed = Failed(PARSE_ERROR, format!("send one JSON object on each line: {error}"));
            return Some(reply(&Value::Null, Err(failed)));
        }
    };
    let id = message.get("id");
    let Some(method) = message.get("method").and_then(Value::as_str) else {
        let failed = Failed(INVALID_REQUEST, "a request is one object with a `method`".into());
        return Some(reply(id.unwrap_or(&Value::Null), Err(failed)));
    };
    let result = call(gateway, method, message.get("params").unwrap_or(&Value::Null));
    Some(reply(id?, result))
}

fn call(gateway: &Gateway, method: &str, params: &Value) -> Result<Value, Failed> {
    #[derive(Deserialize)]
    struct Answer {
        id: String,
        allow: bool,
        scope: Option<Scope>,
    }
    #[derive(Deserialize)]
    struct Id {
        id: String,
    }
    match method {
        "holds" => return Ok(json!({ "holds": gateway.holds.list() })),
        "detail" => return Ok(json!(gateway.holds.held(&read::<Id>(params)?.id)?.detail())),
        "answer" => {
            let Answer { id, allow, scope } = read(params)?;
            gateway.holds.answer(&id, allow, scope)?;
        }
        "reload" => gateway.reload().map_err(|error| Failed(BAD_POLICY, error.to_string()))?,
        "stop" => gateway.stop_request.cancel(),
        _ => {
            let known = "the methods are answer, detail, holds, reload and stop";
            return Err(Failed(UNKNOWN_METHOD, known.into()));
        }
    }
    Ok(json!({}))
}

fn read<T: DeserializeOwned>(params: &Value) -> Result<T, Failed> {
    T::deserialize(params).map_err(|error| Failed(INVALID_PARAMS, format!("in `params`: {error}")))
}

fn reply(id: &Value, result: Result<Value, Failed>) -> Value {
    match result {
        Ok(result) => json!({ "id": id, "result": result }),
        Err(Failed(code, message)) => {
            json!({ "id": id, "error": { "code": code, "message": message } })
        }
    }
}

impl From<AnswerError> for Failed {
    fn from(error: AnswerError) -> Self {
        Self(
            if error == AnswerError::Settled { SETTLED } else { INVALID_PARAMS },
            error.to_string(),
        )
    }
}
