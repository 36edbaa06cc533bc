//! Making a request as the page.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use encoding_rs::{Encoding, UTF_8};
use serde_json::{Value, json};

use crate::cdp::Fields;
use crate::fault::{Code, Fault, Result, clip};
use crate::perform::merge;
use crate::text::{MAX_CHARS, start_of};
use crate::{Attempt, Browser, scheme, source};

/// The most of a reply's body that is read.
const MAX_BODY_BYTES: usize = 32 << 20;

const PARTIAL_CONTENT: u16 = 206;

impl Browser {
    /// Unless `body` is the very bytes that came, those are under `whole`, as `text` or `base64`, for the caller to save.
    pub(crate) async fn fetch(
        &self,
        url: &str,
        method: Option<&str>,
        headers: &[String],
        body: Option<&str>,
        attempt: &Attempt,
    ) -> Result<Value> {
        let url = scheme::typed(url, Some(&self.url()?))?;
        let method = method.unwrap_or(if body.is_some() { "POST" } else { "GET" }).to_uppercase();
        let pairs = headers.iter().map(|header| {
            header.split_once(':').map(|(name, value)| [name.trim(), value.trim()]).ok_or_else(
                || {
                    let message = format!("\"{}\" is no header.", clip(header, 60));
                    Fault::new(Code::Usage, message, "Write it as `Name: value`.")
                },
            )
        });
        let init = json!({ "method": method, "headers": pairs.collect::<Result<Vec<_>>>()?, "body": body });
        let page = self.document(&self.main_frame()?).await?;
        self.act(attempt);
        let reply = page.run("fetch", json!([url.as_str(), init, MAX_BODY_BYTES])).await?;
        if reply.is("/isRefusal") || reply.get("failure").is_some() {
            // The events of the request may be just behind its result.
            let shown = clip(url.as_str(), 200);
            let is_ours = |it: &crate::traffic::Refusal| it.url == shown || reply.is("/isRefusal");
            let find =
                |state: &mut crate::state::State| state.traffic.refusals.iter().rposition(is_ours);
            self.within(std::time::Duration::from_millis(200), |state| find(state).is_some()).await;
            let state = &mut *self.state();
            if let Some(it) = find(state).map(|at| state.traffic.refusals.remove(at)) {
                return Err(Fault::refused(&it.reason, it.cause, it.next));
            }
        }
        if let Some(failure) = reply.at("/failure").as_str() {
            let next = "The page's own rules apply: its content security policy, and CORS. \
                A write may have been sent all the same, so check before you repeat one.";
            let message = format!("The request failed: {}.", clip(failure, 200));
            return Err(Fault::new(Code::LoadFailed, message, next));
        }
        let head = json!({
            "http_status": reply.at("/status"),
            "content_type": clip(reply.text("/type"), 200),
        });
        let content_type = reply.text("/type").to_ascii_lowercase();
        let may_be_page =
            ["html", "multipart/byteranges"].iter().any(|kind| content_type.contains(kind));
        if may_be_page && reply.at("/status") == PARTIAL_CONTENT {
            let message =
                "hb cannot tell a secret field in a part of a page's source, so that is not shown.";
            return Err(Fault::new(Code::SecretField, message, "Fetch it without `Range`."));
        }
        let bytes = BASE64_STANDARD.decode(reply.text("/base64"));
        let bytes = bytes.map_err(|_| Fault::browser("the reply's body is damaged"))?;
        let declared = Encoding::for_bom(&bytes)
            .map(|(encoding, _)| encoding)
            .or_else(|| charset(&content_type));
        let encoding = declared.unwrap_or(UTF_8);
        let is_page = may_be_page || content_type.is_empty();
        let body = match is_page.then(|| source::without_secrets(&bytes, encoding)).flatten() {
            Some(shown) => {
                let note = "The values of its secret fields are hidden, in any saved file too.";
                merge(describe(&shown, encoding), json!({ "note": note }))
            }
            None => describe(&bytes, encoding),
        };
        Ok(merge(head, body))
    }
}

fn charset(content_type: &str) -> Option<&'static Encoding> {
    let label = content_type.split_once("charset=")?.1.split(';').next()?;
    Encoding::for_label(label.trim().trim_matches('"').as_bytes())
}

/// `body`, if the bytes are text, and `whole`, unless that has all of them as they are.
fn describe(bytes: &[u8], encoding: &'static Encoding) -> Value {
    let (text, _, is_malformed) = encoding.decode(bytes);
    let fields = if is_malformed { json!({ "body": null }) } else { start_of("body", &text) };
    let whole = match str::from_utf8(bytes) {
        Ok(same) if same == text && text.chars().count() <= MAX_CHARS => return fields,
        Ok(utf8) => json!({ "text": utf8 }),
        Err(_) => json!({ "base64": BASE64_STANDARD.encode(bytes) }),
    };
    merge(fields, json!({ "whole": whole }))
}
