//! How an adapter is called. All of this comes from the adapter's file.

use serde::{Deserialize, Serialize};

use crate::text::{Render, Source, Text, Untrusted};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AdapterUsage {
    /// The command line, with a placeholder for each argument.
    pub usage: Untrusted,
    pub args: Untrusted<Vec<Parameter>>,
    pub example: Option<Untrusted>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parameter {
    pub name: String,
    pub required: bool,
    pub description: String,
}

impl Render for AdapterUsage {
    fn render(&self, text: &mut Text) {
        text.quotes(Source::AdapterFiles);
        text.fenced(|fence| {
            let mut lines = format!("Usage: {}", fence.open(&self.usage));
            for Parameter { name, required, description } in fence.open(&self.args) {
                let required = if *required { " (required)" } else { "" };
                lines += format!("\n  --{name}{required}  {description}").trim_end();
            }
            lines
        });
        if let Some(example) = &self.example {
            text.fenced(|fence| format!("Example: {}", fence.open(example)));
        }
    }
}
