//! What an adapter's function has returned: its data, or `{error, hint}`.

use std::collections::BTreeMap;

use hb_browser::{Code, Fault, MAX_CHARS, Result, Returned, clip};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::home::unrecorded;
use crate::reply::Reply;
use crate::run::Run;

const PREVIEW_CHARS: usize = 2000;
const MAX_MESSAGE_CHARS: usize = 2000;

const NOTHING: [&str; 4] = ["null", "false", "\"\"", "[]"];

const AFTER_ERROR: &str =
    "If it needs a login, give --account NAME. The person saves one on the page of `hb ui`.";

impl Run {
    /// An error keeps its `data` too, unless its message and its hint say all of that.
    pub(super) fn read_result(&self, returned: Returned) -> Result<Reply> {
        let fields: BTreeMap<String, &RawValue> =
            serde_json::from_str(returned.json.as_str()).unwrap_or_default();
        let Some(error) = fields.get("error").filter(|error| is_failure(error)) else {
            return self.keep_data(&returned).map(Reply::ok);
        };
        let words = |raw: &RawValue| {
            let text = serde_json::from_str(raw.get()).unwrap_or_else(|_| raw.get().to_owned());
            clip(&text, MAX_MESSAGE_CHARS)
        };
        let hint = fields
            .get("hint")
            .filter(|hint| !NOTHING.contains(&hint.get()))
            .map(|hint| words(hint));
        let reply = Reply::from(Fault::new(Code::Adapter, words(error), AFTER_ERROR))
            .with(json!({ "hint": hint }));
        let is_said = |(key, raw): (&String, &&RawValue)| {
            ["error", "hint"].contains(&&**key) && raw.get().len() <= MAX_MESSAGE_CHARS
        };
        match fields.iter().all(is_said) {
            true => Ok(reply),
            false => self.keep_data(&returned).map(|data| reply.with(data)),
        }
    }

    /// Saves it in the run's folder, and gives the fields of the reply.
    fn keep_data(&self, returned: &Returned) -> Result<Value> {
        let json = &returned.json;
        let is_long = json.as_str().chars().nth(MAX_CHARS).is_some();
        let kept = if is_long { json.to_string() } else { json.indented() + "\n" };
        let path = self.records().save_file(&self.id, "results", "data.json", kept.as_bytes());
        let path = self.folder().join(path.map_err(unrecorded)?);
        let fields = match is_long {
            false => json!({ "data": json.clone().into_carrier() }),
            true => json!({
                "data": null, "size": kept.len(), "path": path.to_string_lossy(),
                "preview": kept.chars().take(PREVIEW_CHARS).collect::<String>(),
                "note": format!("The result is too long to give whole. `hb site wait --run {} --jq FILTER` trims it, and runs nothing again.", self.id),
            }),
        };
        Ok(hb_browser::merge(fields, returned.flags("data")))
    }
}

/// A whole number may be a code, such as 404. One with a fraction is a measurement.
fn is_failure(error: &RawValue) -> bool {
    match error.get() {
        empty if NOTHING.contains(&empty) => false,
        other => other.parse().map_or(true, |number: f64| number != 0.0 && number.fract() == 0.0),
    }
}
