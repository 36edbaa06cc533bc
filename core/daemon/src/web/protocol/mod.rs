//! Every message between the card page and the daemon.
//!
//! The page's TypeScript types in `core/ui/page/types.d.ts` are generated from these.

mod calls;
mod events;
mod replies;
#[cfg(test)]
mod typescript;

use hb_api::inert_lines;
use serde::Serialize;
use serde_json::Value;

pub(crate) use self::calls::*;
pub(crate) use self::events::*;
pub(crate) use self::replies::*;

/// The card page's name as a client and as an approver, in the records and the audit log.
pub(crate) const CARD_PAGE: &str = "the card page";

/// A message as JSON for the page, with direction marks and invisible characters spelled out.
///
/// They could make one text look like another. Every string is treated, so no field can be forgotten.
pub(crate) fn encode(message: &impl Serialize) -> String {
    let mut json = serde_json::to_value(message).unwrap_or_default();
    escape_strings(&mut json);
    json.to_string()
}

fn escape_strings(value: &mut Value) {
    match value {
        Value::Array(values) => values.iter_mut().for_each(escape_strings),
        Value::Object(fields) => fields.values_mut().for_each(escape_strings),
        Value::String(text) if text.bytes().any(|byte| !(b' '..=b'~').contains(&byte)) => {
            *text = inert_lines(text);
        }
        _ => {}
    }
}
