//! The MCP tools, made from the tables of commands.

use std::sync::Arc;

use rmcp::model::{Tool, ToolAnnotations};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use crate::op::{Flight, Listing, Op};
use crate::site::{Call, Query};

pub(crate) const BROWSER: &str = "browser_";
pub(crate) const SITE: &str = "site_";
pub(crate) const OP: &str = "op_";

const READ_ONLY: &str = "snapshot find get screenshot wait tabs frames downloads network console errors status runs \
    list search info recommend routine_list";

pub(crate) fn all(has_browser: bool) -> Vec<Tool> {
    let shared = json!({
        "run": { "type": "string", "description": "The name of another run than this client's own" },
        "timeout": { "type": "number", "description": "Seconds to wait" },
    });
    let filter = json!({
        "jq": { "type": "string", "description": "A jq filter that trims the result, like .data.items[].name or .adapters[].name" },
    });
    let mut tools = [of_table::<Op>, of_table::<Flight>, of_table::<Listing>]
        .map(|table| table(OP, &json!({})))
        .concat();
    if has_browser {
        tools.extend(of_table::<hb_browser::Command>(BROWSER, &shared));
        tools.extend(of_table::<Query>(SITE, &filter));
        tools.extend(of_table::<Call>(SITE, &hb_browser::merge(shared, filter)));
    }
    tools
}

/// One tool for each variant of `T`.
fn of_table<T: JsonSchema>(prefix: &str, shared: &Value) -> Vec<Tool> {
    let settings = SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true);
    let schema = settings.into_generator().into_root_schema_for::<T>();
    let variants = schema.get("oneOf").and_then(Value::as_array).into_iter().flatten();
    variants.filter_map(|variant| tool(prefix, variant.as_object()?.clone(), shared)).collect()
}

fn tool(prefix: &str, mut schema: Map<String, Value>, shared: &Value) -> Option<Tool> {
    let description = schema.remove("description")?.as_str()?.to_owned();
    schema.get_mut("required")?.as_array_mut()?.retain(|name| name != "command");
    let properties = schema.get_mut("properties")?.as_object_mut()?;
    let name = properties.remove("command")?.get("const")?.as_str()?.replace('-', "_");
    properties.values_mut().filter_map(Value::as_object_mut).for_each(simplify);
    properties.extend(shared.as_object()?.clone());
    let hints = ToolAnnotations::new().read_only(READ_ONLY.split(' ').any(|it| it == name));
    Some(
        Tool::new(format!("{prefix}{name}"), description, Arc::new(schema)).with_annotations(hints),
    )
}

/// Some model APIs refuse a list of types, a union and Rust's number formats. Absence stands for null.
fn simplify(property: &mut Map<String, Value>) {
    if property.remove("anyOf").is_some() {
        property.insert("type".into(), "string".into());
    }
    if let Some(first) = property.get("type").and_then(|types| types.get(0)).cloned() {
        property.insert("type".into(), first);
    }
    property.remove("format");
    property.remove("default");
}
