//! The commands about site adapters. The MCP tools are generated from `AdapterQuery` and `AdapterCommand`.

use std::collections::BTreeMap;

use clap::{Args, Subcommand};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

#[derive(Args, Serialize, Deserialize)]
pub struct AdapterOptions {
    /// The name of the adapter's run, by which `wait` finds it. `wait` takes an id too
    #[arg(long, global = true, value_name = "NAME", display_order = 98)]
    #[arg(env = "HB_RUN", hide_env_values = true, default_value = "default")]
    pub run: String,
    /// How long the adapter may take, or `wait` waits. Without this, 30
    #[arg(long, global = true, value_name = "SECONDS", display_order = 99)]
    pub timeout: Option<f64>,
}

#[derive(Subcommand, Deserialize, JsonSchema)]
#[serde(tag = "command", rename_all = "kebab-case", deny_unknown_fields)]
pub enum AdapterQuery {
    /// List the adapters, which get a site's data more cheaply and reliably than the browser, and the broken files
    List {},
    /// List the adapters that have all of these words
    Search {
        /// Words of a name, a description or a domain, in any order and case, or a URL
        #[arg(required = true)]
        words: Vec<String>,
    },
    /// Give an adapter's arguments, example, approval and grants
    Info {
        /// Its name
        name: String,
    },
    /// List the adapters for the sites that runs on this machine have opened, the most used first
    Recommend {},
    /// Fetch the latest of the git sources. What has changed needs a new approval
    Update {
        /// Only this source
        source: Option<String>,
    },
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(tag = "command", rename_all = "kebab-case", deny_unknown_fields)]
pub enum AdapterCommand {
    /// Run an adapter in a sandbox of its own, and give its `data`
    Run {
        /// Its name
        name: String,
        /// Its arguments, by the names that site_info gives
        #[serde(default)]
        #[schemars(with = "BTreeMap<String, String>")]
        args: RawArguments,
        /// Log in with this saved account. The user is asked, unless they have granted it
        account: Option<String>,
        /// The page to run in, as a URL or a path on the adapter's domain. For an adapter that reads the open page
        at: Option<String>,
    },
    /// Wait for an adapter that was held, and give its result. Later, give that result again
    Wait {},
}

/// An adapter's arguments: the words of a command line, or the named values of an MCP call.
#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "`args` must be an object of strings")]
pub enum RawArguments {
    Words(Vec<RawArgument>),
    Named(BTreeMap<String, RawArgument>),
}

/// One argument. Adapters take strings, but a model may send a number or a boolean.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum RawArgument {
    Text(String),
    Number(serde_json::Number),
    Switch(bool),
}

impl Default for RawArguments {
    fn default() -> Self {
        Self::Words(Vec::new())
    }
}

impl RawArgument {
    pub fn may_be_rounded(&self) -> bool {
        matches!(self, Self::Number(number) if crate::exact::may_be_rounded(number))
    }
}

impl From<RawArgument> for String {
    fn from(value: RawArgument) -> Self {
        match value {
            RawArgument::Text(text) => text,
            RawArgument::Number(number) => number.to_string(),
            RawArgument::Switch(is_on) => is_on.to_string(),
        }
    }
}

/// One thing that an adapter may do without asking.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
pub struct Grant {
    /// `host`, `account`, or a method.
    pub kind: String,
    /// The host, the account's name, or the host and the path.
    pub target: String,
}

impl Grant {
    /// The kind of a grant to read a host.
    pub const HOST: &str = "host";
    /// The kind of a grant to use a saved login.
    pub const ACCOUNT: &str = "account";
}
