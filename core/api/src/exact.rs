//! JSON that a script has returned, kept as text. Parsing it would round long numbers and sort its keys.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Number, Value};

/// The deepest nesting of a result. `--jq` and most JSON parsers stop at 128 levels.
pub const MAX_DEPTH: usize = 100;

/// Valid JSON with no space between its tokens, each of which is as it was written.
///
/// It serializes inside a carrier object, which [`crate::Reply::to_json`] replaces with the text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Carrier", into = "Carrier")]
pub struct ExactJson(String);

#[derive(Serialize, Deserialize)]
struct Carrier {
    #[serde(rename = "exact-json")]
    text: String,
}

impl From<Carrier> for ExactJson {
    fn from(carrier: Carrier) -> Self {
        Self(carrier.text)
    }
}

impl From<ExactJson> for Carrier {
    fn from(json: ExactJson) -> Self {
        Self { text: json.0 }
    }
}

impl ExactJson {
    /// `None` if `text` is not JSON, or is nested too deeply.
    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_str::<&RawValue>(text).ok()?;
        let (mut compact, mut depth) = (String::with_capacity(text.len()), 0_usize);
        for token in tokens(text) {
            match token {
                "[" | "{" if depth == MAX_DEPTH => return None,
                "[" | "{" => depth += 1,
                "]" | "}" => depth = depth.saturating_sub(1),
                _ => {}
            }
            // Most readers take `-0` for an integer, and lose its sign.
            compact += if token == "-0" { "-0.0" } else { token };
        }
        Some(Self(compact))
    }

    /// The JSON string that holds `text`.
    pub fn of_string(text: &str) -> Self {
        Self(Value::from(text).to_string())
    }

    /// Its text, if it is a string.
    pub fn as_string(&self) -> Option<String> {
        serde_json::from_str(&self.0).ok()
    }

    /// The JSON on one line.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The same JSON, with `change` applied to each of its strings.
    pub fn with_strings(&self, change: impl Fn(&mut Value)) -> Self {
        let rewrite = |token: &str| match token.starts_with('"').then(|| token.parse::<Value>()) {
            Some(Ok(mut string)) => {
                change(&mut string);
                string.to_string()
            }
            _ => token.to_owned(),
        };
        Self(tokens(&self.0).map(rewrite).collect())
    }

    /// The JSON with each member on a line of its own.
    pub fn indented(&self) -> String {
        let (mut text, mut depth, mut previous) = (String::new(), 0_usize, "");
        for token in tokens(&self.0) {
            let follows_opening = matches!(previous, "[" | "{");
            let is_closing = matches!(token, "]" | "}");
            depth = (depth + usize::from(follows_opening)).saturating_sub(is_closing.into());
            if follows_opening != is_closing || previous == "," {
                text.push('\n');
                text.extend(std::iter::repeat_n("  ", depth));
            } else if previous == ":" {
                text.push(' ');
            }
            text += token;
            previous = token;
        }
        text
    }
}

/// JavaScript's `Number.MAX_SAFE_INTEGER`. A number beyond it stands for several integers.
pub const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;

/// Whether `number` had too many digits for the parser that read it.
pub fn may_be_rounded(number: &Number) -> bool {
    number.is_f64() && number.as_f64().is_some_and(|float| float.abs() > MAX_SAFE_INTEGER)
}

impl fmt::Display for ExactJson {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// The strings, numbers, words and punctuation of valid JSON.
fn tokens(mut rest: &str) -> impl Iterator<Item = &str> {
    let is_punctuation = |byte: u8| b"[]{},:".contains(&byte);
    std::iter::from_fn(move || {
        rest = rest.trim_ascii_start();
        let mut bytes = rest.bytes();
        let length = match bytes.next()? {
            b'"' => {
                let mut is_escaped = false;
                2 + bytes.position(|byte| {
                    let is_end = byte == b'"' && !is_escaped;
                    is_escaped = byte == b'\\' && !is_escaped;
                    is_end
                })?
            }
            first if is_punctuation(first) => 1,
            _ => {
                let is_inside = |byte: &u8| !is_punctuation(*byte) && !byte.is_ascii_whitespace();
                1 + bytes.take_while(is_inside).count()
            }
        };
        let (token, after) = rest.split_at_checked(length)?;
        rest = after;
        Some(token)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_space_between_tokens_changes() {
        let text = " { \"z\" : [ 1.10, 1e999 ,\n123456789012345678901234567890 ], \"a \\\" ]\\\\\": \"茶 , \" } ";
        assert_eq!(
            ExactJson::parse(text).unwrap().as_str(),
            r#"{"z":[1.10,1e999,123456789012345678901234567890],"a \" ]\\":"茶 , "}"#
        );
        for bad in ["", "{", "[1,]", "1 2", &("[".repeat(101) + &"]".repeat(101))] {
            assert_eq!(ExactJson::parse(bad), None, "{bad}");
        }
    }

    #[test]
    fn indenting_agrees_with_serde_json() {
        for value in [json!({ "a": [], "b": [{}, [1, { "c": null }]], "d": ",:{" }), json!(1)] {
            let exact = ExactJson::parse(&value.to_string()).unwrap();
            assert_eq!(exact.indented(), format!("{value:#}"));
        }
    }
}
