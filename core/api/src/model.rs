//! The settings of hb's own model that other crates need too.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::escape::clip;
use crate::fault::{Code, Fault, Result};

/// The environment variable that holds the model's API key. No child process inherits it.
pub const API_KEY_VARIABLE: &str = "ANTHROPIC_API_KEY";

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

/// Checks the value of [`API_KEY_VARIABLE`]. A client does so first, so that it starts no daemon in vain.
pub fn api_key(value: Option<String>) -> Result<String> {
    match value.as_deref().and_then(unquoted) {
        Some(key) if key.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(key),
        Some(_) => {
            let message = format!("{API_KEY_VARIABLE} contains a space or an invalid character.");
            Err(Fault::new(Code::Model, message, "Copy it again."))
        }
        None => {
            let message = format!("{API_KEY_VARIABLE} is not set, so nothing was started.");
            let next = format!(
                "Set {API_KEY_VARIABLE}. Or let an agent of yours drive the browser with `hb mcp --browser`, which needs no key."
            );
            Err(Fault::new(Code::Model, message, next))
        }
    }
}

/// A variable's value without the quotes or line ending that a `.env` file often leaves on it. `None` if that is empty.
pub fn unquoted(value: &str) -> Option<String> {
    let value = value.trim().trim_matches(['"', '\'']);
    (!value.is_empty()).then(|| value.into())
}
