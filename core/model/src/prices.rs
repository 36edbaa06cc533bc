//! What a model's tokens cost.

use std::collections::BTreeMap;

use hb_browser::{Code, Fault, Result, clip};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Anthropic's list prices, in the order of `Price`'s fields. Where sources differ, the higher.
const LISTED: [(&str, [f64; 4]); 6] = [
    ("claude-sonnet-5", [2.0, 10.0, 2.5, 0.2]),
    ("claude-sonnet-5-5", [2.0, 10.0, 2.5, 0.2]),
    ("claude-opus-4-8", [5.0, 25.0, 6.25, 0.5]),
    ("claude-opus-5", [5.0, 25.0, 6.25, 0.5]),
    ("claude-opus-5-5", [4.0, 20.0, 5.0, 0.2]),
    ("claude-fable-5-1", [10.0, 50.0, 12.5, 0.25]),
];

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    input: f64,
    output: f64,
    cache_write: f64,
    cache_read: f64,
}

impl Price {
    /// The person's `own` prices go before the listed ones.
    pub fn of(model: &str, own: &BTreeMap<String, Self>) -> Result<Self> {
        let listed = LISTED.iter().find(|(name, _)| *name == model);
        let listed = listed.map(|&(_, [input, output, cache_write, cache_read])| Self {
            input,
            output,
            cache_write,
            cache_read,
        });
        let is_sound = |it: &Self| {
            [it.input, it.output, it.cache_write, it.cache_read]
                .iter()
                .all(|it| (0.0..f64::MAX).contains(it))
        };
        own.get(model).copied().or(listed).filter(is_sound).ok_or_else(|| {
            let model = clip(model, 80);
            let next = format!(
                "The person can put [prices.\"{model}\"] in settings.toml, with input, output, cache_write and cache_read in dollars for a million tokens."
            );
            Fault::new(Code::Model, format!("The model {model} has no price, so its cost could not be limited."), next)
        })
    }

    /// `None` if `usage` lacks a count, which is not the same as free.
    pub(crate) fn cost(&self, usage: &Value) -> Option<f64> {
        let count = |key: &str| usage.get(key).and_then(Value::as_u64).map(|it| it as f64);
        let cached =
            |key: &str| count(key).or(usage.get(key).is_none_or(Value::is_null).then_some(0.0));
        let sum = count("input_tokens")? * self.input
            + count("output_tokens")? * self.output
            + cached("cache_creation_input_tokens")? * self.cache_write
            + cached("cache_read_input_tokens")? * self.cache_read;
        Some(sum / 1e6)
    }
}
