//! The commands about runs. The command line, the MCP tools and the reference are generated from these enums.

use std::collections::BTreeMap;

use clap::Subcommand;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

#[derive(Clone, Debug, Subcommand, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "command", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Op {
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
        /// Its id or name. Without one, all runs stop, but over MCP only this client's
        run: Option<String>,
    },
}

/// The commands that start a run in which hb makes the steps. The client waits for its end, unless it detaches.
#[derive(Serialize, Deserialize, JsonSchema, TS)]
#[serde(tag = "command", rename_all = "kebab-case", deny_unknown_fields)]
pub enum WorkflowCommand {
    /// Have hb's own model do a task in a sandboxed browser. This costs money, and needs ANTHROPIC_API_KEY
    Browse {
        /// The task, in words
        task: String,
        /// Return at once, and do not wait for the end
        #[serde(default)]
        #[ts(as = "Option<bool>", optional)]
        detach: bool,
    },
    /// Have hb's own model do a task on a sandboxed Linux desktop. This costs money, and needs ANTHROPIC_API_KEY
    Desktop {
        /// The task, in words
        task: String,
        /// Return at once, and do not wait for the end
        #[serde(default)]
        #[ts(as = "Option<bool>", optional)]
        detach: bool,
    },
    /// Repeat a saved routine in a fresh sandbox. Only a desktop's plan calls the model, and costs money
    RoutineRun {
        /// Its name
        name: String,
        /// Values in place of those that were typed, by the names that op_routine_list gives
        #[serde(default)]
        inputs: BTreeMap<String, String>,
        /// Without this, the latest version
        #[ts(optional)]
        at: Option<u32>,
        /// Return at once, and do not wait for the end
        #[serde(default)]
        #[ts(as = "Option<bool>", optional)]
        detach: bool,
    },
    /// Run a project's Playwright tests in a sandbox. Gives how many passed, failed, were flaky and were skipped
    TestRun {
        /// The folder that has playwright.config.ts. Without this, the current one
        dir: Option<String>,
        /// Arguments for `playwright test`, such as a file or --grep
        #[serde(default)]
        args: Vec<String>,
        /// Return at once, and do not wait for the end
        #[serde(default)]
        #[ts(as = "Option<bool>", optional)]
        detach: bool,
    },
    #[schemars(skip)]
    TestMend {
        run: String,
        #[serde(default)]
        pull_request: bool,
        #[serde(default)]
        #[ts(as = "Option<bool>", optional)]
        detach: bool,
    },
    #[schemars(skip)]
    RoutineRepair {
        name: String,
        #[serde(default)]
        #[ts(as = "Option<bool>", optional)]
        detach: bool,
    },
}

/// The MCP tool that the client answers without the daemon.
#[derive(JsonSchema)]
#[serde(tag = "command", rename_all = "kebab-case", deny_unknown_fields)]
pub enum RoutineQuery {
    /// List the saved routines, with their steps and inputs
    RoutineList {},
}

impl WorkflowCommand {
    pub fn is_detached(&self) -> bool {
        let (Self::Browse { detach, .. }
        | Self::Desktop { detach, .. }
        | Self::RoutineRun { detach, .. }
        | Self::TestRun { detach, .. }
        | Self::TestMend { detach, .. }
        | Self::RoutineRepair { detach, .. }) = self;
        *detach
    }
}
