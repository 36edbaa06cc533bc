//! Running JavaScript in the page, and making a request as the page.

use serde_json::{Value, json};

use crate::cdp::Fields;
use crate::fault::{Code, Fault, Result, clip};
use crate::journal::thrown;
use crate::perform::merge;
use crate::text::{MAX_CHARS, piece};
use crate::{Attempt, Browser, scheme};

/// The most of a reply's body that is read.
const MAX_BODY_BYTES: usize = 32 << 20;

impl Browser {
    pub(crate) async fn eval(&self, script: &str, attempt: &Attempt) -> Result<Value> {
        let (session, origin) = (self.session()?, json!(self.check_place(attempt)?.origin));
        // A navigation may still come between that check and the call. A page cannot forge `location`.
        let script =
            format!("if (location.origin !== {origin}) throw 'the page has changed'; {script}");
        self.act(attempt);
        // As in a console, `await` works at the top, and a name can be declared again.
        let params = json!({ "expression": script, "replMode": true, "objectGroup": "eval" });
        let mut reply = self.cdp.call(&session, "Runtime.evaluate", params).await?;
        if let Some(object) = reply.at("/result/objectId").as_str()
            && reply.get("exceptionDetails").is_none()
        {
            let params = json!({
                "objectId": object, "functionDeclaration": "function () { return this }",
                "awaitPromise": true, "returnByValue": true,
            });
            reply = self.cdp.call(&session, "Runtime.callFunctionOn", params).await?;
        }
        self.cdp.send(&session, "Runtime.releaseObjectGroup", json!({ "objectGroup": "eval" }));
        if let Some(details) = reply.get("exceptionDetails") {
            let message = format!("The script threw: {}", clip(&thrown(details), 1000));
            return Err(Fault::new(Code::Script, message, "Mend the script, and run it again."));
        }
        let value = reply.pointer("/result/value").unwrap_or(reply.at("/result/description"));
        let text = value.as_str().map_or_else(|| value.to_string(), String::from);
        Ok(match text.chars().count() > MAX_CHARS {
            true => json!({ "value": piece("", &text, 0)?.get(""), "whole": { "text": text } }),
            false => json!({ "value": value }),
        })
    }

    /// A body that is long or no text comes under `whole`, as `text` or `base64`, for the caller to save.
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
        Ok(merge(
            head,
            match reply.at("/text").as_str() {
                Some(text) if text.chars().count() <= MAX_CHARS => json!({ "body": text }),
                Some(text) => {
                    json!({ "body": piece("", text, 0)?.get(""), "whole": { "text": text } })
                }
                None => json!({ "body": null, "whole": { "base64": reply.text("/base64") } }),
            },
        ))
    }
}
