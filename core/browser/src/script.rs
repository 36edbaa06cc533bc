//! Running JavaScript in the page.

use serde_json::{Value, json};

use crate::cdp::Fields;
use crate::fault::{Code, Fault, Result, clip};
use crate::journal::thrown;
use crate::perform::merge;
use crate::returned::{self, Returned};
use crate::text::{MAX_CHARS, start_of};
use crate::{Attempt, Browser};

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
        let object = reply.pointer("/result/objectId").cloned();
        if let Some(object) = object.as_ref().filter(|_| reply.get("exceptionDetails").is_none()) {
            let params = returned::writing(object, None);
            reply = self.cdp.call(&session, "Runtime.callFunctionOn", params).await?;
        }
        self.cdp.send(&session, "Runtime.releaseObjectGroup", json!({ "objectGroup": "eval" }));
        if let Some(details) = reply.get("exceptionDetails") {
            let message = format!("The script threw: {}", clip(&thrown(details), 1000));
            return Err(Fault::new(Code::Script, message, "Mend the script, and run it again."));
        }
        let returned = match object {
            Some(_) => Returned::read(&reply).map_err(|why| {
                let message = format!("The script ran, but its result is {why}.");
                Fault::new(Code::Script, message, "Have it give less, as plain data.")
            })?,
            None => Returned::of_primitive(reply.at("/result")),
        };
        let flags = returned.flags("value");
        let text = returned.json.as_string().unwrap_or_else(|| returned.json.to_string());
        let fields = match text.chars().count() > MAX_CHARS {
            true => merge(start_of("value", &text), json!({ "whole": { "text": text } })),
            false => json!({ "value": returned.json.into_carrier() }),
        };
        Ok(merge(fields, flags))
    }
}
