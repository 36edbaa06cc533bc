//! The Compose example and the proxy's image, as they are shipped. Its site listens on the loopback of the proxy's container.

use std::process::Command;

use hb_tests::{Finished, Project, Pty, Running, binary};
use serde_json::Value;

use crate::backend::{Backend, IMAGE};

crate::cases![example_leaves_the_proxy_as_the_only_way_out where Backend::is_docker];

const POLICY: &str = "read_only = ['localhost:8443']\nwritable = ['127.0.0.1:9128']";
const SITE: &str = "https://localhost:8443/";

/// A copy of the example. Dropping it removes its containers, networks, volumes and image.
struct Example {
    project: Project,
    name: String,
    net: String,
}

impl Example {
    fn command(&self, words: &[&str]) -> Command {
        let is_plugin =
            Command::new("docker").args(["compose", "version"]).output().unwrap().status.success();
        let mut command = self.project.command(if is_plugin { "docker" } else { "docker-compose" });
        command
            .args(is_plugin.then_some("compose"))
            .args(["-f", "compose.yaml", "-p", &self.name])
            .args(words);
        command.env("HB_IMAGE", format!("{}:1", self.name)).env("AGENT_IMAGE", IMAGE);
        command.env("HB_NET", &self.net).env("HB_FLAGS", "--upstream-ca /etc/hb/site.pem");
        command
    }

    fn compose(&self, words: &[&str]) -> Running {
        Running::start(&mut self.command(words))
    }

    fn agent(&self, script: &str) -> Running {
        self.compose(&["run", "--rm", "-T", "agent", "sh", "-c", script])
    }

    /// Runs a script in the proxy's network, since its own image has no shell.
    fn beside_proxy(&self, script: &str) -> Running {
        let proxy = self.compose(&["ps", "--quiet", "proxy"]).finish().stdout;
        let mut docker = self.project.command("docker");
        docker.args([
            "run",
            "--rm",
            "--label",
            &self.name,
            &format!("--network=container:{}", proxy.trim()),
        ]);
        docker.arg(format!("--volume={}:/etc/hb:ro", self.project.path("policy").display()));
        Running::start(docker.args([IMAGE, "sh", "-c", script]))
    }

    fn on_host(&self, script: &str) -> Finished {
        Running::start(self.project.command("sh").args(["-ec", script])).finish()
    }
}

impl Drop for Example {
    fn drop(&mut self) {
        self.on_host(&format!("docker ps -q --filter label={} | xargs -r docker rm -f", self.name));
        self.compose(&["down", "--volumes", "--timeout", "1"]).finish();
        self.on_host(&format!("docker rmi {}:1", self.name));
    }
}

fn example_leaves_the_proxy_as_the_only_way_out(_: Backend) {
    let id = std::process::id();
    let example = Example {
        project: Project::new(""),
        name: format!("hbtest{id}"),
        net: format!("172.31.{}", id % 250),
    };
    example.on_host(&format!(
        "{root}/scripts/package --programs {} --tag {}:1 . image; docker load --input *.image.tar
         cp -r {root}/containers/compose/. .; cd policy
         openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout site.key -out site.pem \
           -subj /CN=site -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE
         chmod -R a+rX .",
        binary("hb-proxy").parent().unwrap().display(),
        example.name,
        root = concat!(env!("CARGO_MANIFEST_DIR"), "/.."),
    )).assert_says(0, &[]);
    example.project.write("policy/hb-policy.toml", POLICY);
    example.compose(&["up", "--detach", "proxy"]).finish().assert_says(0, &[]);
    let serve =
        "openssl s_server -www -accept 127.0.0.1:8443 -cert /etc/hb/site.pem -key /etc/hb/site.key";
    let site = example.beside_proxy(serve);
    site.stdout.wait_for("ACCEPT");

    let mut agent = example.agent(&format!(
        "curl -sS {SITE} | grep 'server accepts that'; curl -sS http://127.0.0.1:9128/metrics
         curl -sS -d item=42 {SITE}; curl -sS {SITE} | grep 'server accepts that'"
    ));
    let holds =
        ["exec", "proxy", "hb-proxy", "holds", "--control", "/tmp/control.sock", "--follow"];
    let mut terminal = Pty::start(&example.command(&holds));
    assert!(terminal.answer(1, "n").contains("| item=42"));
    let heard = agent.finish().stdout;
    // The site counts its connections, and the write is not among them.
    let expected = ["1 server accepts", "\"private-address\"", "\"denied\"", "2 server accepts"];
    assert!(
        heard.lines().count() == 4
            && heard.lines().zip(expected).all(|(line, part)| line.contains(part)),
        "{heard}"
    );
    terminal.screen.wait_for("Denied");

    // Other ways out are read off the set-up, not tried.
    let seen = example
        .agent("ls -I subsys /sys/class/net /etc/hb; grep -c eth0 /proc/net/if_inet6")
        .finish()
        .stdout;
    assert_eq!(
        seen.split_whitespace().collect::<Vec<_>>(),
        ["/etc/hb:", "ca.pem", "/sys/class/net:", "eth0", "lo", "0"]
    );
    let inside = example.on_host(&format!("docker network inspect {}_inside", example.name)).stdout;
    let inside = serde_json::from_str::<Value>(&inside).unwrap()[0].take();
    assert!(
        inside["Internal"] == true && inside["Containers"].as_object().unwrap().len() == 1,
        "{inside}"
    );
    let hosts_addresses = std::fs::read_to_string("/proc/net/fib_trie").unwrap();
    assert!(
        !hosts_addresses.contains(&format!(" {}.", example.net)),
        "the host is on the agent's network"
    );
    assert_eq!(example.beside_proxy("cat /proc/sys/net/ipv4/ip_forward").finish().stdout, "0\n");
    let verify =
        ["exec", "-T", "proxy", "hb-proxy", "audit", "verify", "--state=/var/lib/hb/state"];
    example.compose(&verify).finish().assert_prints("intact");
}
