//! Waits until an element can take an action, and finds where it is in the tab.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::cdp::Fields;
use crate::fault::{Code, Result};
use crate::node::Node;
use crate::{Attempt, Browser};

/// More frames than this are not inside each other, unless the browser lies.
pub(crate) const MAX_NESTING: usize = 32;

/// Tries until the target is ready, or the attempt's patience has run out.
pub(crate) async fn when_ready<T, F: Future<Output = Result<T>>>(
    attempt: &Attempt,
    mut try_once: impl FnMut(u32) -> F,
) -> Result<T> {
    let (deadline, mut tries) = (Instant::now() + attempt.patience, 0);
    loop {
        match try_once(tries).await {
            Err(fault)
                if matches!(fault.code, Code::Covered | Code::NotReady)
                    && Instant::now() < deadline => {}
            result => return result,
        }
        sleep(Duration::from_millis(u64::from(tries.min(5)) * 20)).await;
        tries += 1;
    }
}

impl Browser {
    /// The point of the tab at which the pointer would hit `node`, once it is in view and still.
    pub(crate) async fn aim(
        &self,
        node: &Node<'_>,
        must_be_enabled: bool,
        attempt: &Attempt,
    ) -> Result<(f64, f64)> {
        when_ready(attempt, |tries| async move {
            let point = node.run("aim", json!([must_be_enabled, tries])).await?;
            let point = self.lift(&node.frame, point, "hitFrame").await?;
            Ok((point.number("/x"), point.number("/y")))
        })
        .await
    }

    /// Takes a point or a box from `frame` out to the tab, by calling `verb` on each frame's owner.
    pub(crate) async fn lift(&self, frame: &str, mut shape: Value, verb: &str) -> Result<Value> {
        let mut frame = frame.to_owned();
        for _ in 0..MAX_NESTING {
            if self.state().frame(&frame)?.parent.is_none() {
                break;
            }
            let owner = self.owner(&frame).await?;
            shape = owner.run(verb, json!([shape])).await?;
            frame.clone_from(&owner.frame);
        }
        Ok(shape)
    }
}
