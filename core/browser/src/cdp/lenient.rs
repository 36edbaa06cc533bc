//! Deserialization in which a missing or mistyped field takes its type's default.
//!
//! Chromium's messages vary between versions. Rejecting a whole event for one odd field could leave
//! a paused request or a new tab waiting for ever.

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, IntoDeserializer, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};
use serde_json::{Error, Map, Value};

pub(crate) fn from_value<T: DeserializeOwned + Default>(value: Value) -> T {
    T::deserialize(Lenient(value)).unwrap_or_default()
}

/// Supports `bool`, 64-bit numbers, `String`, `Option`, `Vec`, structs, and enums of unit variants.
/// Other types are read strictly.
struct Lenient(Value);

impl<'de> Deserializer<'de> for Lenient {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.0.deserialize_any(visitor)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(self.0.as_bool().unwrap_or_default())
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_i64(self.0.as_f64().unwrap_or_default() as i64)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u64(self.0.as_f64().unwrap_or_default() as u64)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_f64(self.0.as_f64().unwrap_or_default())
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_string(if let Value::String(text) = self.0 { text } else { String::new() })
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let items = if let Value::Array(items) = self.0 { items } else { Vec::new() };
        visitor.visit_seq(SeqDeserializer::new(items.into_iter().map(Self)))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let mut object = if let Value::Object(object) = self.0 { object } else { Map::new() };
        let entry =
            |field: &&'static str| (*field, Self(object.remove(*field).unwrap_or_default()));
        visitor.visit_map(MapDeserializer::new(fields.iter().map(entry)))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_enum(self.0.as_str().unwrap_or_default().to_owned().into_deserializer())
    }

    forward_to_deserialize_any! {
        i8 i16 i32 i128 u8 u16 u32 u128 f32 char str bytes byte_buf unit unit_struct
        tuple tuple_struct map identifier ignored_any
    }
}

impl IntoDeserializer<'_, Error> for Lenient {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cdp::events::{TargetAttached, TargetKind};
    use crate::cdp::types::NodeDescription;

    #[test]
    fn odd_field_takes_its_default_and_spares_the_others() {
        let event: TargetAttached = from_value(json!({
            "sessionId": "S",
            "targetInfo": { "type": "from-the-future", "url": 3, "canAccessOpener": "yes", "title": "T" },
        }));
        let target = event.target_info;
        assert_eq!(event.session_id, String::from("S").into());
        assert!(target.r#type == TargetKind::Other && !target.can_access_opener);
        assert_eq!((&*target.url, &*target.title), ("", "T"));
    }

    #[test]
    fn odd_item_of_a_list_spares_the_others() {
        let node: NodeDescription =
            from_value(json!({ "attributes": ["id", null, "type", "password"] }));
        assert_eq!(node.attribute("type"), "password");
    }
}
