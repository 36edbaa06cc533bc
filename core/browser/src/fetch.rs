//! The `fetch` command: a request from inside the page, with its cookies and under its rules.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use encoding_rs::{Encoding, UTF_8};
use hb_api::browser::{Fetched, Output, Refusal, scheme};
use hb_api::{Code, Fault, Remarks, Result, Untrusted, clip};
use tokio::time::timeout;

use crate::attempt::Attempt;
use crate::dom::{Dom, FetchInit, FetchOutcome};
use crate::performed::{Attachment, AttachmentKind, Performed, truncate};
use crate::secret::redact_source;
use crate::state::State;

const MAX_BODY_BYTES: usize = 32 << 20;

/// How far a request's network events may lag behind its result.
const EVENT_LAG: Duration = Duration::from_millis(200);

const PARTIAL_CONTENT: u64 = 206;

pub(crate) struct FetchRequest<'a> {
    /// It may be relative to the page.
    pub(crate) url: &'a str,
    pub(crate) method: Option<&'a str>,
    /// Each as `Name: value`.
    pub(crate) headers: &'a [String],
    pub(crate) body: Option<&'a str>,
}

impl FetchRequest<'_> {
    pub(crate) async fn send(&self, attempt: &Attempt) -> Result<Performed> {
        let page = &attempt.page;
        let url = scheme::typed(self.url, Some(&page.url()?))?;
        let init = self.init()?;
        let document = Dom(page).main_document().await?;
        attempt.mark_acted();
        let outcome = document.fetch(url.as_str(), &init, MAX_BODY_BYTES).await?;
        if outcome.is_refusal || outcome.failure.is_some() {
            let listed_url = clip(url.as_str(), 200);
            // After a redirect the URL differs, and then only a readable refusal is known to be one.
            let is_own =
                |refusal: &Refusal| outcome.is_refusal || *refusal.url.as_data() == listed_url;
            let take_own = |state: &mut State| state.network.refusals.take_latest(is_own);
            if let Ok(Ok(refusal)) = timeout(EVENT_LAG, page.state.until(take_own)).await {
                return Err(refusal);
            }
        }
        if let Some(failure) = &outcome.failure {
            let next = "The page's own rules apply: its content security policy, and CORS. \
                A write may have been sent all the same, so check before you repeat one.";
            let message = format!("The request failed: {}.", clip(failure, 200));
            return Err(Fault::new(Code::LoadFailed, message, next));
        }
        read_response(&outcome)
    }

    fn init(&self) -> Result<FetchInit<'_>> {
        let default_method = if self.body.is_some() { "POST" } else { "GET" };
        let headers = self.headers.iter().map(|header| match header.split_once(':') {
            Some((name, value)) => Ok([name.trim(), value.trim()]),
            None => {
                let message = format!("\"{}\" is not a header.", clip(header, 60));
                Err(Fault::new(Code::Usage, message, "Write it as `Name: value`."))
            }
        });
        Ok(FetchInit {
            method: self.method.unwrap_or(default_method).to_uppercase(),
            headers: headers.collect::<Result<_>>()?,
            body: self.body,
        })
    }
}

/// Unless the result's `body` is exactly the bytes that were received, those are attached.
fn read_response(response: &FetchOutcome) -> Result<Performed> {
    let content_type = response.content_type.to_ascii_lowercase();
    let may_be_html =
        ["html", "multipart/byteranges"].iter().any(|kind| content_type.contains(kind));
    if may_be_html && response.status == PARTIAL_CONTENT {
        let message =
            "hb cannot recognise a secret field in part of a page's source, so it is not shown.";
        return Err(Fault::new(Code::SecretField, message, "Fetch it without `Range`."));
    }
    let decoded = BASE64_STANDARD.decode(&response.base64);
    let mut bytes = decoded.map_err(|_| Fault::browser("the response's body is damaged"))?;
    let by_mark = Encoding::for_bom(&bytes).map(|(encoding, _)| encoding);
    let encoding = by_mark.or_else(|| charset(&content_type)).unwrap_or(UTF_8);
    let mut remarks = Remarks::default();
    if (may_be_html || content_type.is_empty())
        && let Some(redacted) = redact_source(&bytes, encoding)
    {
        remarks.add_note("The values of its secret fields are hidden, in any saved file too.");
        bytes = redacted;
    }
    let (text, _, is_malformed) = encoding.decode(&bytes);
    let body = (!is_malformed).then(|| truncate("body", &text, &mut remarks));
    let is_exact = body.as_ref().is_some_and(|body| body.as_bytes() == bytes);
    let is_utf8 = str::from_utf8(&bytes).is_ok();
    let kind = if is_utf8 { AttachmentKind::Text } else { AttachmentKind::Binary };
    let output = Output::Fetched(Fetched {
        http_status: response.status,
        content_type: clip(&response.content_type, 200).into(),
        body: body.map(Untrusted::new),
        path: None,
    });
    Ok(Performed { output, remarks, attachment: (!is_exact).then_some(Attachment { kind, bytes }) })
}

fn charset(content_type: &str) -> Option<&'static Encoding> {
    let label = content_type.split_once("charset=")?.1.split(';').next()?;
    Encoding::for_label(label.trim().trim_matches('"').as_bytes())
}
