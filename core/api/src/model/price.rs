//! What a model's tokens cost.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::escape::clip;
use crate::fault::{Code, Fault, Result};

/// Anthropic's list prices for the models that have the toolsets, in the order of `Price`'s fields.
const LISTED: [(&str, [f64; 4]); 12] = [
    ("claude-fable-5", [10.0, 50.0, 12.5, 1.0]),
    ("claude-fable-5-1", [10.0, 50.0, 12.5, 0.25]),
    ("claude-fable-5-2", [8.0, 40.0, 10.0, 0.2]),
    (HAIKU, [0.1, 0.5, 0.125, 0.01]),
    ("claude-mythos-5", [10.0, 50.0, 12.5, 1.0]),
    ("claude-mythos-5-1", [10.0, 50.0, 12.5, 0.25]),
    ("claude-mythos-5-2", [8.0, 40.0, 10.0, 0.2]),
    ("claude-opus-4-8", [5.0, 25.0, 6.25, 0.5]),
    ("claude-opus-5", [5.0, 25.0, 6.25, 0.5]),
    ("claude-opus-5-5", [4.0, 20.0, 5.0, 0.2]),
    ("claude-sonnet-5", [2.0, 10.0, 2.5, 0.2]),
    ("claude-sonnet-5-5", [2.0, 10.0, 2.5, 0.1]),
];

const HAIKU: &str = "claude-haiku-5-5";
const HAIKU_SURCHARGE: Surcharge = Surcharge { above_tokens: 100_000, factor: 5.0 };

/// All tokens of a call cost more if its prompt is long.
#[derive(Clone, Copy, Debug)]
struct Surcharge {
    above_tokens: u64,
    factor: f64,
}

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cache_write: f64,
    pub cache_read: f64,
    #[serde(skip)]
    surcharge: Option<Surcharge>,
}

impl Price {
    /// By how much the prices are multiplied, for a prompt of this length.
    pub fn factor_for(&self, prompt_tokens: u64) -> f64 {
        let applying = self.surcharge.filter(|surcharge| prompt_tokens > surcharge.above_tokens);
        applying.map_or(1.0, |surcharge| surcharge.factor)
    }

    /// The price of `model`: the one that the user has `configured`, or else the list price.
    pub fn of(model: &str, configured: &BTreeMap<String, Self>) -> Result<Self> {
        let listed = LISTED.iter().find(|(name, _)| *name == model);
        let listed = listed.map(|&(_, [input, output, cache_write, cache_read])| Self {
            input,
            output,
            cache_write,
            cache_read,
            surcharge: (model == HAIKU).then_some(HAIKU_SURCHARGE),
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
