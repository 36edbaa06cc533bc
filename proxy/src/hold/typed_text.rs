//! Finds whether a write carries text that the agent typed, as an autosave does.
//!
//! Only masked text is searched. Otherwise an agent could test its guesses at a secret by typing them.

use hb_policy::{Keep, Target, mask_url};
use hyper::HeaderMap;
use percent_encoding::percent_decode_str;

use super::attributor::Attributed;
use super::spool::Spool;
use crate::preview::preview;
use crate::redact::TextRedactor;

/// Whether the URL or the body has one of the typed texts: plain, URL-encoded or JSON-escaped.
pub(crate) async fn has_typed_text(
    attributed: &Attributed,
    target: &Target,
    headers: &HeaderMap,
    body: &Spool,
    redactor: &TextRedactor,
) -> bool {
    if attributed.typed.is_empty() {
        return false;
    }
    let url = mask_url(&redactor.redact(&target.to_string()), Keep::PlainValues);
    let path_and_query = url.splitn(4, '/').nth(3).unwrap_or_default();
    if is_in_url(&attributed.typed, path_and_query) {
        return true;
    }
    let (headers, body, redactor) = (headers.clone(), body.clone(), redactor.clone());
    let focus = attributed.focus();
    let workers = body.workers();
    let search = move || preview(&headers, body.reader(), &focus, &redactor).has_typed_text;
    workers.run(search).await.unwrap_or(false)
}

fn is_in_url(typed: &[String], url: &str) -> bool {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let readings = [url.to_owned(), decode(url), decode(&url.replace('+', " "))];
    typed.iter().any(|text| {
        let json = serde_json::Value::from(text.as_str()).to_string();
        let escaped =
            json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(text);
        readings.iter().any(|reading| reading.contains(text) || reading.contains(escaped))
    })
}
