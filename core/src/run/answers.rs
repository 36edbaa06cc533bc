//! What waits in a run as the card page shows it, and the answers from there.

use hb_browser::{Code, Fault, Result, merge};
use hb_control::{Error, Scope};
use serde_json::{Value, json};

use super::Run;

/// The name in the audit log's receipts.
const APPROVER: &str = "the card page";

const MAX_DETAIL_CHARS: usize = 1 << 20;

impl Run {
    /// Each hold with nothing hidden but what the proxy masks, oldest first.
    pub(crate) fn questions(&self) -> Vec<Value> {
        let (live, folder) = (self.live.borrow(), format!("{}/", self.folder().display()));
        let whole = live.holds.waiting.iter().map(|it| {
            let screenshot =
                it.screenshot.as_ref().and_then(|path| path.as_ref()?.strip_prefix(&folder));
            merge(json!(it.hold), json!({ "kind": it.kind(), "screenshot": screenshot }))
        });
        whole.collect()
    }

    /// Answers holds of the proxy. One that has ended is passed over, unless all have.
    pub(crate) async fn answer_holds(
        &self,
        ids: &[String],
        allow: bool,
        scope: Option<Scope>,
    ) -> Result<()> {
        let (mut control, mut result) = (self.control().await.map_err(gone)?, Ok(()));
        let mut has_answered = false;
        for id in ids {
            match control.answer_as(APPROVER, id, allow, scope).await {
                Ok(()) => has_answered = true,
                Err(error) => result = Err(gone(error)),
            }
        }
        if has_answered { Ok(()) } else { result }
    }

    /// The whole request, unmasked.
    pub(crate) async fn detail(&self, id: &str) -> Result<Value> {
        let detail = async { self.control().await?.detail(id).await }.await.map_err(gone)?;
        let is_base64 = detail.decoded.is_none() && detail.encoding == hb_control::Encoding::Base64;
        let body = detail.decoded.unwrap_or(detail.body);
        let shown: String = body.chars().take(MAX_DETAIL_CHARS).collect();
        let is_cut = shown.len() < body.len();
        Ok(
            json!({ "url": detail.url, "headers": detail.headers, "body": shown, "cut": is_cut, "base64": is_base64 }),
        )
    }
}

fn gone(error: Error) -> Fault {
    Fault::new(Code::NoRun, format!("That did not count: {error}."), "See what waits now.")
}
