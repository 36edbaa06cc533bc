//! Brings a script's result out of the page without rounding or reordering it.

use std::collections::BTreeMap;

use hb_api::browser::{Inexact, InexactValue};
use hb_api::exact::MAX_DEPTH;
use hb_api::{ExactJson, Result, clip};
use serde_json::Value;

use crate::attempt::Attempt;
use crate::cdp::from_value;
use crate::cdp::methods::{CallArgument, CallFunctionOn};
use crate::cdp::types::{RemoteObject, incoming};

const SERIALIZE: &str = include_str!("serialize.js");

const MAX_BYTES: usize = 32 << 20;
const MAX_LISTED: usize = 10;

/// JavaScript's `Number.MAX_SAFE_INTEGER`. A number beyond it stands for several integers.
const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;

/// A script's result.
pub struct Returned {
    /// The result itself.
    pub json: ExactJson,
    /// The values that `json` may not represent exactly.
    pub inexact: Inexact,
}

incoming! {
    /// What `serialize.js` returns.
    Serialized {
        is_too_large: bool,
        /// JSON, or the string itself if the result is one.
        text: String,
        is_string: bool,
        inexact: Vec<Loss>,
        inexact_count: u64,
    }
    Loss { at: String, was: String }
}

/// A statement that stops a script which has reached another site than the one that was approved.
///
/// The page can navigate after the check here and before the script runs. It cannot forge `location`.
pub(super) fn origin_guard(attempt: &Attempt) -> Result<String> {
    let origin = Value::from(attempt.require_bound_document()?);
    // `chains.js` takes the event as the start of an action. `void` keeps it from being the script's result.
    Ok(format!(
        "if (location.origin !== {origin}) throw 'the page has changed'; void window.dispatchEvent(new window.Event('hb-input'));"
    ))
}

/// The call that serializes an object. With `args`, the object is a function to call with them first.
pub(super) fn serialize<'a>(
    object_id: &'a str,
    args: Option<&BTreeMap<String, String>>,
) -> CallFunctionOn<'a> {
    CallFunctionOn {
        object_id,
        function_declaration: SERIALIZE,
        arguments: [CallArgument::new(args), CallArgument::new(MAX_BYTES)],
        return_by_value: true,
        await_promise: true,
    }
}

impl Returned {
    /// Reads the result of [`serialize`], for a reply that will have it in `field`.
    ///
    /// The error completes the sentence "its result is".
    pub(super) fn from_serialized(result: RemoteObject, field: &str) -> Result<Self, String> {
        let serialized: Serialized = from_value(result.value);
        if serialized.is_too_large || serialized.text.len() > MAX_BYTES {
            return Err(format!("over {} MiB", MAX_BYTES >> 20));
        }
        let json = match serialized.is_string {
            true => ExactJson::of_string(&serialized.text),
            false => parse(&serialized.text).ok_or(format!("nested over {MAX_DEPTH} deep"))?,
        };
        let losses = serialized.inexact.iter().take(MAX_LISTED);
        let listed = losses.map(|loss| inexact_value(field, &loss.at, &loss.was)).collect();
        Ok(Self { json, inexact: Inexact { listed, count: serialized.inexact_count } })
    }

    /// Reads a result that is not an object. This needs no call to the page, which may be navigating.
    pub(super) fn from_primitive(result: &RemoteObject, field: &str) -> Self {
        // A number's description has JavaScript's own digits. NaN and Infinity become strings.
        let text = match (&*result.r#type, &result.description) {
            ("number" | "bigint", Some(digits)) => digits.trim_end_matches('n').into(),
            _ => result.value.to_string(),
        };
        let json = ExactJson::parse(&text).unwrap_or_else(|| ExactJson::of_string(&text));
        let is_unsafe = result.value.as_f64().is_some_and(|number| number.abs() > MAX_SAFE_INTEGER);
        let listed = Vec::from_iter(is_unsafe.then(|| inexact_value(field, "", "unsafe-integer")));
        Self { json, inexact: Inexact { listed, count: is_unsafe.into() } }
    }

    /// Replaces a string that holds a JSON object, array or string with that. "1.10" stays a string.
    pub(super) fn with_embedded_json_parsed(self) -> Self {
        let text = self.json.as_string();
        let embedded = text.filter(|text| text.trim_start().starts_with(['{', '[', '"']));
        Self { json: embedded.and_then(|text| parse(&text)).unwrap_or(self.json), ..self }
    }
}

fn inexact_value(field: &str, path: &str, was: &str) -> InexactValue {
    InexactValue { at: format!(".{field}{}", clip(path, 200)).into(), was: clip(was, 40).into() }
}

fn parse(text: &str) -> Option<ExactJson> {
    let mut bytes = text.as_bytes().to_vec();
    replace_lone_surrogates(&mut bytes);
    ExactJson::parse(str::from_utf8(&bytes).ok()?)
}

/// Replaces each escaped lone surrogate with U+FFFD. JavaScript strings can hold one, Rust's cannot.
fn replace_lone_surrogates(json: &mut [u8]) {
    let code_unit = |json: &[u8], at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(br"\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut at = 0;
    while let Some(found) = json.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += found;
        match (code_unit(json, at), code_unit(json, at + 6)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => at += 6,
            (Some(0xd800..=0xdfff), _) => {
                json.iter_mut().skip(at).zip(br"\ufffd").for_each(|(old, new)| *old = *new);
            }
            _ => {}
        }
        at += 2;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lone_surrogates_are_replaced() {
        let mut json = br#""\ud83d\ude42 \ud83d \ude42\ud83d \\ud83d""#.to_vec();
        replace_lone_surrogates(&mut json);
        assert_eq!(serde_json::from_slice::<String>(&json).unwrap(), "🙂 � �� \\ud83d");
    }
}
