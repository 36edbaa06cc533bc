//! Keeps a future that is seldom ready, such as a stop or a time-out, off a busy task's path.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;

/// Polls `future` only when that has asked for it, and not each time that its task is woken.
pub(crate) async fn seldom<T>(future: impl Future<Output = T>) -> T {
    let bell = Arc::new(Bell { has_rung: true.into(), task: AtomicWaker::new() });
    let (waker, mut future) = (Waker::from(bell.clone()), std::pin::pin!(future));
    let mut known: Option<Waker> = None;
    std::future::poll_fn(|cx| {
        let is_new = !known.as_ref().is_some_and(|known| known.will_wake(cx.waker()));
        if !is_new && !bell.has_rung.load(Ordering::Acquire) {
            return Poll::Pending;
        }
        // In this order, a ring at any moment either is seen by the poll below or wakes the task.
        bell.has_rung.swap(false, Ordering::AcqRel);
        bell.task.register(known.insert(cx.waker().clone()));
        let polled = Pin::as_mut(&mut future).poll(&mut Context::from_waker(&waker));
        if polled.is_pending() && bell.has_rung.load(Ordering::Acquire) {
            cx.waker().wake_by_ref();
        }
        polled
    })
    .await
}

struct Bell {
    has_rung: AtomicBool,
    task: AtomicWaker,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.has_rung.store(true, Ordering::Release);
        self.task.wake();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn future_is_polled_only_when_it_has_asked_to_be() {
        let (sender, mut receiver) = tokio::sync::oneshot::channel();
        let mut polls = 0;
        let counted = std::future::poll_fn(|cx| {
            polls += 1;
            receiver.poll_unpin(cx)
        });
        let busy = async {
            for _ in 0..100 {
                tokio::task::yield_now().await;
            }
            sender.send(7)
        };
        assert_eq!(tokio::join!(seldom(counted), busy).0, Ok(7));
        assert!(polls <= 3, "{polls}");
    }
}
