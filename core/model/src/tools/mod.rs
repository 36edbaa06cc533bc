//! For each job that hb gives a model: its system prompt, its tools, and the types that their calls decode to.

/// The rules that every job has, followed by the job's own prompt.
macro_rules! system_prompt {
    ($file:literal) => {
        concat!(include_str!("../prompts/rules.txt"), include_str!(concat!("../prompts/", $file)))
    };
}

pub(crate) mod browser;
pub(crate) mod mend;
pub(crate) mod repair;
pub(crate) mod task;

use crate::messages::{Schema, ToolDefinition};

struct Property {
    name: &'static str,
    schema: Schema,
    is_required: bool,
}

fn required(name: &'static str, schema: Schema) -> Property {
    Property { name, schema, is_required: true }
}

fn optional(name: &'static str, schema: Schema) -> Property {
    Property { name, schema, is_required: false }
}

fn object<const N: usize>(properties: [Property; N]) -> Schema {
    let required = properties.iter().filter(|property| property.is_required);
    Schema::Object {
        required: required.map(|property| property.name).collect(),
        properties: properties.map(|property| (property.name, property.schema)).into(),
    }
}

fn tool<const N: usize>(
    name: &'static str,
    description: &'static str,
    input: [Property; N],
) -> ToolDefinition {
    ToolDefinition::Custom { name, description, input_schema: object(input) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn tool_definition_is_json_schema() {
        let described =
            Schema::Described { description: "How many", schema: Schema::Integer.into() };
        let input = [
            required("count", described),
            optional("kind", Schema::OneOf { values: &["a"] }),
            optional("labels", Schema::Map { values: Schema::String.into() }),
        ];
        let properties = json!({
            "count": { "type": "integer", "description": "How many" },
            "kind": { "enum": ["a"] },
            "labels": { "type": "object", "additionalProperties": { "type": "string" } },
        });
        let schema = json!({ "type": "object", "properties": properties, "required": ["count"] });
        assert_eq!(
            json!(tool("add", "Adds.", input)),
            json!({ "name": "add", "description": "Adds.", "input_schema": schema })
        );
    }
}
