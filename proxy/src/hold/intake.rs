//! Takes a request's body in whole, within the memory that is set aside for that.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use hb_policy::Limits;
use http_body_util::{BodyExt, Either};
use hyper::body::{Body as _, Incoming};

use super::registry::{Holds, overloaded};
use crate::body::{Body, whole};
use crate::refusal::{Code, Refusal};

/// How long a client may fall silent in the middle of a body that is being taken in.
const BODY_PATIENCE: Duration = Duration::from_secs(120);

/// The bytes of all held bodies together, unless the policy allows one body more than this.
const MAX_HELD_BYTES: u64 = 512 << 20;

pub(crate) enum Intake {
    Unread(Incoming),
    Whole(Bytes, Room),
}

/// A share of the memory for held bodies, given back on drop.
pub(crate) struct Room {
    total: Arc<AtomicU64>,
    own: u64,
}

impl Intake {
    pub(crate) fn into_body(self) -> Body {
        match self {
            Self::Unread(body) => Either::Left(body),
            Self::Whole(bytes, _) => whole(bytes),
        }
    }
}

impl Holds {
    pub(crate) async fn take_in(
        &self,
        body: Intake,
        limits: Limits,
    ) -> Result<(Bytes, Room), Refusal> {
        let mut body = match body {
            Intake::Unread(body) => body,
            Intake::Whole(bytes, room) => return Ok((bytes, room)),
        };
        let limit = limits.hold_body_bytes;
        if body.size_hint().lower() > limit {
            return Err(too_large(limit));
        }
        let (mut bytes, mut room) = (Vec::new(), self.room());
        while let Some(frame) =
            tokio::time::timeout(BODY_PATIENCE, body.frame()).await.map_err(broken)?
        {
            // Trailers are not shown to the person, so they are not sent.
            let Ok(data) = frame.map_err(broken)?.into_data() else { continue };
            if (bytes.len() + data.len()) as u64 > limit {
                return Err(too_large(limit));
            }
            room.grow(data.len() as u64, limit)?;
            bytes.extend_from_slice(&data);
        }
        Ok((bytes.into_boxed_slice().into(), room))
    }

    pub(super) fn room(&self) -> Room {
        Room { total: self.held_bytes.clone(), own: 0 }
    }
}

impl Room {
    fn grow(&mut self, bytes: u64, one_body: u64) -> Result<(), Refusal> {
        self.own += bytes;
        if self.total.fetch_add(bytes, Ordering::Relaxed) + bytes > MAX_HELD_BYTES.max(one_body) {
            return Err(overloaded("The bodies that already wait fill the memory for holds"));
        }
        Ok(())
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        self.total.fetch_sub(self.own, Ordering::Relaxed);
    }
}

fn too_large(limit: u64) -> Refusal {
    Refusal::new(
        Code::BodyTooLarge,
        format!("The body is over the {limit} bytes that can be held, and none of it was sent."),
        "Send less, or ask the policy's owner to raise hold_body_bytes under [limits].",
    )
}

fn broken(fault: impl std::fmt::Display) -> Refusal {
    let cause = format!("The request's body broke off, and none of it was sent: {fault}.");
    Refusal::malformed(cause, "Send the request again, with a correct length or correct chunks.")
}
