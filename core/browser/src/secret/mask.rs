//! Hides the values of secret fields in URLs and in previews of forms.

use std::collections::HashSet;

use hb_api::{ExactJson, Fault, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::HIDDEN;

const MAX_NAMES: usize = 32;

/// The names of the secret fields that have had a value, which a form may then put in a URL.
///
/// Masking goes by name. Masking by value would tell an agent when it had guessed a secret.
#[derive(Clone, Default)]
pub struct SecretMask {
    encoded_names: HashSet<String>,
}

impl SecretMask {
    pub(crate) fn add_name(&mut self, name: &str) {
        if (1..100).contains(&name.len()) && self.encoded_names.len() < MAX_NAMES {
            self.encoded_names.insert(url_encoded(name));
        }
    }

    /// Masks every URL in `text`.
    pub fn text(&self, text: &str) -> String {
        let is_in_value = |next: char| !matches!(next, '&' | '#' | '"') && !next.is_whitespace();
        let names = self.encoded_names.iter();
        let keys = names.flat_map(|name| ['?', '&'].map(|separator| format!("{separator}{name}=")));
        keys.fold(text.to_owned(), |text, key| {
            let mut parts = text.split(&key);
            let start = parts.next().unwrap_or_default().to_owned();
            parts.fold(start, |done, part| {
                done + &key + HIDDEN + part.trim_start_matches(is_in_value)
            })
        })
    }

    /// Masks the preview of a form, which has `name=value` on each line.
    pub fn form(&self, preview: &str) -> String {
        let mask_line = |line: &str| match line.split_once('=') {
            Some((name, _)) if self.encoded_names.contains(&url_encoded(name)) => {
                format!("{name}={HIDDEN}")
            }
            _ => line.into(),
        };
        preview.split('\n').map(mask_line).collect::<Vec<_>>().join("\n")
    }

    /// Masks every URL in every string of `value`, including those in a script's result.
    fn json(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.json(item)),
            Value::Object(fields) => match ExactJson::deserialize(&*fields) {
                Ok(exact) => {
                    let masked = exact.with_strings(|string| self.json(string));
                    *value = serde_json::to_value(masked).unwrap_or_default();
                }
                Err(_) => fields.values_mut().for_each(|field| self.json(field)),
            },
            _ => {}
        }
    }

    /// Masks every string of a reply. It goes through JSON, so that no field can be overlooked.
    pub fn apply<T: Serialize + DeserializeOwned>(&self, reply: T) -> Result<T> {
        if self.encoded_names.is_empty() {
            return Ok(reply);
        }
        let masked = serde_json::to_value(reply).and_then(|mut json| {
            self.json(&mut json);
            serde_json::from_value(json)
        });
        masked.map_err(|error| Fault::system("hide the values of secret fields", error))
    }
}

fn url_encoded(name: &str) -> String {
    url::form_urlencoded::byte_serialize(name.as_bytes()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn url_in_a_scripts_result_is_masked_and_the_result_stays_exact_json() {
        let mut mask = SecretMask::default();
        mask.add_name("pw");
        let result = ExactJson::parse(r#"{"z":"<a href=\"/in?pw=a\\b\">","n":1.10}"#).unwrap();
        let [masked] = mask.apply([result]).unwrap();
        assert_eq!(masked.as_str(), r#"{"z":"<a href=\"/in?pw=[hidden]\">","n":1.10}"#);
    }
}
