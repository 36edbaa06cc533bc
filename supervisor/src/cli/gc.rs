//! `hb-supervisor gc`: removes the containers and cgroups that killed runs have left behind.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use bollard::models::{ContainerSummary, ContainerSummaryStateEnum};
use bollard::query_parameters::ListContainersOptions;
use hb_policy::inert;
use serde::Serialize;

use super::{print, print_json};
use crate::backend::bubblewrap::cgroup;
use crate::engine::containers::{self, OWNER_LABEL, RUN_LABEL};
use crate::engine::{ConnectError, Engine, call_failed};
use crate::failure::Failure;
use crate::process::{Liveness, ProcessId};

/// No run takes this long between creating its container and starting it.
const MAX_START_TIME: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub(super) struct GcArgs {
    /// Only say what would be removed
    #[arg(long)]
    dry_run: bool,
    /// Print the runs as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct GcReport {
    /// The runs whose containers were removed.
    removed: Vec<String>,
    live: Vec<String>,
    cgroups: Vec<String>,
}

impl GcArgs {
    pub(super) async fn run(&self) -> Result<u8, Failure> {
        let mut report = GcReport::default();
        for folder in cgroup::orphans() {
            if self.dry_run || std::fs::remove_dir(&folder).is_ok() {
                report.cgroups.push(inert(&folder.to_string_lossy()));
            }
        }
        match Engine::connect().await {
            Ok(engine) => {
                self.remove_containers(&engine, &mut report).await.map_err(call_failed)?
            }
            Err(ConnectError::NotInstalled(_)) => {}
            Err(ConnectError::Unusable(failure)) => return Err(failure),
        }
        let verb = if self.dry_run { "Would remove" } else { "Removed" };
        if self.json {
            print_json(&report);
        } else if report.removed.is_empty() && report.cgroups.is_empty() {
            print("Nothing is left over.\n");
        } else {
            report
                .removed
                .iter()
                .for_each(|run| print(&format!("{verb} the container of run {run}\n")));
            report.cgroups.iter().for_each(|path| print(&format!("{verb} the cgroup {path}\n")));
        }
        Ok(0)
    }

    async fn remove_containers(
        &self,
        engine: &Engine,
        report: &mut GcReport,
    ) -> Result<(), bollard::errors::Error> {
        let filters = Some(HashMap::from([("label".into(), vec![RUN_LABEL.into()])]));
        let options = ListContainersOptions { all: true, filters, ..Default::default() };
        for container in engine.api.list_containers(Some(options)).await? {
            let run = inert(label(&container, RUN_LABEL).unwrap_or_default());
            if !is_orphan(&container) {
                report.live.push(run);
                continue;
            }
            if let Some(id) = container.id.filter(|_| !self.dry_run) {
                containers::remove(&engine.api, &id).await?;
            }
            report.removed.push(run);
        }
        Ok(())
    }
}

fn is_orphan(container: &ContainerSummary) -> bool {
    let owner = label(container, OWNER_LABEL).map(ProcessId::from_text);
    match owner.map_or(Liveness::Gone, |owner| owner.liveness()) {
        Liveness::Alive => false,
        Liveness::Gone => true,
        // A running container exits by itself when its supervisor does, so only stopped ones count.
        Liveness::Unknown => {
            use ContainerSummaryStateEnum::{CREATED, DEAD, EXITED};
            let created = container.created.and_then(|seconds| u64::try_from(seconds).ok());
            let age = created.and_then(|seconds| {
                (SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)).elapsed().ok()
            });
            matches!(container.state, Some(CREATED | EXITED | DEAD)) && age > Some(MAX_START_TIME)
        }
    }
}

fn label<'a>(container: &'a ContainerSummary, name: &str) -> Option<&'a str> {
    container.labels.as_ref()?.get(name).map(String::as_str)
}
