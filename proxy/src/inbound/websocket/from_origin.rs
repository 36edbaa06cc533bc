//! Passes the origin server's frames to the client, without any secret that the handshake carried.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use tungstenite::protocol::frame::coding::{Control, OpCode};

use super::ClientWriter;
use crate::http::frames::{FrameError, FrameHead};
use crate::outbound::OriginReader;
use crate::redact::{MoreInput, Redaction, Redactor};

/// Relays frames, a chunk at a time, until either side fails.
pub(super) async fn relay(
    mut origin: OriginReader,
    client: &ClientWriter,
    redactor: Option<Arc<Redactor>>,
    closing: &CancellationToken,
) -> FrameError {
    // A control frame may come between two fragments of a message, so each kind has its own redaction.
    let mut in_messages = redactor.as_ref().map(Redactor::start);
    let mut in_control_frames = redactor.as_ref().map(Redactor::start);
    loop {
        let frame = async {
            let head = origin.next_frame().await?;
            if head.opcode == OpCode::Control(Control::Close) {
                closing.cancel();
            }
            let redaction = match head.opcode {
                OpCode::Control(_) => &mut in_control_frames,
                OpCode::Data(_) => &mut in_messages,
            };
            relay_frame(head, &mut origin, client, redaction.as_mut()).await
        };
        if let Err(error) = frame.await {
            return error;
        }
    }
}

/// The end of a fragment may be the start of a secret, so redaction moves it into the next fragment.
async fn relay_frame(
    head: FrameHead,
    origin: &mut OriginReader,
    client: &ClientWriter,
    mut redaction: Option<&mut Redaction>,
) -> Result<(), FrameError> {
    let disconnected = |_| FrameError::Disconnected;
    let more = if head.is_final { MoreInput::Never } else { MoreInput::Soon };
    let length = redaction
        .as_ref()
        .map_or(head.length, |redaction| redaction.output_length(head.length, more));
    let mut client = client.lock().await;
    client.start_frame(FrameHead { length, ..head }).await.map_err(disconnected)?;
    while let Some(chunk) = origin.next_chunk().await? {
        match &mut redaction {
            Some(redaction) => client.write_chunk(&redaction.feed(&chunk, MoreInput::Soon)).await,
            None => client.write_chunk(&chunk).await,
        }
        .map_err(disconnected)?;
    }
    match redaction {
        Some(redaction) => {
            client.write_chunk(&redaction.feed(&[], more)).await.map_err(disconnected)
        }
        None => Ok(()),
    }
}
