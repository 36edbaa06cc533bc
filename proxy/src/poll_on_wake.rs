//! Saves a busy task from polling a future that is rarely ready, such as a stop or a time-out.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;

/// Polls `future` only after its own waker was called, and not each time that its task is woken.
pub(crate) async fn poll_on_wake<T>(future: impl Future<Output = T>) -> T {
    let flag = Arc::new(WakeFlag { is_set: true.into(), task: AtomicWaker::new() });
    let waker = Waker::from(flag.clone());
    let mut future = std::pin::pin!(future);
    let mut task_waker: Option<Waker> = None;
    std::future::poll_fn(|cx| {
        let is_new =
            !task_waker.as_ref().is_some_and(|task_waker| task_waker.will_wake(cx.waker()));
        if !is_new && !flag.is_set.load(Ordering::Acquire) {
            return Poll::Pending;
        }
        // In this order, a wake at any moment either is seen by the poll below or wakes the task.
        flag.is_set.swap(false, Ordering::AcqRel);
        flag.task.register(task_waker.insert(cx.waker().clone()));
        let polled = Pin::as_mut(&mut future).poll(&mut Context::from_waker(&waker));
        if polled.is_pending() && flag.is_set.load(Ordering::Acquire) {
            cx.waker().wake_by_ref();
        }
        polled
    })
    .await
}

struct WakeFlag {
    is_set: AtomicBool,
    task: AtomicWaker,
}

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.is_set.store(true, Ordering::Release);
        self.task.wake();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn future_is_polled_only_after_its_own_wake() {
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
        assert_eq!(tokio::join!(poll_on_wake(counted), busy).0, Ok(7));
        assert!(polls <= 3, "{polls}");
    }
}
