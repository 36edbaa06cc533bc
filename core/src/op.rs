//! The commands about runs. Like the browser's table, this gives the command line, the MCP tools and the reference.

use clap::Subcommand;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Subcommand, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "command", rename_all = "kebab-case", deny_unknown_fields)]
pub(crate) enum Op {
    /// Give a run's state, a short summary, and the folder of its files
    Status {
        /// Its id or name. Without one, the latest run
        run: Option<String>,
        /// Add all that is recorded: its steps, holds and files
        #[arg(long)]
        #[serde(default)]
        #[schemars(skip)]
        details: bool,
    },
    /// List the latest runs, newest first
    Runs {
        /// How many. Without this, 20
        #[arg(long, value_name = "N")]
        limit: Option<u32>,
    },
    /// Stop a run at once. Nothing that still waits is sent
    Stop {
        /// Its id or name. Without one, every run on the command line, and this client's own over MCP
        run: Option<String>,
    },
}
