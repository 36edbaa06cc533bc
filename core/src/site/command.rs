//! The commands of `hb site`. `Query` and `Call` give the MCP tools too.

use std::collections::BTreeMap;

use clap::{Args, Subcommand};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Given;

#[derive(Args, Serialize, Deserialize)]
pub(crate) struct Options {
    /// The name of the adapter's run, by which `wait` finds it. `wait` takes an id too
    #[arg(long, global = true, value_name = "NAME", display_order = 98)]
    #[arg(env = "HB_RUN", hide_env_values = true, default_value = "default")]
    pub(crate) run: String,
    /// How long the adapter may take, or `wait` waits. Without this, 30
    #[arg(long, global = true, value_name = "SECONDS", display_order = 99)]
    pub(crate) timeout: Option<f64>,
}

#[derive(Subcommand)]
pub(crate) enum SiteCommand {
    #[command(flatten)]
    Query(Query),
    /// Run an adapter in a sandbox of its own, and give its `data`
    Run {
        /// Log in with this saved account. The person is asked, unless they have granted it
        #[arg(long, value_name = "NAME")]
        account: Option<String>,
        /// Its name, and then its arguments, as `--name value` or in the order of its usage
        #[arg(required = true, trailing_var_arg = true, value_name = "NAME ARG")]
        words: Vec<String>,
    },
    /// Wait for an adapter that was held, and give its result. Later, give that result again
    Wait,
    /// Write an adapter to start from, among your own
    New {
        /// Its name, like shop/search
        name: String,
        /// The site that it runs on
        #[arg(long, default_value = "example.com", value_name = "HOST")]
        domain: String,
    },
    /// Read an adapter's code or what has changed, and approve it, at a terminal
    Approve {
        /// Its name
        name: String,
    },
    /// Let an adapter do one thing unasked until its content changes, at a terminal
    Grant {
        /// Its name
        name: String,
        /// `host`, `account`, or a method such as POST
        kind: String,
        /// The host, the account's name, or the path, with a host unless that is the adapter's own
        target: String,
    },
    /// Take back one grant, or the approval and all grants
    Revoke {
        /// The adapter's name
        name: String,
        /// The grant's kind
        #[arg(requires = "target")]
        kind: Option<String>,
        /// The grant's target
        target: Option<String>,
    },
    /// See, add and remove git repositories of adapters
    #[command(subcommand)]
    Source(SourceCommand),
}

#[derive(Subcommand)]
pub(crate) enum SourceCommand {
    /// List the sources
    List,
    /// Clone a repository of adapters, at a terminal
    Add {
        /// What `git clone` takes
        url: String,
        /// Without this, the repository's own
        #[arg(long)]
        name: Option<String>,
    },
    /// Delete a source's clone, at a terminal
    Remove {
        /// Its name
        name: String,
    },
}

#[derive(Subcommand, Deserialize, JsonSchema)]
#[serde(tag = "command", rename_all = "kebab-case", deny_unknown_fields)]
pub(crate) enum Query {
    /// List the adapters, which get a site's data more cheaply and surely than the browser, and the broken files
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
pub(crate) enum Call {
    /// Run an adapter in a sandbox of its own, and give its `data`
    Run {
        /// Its name
        name: String,
        /// Its arguments, by the names that site_info gives
        #[serde(default)]
        #[schemars(with = "BTreeMap<String, String>")]
        args: Given,
        /// Log in with this saved account. The person is asked, unless they have granted it
        account: Option<String>,
    },
    /// Wait for an adapter that was held, and give its result. Later, give that result again
    Wait {},
}
