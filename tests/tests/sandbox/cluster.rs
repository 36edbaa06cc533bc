//! What is particular to a pod: its network, what a cluster may do to it, and the causes of a failed start.

use hb_tests::machines::{self, GUEST_IMAGE, administer};
use hb_tests::{Finished, Project, Running, binary, eventually};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::backend::{Backend, IMAGE, concurrently, shell};

crate::cases![
    pod_has_only_loopback_and_no_token_and_its_node_logs_nothing where Backend::is_kubernetes,
    pod_that_may_not_leave_its_network_starts_nothing where Backend::is_kubernetes,
    pod_with_anything_injected_starts_nothing where Backend::is_kubernetes,
    each_refusal_by_the_cluster_has_its_cause where Backend::is_kubernetes,
    wait_for_a_node_says_why_and_an_interrupted_one_leaves_no_pod where Backend::is_kubernetes,
    eviction_is_named where Backend::is_kubernetes,
    guest_of_another_version_is_refused where Backend::is_kubernetes,
    doctor_tries_a_pod_and_gc_removes_only_the_pods_of_runs_that_are_gone where Backend::is_kubernetes,
];

/// A new namespace. `$N` is its name in the administrator's `script`.
pub fn namespace(name: &str, script: &str) -> String {
    let name = format!("{name}-{}", std::process::id());
    administer(&format!(
        "N={name}; kubectl create namespace $N; kubectl -n $N wait --for create serviceaccount/default\n{script}"
    ));
    name
}

fn run(flags: &[&str]) -> Finished {
    let done = Backend::Kubernetes.run(&Project::new(""), flags, "echo started");
    assert_eq!(done.stdout.is_empty(), done.status != 0, "{done:?}");
    done
}

fn pods(namespace: &str) -> String {
    administer(&format!("kubectl -n {namespace} get pods -o name"))
}

fn pod_has_only_loopback_and_no_token_and_its_node_logs_nothing(backend: Backend) {
    let (project, namespace) = (Project::new(""), namespace("alone", ""));
    // The test cluster's node, which has the API server.
    let look =
        "cut -sd: -f1 /proc/net/dev | xargs; ls /sys/class/net; ls /var/run/secrets >/dev/null 2>&1 && echo token
        bash -c '</dev/tcp/10.77.0.1/6443' 2>/dev/null && echo reached; echo done";
    let mut run = backend.start(&project, &["--namespace", &namespace], &format!("{look}; cat"));
    assert_eq!(run.stdout.wait_for("done\n"), "lo\ndone\n");
    let pod = pods(&namespace);
    let kubectl =
        |words: &str| format!("kubectl -n {namespace} {}", words.replace("POD", pod.trim()));
    assert_eq!(administer(&kubectl("logs --all-containers POD")), "");
    // An ordinary pod gets through, so it is the guest that has closed the way.
    let ordinary = format!("run plain --image {IMAGE} --restart Never -- sh -c \"$LOOK\"");
    let ended = kubectl("wait --for 'jsonpath={.status.phase}=Succeeded' pod/plain");
    let mut outside =
        machines::administrator(&[kubectl(&ordinary), ended, kubectl("logs plain")].join("\n"));
    let seen = Running::start(outside.env("LOOK", look)).finish().stdout;
    assert!(seen.contains("reached"), "{seen}");
    let mut second_link =
        machines::administrator(&kubectl("exec POD -c link -- /hb-guest join $V"));
    let version =
        Running::start(project.command(binary("hb-guest")).arg("--version")).finish().stdout;
    Running::start(second_link.env("V", version.replace("hb-guest", "")))
        .finish()
        .assert_says(125, &["takes no link"]);
    run.finish().assert_says(0, &[]);
}

fn pod_that_may_not_leave_its_network_starts_nothing(_: Backend) {
    let profiles = machines::cluster().unwrap().join("var/lib/kubelet/seccomp");
    let profile = json!({ "defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{ "names": ["unshare"], "action": "SCMP_ACT_ERRNO" }] });
    std::fs::create_dir_all(&profiles).unwrap();
    std::fs::write(profiles.join("no-unshare.json"), profile.to_string()).unwrap();
    run(&["--seccomp-profile", "no-unshare.json"])
        .assert_says(125, &["may not make its own network", "administrator"]);
    run(&["--seccomp-profile", "missing.json"]).assert_says(125, &["missing.json", "on each node"]);
}

fn pod_with_anything_injected_starts_nothing(_: Backend) {
    let sidecar = format!("[Object.spec.containers{{name: 'spy', image: '{IMAGE}'}}]");
    let variable = "[Object.spec.containers{name: 'sandbox', env: [Object.spec.containers.env{name: 'KEY', value: 'v'}]}]";
    concurrently(
        [("sidecar", sidecar.as_str(), "spec.containers,"), ("variable", variable, ".env")],
        |(name, containers, said)| {
            let namespace = namespace(name, "");
            let kind = |kind: &str, spec: Value| json!({ "apiVersion": "admissionregistration.k8s.io/v1beta1", "kind": kind, "metadata": { "name": namespace }, "spec": spec });
            let expression = format!("Object{{spec: Object.spec{{containers: {containers}}}}}");
            let policy = kind(
                "MutatingAdmissionPolicy",
                json!({
                    "matchConstraints": {
                        "namespaceSelector": { "matchLabels": { "kubernetes.io/metadata.name": namespace } },
                        "resourceRules": [{ "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"] }],
                    },
                    "reinvocationPolicy": "Never",
                    "mutations": [{ "patchType": "ApplyConfiguration", "applyConfiguration": { "expression": expression } }],
                }),
            );
            let binding =
                kind("MutatingAdmissionPolicyBinding", json!({ "policyName": namespace }));
            administer(&format!("kubectl apply -f - <<'END'\n{policy}\n{binding}\nEND"));
            let trial =
                format!("kubectl -n {namespace} run sandbox --image x --dry-run=server -o json");
            eventually("the policy to apply", || {
                let pod = Running::start(&mut machines::administrator(&trial)).finish().stdout;
                (pod.contains("\"spy\"") || pod.contains("\"KEY\"")).then_some(())
            });
            run(&["--namespace", &namespace]).assert_says(125, &["has changed the pod", said]);
            assert_eq!(pods(&namespace), "");
        },
    );
}

fn each_refusal_by_the_cluster_has_its_cause(backend: Backend) {
    let quota = namespace(
        "quota",
        "kubectl -n $N create quota few --hard pods=0; kubectl -n $N wait --for 'jsonpath={.status.hard.pods}=0' quota/few",
    );
    let restricted = namespace(
        "restricted",
        "kubectl label namespace $N pod-security.kubernetes.io/enforce=restricted",
    );
    // The cluster has no route to any registry.
    let cases: [(&[&str], &[&str]); 6] = [
        (
            &["--image", "localhost/none:1"],
            &["cannot pull the image localhost/none:1", "check --image"],
        ),
        (
            &["--guest-image", "localhost/none:2"],
            &["cannot pull the image localhost/none:2", "check --guest-image"],
        ),
        (&["--namespace", &quota], &["exceeded quota: few", "larger quota"]),
        (&["--namespace", &restricted], &["PodSecurity", "--seccomp-profile"]),
        (&["--namespace", "none"], &["\"none\" not found", "kubectl get namespaces"]),
        (&["--runtime", "none"], &["RuntimeClass \"none\" not found", "--runtime"]),
    ];
    concurrently(cases, |(flags, said)| run(flags).assert_says(125, said));

    let project = Project::new("");
    let namespace = namespace("denied", "");
    project.write("kubeconfig", &kubeconfig_of_default_account(&namespace));
    let as_account = || {
        let mut command = backend.command(&project, &["--namespace", &namespace], &["true"]);
        Running::start(command.env("KUBECONFIG", project.path("kubeconfig"))).finish()
    };
    as_account().assert_says(125, &["cannot create resource \"pods\"", "pods/exec"]);
    administer(&format!(
        "kubectl -n {namespace} create role pods --verb create,get,watch,delete --resource pods
         kubectl -n {namespace} create rolebinding pods --role pods --serviceaccount {namespace}:default"
    ));
    as_account().assert_says(125, &["cannot exec in the pod", "cannot get resource", "pods/exec"]);
    assert_eq!(pods(&namespace), "");
    project.write("kubeconfig", "clusters: [");
    as_account().assert_says(125, &["no cluster to use", "KUBECONFIG"]);
}

pub fn kubeconfig_of_default_account(namespace: &str) -> String {
    let mut config: Value = serde_json::from_str(&administer("cat $KUBECONFIG")).unwrap();
    config["users"][0]["user"] = json!({ "token": administer(&format!("kubectl -n {namespace} create token default")).trim() });
    config.to_string()
}

fn wait_for_a_node_says_why_and_an_interrupted_one_leaves_no_pod(backend: Backend) {
    let (project, namespace) = (Project::new(""), namespace("crowded", ""));
    let mut run =
        backend.start(&project, &["--namespace", &namespace, "--memory", "9000g"], "true");
    run.stderr.wait_for("cannot be scheduled: 0/1 nodes are available: 1 Insufficient memory");
    run.signal(Signal::INT);
    assert_eq!((run.finish().status, pods(&namespace)), (130, String::new()));
}

fn eviction_is_named(backend: Backend) {
    let (project, namespace) = (Project::new(""), namespace("evicted", ""));
    let mut run = backend.start(&project, &["--namespace", &namespace], "echo up; sleep 600");
    run.stdout.wait_for("up");
    let pod = pods(&namespace).trim().replace("pod/", "");
    let eviction =
        json!({ "apiVersion": "policy/v1", "kind": "Eviction", "metadata": { "name": pod } });
    administer(&format!(
        "kubectl create --raw /api/v1/namespaces/{namespace}/pods/{pod}/eviction -f - <<<'{eviction}'"
    ));
    run.finish().assert_says(125, &["the pod was evicted"]);
}

fn guest_of_another_version_is_refused(backend: Backend) {
    let project = Project::new("");
    let version = env!("CARGO_PKG_VERSION");
    let other = version.replace(|digit: char| digit.is_ascii_digit(), "9");
    shell(
        &project,
        &format!(
            "cp {} .; perl -pe 's/\\Q{version}/{other}/g' {} >hb-guest
         ./hb-supervisor image build guest --tag localhost/other:1 --archive other.tar",
            binary("hb-supervisor").display(),
            binary("hb-guest").display(),
        ),
    );
    machines::load_into_cluster(&std::fs::read(project.path("other.tar")).unwrap());
    let done = backend.run(&project, &["--guest-image", "localhost/other:1"], "true");
    done.assert_says(
        125,
        &[
            &format!("this is version {other}+"),
            &format!("supervisor is version {version}+"),
            "image build guest",
        ],
    );
}

fn doctor_tries_a_pod_and_gc_removes_only_the_pods_of_runs_that_are_gone(backend: Backend) {
    let (project, namespace) = (Project::new(""), namespace("untidy", ""));
    let command = |words: &[&str]| {
        Running::start(backend.bare(&project, &[]).args(words).args([
            "--backend=kubernetes",
            "--namespace",
            &namespace,
        ]))
        .finish()
    };
    command(&["doctor"]).assert_prints("met the policy with and without the proxy variables");
    let broken = command(&["doctor", "--guest-image", "localhost/none:3"]);
    assert!(broken.status == 1 && broken.stdout.contains("cannot pull"), "{broken:?}");

    let mut live = backend.start(&project, &["--namespace", &namespace], "echo up; cat");
    live.stdout.wait_for("up");
    let of_another_machine = |name: &str, image: &str, words: &str| {
        format!(
            "kubectl -n {namespace} run {name} --image {image} --restart Never -l hb.run={name} --annotations 'hb.owner=other 1 1 1' -- {words}\n"
        )
    };
    administer(
        &[
            of_another_machine("ended", GUEST_IMAGE, "--version"),
            of_another_machine("running", IMAGE, "sleep 120"),
            format!(
                "kubectl -n {namespace} wait --for 'jsonpath={{.status.phase}}=Succeeded' pod/ended"
            ),
        ]
        .concat(),
    );
    let report: Value = serde_json::from_str(&command(&["gc", "--json"]).stdout).unwrap();
    assert_eq!((&report["removed"], pods(&namespace).lines().count()), (&json!(["ended"]), 2));
    live.finish().assert_says(0, &[]);
}
