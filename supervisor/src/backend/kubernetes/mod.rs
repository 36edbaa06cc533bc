//! The back end that runs an image in a pod. Nothing depends on the cluster's network plugin, since
//! the guest leaves the pod's network before the workload starts.

mod admission;
mod manifest;
pub(crate) mod status;
mod stdin;

use std::io;
use std::pin::pin;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, future};
use hb_guest::guest::version;
use hb_guest::limits::LimitsHit;
use hb_guest::link::Distance;
use hb_guest::message::{self, MAX_POD_START_TIME, NO_NAMESPACES};
use kube::api::WatchEvent;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::io::StreamReader;

use self::manifest::Manifest;
use self::status::Progress;
use super::{Backend, Pipe, RemovalReason, Removed, Started, Stderr};
use crate::cleanup::{Cleaner, Resource};
use crate::cluster::{Cluster, parse_namespace};
use crate::engine::{containers, env_value};
use crate::failure::Failure;
use crate::guest_program;
use crate::spec::SandboxSpec;

pub(crate) const SECCOMP_HELP: &str = "the pod must be allowed user, network and mount namespaces. Ask the cluster's \
    administrator to turn on user namespaces, and to put hb's seccomp profile on each node, as hb's Helm chart does. Then \
    give --seccomp-profile. Where AppArmor denies mounts, also give --apparmor-profile. Its value `unconfined` needs \
    a namespace at the level privileged";

/// A wait that is shorter than this is not mentioned.
const QUIET_TIME: Duration = Duration::from_secs(5);

/// A cluster that grows by itself needs some time to add a node.
const MAX_UNSCHEDULABLE_TIME: Duration = Duration::from_mins(5);

/// How long the kubelet may take to report why a pod has ended.
const REPORT_TIME: Duration = Duration::from_secs(3);

#[derive(Clone, clap::Args)]
#[command(about = None, long_about = None)]
pub(crate) struct ClusterOptions {
    /// The namespace for pods [default: $HB_NAMESPACE, or that of the kubeconfig's context]
    #[arg(long, value_name = "NAME", value_parser = parse_namespace)]
    namespace: Option<String>,
    /// The image of `image build guest`, by its name in the cluster [default: $HB_GUEST_IMAGE]
    #[arg(long, value_name = "IMAGE")]
    guest_image: Option<String>,
    /// hb's seccomp profile on the nodes, as in hb/guest.json [default: $HB_SECCOMP_PROFILE]
    #[arg(long, value_name = "PATH")]
    seccomp_profile: Option<String>,
    /// An AppArmor profile on the nodes that allows mounts, or `unconfined` [default: $HB_APPARMOR_PROFILE]
    #[arg(long, value_name = "NAME")]
    apparmor_profile: Option<String>,
}

pub(crate) struct Kubernetes {
    image: String,
    runtime: Option<String>,
    options: ClusterOptions,
    /// The pod's name, from the moment that it may exist.
    pod: Option<(Cluster, String)>,
    was_created: bool,
    stderr: Stderr,
}

impl ClusterOptions {
    /// The flags that were given.
    pub(crate) fn words(&self) -> Vec<String> {
        let flags = [
            ("namespace", &self.namespace),
            ("guest-image", &self.guest_image),
            ("seccomp-profile", &self.seccomp_profile),
            ("apparmor-profile", &self.apparmor_profile),
        ];
        flags
            .iter()
            .filter_map(|(flag, value)| Some(format!("--{flag}={}", value.as_ref()?)))
            .collect()
    }

    pub(crate) async fn connect(&self) -> Result<Cluster, Failure> {
        let from_env = env_value("HB_NAMESPACE").map(|name| parse_namespace(&name)).transpose();
        let from_env = from_env
            .map_err(|help| Failure::new("HB_NAMESPACE is not a namespace's name", help))?;
        Cluster::connect(self.namespace.clone().or(from_env)).await
    }

    /// It has no default, since whoever owns that name in a registry would get to run the sandbox.
    pub(crate) fn guest_image(&self) -> Result<String, Failure> {
        self.guest_image.clone().or_else(|| env_value("HB_GUEST_IMAGE")).ok_or_else(|| {
            Failure::new(
                "a pod needs the image of hb's guest",
                "make it with `hb-supervisor image build guest`, push it to the cluster's registry, and give its name \
                 as --guest-image or HB_GUEST_IMAGE",
            )
        })
    }
}

impl Kubernetes {
    pub(crate) fn new(image: String, runtime: Option<String>, options: ClusterOptions) -> Self {
        Self { image, runtime, options, pod: None, was_created: false, stderr: Stderr::default() }
    }
}

impl Backend for Kubernetes {
    const RUNS_HOST_PROGRAMS: bool = false;

    async fn locate(&mut self) -> Result<Distance, Failure> {
        Ok(Distance::Far)
    }

    async fn start(&mut self, spec: &SandboxSpec, cleaner: &Cleaner) -> Result<Started, Failure> {
        let name = containers::name(&spec.run_id);
        let Manifest { pod, setup, guest_limits } = Manifest::new(self, spec, &name)?;
        let cluster = self.options.connect().await?;
        cleaner
            .register(Resource::Pod { namespace: cluster.namespace.clone(), name: name.clone() });
        self.pod = Some((cluster.clone(), name.clone()));
        let created = cluster.create_pod(&pod).await?;
        self.was_created = true;
        admission::check(&pod, &created)?;
        admission::check(&pod, &wait_until_running(&cluster, &name).await?)?;

        let command = [guest_program::IN_IMAGE, "join", &version()];
        let (to, from) = cluster.exec(&name, manifest::LINK, &command).await?.into_stream().split();
        // Each message begins with the number of its file descriptor.
        let stderr = self.stderr.clone();
        let from = from.map_err(io::Error::other).try_filter_map(move |message| {
            let bytes = if message.is_binary() { message.into_data() } else { Default::default() };
            if let [2, text @ ..] = &*bytes {
                stderr.add(text);
            }
            future::ok(bytes.starts_with(&[1]).then(|| bytes.slice(1..)))
        });
        let mut to_guest = stdin::writer(to);
        // If this fails, the link does too, and the guest's stderr says why.
        let _ = timeout(Duration::from_secs(30), message::send(&mut to_guest, &setup)).await;
        let pipe =
            Pipe { from_guest: Box::new(StreamReader::new(from)), to_guest: Box::new(to_guest) };
        Ok(Started { pipe, guest_limits })
    }

    async fn remove(self, reason: RemovalReason) -> Removed {
        let mut removed = Removed { stderr: self.stderr.text(), limits_hit: LimitsHit::default() };
        let Some((cluster, name)) = &self.pod else { return removed };
        if reason == RemovalReason::GuestLost && removed.stderr.is_empty() {
            let asking = async {
                loop {
                    match cluster.pod(name).await.map(|pod| status::ending(pod.as_ref())) {
                        Ok(None) => sleep(Duration::from_millis(200)).await,
                        ending => {
                            break ending
                                .unwrap_or_else(|_| Some("the API server does not answer".into()));
                        }
                    }
                }
            };
            let ending = timeout(REPORT_TIME, asking).await.ok().flatten();
            let ending = ending.unwrap_or_else(|| "the connection to the pod broke".into());
            removed.limits_hit.memory = ending.contains("OOMKilled");
            removed.stderr = ending.into();
        }
        // The reply to its creation may only have been lost.
        if let Err(failure) = cluster.delete_pod(name).await
            && self.was_created
        {
            tracing::warn!("{}", failure.with_help("the pod ends by itself. Run `hb-supervisor gc --backend kubernetes` to remove it"));
        }
        removed
    }

    fn help_for(error: &str) -> &'static str {
        if error.contains(NO_NAMESPACES) {
            SECCOMP_HELP
        } else if error.contains("must be the same") {
            "make a guest image with this hb-supervisor's `image build guest`, under a new name, and give it as --guest-image"
        } else {
            "see `kubectl get events`, and run `hb-supervisor doctor --backend kubernetes`"
        }
    }
}

async fn wait_until_running(cluster: &Cluster, name: &str) -> Result<Value, Failure> {
    let began = Instant::now();
    let (mut state, mut said) = (String::from("it is being scheduled"), String::new());
    let (mut limit, mut help) = (MAX_POD_START_TIME, "see `kubectl get events`");
    loop {
        let mut events = pin!(cluster.watch_pod(name).await?);
        loop {
            let pod = match timeout(Duration::from_secs(1), events.try_next()).await {
                Err(_) => None,
                Ok(Ok(Some(
                    WatchEvent::Added(pod) | WatchEvent::Modified(pod) | WatchEvent::Deleted(pod),
                ))) => Some(pod),
                Ok(_) => break sleep(Duration::from_secs(1)).await,
            };
            match pod.as_ref().map(status::progress).transpose()?.zip(pod) {
                Some((Progress::Running, pod)) => return Ok(pod),
                Some((Progress::Waiting(why), _)) => {
                    (state, limit, help) = (why, MAX_POD_START_TIME, "see `kubectl get events`")
                }
                Some((Progress::Unschedulable(why), _)) => {
                    (state, limit, help) =
                        (why, MAX_UNSCHEDULABLE_TIME, "lower --memory and --cpus, or add a node");
                }
                None => {}
            }
            if began.elapsed() > limit {
                return Err(Failure::new(
                    format!("the pod has not started in {limit:?}: {state}"),
                    help,
                ));
            } else if began.elapsed() > QUIET_TIME && said != state {
                tracing::warn!("waiting for the pod {name}: {}", hb_policy::inert(&state));
                said.clone_from(&state);
            }
        }
        // The watch has ended, and a new one would not tell of a deletion.
        cluster.pod(name).await?.ok_or_else(status::deleted)?;
    }
}
