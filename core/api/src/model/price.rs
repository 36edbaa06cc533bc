//! What a model's tokens cost.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::escape::clip;
use crate::fault::{Code, Fault, Result};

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
    pub input: f64,
    pub output: f64,
    pub cache_write: f64,
    pub cache_read: f64,
}

impl Price {
    /// The price of `model`: the one that the user has `configured`, or else the list price.
    pub fn of(model: &str, configured: &BTreeMap<String, Self>) -> Result<Self> {
        let listed = LISTED.iter().find(|(name, _)| *name == model);
        let listed = listed.map(|&(_, [input, output, cache_write, cache_read])| Self {
            input,
            output,
            cache_write,
            cache_read,
        });
        let is_valid = |price: &Self| {
            let rates = [price.input, price.output, price.cache_write, price.cache_read];
            rates.iter().all(|rate| (0.0..f64::MAX).contains(rate))
        };
        configured.get(model).copied().or(listed).filter(is_valid).ok_or_else(|| {
            let model = clip(model, 80);
            let next = format!(
                "The user can put [prices.\"{model}\"] in settings.toml, with input, output, cache_write and cache_read in dollars for a million tokens."
            );
            Fault::new(Code::Model, format!("The model {model} has no price, so its cost could not be limited."), next)
        })
    }
}
