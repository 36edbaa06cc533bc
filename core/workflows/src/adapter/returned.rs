//! Turns what an adapter's function has returned into a reply: its data, or its `{error, hint}`.

use std::collections::BTreeMap;

use hb_api::adapter::{AdapterReply, LongResult};
use hb_api::{Code, ExactJson, Fault, MAX_CHARS, Reply, Result, Status, clip};
use hb_browser::Returned;
use hb_run::Run;
use serde_json::value::RawValue;

const PREVIEW_CHARS: usize = 2000;
const MAX_MESSAGE_CHARS: usize = 2000;

const LOGIN_ADVICE: &str =
    "If it needs a login, give --account NAME. The user saves one on the page of `hb ui`.";

/// The error that an adapter reports by returning an object with an `error` field.
#[derive(Debug, PartialEq)]
struct ReportedError {
    message: String,
    hint: Option<String>,
    /// Whether the object has anything that `message` and `hint` leave out.
    has_more: bool,
}

pub(super) fn reply_for(run: &Run, returned: Returned) -> Result<Reply<AdapterReply>> {
    let Some(ReportedError { message, hint, has_more }) = reported_error(&returned.json) else {
        return save_data(run, returned).map(Reply::ok);
    };
    let body = if has_more { save_data(run, returned)? } else { AdapterReply::default() };
    let status = Status::Error(Fault::new(Code::Adapter, message, LOGIN_ADVICE));
    Ok(Reply::new(status, AdapterReply { hint: Some(hint.map(Into::into)), ..body }))
}

/// Saves the data in the run's folder. The reply has it too, or a preview if it is too long.
fn save_data(run: &Run, Returned { json, inexact }: Returned) -> Result<AdapterReply> {
    let is_long = json.as_str().chars().nth(MAX_CHARS).is_some();
    let text = if is_long { json.to_string() } else { json.indented() + "\n" };
    let path = run.records().files.save(run.id(), "results", "data.json", text.as_bytes())?;
    let mut body = AdapterReply { data: Some(json.into()), inexact, ..AdapterReply::default() };
    if is_long {
        body.data = ExactJson::parse("null").map(Into::into);
        body.long = Some(LongResult {
            path: run.folder().join(path).to_string_lossy().into(),
            size: text.len(),
            preview: text.chars().take(PREVIEW_CHARS).collect::<String>().into(),
        });
        body.remarks.add_note(format!(
            "The result is too long to give whole. `hb site wait --run {} --jq FILTER` trims it, and runs nothing again.",
            run.id()
        ));
    }
    Ok(body)
}

fn reported_error(returned: &ExactJson) -> Option<ReportedError> {
    let mut fields: BTreeMap<String, &RawValue> = serde_json::from_str(returned.as_str()).ok()?;
    let error = fields.remove("error").filter(|error| is_failure(error))?;
    let hint = fields.remove("hint");
    let is_cut = [error].into_iter().chain(hint).any(|value| value.get().len() > MAX_MESSAGE_CHARS);
    let as_text = |value: &RawValue| {
        let text = serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().to_owned());
        clip(&text, MAX_MESSAGE_CHARS)
    };
    Some(ReportedError {
        message: as_text(error),
        hint: hint.filter(|hint| !is_empty(hint)).map(as_text),
        has_more: is_cut || !fields.is_empty(),
    })
}

/// A whole number may be an error code, such as 404. One with a fraction is a measurement.
fn is_failure(error: &RawValue) -> bool {
    !is_empty(error)
        && error.get().parse().map_or(true, |number: f64| number != 0.0 && number.fract() == 0.0)
}

fn is_empty(value: &RawValue) -> bool {
    ["null", "false", "\"\"", "[]"].contains(&value.get())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error_in(json: &str) -> Option<ReportedError> {
        reported_error(&ExactJson::parse(json).unwrap())
    }

    #[test]
    fn empty_or_measured_error_field_is_data() {
        for json in
            ["[1]", r#"{"error":null}"#, r#"{"error":""}"#, r#"{"error":0}"#, r#"{"error":0.5}"#]
        {
            assert_eq!(error_in(json), None, "{json}");
        }
    }

    #[test]
    fn error_keeps_its_data_only_if_that_says_more() {
        let plain =
            ReportedError { message: "No".into(), hint: Some("Log in".into()), has_more: false };
        assert_eq!(error_in(r#"{"error":"No","hint":"Log in"}"#), Some(plain));
        let with_data = ReportedError { message: "404".into(), hint: None, has_more: true };
        assert_eq!(error_in(r#"{"error":404,"hint":"","id":7}"#), Some(with_data));
    }
}
