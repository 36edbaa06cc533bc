//! The Helm chart, installed on the test cluster.

use hb_tests::machines::{self, GUEST_IMAGE, administer, administrator};
use hb_tests::{Project, Running, binary, eventually};
use serde_json::{Value, json};

use crate::backend::{Backend, IMAGE, shell};
use crate::cluster::{kubeconfig_of_default_account, namespace};

crate::cases![
    each_replica_of_the_gateway_takes_an_answer where Backend::is_kubernetes,
    supervisor_in_a_pod_uses_its_service_account where Backend::is_kubernetes,
    role_and_seccomp_profile_are_enough_for_a_browser_in_a_restricted_namespace where Backend::is_kubernetes,
];

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const TOKEN: &str = "0123456789abcdef0123";

/// It prints each write that it gets.
const SITE: &str = "from http.server import *
class Site(BaseHTTPRequestHandler):
    def do_POST(self):
        print(self.rfile.read(int(self.headers['Content-Length'])).decode(), flush=True)
        self.send_response(200); self.end_headers(); self.wfile.write(b'placed')
    def log_message(*_): pass
HTTPServer(('', 8000), Site).serve_forever()";

fn install(project: &Project, namespace: &str, values: &Value) {
    project.write("values.json", &values.to_string());
    let values = project.path("values.json");
    let helm =
        format!("helm -n {namespace} install hb {ROOT}/packaging/helm/hb -f {}", values.display());
    administer(&format!(
        "{helm} --wait --timeout 55s || {{ kubectl -n {namespace} logs hb-0 >&2; false; }}"
    ));
}

fn each_replica_of_the_gateway_takes_an_answer(_: Backend) {
    let project = Project::new("");
    project.write("site.py", SITE);
    project.write("logins", &format!("ci:{TOKEN}"));
    project.write("approvers.toml", &format!("[[approver]]\nname = 'ann'\ntoken = '{TOKEN}'"));
    shell(&project, &format!(
        "{ROOT}/scripts/package --programs {} --tag localhost/hb-proxy:test . image; mv *.image.tar image.tar
         openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ca.key -out ca.pem -subj /CN=team",
        binary("hb-proxy").parent().unwrap().display(),
    ));
    machines::load_into_cluster(&std::fs::read(project.path("image.tar")).unwrap());
    let namespace = namespace("gateway", &format!(
        "cd {}; kubectl -n $N create secret generic team --from-file logins,approvers.toml,ca.pem,ca.key
         kubectl -n $N create secret generic of-ci --from-literal key=the-key-of-ci
         kubectl -n $N run site --image {IMAGE} -- python3 -c \"$(cat site.py)\"
         kubectl -n $N wait --for condition=Ready pod/site --timeout 50s",
        project.folder().display(),
    ));
    let address =
        administer(&format!("kubectl -n {namespace} get pod site -o 'jsonpath={{.status.podIP}}'"));
    let opening = format!("[[private]]\nsite = 'site.test:8000'\naddresses = ['{address}']");
    let policy = format!(
        "read_only = ['site.test:8000', 'api.test']\n{opening}
         [[secret]]\nsite = 'api.test'\nheader = 'X-Key'\nfile = 'key'"
    );
    install(
        &project,
        &namespace,
        &json!({
            "runs": { "enabled": false },
            "gateway": {
                "image": "localhost/hb-proxy:test", "secret": "team", "storage": "",
                "policy": format!("default = 'blocked'\n{opening}"),
                "policies": { "ci": policy }, "clientSecrets": { "ci": "of-ci" },
                "options": [format!("--resolve=site.test={address}")],
            },
        }),
    );
    for (replica, allow) in [("hb-0", true), ("hb-1", false), ("hb-1", true)] {
        let forward = Running::start(&mut administrator(&format!(
            "exec kubectl -n {namespace} port-forward --address 127.0.0.1 {replica} :3128 :8443"
        )));
        let ports = forward.stdout.wait_for_nth("\n", 2);
        let port = |inner| {
            ports.lines().find(|line| line.ends_with(inner)).unwrap().split(' ').nth(2).unwrap()
        };
        let proxy = format!("http://ci:{TOKEN}@{}", port("3128"));
        let mut write = Running::start(project.command("curl").args([
            "-sS",
            "-x",
            &proxy,
            "-d",
            &format!("via={replica}"),
            "http://site.test:8000/",
        ]));
        let api = |rest: &str| {
            shell(
                &project,
                &format!(
                    "curl -fsS --noproxy '*' --oauth2-bearer {TOKEN} http://{}/api/holds{rest}",
                    port("8443")
                ),
            )
        };
        let hold = eventually("the hold", || {
            serde_json::from_str::<Value>(&api("")).unwrap()["holds"].get(0).cloned()
        });
        api(&format!(
            "/{}/answer --json '{}'",
            hold["id"].as_str().unwrap(),
            json!({ "allow": allow })
        ));
        write.finish().assert_prints(if allow { "placed" } else { "denied" });
    }
    assert_eq!(administer(&format!("kubectl -n {namespace} logs site")), "via=hb-0\nvia=hb-1\n");
    administer(&format!(
        "kubectl -n {namespace} exec hb-0 -- hb-proxy holds --control /tmp/control.sock --json"
    ));
    // With its default, a volume for each replica, the API server accepts it too.
    let chart = format!(
        "{ROOT}/packaging/helm/hb --set gateway.image=a,gateway.secret=b,runs.enabled=false"
    );
    administer(&format!(
        "set -o pipefail; helm template other {chart} | kubectl apply --dry-run=server -f -; helm -n {namespace} uninstall hb"
    ));
}

fn role_and_seccomp_profile_are_enough_for_a_browser_in_a_restricted_namespace(backend: Backend) {
    let (project, namespace) = (Project::new(Project::READ_ONLY), namespace("chart", ""));
    let runs = format!("{namespace}-runs");
    let subjects = json!([{ "kind": "ServiceAccount", "name": "default", "namespace": namespace }]);
    install(
        &project,
        &namespace,
        &json!({
            "gateway": { "enabled": false },
            "runs": { "namespace": runs, "guestImage": GUEST_IMAGE, "subjects": subjects },
        }),
    );
    project.write("kubeconfig", &kubeconfig_of_default_account(&namespace));
    let script = format!(
        "curl -sS {}; printf '%s\\0' '{}' | (cat; read -r line <&3) 3<&4 | hb-browser",
        project.shop.https("/items"),
        json!({ "id": 1, "method": "Browser.getVersion" })
    );
    let script = format!("exec 4<&0; {script}");
    let mut command = backend.command(
        &project,
        &["--namespace", &runs, "--seccomp-profile", "hb/guest.json"],
        &["sh", "-c", &script],
    );
    let mut run = Running::start(command.env("KUBECONFIG", project.path("kubeconfig")));
    assert!(run.stdout.wait_for("protocolVersion").contains("a teapot"));
    run.finish();
    assert_eq!(
        administer(&format!("kubectl -n {runs} get networkpolicy -o name")),
        "networkpolicy.networking.k8s.io/deny-all\n"
    );
}

fn supervisor_in_a_pod_uses_its_service_account(_: Backend) {
    let project = Project::new("");
    shell(&project, &format!("strip -o small {}", binary("hb-supervisor").display()));
    // The test cluster has no kube-proxy, so the API server is reached at the node's address.
    let run = format!(
        "cat >/tmp/hb-supervisor; chmod +x /tmp/hb-supervisor; export KUBERNETES_SERVICE_HOST=10.77.0.1 KUBERNETES_SERVICE_PORT=6443
         /tmp/hb-supervisor run --backend kubernetes --image {IMAGE} --guest-image {GUEST_IMAGE} -- hostname"
    );
    let namespace = namespace("inside", &format!(
        "kubectl -n $N create role runs --verb create,get,watch,delete --resource pods,pods/exec
         kubectl -n $N create rolebinding runs --role runs --serviceaccount $N:default
         kubectl -n $N run runner --image {IMAGE} -- sleep 600; kubectl -n $N wait --for condition=Ready pod/runner --timeout 50s"
    ));
    let small = project.path("small");
    assert_eq!(
        administer(&format!(
            "kubectl -n {namespace} exec -i runner -- sh -ec '{run}' <{}",
            small.display()
        )),
        "hb\n"
    );
}
