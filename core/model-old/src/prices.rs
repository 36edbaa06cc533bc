//! What a model's tokens cost.

pub use hb_api::model::Price;
use serde_json::Value;

/// `None` if `usage` lacks a count, which is not the same as free.
pub(crate) fn cost(price: &Price, usage: &Value) -> Option<f64> {
    let count = |key: &str| usage.get(key).and_then(Value::as_u64).map(|it| it as f64);
    let cached =
        |key: &str| count(key).or(usage.get(key).is_none_or(Value::is_null).then_some(0.0));
    let sum = count("input_tokens")? * price.input
        + count("output_tokens")? * price.output
        + cached("cache_creation_input_tokens")? * price.cache_write
        + cached("cache_read_input_tokens")? * price.cache_read;
    Some(sum / 1e6)
}
