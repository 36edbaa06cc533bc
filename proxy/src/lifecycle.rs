//! The proxy's tasks, and the order in which they stop.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::poll_on_wake::poll_on_wake;

/// See [`IfAbandoned::ContinueBriefly`].
const ABANDONED_WRITE_TIMEOUT: Duration = Duration::from_secs(3);

/// How long a write may take to finish once the proxy has closed its clients' connections.
const SHUTDOWN_WRITE_TIMEOUT: Duration = Duration::from_secs(2);

/// Owns every task that serves a client.
#[derive(Default)]
pub struct Lifecycle {
    /// Client connections, and their HTTP/2 streams.
    pub(crate) clients: Tasks,
    /// Tasks that never delay a stop.
    pub(crate) background: Tasks,
    /// Writes whose client has left.
    abandoned_writes: Tasks,
    /// Cancelled when an approver asks the proxy's owner to stop it.
    pub(crate) stop_request: CancellationToken,
    /// Cancelled when no new request is accepted, and those under way are to finish.
    pub(crate) stopping: CancellationToken,
}

/// Tasks that end together.
#[derive(Debug, Default)]
pub(crate) struct Tasks {
    tracker: TaskTracker,
    cancel: CancellationToken,
}

/// What happens to a write that is being sent when its client leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IfAbandoned {
    /// It is sent to its end, so that the client cannot cut what the user approved in half.
    Finish,
    /// It gets a few seconds, so that its outcome is usually known. A shutdown does not wait for that.
    ContinueBriefly,
}

/// Moves an unfinished write into a task of its own when it is dropped.
struct InFlightWrite<'a, T: 'static> {
    lifecycle: &'a Lifecycle,
    if_abandoned: IfAbandoned,
    write: Option<BoxFuture<'static, T>>,
}

impl Lifecycle {
    /// Runs `write` in the caller's task. If the caller stops waiting, it goes on as `if_abandoned` says.
    pub(crate) async fn run_write<T: 'static>(
        &self,
        if_abandoned: IfAbandoned,
        write: BoxFuture<'static, T>,
    ) -> T {
        let mut in_flight = InFlightWrite { lifecycle: self, if_abandoned, write: None };
        let output = in_flight.write.insert(write).await;
        in_flight.write = None;
        output
    }

    /// Accepts no more requests, refuses those that are held, and gives the rest `limit` to finish.
    pub(crate) async fn drain(&self, limit: Duration) {
        self.stopping.cancel();
        // A client that ends may leave a write behind, so the order matters.
        let finished = self.clients.finished().then(|()| self.abandoned_writes.finished());
        let _ = timeout(limit, finished).await;
    }

    /// Ends every task. When this returns, each exchange has its outcome.
    pub(crate) async fn end(&self) {
        self.clients.end(Duration::ZERO).await;
        self.abandoned_writes.end(SHUTDOWN_WRITE_TIMEOUT).await;
        self.background.end(Duration::ZERO).await;
    }
}

impl<T: 'static> Drop for InFlightWrite<'_, T> {
    fn drop(&mut self) {
        let Lifecycle { clients, abandoned_writes, .. } = self.lifecycle;
        let Some(write) = self.write.take() else { return };
        match self.if_abandoned {
            _ if tokio::runtime::Handle::try_current().is_err() => {}
            IfAbandoned::Finish => abandoned_writes.spawn(write.map(drop)),
            IfAbandoned::ContinueBriefly if clients.cancel.is_cancelled() => {}
            IfAbandoned::ContinueBriefly => {
                abandoned_writes
                    .spawn(async { drop(timeout(ABANDONED_WRITE_TIMEOUT, write).await) });
            }
        }
    }
}

impl Tasks {
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let cancelled = poll_on_wake(self.cancel.child_token().cancelled_owned());
        let task = Box::pin(task);
        self.tracker.spawn(async move {
            tokio::select! {
                biased;
                () = cancelled => {}
                () = task => {}
            }
        });
    }

    /// Gives the tasks `grace` to finish, then cancels them, and waits until all are gone.
    pub(crate) async fn end(&self, grace: Duration) {
        if !grace.is_zero() {
            let _ = timeout(grace, self.finished()).await;
        }
        self.cancel.cancel();
        self.finished().await;
    }

    async fn finished(&self) {
        self.tracker.close();
        self.tracker.wait().await;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tokio::sync::oneshot;
    use tokio::time::{Instant, sleep};

    use super::*;

    /// Starts a client whose write takes `duration`, and which leaves after a second. The receiver gets a value if
    /// the write finishes, and an error if it is dropped.
    async fn start_write(
        lifecycle: &Arc<Lifecycle>,
        if_abandoned: IfAbandoned,
        duration: Duration,
    ) -> oneshot::Receiver<()> {
        let (finish, finished) = oneshot::channel();
        let write = sleep(duration).map(|()| finish.send(())).boxed();
        let shared = lifecycle.clone();
        lifecycle.clients.spawn(async move {
            let _ = timeout(Duration::from_secs(1), shared.run_write(if_abandoned, write)).await;
        });
        tokio::task::yield_now().await;
        finished
    }

    #[tokio::test(start_paused = true)]
    async fn abandoned_write_gets_three_seconds_unless_it_must_finish() {
        for (if_abandoned, seconds, finishes) in [
            (IfAbandoned::ContinueBriefly, 3, true),
            (IfAbandoned::ContinueBriefly, 5, false),
            (IfAbandoned::Finish, 3600, true),
        ] {
            let lifecycle = Arc::default();
            let finished =
                start_write(&lifecycle, if_abandoned, Duration::from_secs(seconds)).await;
            assert_eq!(finished.await.is_ok(), finishes, "{if_abandoned:?} for {seconds} s");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn shutdown_waits_two_seconds_for_a_write_that_must_finish_and_not_for_another() {
        for (if_abandoned, waited) in [(IfAbandoned::Finish, 2), (IfAbandoned::ContinueBriefly, 0)]
        {
            let lifecycle = Arc::default();
            let finished = start_write(&lifecycle, if_abandoned, Duration::from_secs(60)).await;
            let start = Instant::now();
            lifecycle.end().await;
            assert_eq!((start.elapsed().as_secs(), finished.await.is_ok()), (waited, false));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn drain_waits_for_a_write_whose_client_leaves_meanwhile() {
        let lifecycle = Arc::default();
        let mut finished =
            start_write(&lifecycle, IfAbandoned::Finish, Duration::from_secs(20)).await;
        lifecycle.drain(Duration::from_secs(30)).await;
        assert_eq!(finished.try_recv(), Ok(()));
    }
}
