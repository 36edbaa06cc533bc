//! Tells whether a request to a model's API is plain inference, which gives the API's server nothing
//! to fetch or run. It knows the request formats of Anthropic and OpenAI.
//!
//! The JSON is checked as it streams by, so its size costs no memory, and a repeated key counts each time.

use std::fmt;
use std::io::BufRead;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

/// The types of the tools that the client runs. Any other type may be one that the server runs.
const CLIENT_TOOLS: [&str; 6] =
    ["apply_patch", "computer", "custom", "function", "local_shell", "namespace"];

/// The same, for the types that end in the date of their version.
const DATED_CLIENT_TOOLS: [&str; 7] =
    ["bash", "browser_toolset", "computer", "computer_toolset", "memory", "text_editor", "wait"];

/// Top-level fields that turn on something that the server runs.
const SERVER_FEATURES: [&str; 3] = ["container", "mcp_servers", "web_search_options"];

/// Fields where a `url` means nothing to the server. They hold the client's own data or schemas, the
/// arguments of a call to its tools, the state of its browser, or the sources of an earlier answer.
#[rustfmt::skip]
const DATA_FIELDS: [&str; 11] = [
    "annotations", "citations", "input", "input_examples", "input_schema", "metadata", "output_schema", "parameters",
    "schema", "state_changes", "tabs",
];

/// Where a value stands in the request.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Top,
    /// Its value must be null or an empty list.
    ServerFeature,
    Model,
    /// An object here names a stored prompt, which may have any tools.
    Prompt,
    Tool,
    Url,
    /// Anything may stand here.
    Data,
    Other,
}

/// The fields of a tool that say where it runs. One with no type is the client's.
#[derive(Default)]
struct Tool {
    kind: Option<String>,
    execution: Option<String>,
    environment: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Environment {
    #[serde(rename = "type")]
    kind: String,
    #[serde(rename = "skills")]
    _skills: Option<IgnoredAny>,
}

pub(crate) fn is_plain(mut body: impl BufRead) -> bool {
    let is_object = body.fill_buf().is_ok_and(|start| start.trim_ascii_start().starts_with(b"{"));
    let mut json = serde_json::Deserializer::from_reader(body);
    is_object && Place::Top.deserialize(&mut json).is_ok() && json.end().is_ok()
}

impl Place {
    /// The place of the field `key` of an object that stands here.
    fn of_field(self, key: &str) -> Self {
        match (self, key) {
            (Self::Top, key) if SERVER_FEATURES.contains(&key) => Self::ServerFeature,
            (_, "model") => Self::Model,
            (Self::Top, "prompt") => Self::Prompt,
            // A message can add a tool too, by its `definition`.
            (_, "tools" | "definition") => Self::Tool,
            (Self::Top, "input") => Self::Other,
            (_, key) if DATA_FIELDS.contains(&key) => Self::Data,
            (_, key) if key == "url" || key.ends_with("_url") => Self::Url,
            _ => Self::Other,
        }
    }

    fn accepts_text(self, text: &str) -> bool {
        match self {
            Self::Top | Self::ServerFeature | Self::Tool => false,
            // Such a model searches the web with no tool.
            Self::Model => !base_model(text).to_lowercase().contains("search"),
            Self::Url => text.starts_with("data:"),
            Self::Prompt | Self::Data | Self::Other => true,
        }
    }
}

/// A fine-tuned model is named `ft:BASE:OWNER:…`.
fn base_model(name: &str) -> &str {
    name.strip_prefix("ft:").and_then(|rest| rest.split(':').next()).unwrap_or(name)
}

impl Tool {
    fn runs_on_client(&self) -> bool {
        let is_dated = |(name, date): (&str, &str)| {
            DATED_CLIENT_TOOLS.contains(&name) && date.bytes().all(|byte| byte.is_ascii_digit())
        };
        match self.kind.as_deref() {
            None => true,
            Some("shell") => self.environment.as_deref() == Some("local"),
            Some("tool_search") => self.execution.as_deref() == Some("client"),
            Some(kind) => {
                CLIENT_TOOLS.contains(&kind) || kind.rsplit_once('_').is_some_and(is_dated)
            }
        }
    }
}

/// Servers differ on which of two values counts.
fn set_once<E: Error>(field: &mut Option<String>, value: Option<String>) -> Result<(), E> {
    require(std::mem::replace(field, value).is_none())
}

fn require<E: Error>(is_plain: bool) -> Result<(), E> {
    if is_plain { Ok(()) } else { Err(E::custom("this is more than inference")) }
}

impl<'de> DeserializeSeed<'de> for Place {
    type Value = ();

    fn deserialize<D: serde::Deserializer<'de>>(self, value: D) -> Result<(), D::Error> {
        match self {
            Self::Data => value.deserialize_ignored_any(IgnoredAny).map(drop),
            _ => value.deserialize_any(self),
        }
    }
}

impl<'de> Visitor<'de> for Place {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a request for inference")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        require(!matches!(self, Self::ServerFeature | Self::Prompt))?;
        let mut tool = Tool::default();
        while let Some(key) = fields.next_key::<String>()? {
            // Some servers ignore case.
            match (self, key.to_lowercase().to_uppercase().to_lowercase().as_str()) {
                (Self::Tool, "type") => set_once(&mut tool.kind, fields.next_value()?)?,
                (Self::Tool, "execution") => set_once(&mut tool.execution, fields.next_value()?)?,
                (Self::Tool, "environment") => {
                    let environment: Option<Environment> = fields.next_value()?;
                    set_once(&mut tool.environment, environment.map(|given| given.kind))?;
                }
                (_, key) => fields.next_value_seed(self.of_field(key))?,
            }
        }
        require(tool.runs_on_client())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(self)?.is_some() {}
        Ok(())
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        require(self.accepts_text(text))
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E: Error>(self, _: bool) -> Result<(), E> {
        require(self != Self::ServerFeature)
    }

    fn visit_u64<E: Error>(self, _: u64) -> Result<(), E> {
        self.visit_bool(true)
    }

    fn visit_i64<E: Error>(self, _: i64) -> Result<(), E> {
        self.visit_bool(true)
    }

    fn visit_f64<E: Error>(self, _: f64) -> Result<(), E> {
        self.visit_bool(true)
    }
}
