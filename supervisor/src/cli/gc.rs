//! `hb-supervisor gc`: removes the containers, volumes, pods and cgroups that killed runs have left behind.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use bollard::models::{ContainerSummary, ContainerSummaryStateEnum};
use bollard::query_parameters::ListContainersOptions;
use hb_guest::link::Distance;
use hb_policy::inert;
use serde::Serialize;

use super::{BackendName, print, print_json};
use crate::backend::bubblewrap::cgroup;
use crate::backend::kubernetes::ClusterOptions;
use crate::backend::kubernetes::status::{has_finished, text};
use crate::engine::containers::{self, OWNER_LABEL, REMOTE_LABEL, RUN_LABEL};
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
    /// With `kubernetes`, remove pods, and nothing else
    #[arg(long, value_enum)]
    backend: Option<BackendName>,
    #[command(flatten, next_help_heading = "Kubernetes")]
    cluster: ClusterOptions,
}

#[derive(Default, Serialize)]
struct GcReport {
    /// The runs whose containers, volumes or pods were removed.
    removed: Vec<String>,
    live: Vec<String>,
    cgroups: Vec<String>,
}

impl GcArgs {
    pub(super) async fn run(&self) -> Result<u8, Failure> {
        let mut report = GcReport::default();
        let is_cluster =
            self.backend == Some(BackendName::Kubernetes) || !self.cluster.words().is_empty();
        if is_cluster {
            self.remove_pods(&mut report).await?;
        } else {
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
        }
        let kind = if is_cluster { "pod" } else { "container" };
        let verb = if self.dry_run { "Would remove" } else { "Removed" };
        if self.json {
            print_json(&report);
        } else if report.removed.is_empty() && report.cgroups.is_empty() {
            print("Nothing is left over.\n");
        } else {
            report
                .removed
                .iter()
                .for_each(|run| print(&format!("{verb} the {kind} of run {run}\n")));
            report.cgroups.iter().for_each(|path| print(&format!("{verb} the cgroup {path}\n")));
        }
        Ok(0)
    }

    async fn remove_pods(&self, report: &mut GcReport) -> Result<(), Failure> {
        let cluster = self.cluster.connect().await?;
        for pod in cluster.pods_of_runs().await? {
            let run = inert(text(&pod, &format!("/metadata/labels/{RUN_LABEL}")));
            let owner =
                ProcessId::from_text(text(&pod, &format!("/metadata/annotations/{OWNER_LABEL}")));
            let is_left_over = match owner.liveness_among_machines() {
                Liveness::Unknown => {
                    has_finished(&pod)
                        || text(&pod, "/status/phase") == "Pending"
                            && is_old(text(&pod, "/metadata/creationTimestamp"))
                }
                liveness => liveness == Liveness::Gone,
            };
            if is_left_over && !self.dry_run {
                cluster.delete_pod(text(&pod, "/metadata/name")).await?;
            }
            if is_left_over { &mut report.removed } else { &mut report.live }.push(run);
        }
        Ok(())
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
            if !is_orphan(&container, engine.distance) {
                report.live.push(run);
                continue;
            }
            if let Some(id) = container.id.filter(|_| !self.dry_run) {
                containers::remove(&engine.api, &id).await?;
            }
            report.removed.push(run);
        }
        for volume in containers::unused_volumes(&engine.api, RUN_LABEL).await? {
            let [run, owner] = [RUN_LABEL, OWNER_LABEL]
                .map(|name| volume.labels.get(name).map_or("", String::as_str));
            let is_left_over = match ProcessId::from_text(owner).liveness_among_machines() {
                Liveness::Unknown => volume.created_at.as_deref().is_some_and(is_old),
                liveness => liveness == Liveness::Gone,
            };
            if is_left_over && !self.dry_run {
                containers::remove_volumes(&engine.api, run).await?;
            }
            if is_left_over && !report.removed.contains(&inert(run)) {
                report.removed.push(inert(run));
            }
        }
        Ok(())
    }
}

/// Whether a run that began at this time must have started by now.
fn is_old(time: &str) -> bool {
    let age = time.parse().map(|time| jiff::Timestamp::now().duration_since(time));
    age.is_ok_and(|age| age.is_positive() && age.unsigned_abs() > MAX_START_TIME)
}

fn is_orphan(container: &ContainerSummary, distance: Distance) -> bool {
    let owner = label(container, OWNER_LABEL).map(ProcessId::from_text);
    let is_far = distance == Distance::Far || label(container, REMOTE_LABEL).is_some();
    let liveness = if is_far { ProcessId::liveness_among_machines } else { ProcessId::liveness };
    match owner.as_ref().map_or(Liveness::Gone, liveness) {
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
