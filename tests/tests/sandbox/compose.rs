//! The Compose example, as it is shipped. Its site listens on the loopback of the proxy's container.

use std::process::Command;

use hb_tests::{Finished, Project, Running, binary, eventually};
use serde_json::{Value, json};

use crate::backend::{Backend, IMAGE};

crate::cases![example_leaves_the_proxy_as_the_only_way_out where Backend::is_docker];

const POLICY: &str = "read_only = ['localhost:8443']\nwritable = ['127.0.0.1:9128']";
const SITE: &str = "https://localhost:8443/";

/// A copy of the example. Dropping it removes its containers, networks and volumes.
struct Example {
    project: Project,
    name: String,
    net: String,
}

impl Example {
    fn compose(&self, words: &[&str]) -> Running {
        let is_plugin =
            Command::new("docker").args(["compose", "version"]).output().unwrap().status.success();
        let mut command = self.project.command(if is_plugin { "docker" } else { "docker-compose" });
        command
            .args(is_plugin.then_some("compose"))
            .args(["-f", "compose.yaml", "-p", &self.name])
            .args(words);
        command
            .env("HB_PROXY", binary("hb-proxy"))
            .env("HB_IMAGE", IMAGE)
            .env("AGENT_IMAGE", IMAGE);
        Running::start(
            command.env("HB_NET", &self.net).env("HB_FLAGS", "--upstream-ca /etc/hb/site.pem"),
        )
    }

    fn agent(&self, script: &str) -> Running {
        self.compose(&["run", "--rm", "-T", "agent", "sh", "-c", script])
    }

    fn in_proxy(&self, script: &str) -> Finished {
        self.compose(&["exec", "-T", "proxy", "sh", "-c", script]).finish()
    }

    fn on_host(&self, script: &str) -> Finished {
        Running::start(self.project.command("sh").args(["-ec", script])).finish()
    }
}

impl Drop for Example {
    fn drop(&mut self) {
        self.compose(&["down", "--volumes", "--timeout", "1"]).finish();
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
        "cp -r {}/../containers/compose/. .; cd policy
         openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout site.key -out site.pem \
           -subj /CN=site -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE
         chmod -R a+rX .",
        env!("CARGO_MANIFEST_DIR")
    )).assert_says(0, &[]);
    example.project.write("policy/hb-policy.toml", POLICY);
    example.compose(&["up", "--detach", "proxy"]).finish().assert_says(0, &[]);
    let serve =
        "openssl s_server -www -accept 127.0.0.1:8443 -cert /etc/hb/site.pem -key /etc/hb/site.key";
    let site = example.compose(&["exec", "-T", "proxy", "sh", "-c", serve]);
    site.stdout.wait_for("ACCEPT");

    let mut agent = example.agent(&format!(
        "curl -sS {SITE} | grep 'server accepts that'; curl -sS http://127.0.0.1:9128/metrics
         curl -sS -d item=42 {SITE}; curl -sS {SITE} | grep 'server accepts that'"
    ));
    let hold = eventually("the hold", || {
        let listed = example.in_proxy("hb-proxy holds --json --control /tmp/control.sock").stdout;
        serde_json::from_str::<Value>(&listed).unwrap()["holds"].get(0).cloned()
    });
    let answer =
        json!({ "id": 1, "method": "answer", "params": { "id": hold["id"], "allow": false } });
    example.in_proxy(&format!(
        r#"perl -MIO::Socket::UNIX -e '$s = IO::Socket::UNIX->new("/tmp/control.sock"); print $s "$ARGV[0]\n"; /result/ and exit while <$s>' '{answer}'"#
    )).assert_says(0, &[]);
    let heard = agent.finish().stdout;
    // The site counts its connections, and the write is not among them.
    let expected = ["1 server accepts", "\"private-address\"", "\"denied\"", "2 server accepts"];
    assert!(
        heard.lines().count() == 4
            && heard.lines().zip(expected).all(|(line, part)| line.contains(part)),
        "{heard}"
    );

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
    assert_eq!(example.in_proxy("cat /proc/sys/net/ipv4/ip_forward").stdout, "0\n");
    example.in_proxy("hb-proxy audit verify --state /var/tmp/state").assert_says(0, &[]);
}
