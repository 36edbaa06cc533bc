//! What an adapter or `eval` has returned. `returned.js` writes it in the page.

use std::collections::BTreeMap;

use hb_api::exact::MAX_SAFE_INTEGER;
pub use hb_api::exact::may_be_rounded;
use serde_json::{Value, json};

use crate::cdp::{Fields, mend_surrogates};
use crate::exact::{ExactJson, MAX_DEPTH};
use crate::fault::clip;

const WRITE_RESULT: &str = include_str!("returned.js");

const MAX_BYTES: usize = 32 << 20;
const MAX_LISTED: usize = 10;

/// A script's result.
pub struct Returned {
    /// The result itself.
    pub json: ExactJson,
    /// The path and the kind of the first values that `json` may not hold exactly.
    inexact: Vec<(String, String)>,
    inexact_count: u64,
}

/// The params of `Runtime.callFunctionOn` that write `object`, or with `args` what it returns for them.
pub(crate) fn writing(object: &Value, args: Option<&BTreeMap<String, String>>) -> Value {
    json!({
        "objectId": object, "functionDeclaration": WRITE_RESULT,
        "arguments": [{ "value": args }, { "value": MAX_BYTES }],
        "awaitPromise": true, "returnByValue": true,
    })
}

impl Returned {
    /// Reads the reply to [`writing`]. The error completes "its result is".
    pub(crate) fn read(reply: &Value) -> Result<Self, String> {
        let written = reply.at("/result/value");
        let text = written.text("/text");
        if written.is("/isTooLarge") || text.len() > MAX_BYTES {
            return Err(format!("over {} MiB", MAX_BYTES >> 20));
        }
        let json = match written.is("/isString") {
            true => ExactJson::of_string(text),
            false => parse(text).ok_or(format!("nested over {MAX_DEPTH} deep"))?,
        };
        let listed = written.list("/inexact").iter().take(MAX_LISTED);
        let inexact = listed.map(|loss| (clip(loss.text("/at"), 200), clip(loss.text("/was"), 40)));
        let inexact_count = written.number("/inexactCount") as u64;
        Ok(Self { json, inexact: inexact.collect(), inexact_count })
    }

    /// Reads the protocol's `RemoteObject` of a value that is no object. It needs no page, which may be leaving.
    pub(crate) fn of_primitive(object: &Value) -> Self {
        // The description of a number has JavaScript's own digits. NaN and Infinity are no JSON, so they stay words.
        let text = match object.text("/type") {
            "number" | "bigint" => object.text("/description").trim_end_matches('n').into(),
            _ => object.at("/value").to_string(),
        };
        let json = ExactJson::parse(&text).unwrap_or_else(|| ExactJson::of_string(&text));
        let is_unsafe = object.number("/value").abs() > MAX_SAFE_INTEGER;
        let inexact = Vec::from_iter(is_unsafe.then(|| (String::new(), "unsafe-integer".into())));
        Self { json, inexact, inexact_count: is_unsafe.into() }
    }

    /// Takes a string that holds a JSON object, list or string for that. One such as "1.10" stays a string.
    pub(crate) fn unwrapped(self) -> Self {
        let text = self.json.as_string();
        let inner = text.filter(|text| text.trim_start().starts_with(['{', '[', '"']));
        Self { json: inner.and_then(|text| parse(&text)).unwrap_or(self.json), ..self }
    }

    /// The fields that flag its inexact values, in a reply that has the result under `key`.
    pub fn flags(&self, key: &str) -> Value {
        let row =
            |(path, was): &(String, String)| json!({ "at": format!(".{key}{path}"), "was": was });
        match self.inexact.is_empty() {
            true => json!({}),
            false => json!({
                "inexact": self.inexact.iter().map(row).collect::<Vec<_>>(),
                "inexact_count": self.inexact_count,
            }),
        }
    }
}

fn parse(text: &str) -> Option<ExactJson> {
    let mut bytes = text.as_bytes().to_vec();
    mend_surrogates(&mut bytes);
    ExactJson::parse(str::from_utf8(&bytes).ok()?)
}
