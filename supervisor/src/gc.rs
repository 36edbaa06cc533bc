//! `hb-supervisor gc`: removes the containers and cgroups that killed runs have left.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use bollard::models::{ContainerSummary, ContainerSummaryStateEnum};
use bollard::query_parameters::ListContainersOptions;
use hb_policy::inert;

use crate::engine::{Engine, Lack, failed};
use crate::failure::Failure;
use crate::owner::{self, Life};
use crate::sandbox::{RUN_LABEL, cgroup, remove_container};

/// No run takes this long between making its container and starting it.
const STARTING: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub(crate) struct Gc {
    /// Only say what would be removed
    #[arg(long)]
    dry_run: bool,
    /// Print the runs as JSON
    #[arg(long)]
    json: bool,
}

impl Gc {
    pub(crate) async fn run(&self) -> Result<u8, Failure> {
        let (mut removed, mut live) = (Vec::new(), Vec::new());
        let mut cgroups = cgroup::left_over();
        cgroups.retain(|folder| self.dry_run || std::fs::remove_dir(folder).is_ok());
        let cgroups: Vec<_> = cgroups.iter().map(|path| inert(&path.to_string_lossy())).collect();
        match Engine::connect().await {
            Err(Lack::Absent(_)) => {}
            Err(Lack::Unusable(failure)) => return Err(failure),
            Ok(engine) => {
                let filters = Some(HashMap::from([("label".into(), vec![RUN_LABEL.into()])]));
                let options = ListContainersOptions { all: true, filters, ..Default::default() };
                for container in engine.api.list_containers(Some(options)).await.map_err(failed)? {
                    let run = inert(label(&container, RUN_LABEL).unwrap_or_default());
                    if !is_left_over(&container) {
                        live.push(run);
                        continue;
                    } else if let Some(id) = container.id.filter(|_| !self.dry_run) {
                        remove_container(&engine.api, &id).await.map_err(failed)?;
                    }
                    removed.push(run);
                }
            }
        }
        let verb = if self.dry_run { "Would remove" } else { "Removed" };
        let containers = removed.iter().map(|run| format!("{verb} the container of run {run}\n"));
        let lines =
            containers.chain(cgroups.iter().map(|path| format!("{verb} the cgroup {path}\n")));
        let report = match lines.collect::<String>() {
            _ if self.json => {
                let report =
                    serde_json::json!({ "removed": removed, "live": live, "cgroups": cgroups });
                format!("{report}\n")
            }
            lines if lines.is_empty() => "Nothing is left over.\n".into(),
            lines => lines,
        };
        crate::cli::print(&report);
        Ok(0)
    }
}

fn is_left_over(container: &ContainerSummary) -> bool {
    match label(container, owner::LABEL).map_or(Life::Gone, owner::life_of) {
        Life::Alive => false,
        Life::Gone => true,
        // One that runs ends by itself when its owner does.
        Life::Unseen => {
            use ContainerSummaryStateEnum::{CREATED, DEAD, EXITED};
            let made = container.created.and_then(|seconds| u64::try_from(seconds).ok());
            let age = made.and_then(|made| {
                (SystemTime::UNIX_EPOCH + Duration::from_secs(made)).elapsed().ok()
            });
            matches!(container.state, Some(CREATED | EXITED | DEAD)) && age > Some(STARTING)
        }
    }
}

fn label<'a>(container: &'a ContainerSummary, name: &str) -> Option<&'a str> {
    container.labels.as_ref()?.get(name).map(String::as_str)
}
