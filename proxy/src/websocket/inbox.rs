//! The origin's side of a WebSocket: its frames pass, without any secret that the handshake carried.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use tungstenite::protocol::frame::coding::OpCode;

use super::frames::{Fault, Head};
use super::{Input, Output};
use crate::redact::{Next, Redaction, Redactor};

/// Passes the origin's frames to the client, a piece at a time, until either fails.
pub(super) async fn pass_down(
    mut origin: Input,
    client: &Output,
    redactor: Option<Arc<Redactor>>,
    closing: &CancellationToken,
) -> Fault {
    // A control frame may stand between two fragments of a message.
    let start = || redactor.as_ref().map(Redactor::start);
    let (mut in_message, mut in_control) = (start(), start());
    loop {
        let frame = async {
            let head = origin.head().await?;
            if head.is_close() {
                closing.cancel();
            }
            let is_control = matches!(head.opcode, OpCode::Control(_));
            let redaction = if is_control { &mut in_control } else { &mut in_message };
            pass_frame(head, &mut origin, client, redaction.as_mut()).await
        };
        if let Err(fault) = frame.await {
            return fault;
        }
    }
}

/// The end of a fragment may be the start of a secret, so it moves into the next one.
async fn pass_frame(
    head: Head,
    origin: &mut Input,
    client: &Output,
    mut redaction: Option<&mut Redaction>,
) -> Result<(), Fault> {
    let gone = |_| Fault::Gone;
    let next = if head.is_final { Next::Never } else { Next::Soon };
    let length =
        redaction.as_ref().map_or(head.length, |redaction| redaction.will_pass(head.length, next));
    let mut client = client.lock().await;
    client.head(Head { length, ..head }).await.map_err(gone)?;
    while let Some(piece) = origin.piece().await? {
        match &mut redaction {
            Some(redaction) => client.piece(&redaction.pass(&piece, Next::Soon)).await,
            None => client.piece(&piece).await,
        }
        .map_err(gone)?;
    }
    match redaction {
        Some(redaction) => client.piece(&redaction.pass(&[], next)).await.map_err(gone),
        None => Ok(()),
    }
}
