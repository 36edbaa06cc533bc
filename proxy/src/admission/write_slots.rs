//! Limits the writes that are held on one connection.
//!
//! Chromium opens at most 256 streams, and each held write takes one. If they took all, the page could read nothing.

use crate::refusal::Refusal;
use crate::usage::{Share, Usage};

const MAX_WRITES: usize = 200;

/// Beacons cannot take these, so a flood of them leaves room for a write that matters.
const RESERVED: usize = 24;

#[derive(Default)]
pub(super) struct WriteSlots {
    all: Usage,
    without_beacons: Usage,
}

/// Dropping it frees the slot.
pub(super) struct WriteSlot {
    _shares: (Share, Option<Share>),
}

impl WriteSlots {
    pub(super) fn take(&self, is_beacon: bool) -> Result<WriteSlot, Refusal> {
        let shares = if is_beacon {
            self.all.try_take_one(MAX_WRITES).map(|of_all| (of_all, None))
        } else {
            let of_all = self.all.try_take_one(MAX_WRITES + RESERVED);
            of_all.zip(self.without_beacons.try_take_one(MAX_WRITES).map(Some))
        };
        shares.map(|shares| WriteSlot { _shares: shares }).ok_or_else(|| {
            Refusal::too_many_holds(&format!("{MAX_WRITES} writes already wait on this connection"))
        })
    }
}
