//! The signal by which the parts of a run wake each other, and state that raises it.

use std::sync::{Arc, Mutex};

use hb_store::lock;
use tokio::sync::watch;

/// Signals every change in one run, and passes it on to whoever watches all runs.
#[derive(Clone)]
pub struct Changes {
    revision: watch::Sender<u64>,
    all_runs: watch::Sender<()>,
}

impl Changes {
    pub(crate) fn new(all_runs: watch::Sender<()>) -> Self {
        Self { revision: watch::Sender::new(0), all_runs }
    }

    pub fn notify(&self) {
        self.revision.send_modify(|revision| *revision += 1);
        self.all_runs.send_replace(());
    }

    /// A number that rises with each change.
    pub fn revision(&self) -> u64 {
        *self.revision.borrow()
    }

    pub fn subscribe(&self) -> watch::Receiver<u64> {
        self.revision.subscribe()
    }

    /// Calls `find` now and after each change, until it returns a value.
    pub async fn until_some<T>(&self, mut find: impl FnMut() -> Option<T>) -> T {
        let mut revision = self.subscribe();
        loop {
            if let Some(value) = find() {
                return value;
            }
            // `self` has a sender, so the channel stays open.
            let _ = revision.changed().await;
        }
    }

    /// Waits until `condition` is true.
    pub async fn until(&self, mut condition: impl FnMut() -> bool) {
        self.until_some(|| condition().then_some(())).await;
    }
}

/// State that signals each update. Readers get a snapshot, and so never hold a lock.
pub struct Observed<T> {
    value: Mutex<Arc<T>>,
    changes: Changes,
}

impl<T: Clone> Observed<T> {
    pub fn new(value: T, changes: &Changes) -> Self {
        Self { value: Mutex::new(Arc::new(value)), changes: changes.clone() }
    }

    pub fn get(&self) -> Arc<T> {
        lock(&self.value).clone()
    }

    /// `change` runs under this value's lock, so it must not read the value again.
    pub fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let result = change(Arc::make_mut(&mut lock(&self.value)));
        self.changes.notify();
        result
    }

    /// Replaces the value and wakes nobody. This is for frequent changes that nothing waits for.
    pub(crate) fn set_quietly(&self, value: T) {
        *lock(&self.value) = Arc::new(value);
    }
}
