//! Counts the writes that pages sent by themselves, by shape, and knows which of those have been asked for.
//!
//! Nothing of a write is kept here.

use std::collections::HashMap;
use std::sync::Mutex;

use hb_control::{Kind, Withheld};
use tokio::sync::watch;

use super::attributor::Attributed;
use super::topic::Subject;
use crate::lock;
use crate::usage::Usage;

/// Past this, the shape that was withheld longest ago loses its id. An open socket keeps its own.
pub(super) const MAX_SHAPES: usize = 1024;

#[derive(Default)]
pub(crate) struct WithheldWrites {
    table: Mutex<Table>,
    asks: watch::Sender<()>,
    /// The size of the messages that wait on all sockets.
    pub(crate) waiting_bytes: Usage,
}

#[derive(Default)]
struct Table {
    /// By the id of their subject.
    shapes: HashMap<String, Shape>,
    ids_given: u64,
    writes_seen: u64,
}

struct Shape {
    id: String,
    kind: Kind,
    count: u64,
    /// The value of `writes_seen` at its latest write.
    last_seen: u64,
    is_asked_for: bool,
}

impl WithheldWrites {
    /// Counts one more write of `shape`. Returns its id, kind and count.
    pub(crate) fn count(&self, shape: &Subject) -> Withheld {
        let Table { shapes, ids_given, writes_seen } = &mut *lock(&self.table);
        if shapes.len() >= MAX_SHAPES && !shapes.contains_key(&shape.id) {
            let writes = shapes.iter().filter(|(_, known)| known.kind == Kind::Write);
            let oldest = writes.min_by_key(|(_, known)| (known.is_asked_for, known.last_seen));
            if let Some(key) = oldest.map(|(key, _)| key.clone()) {
                shapes.remove(&key);
            }
        }
        let known = shapes.entry(shape.id.clone()).or_insert_with(|| {
            *ids_given += 1;
            let id = format!("w{ids_given}");
            Shape { id, kind: shape.kind, count: 0, last_seen: 0, is_asked_for: false }
        });
        *writes_seen += 1;
        known.last_seen = *writes_seen;
        known.count += 1;
        Withheld {
            id: known.id.clone(),
            kind: known.kind,
            count: known.count,
            ..Withheld::default()
        }
    }

    /// Has the page's next write with this id held. Returns whether the id is known.
    pub(crate) fn ask(&self, id: &str) -> bool {
        let mut table = lock(&self.table);
        let Some(shape) = table.shapes.values_mut().find(|shape| shape.id == id) else {
            return false;
        };
        shape.is_asked_for = true;
        self.asks.send_replace(());
        true
    }

    /// Reports each later `ask`.
    pub(crate) fn subscribe_to_asks(&self) -> watch::Receiver<()> {
        self.asks.subscribe()
    }

    /// Whether the user is to be asked about a write of `shape`. A page's own write uses up any `ask` for that shape.
    pub(crate) fn is_wanted(&self, shape: &Subject, write: &mut Attributed) -> bool {
        let mut table = lock(&self.table);
        let known = table.shapes.get_mut(&shape.id);
        let is_bookkeeping = write.is_incidental && known.is_some();
        if !write.is_pages_own() && !is_bookkeeping || write.is_asked_for {
            return true;
        }
        if let Some(known) = known {
            write.is_asked_for = std::mem::take(&mut known.is_asked_for);
        }
        write.is_asked_for || write.is_expected
    }

    /// Drops the id of a socket that has closed.
    pub(crate) fn forget(&self, socket: &Subject) {
        lock(&self.table).shapes.remove(&socket.id);
    }
}
