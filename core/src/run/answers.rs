//! What waits in a run as the card page shows it, and the answers from there.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_browser::{Code, Fault, Result, merge};
use hb_control::{Error, Scope};
use serde_json::{Value, json};

use super::Run;

/// The name in the audit log's receipts.
const APPROVER: &str = "the card page";

const MAX_DETAIL_CHARS: usize = 1 << 20;

impl Run {
    /// Each hold with nothing hidden but secrets, oldest first.
    pub(crate) fn questions(&self) -> Vec<Value> {
        let browser = self.browser_now();
        let (live, folder) = (self.live.borrow(), format!("{}/", self.folder().display()));
        let shown =
            live.holds.unanswered().filter(|it| it.own.is_some() || self.shows_holds(&live));
        let whole = shown.map(|it| {
            let screenshot =
                it.screenshot.as_ref().and_then(|path| path.as_ref()?.strip_prefix(&folder));
            let masking = browser.as_ref().filter(|_| it.own.is_none());
            let preview = masking
                .map_or(it.hold.preview.clone(), |masking| masking.mask_fields(&it.hold.preview));
            merge(
                merge(merge(json!(it.hold), it.own_fields()), self.about_adapter(it)),
                json!({ "screenshot": screenshot, "preview": preview, "japanese": it.japanese }),
            )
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
        let bytes = is_base64.then(|| BASE64_STANDARD.decode(&body).ok()).flatten();
        let body = bytes.map_or(body, |bytes| readable(&bytes));
        let shown: String = body.chars().take(MAX_DETAIL_CHARS).collect();
        let is_cut = shown.len() < body.len();
        Ok(json!({ "url": detail.url, "headers": detail.headers, "body": shown, "cut": is_cut }))
    }
}

/// A form with a file in it still has text to read.
fn readable(bytes: &[u8]) -> String {
    let enough = bytes.get(..4 * MAX_DETAIL_CHARS + 4).unwrap_or(bytes);
    enough
        .utf8_chunks()
        .map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii()))
        .collect()
}

fn gone(error: Error) -> Fault {
    Fault::new(Code::NoRun, format!("That did not count: {error}."), "See what waits now.")
}
