//! Replies as loose JSON, for the code that has no typed reply yet.

mod reply;
pub mod show;
mod site_show;

use serde_json::Value;

pub use self::reply::Reply;

/// The fields of both objects. Those of `more` win.
pub fn merge(mut object: Value, more: Value) -> Value {
    if let (Some(fields), Value::Object(more)) = (object.as_object_mut(), more) {
        fields.extend(more);
    }
    object
}
