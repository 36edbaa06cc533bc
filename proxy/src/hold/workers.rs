//! Decompressing or parsing a large body takes memory and time, so only a few are processed at once.

use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

const COUNT: usize = 4;

static ALL_WORKERS: Semaphore = Semaphore::const_new(COUNT);

/// The workers that one tenant may use at once.
#[derive(Clone, Debug)]
pub(super) struct Workers(Arc<Semaphore>);

impl Workers {
    pub(super) fn all() -> Self {
        Self(Semaphore::new(COUNT).into())
    }

    /// A client's backlog then never stands in the queue before another's body.
    pub(super) fn for_one_of_many() -> Self {
        Self(Semaphore::new(1).into())
    }

    /// Returns `None` if the runtime is shutting down.
    pub(super) async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        // In a task, because a caller that is not being polled would otherwise keep its turn from all others.
        let task = tokio::spawn(async {
            let permits = (self.0.acquire_owned().await, ALL_WORKERS.acquire().await);
            // The thread keeps the permits, because it goes on even if this task is aborted.
            let working = tokio::task::spawn_blocking(move || {
                let _permits = permits;
                work()
            });
            working.await.ok()
        });
        AbortOnDropHandle::new(task).await.ok()?
    }
}
