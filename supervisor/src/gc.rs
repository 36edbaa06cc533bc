//! `hb-supervisor gc`: removes the containers that killed runs have left.

use std::collections::HashMap;
use std::io::Write;
use std::time::{Duration, SystemTime};

use bollard::models::{ContainerSummary, ContainerSummaryStateEnum};
use bollard::query_parameters::ListContainersOptions;
use hb_policy::inert;

use crate::engine::{Engine, Lack};
use crate::failure::Failure;
use crate::owner::{self, Life};
use crate::sandbox::{RUN_LABEL, remove_container};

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
        match Engine::connect().await {
            // bubblewrap leaves nothing behind.
            Err(Lack::Absent(_)) => {}
            Err(Lack::Unusable(failure)) => return Err(failure),
            Ok(engine) => {
                let failed = |error| {
                    Failure::new(
                        format!("the engine failed: {error}"),
                        "check that `docker ps` works",
                    )
                };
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
        let report = match removed.as_slice() {
            _ if self.json => {
                format!("{}\n", serde_json::json!({ "removed": removed, "live": live }))
            }
            [] => "Nothing is left over.\n".into(),
            runs => runs.iter().map(|run| format!("{verb} the container of run {run}\n")).collect(),
        };
        let _ = std::io::stdout().write_all(report.as_bytes());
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
