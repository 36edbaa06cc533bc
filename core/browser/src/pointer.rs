//! Clicking and scrolling, and sending input.

use futures_util::future::try_join_all;
use serde_json::{Value, json};

use crate::command::{Direction, Ref};
use crate::fault::{Code, Fault, Result};
use crate::mouse::Motion;
use crate::{Attempt, Browser};

impl Browser {
    pub(crate) async fn click(
        &self,
        name: Ref,
        double: bool,
        right: bool,
        attempt: &Attempt,
    ) -> Result<Value> {
        self.mouse(Some(name), None, &Motion::click(double, right), attempt).await
    }

    pub(crate) async fn scroll(
        &self,
        direction: Direction,
        name: Option<Ref>,
        pixels: Option<u32>,
        attempt: &Attempt,
    ) -> Result<Value> {
        if direction == Direction::To && name.is_none() {
            let next = "Give the ref of the element to bring into view.";
            return Err(Fault::new(Code::Usage, "`scroll to` needs a ref.", next));
        }
        let node = self.node_or_page(name).await?;
        self.act(attempt);
        Ok(json!({ "scroll": node.run("scroll", json!([direction, pixels])).await? }))
    }

    /// Sends events to the current tab all at once, so that none is left out if the attempt is dropped.
    pub(crate) async fn input(
        &self,
        method: &str,
        events: Vec<Value>,
        attempt: &Attempt,
    ) -> Result<Value> {
        let (session, tab) = (self.session()?, self.state().own_tab());
        self.act(attempt);
        let sent: Vec<_> =
            events.into_iter().map(|it| self.cdp.call(&session, method, it)).collect();
        match try_join_all(sent).await {
            // The input may be what closed the tab.
            Err(fault) if self.state().tabs.contains_key(&tab) => Err(fault),
            _ => Ok(json!({})),
        }
    }
}
