//! The MCP tools. Their names and schemas come from the enums of commands, and their calls are parsed back into those.

use std::sync::Arc;

use clap::Subcommand;
use hb_api::browser::Command;
use hb_api::request::op::{Op, RoutineQuery, WorkflowCommand};
use hb_api::request::site::{AdapterCommand, AdapterQuery};
use hb_api::{Code, Fault, Result, clip};
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub(crate) const BROWSER_PREFIX: &str = "browser_";
const SITE_PREFIX: &str = "site_";
const OP_PREFIX: &str = "op_";

/// The commands that change nothing.
const READ_ONLY: [&str; 18] = [
    "snapshot",
    "find",
    "get",
    "screenshot",
    "wait",
    "tabs",
    "frames",
    "downloads",
    "network",
    "console",
    "errors",
    "status",
    "runs",
    "list",
    "search",
    "info",
    "recommend",
    "routine_list",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ToolSet {
    /// Only the tools that start, list and stop runs.
    RunsOnly,
    /// Also those of the browser and of site adapters.
    All,
}

pub(super) enum ToolCall {
    Browser(Command),
    Adapter(AdapterCommand),
    AdapterQuery(AdapterQuery),
    Op(Op),
    Workflow(WorkflowCommand),
    ListRoutines,
}

/// The arguments that are global options on the command line.
#[derive(Deserialize)]
pub(super) struct CallOptions {
    pub(super) run: Option<String>,
    pub(super) timeout: Option<f64>,
    pub(super) why: Option<String>,
    pub(super) jq: Option<String>,
}

/// A field of [`CallOptions`] in a schema: its name, type and description.
type SharedArgument = (&'static str, &'static str, &'static str);

const RUN: SharedArgument = ("run", "string", "The name of another run than this client's own");
const TIMEOUT: SharedArgument = ("timeout", "number", "Seconds to wait");
const WHY: SharedArgument =
    ("why", "string", "What this is for. The user sees it if they are asked");
const JQ: SharedArgument = (
    "jq",
    "string",
    "A jq filter that trims the result, like .data.items[].name or .adapters[].name",
);

const BROWSER_ARGUMENTS: &[SharedArgument] = &[RUN, TIMEOUT, WHY];
const ADAPTER_ARGUMENTS: &[SharedArgument] = &[RUN, TIMEOUT, JQ];
const QUERY_ARGUMENTS: &[SharedArgument] = &[JQ];

impl ToolCall {
    /// Parses a call of one of the tools in [`all`].
    pub(super) fn parse(tool: &str, mut arguments: JsonObject) -> Result<(Self, CallOptions)> {
        // Some models send null for an argument that they leave out.
        arguments.retain(|_, value| !value.is_null());
        let (prefix, name) =
            tool.split_at_checked(tool.find('_').map_or(0, |end| end + 1)).unwrap_or_default();
        let name = name.replace('_', "-");
        let call = Arguments { name: &name, values: arguments };
        match prefix {
            BROWSER_PREFIX => call.parse(BROWSER_ARGUMENTS, Self::Browser),
            SITE_PREFIX if AdapterQuery::has_subcommand(&name) => {
                call.parse(QUERY_ARGUMENTS, Self::AdapterQuery)
            }
            SITE_PREFIX => call.parse(ADAPTER_ARGUMENTS, Self::Adapter),
            _ if Op::has_subcommand(&name) => call.parse(&[], Self::Op),
            _ if name == "routine-list" => {
                call.parse(&[], |_: serde::de::IgnoredAny| Self::ListRoutines)
            }
            _ => call.parse(&[], Self::Workflow),
        }
    }
}

struct Arguments<'a> {
    name: &'a str,
    values: JsonObject,
}

impl Arguments<'_> {
    fn parse<T: DeserializeOwned>(
        mut self,
        shared: &[SharedArgument],
        wrap: impl FnOnce(T) -> ToolCall,
    ) -> Result<(ToolCall, CallOptions)> {
        let options =
            shared.iter().filter_map(|(name, ..)| self.values.remove_entry(*name)).collect();
        let options = deserialize(options)?;
        self.values.insert("command".into(), self.name.into());
        Ok((wrap(deserialize(self.values)?), options))
    }
}

fn deserialize<T: DeserializeOwned>(object: JsonObject) -> Result<T> {
    serde_json::from_value(object.into()).map_err(|error| {
        let message = format!("The arguments are wrong: {}.", clip(&error.to_string(), 300));
        Fault::new(Code::Usage, message, "Follow the tool's schema.")
    })
}

pub(crate) fn all(tool_set: ToolSet) -> Vec<Tool> {
    let mut tools = tools_of::<Op>(OP_PREFIX, &[]);
    tools.extend(tools_of::<WorkflowCommand>(OP_PREFIX, &[]));
    tools.extend(tools_of::<RoutineQuery>(OP_PREFIX, &[]));
    if tool_set == ToolSet::All {
        tools.extend(tools_of::<Command>(BROWSER_PREFIX, BROWSER_ARGUMENTS));
        tools.extend(tools_of::<AdapterQuery>(SITE_PREFIX, QUERY_ARGUMENTS));
        tools.extend(tools_of::<AdapterCommand>(SITE_PREFIX, ADAPTER_ARGUMENTS));
    }
    tools
}

/// One tool for each variant of `T`.
fn tools_of<T: JsonSchema>(prefix: &str, shared: &[SharedArgument]) -> Vec<Tool> {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    let schema = settings.into_generator().into_root_schema_for::<T>();
    let variants = schema.get("oneOf").and_then(Value::as_array).into_iter().flatten();
    variants.filter_map(|variant| tool(prefix, variant.as_object()?.clone(), shared)).collect()
}

fn tool(prefix: &str, mut schema: JsonObject, shared: &[SharedArgument]) -> Option<Tool> {
    let description = schema.remove("description")?.as_str()?.to_owned();
    schema.get_mut("required")?.as_array_mut()?.retain(|name| name != "command");
    let properties = schema.get_mut("properties")?.as_object_mut()?;
    let name = properties.remove("command")?.get("const")?.as_str()?.replace('-', "_");
    properties.values_mut().filter_map(Value::as_object_mut).for_each(simplify);
    let is_read_only = READ_ONLY.contains(&&*name);
    for &(name, kind, description) in
        shared.iter().filter(|shared| !is_read_only || **shared != WHY)
    {
        properties.insert(name.into(), json!({ "type": kind, "description": description }));
    }
    let hints = ToolAnnotations::new().read_only(is_read_only);
    Some(
        Tool::new(format!("{prefix}{name}"), description, Arc::new(schema)).with_annotations(hints),
    )
}

/// Some model APIs refuse lists of types, unions and Rust's number formats. An absent argument stands for null.
fn simplify(property: &mut JsonObject) {
    if property.remove("anyOf").is_some() {
        property.insert("type".into(), "string".into());
    }
    if let Some(first) = property.get("type").and_then(|types| types.get(0)).cloned() {
        property.insert("type".into(), first);
    }
    property.remove("format");
    property.remove("default");
}
