//! Translates a spec into a pod, and into the mounts that its guest makes.

use std::path::{Path, PathBuf};

use hb_guest::limits::GuestLimits;
use hb_guest::message::{DOWNLOADS, GUEST_PATH, HOSTNAME, MAX_POD_START_TIME, PodSetup, SCRATCH};
use serde_json::{Value, json};

use super::Kubernetes;
use crate::engine::containers::{OWNER_LABEL, RUN_LABEL};
use crate::engine::images::BuiltIn;
use crate::engine::{architecture, env_value};
use crate::failure::Failure;
use crate::guest_program::IN_IMAGE;
use crate::process::ProcessId;
use crate::spec::{Enforcement, Limits, SandboxSpec, TRUST_STORES, passwd_line};

/// The container that `exec` enters.
pub(super) const LINK: &str = "link";

/// What a pod reserves under hb's default limits, which most runs stay far below.
const USUAL_MEMORY_BYTES: u64 = 128 << 20;
const USUAL_MILLICORES: u64 = 20;

pub(super) struct Manifest {
    pub(super) pod: Value,
    pub(super) setup: PodSetup,
    pub(super) guest_limits: GuestLimits,
}

impl Manifest {
    pub(super) fn new(
        backend: &Kubernetes,
        spec: &SandboxSpec,
        name: &str,
    ) -> Result<Self, Failure> {
        let Kubernetes { image, runtime, options, .. } = backend;
        let setup = setup(spec);
        let guest_folder = Path::new(GUEST_PATH).parent();
        // The runtime creates these folders, and the guest mounts its own over them.
        let folders = setup.scratch.iter().chain(setup.aliases.iter().map(|(alias, _)| alias));
        let mut mounts =
            vec![json!({ "name": "guest", "mountPath": guest_folder, "readOnly": true })];
        let mut volumes = vec![json!({ "name": "guest", "emptyDir": { "medium": "Memory" } })];
        for (number, folder) in
            folders.map(PathBuf::as_path).chain([Path::new(DOWNLOADS)]).enumerate()
        {
            let path = folder.to_str().ok_or_else(|| {
                Failure::new(
                    format!("Kubernetes cannot take the path {}", folder.display()),
                    "rename it in UTF-8",
                )
            })?;
            mounts.push(json!({ "name": format!("folder-{number}"), "mountPath": path }));
            volumes.push(json!({ "name": format!("folder-{number}"), "emptyDir": {} }));
        }
        let container = |name: &str,
                         image: String,
                         command: [&str; 2],
                         resources: Value,
                         mounts: Vec<Value>| {
            json!({
                "name": name,
                "image": image,
                "command": command,
                "resources": resources,
                "volumeMounts": mounts,
                "terminationMessagePolicy": "FallbackToLogsOnError",
                "securityContext": {
                    "allowPrivilegeEscalation": false,
                    "capabilities": { "drop": ["ALL"] },
                    "readOnlyRootFilesystem": true,
                },
            })
        };
        let mut link = container(
            LINK,
            options.guest_image()?,
            [IN_IMAGE, "hold"],
            json!({ "limits": { "memory": "128Mi", "cpu": "1" }, "requests": { "memory": "16Mi", "cpu": "1m" } }),
            vec![json!({ "name": "guest", "mountPath": guest_folder })],
        );
        // The kubelet starts the next container only after this. An init container would cost a second.
        set(
            &mut link,
            "lifecycle",
            Some(
                json!({ "postStart": { "exec": { "command": [IN_IMAGE, "install", GUEST_PATH] } } }),
            ),
        );
        let image =
            BuiltIn::from_alias(image).map_or_else(|| image.clone(), BuiltIn::name_in_cluster);
        let sandbox =
            container("sandbox", image, [GUEST_PATH, "pod"], resources(&spec.limits), mounts);

        let mut security = json!({ "runAsNonRoot": true, "runAsUser": spec.user.uid, "runAsGroup": spec.user.gid });
        let profile = |given: &Option<String>, variable| {
            given.clone().or_else(|| env_value(variable)).map(|name| match name.as_str() {
                "unconfined" => json!({ "type": "Unconfined" }),
                _ => json!({ "type": "Localhost", "localhostProfile": name }),
            })
        };
        set(
            &mut security,
            "seccompProfile",
            profile(&options.seccomp_profile, "HB_SECCOMP_PROFILE"),
        );
        set(
            &mut security,
            "appArmorProfile",
            profile(&options.apparmor_profile, "HB_APPARMOR_PROFILE"),
        );
        let mut pod = json!({
            "containers": [link, sandbox],
            "volumes": volumes,
            "securityContext": security,
            "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "hostname": HOSTNAME,
            "dnsPolicy": "None",
            "dnsConfig": { "nameservers": ["127.0.0.1"] },
            // The guest ignores SIGTERM, so this is how long the reason for an eviction can be read.
            "terminationGracePeriodSeconds": 2,
        });
        set(
            &mut pod,
            "affinity",
            Some(json!({ "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": {
            "nodeSelectorTerms": [{ "matchExpressions": [
                { "key": "kubernetes.io/os", "operator": "In", "values": ["linux"] },
                { "key": "kubernetes.io/arch", "operator": "In", "values": [architecture()] },
            ] }],
        } } })),
        );
        set(&mut pod, "runtimeClassName", runtime.as_deref().map(Value::from));
        // This ends a pod whose guest has been compromised, and whose supervisor is gone.
        let deadline =
            spec.limits.time.map(|time| time.saturating_add(2 * MAX_POD_START_TIME).as_secs());
        set(
            &mut pod,
            "activeDeadlineSeconds",
            deadline.map(|seconds| seconds.min(i32::MAX as u64).into()),
        );
        let metadata = json!({
            "name": name,
            "labels": { RUN_LABEL: spec.run_id, "sidecar.istio.io/inject": "false" },
            "annotations": { OWNER_LABEL: ProcessId::current().to_string(), "linkerd.io/inject": "disabled" },
        });
        let enforced = Enforcement { memory: true, cpus: true, pids: false, can_use_rlimit: true };
        Ok(Self {
            pod: json!({ "apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod }),
            setup,
            guest_limits: spec.limits.for_guest(enforced).unwrap_or_default(),
        })
    }
}

fn setup(spec: &SandboxSpec) -> PodSetup {
    let copies = spec.outermost_shares().map(|share| share.target.clone());
    let aliases = spec
        .shares
        .iter()
        .flat_map(|share| share.aliases.iter().map(|alias| (alias.clone(), share.target.clone())));
    PodSetup {
        scratch_bytes: spec.limits.scratch_bytes,
        scratch: SCRATCH.into_iter().map(PathBuf::from).chain(copies).collect(),
        aliases: aliases.collect(),
        files: TRUST_STORES
            .map(|(path, format)| (path.into(), spec.trust_stores.content(format)))
            .into(),
        user: passwd_line(spec.user),
    }
}

/// A limit that the user has asked for is also reserved.
fn resources(limits: &Limits) -> Value {
    let (mut most, mut reserved) = (json!({}), json!({}));
    let millicores = limits.cpus.value().map(|cpus| (cpus * 1000.0).ceil() as u64);
    for (name, unit, limit, is_requested, usual) in [
        (
            "memory",
            "",
            limits.memory_bytes.value(),
            limits.memory_bytes.is_requested(),
            USUAL_MEMORY_BYTES,
        ),
        ("cpu", "m", millicores, limits.cpus.is_requested(), USUAL_MILLICORES),
    ] {
        let amount = |amount: u64| Value::from(format!("{amount}{unit}"));
        set(&mut most, name, limit.map(amount));
        set(&mut reserved, name, Some(amount(limit.filter(|_| is_requested).unwrap_or(usual))));
    }
    json!({ "limits": most, "requests": reserved })
}

fn set(object: &mut Value, key: &str, value: Option<Value>) {
    if let Some((object, value)) = object.as_object_mut().zip(value) {
        object.insert(key.into(), value);
    }
}
