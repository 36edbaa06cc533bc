//! Conversions between Rust values and the text columns that store them.

pub(super) use hb_api::record::with_milliseconds;
use jiff::Timestamp;
use rusqlite::Row;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// A value that serde writes as one string, such as a unit variant. The column holds that string.
pub(super) struct Text<T>(pub(super) T);

/// A value that the column holds as JSON.
pub(super) struct Json<T>(pub(super) T);

impl<T: Serialize> ToSql for Text<T> {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        match serde_json::to_value(&self.0) {
            Ok(Value::String(text)) => text.to_sql(parameter),
            _ => Err(rusqlite::Error::ToSqlConversionFailure("the value is not a string".into())),
        }
    }
}

impl<T: DeserializeOwned> FromSql for Text<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let parsed = T::deserialize(Value::from(value.as_str()?));
        parsed.map(Self).map_err(|error| FromSqlError::Other(error.into()))
    }
}

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        let json = serde_json::to_string(&self.0);
        json.map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?
            .to_sql(parameter)
    }
}

/// Typed reads of a row's columns.
pub(super) trait Columns {
    /// Reads a value that serde parses from a string, such as an enum or a time.
    fn parsed<T: DeserializeOwned>(&self, column: &str) -> rusqlite::Result<T>;

    /// The same, for a column that may be null.
    fn optional<T: DeserializeOwned>(&self, column: &str) -> rusqlite::Result<Option<T>>;

    /// Reads JSON. Null and malformed JSON give `None`, so that one bad value does not hide the other rows.
    fn json<T: DeserializeOwned>(&self, column: &str) -> rusqlite::Result<Option<T>>;
}

impl Columns for Row<'_> {
    fn parsed<T: DeserializeOwned>(&self, column: &str) -> rusqlite::Result<T> {
        self.get(column).map(|Text(value)| value)
    }

    fn optional<T: DeserializeOwned>(&self, column: &str) -> rusqlite::Result<Option<T>> {
        Ok(self.get::<_, Option<Text<T>>>(column)?.map(|Text(value)| value))
    }

    fn json<T: DeserializeOwned>(&self, column: &str) -> rusqlite::Result<Option<T>> {
        let text: Option<String> = self.get(column)?;
        Ok(text.and_then(|text| serde_json::from_str(&text).ok()))
    }
}

pub(super) fn now() -> String {
    with_milliseconds(Timestamp::now())
}
