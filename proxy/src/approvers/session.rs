//! One client's session on the control socket: JSON-RPC 2.0, one message to a line.

use std::io;
use std::sync::Arc;

use hb_audit::Approver;
use hb_control::{Event, VERSION};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::broadcast::{self, error::RecvError};

use super::calls::{Session, invalid, respond};
use super::{ControlTarget, Powers, streams};
use crate::io::Stream;

const MAX_LINE_BYTES: usize = 64 << 10;

pub(crate) async fn serve(target: Arc<ControlTarget>, stream: impl Stream, caller: Approver) {
    if let Err(error) = run(&target, stream, caller).await {
        tracing::debug!("a client of the control socket has gone: {error}");
    }
}

async fn run(target: &ControlTarget, stream: impl Stream, caller: Approver) -> io::Result<()> {
    let (_silent, no_events) = broadcast::channel(1);
    let subscribed = match target.powers {
        Powers::All => target.clients.board().subscribe(),
        Powers::AttachAndReload => Some((Vec::new(), no_events)),
    };
    let Some((pending, mut events)) = subscribed else { return Ok(()) };
    let (reader, mut writer) = tokio::io::split(stream);
    let mut reader = BufReader::new(reader).take(0);
    send(&mut writer, json!(Event::Hello { version: VERSION })).await?;
    for hold in pending {
        send(&mut writer, json!(Event::Hold(Box::new(hold)))).await?;
    }
    let mut session = Session { caller, unattributed: None };
    let mut line = Vec::new();
    loop {
        reader.set_limit((MAX_LINE_BYTES - line.len()) as u64);
        tokio::select! {
            // Events first, so that a reply never mentions a hold that was not yet announced.
            biased;
            event = events.recv() => match event {
                Ok(event) => send(&mut writer, json!(event)).await?,
                Err(RecvError::Closed) => return Ok(()),
                // A client that has missed events must reconnect to get the current holds.
                Err(lagged) => return Err(io::Error::other(lagged)),
            },
            Some(write) = async { session.unattributed.as_mut()?.recv().await } => {
                send(&mut writer, json!(Event::Unattributed(write))).await?;
            }
            read = reader.read_until(b'\n', &mut line) => {
                let ended = read? == 0;
                if line.len() >= MAX_LINE_BYTES {
                    return send(&mut writer, invalid(&Value::Null, "a message may be 64 KiB at most")).await;
                }
                let mut opened = None;
                if let Some(reply) = respond(target, &mut session, &std::mem::take(&mut line), &mut opened).await {
                    send(&mut writer, reply).await?;
                }
                if let Some(inner) = opened {
                    // A raw stream carries no events, so this client attributes no more.
                    drop(session);
                    let over = async { while !matches!(events.recv().await, Err(RecvError::Closed)) {} };
                    return streams::relay(reader.into_inner(), writer, inner, over).await;
                }
                if ended {
                    return Ok(());
                }
            }
        }
    }
}

async fn send(writer: &mut (impl AsyncWrite + Unpin), mut message: Value) -> io::Result<()> {
    if let Some(fields) = message.as_object_mut() {
        fields.insert("jsonrpc".into(), "2.0".into());
    }
    writer.write_all(format!("{message}\n").as_bytes()).await
}
