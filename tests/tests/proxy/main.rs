//! Black-box tests of `hb-proxy serve`. What must not be reached counts its connections.

mod addresses;
mod audit;
mod control;
mod doubt;
mod first_visits;
mod forwarding;
mod holds;
mod malformed;
mod rules;
mod startup;
mod terminal;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use hb_tests::{Project, Reply, Running, Wire, binary};
use serde_json::Value;

const CONTROL: [&str; 2] = ["--control", "control.sock"];
const WRITABLE: &str = "writable = [SHOP]\nOPEN_SHOP";
const UNLISTED: &str = "OPEN_SHOP";

struct Proxy {
    process: Running,
    address: SocketAddr,
    ca: PathBuf,
}

impl Proxy {
    fn start(project: &Project, flags: &[&str]) -> Self {
        let process = Running::start(&mut serve(project, flags));
        let ready: Value = serde_json::from_str(&process.stdout.wait_for("\n")).unwrap();
        let address = ready["listen"].as_str().unwrap().parse().unwrap();
        Self { process, address, ca: ready["ca"].as_str().unwrap().into() }
    }

    fn wire(&self) -> Wire {
        Wire::connect(self.address)
    }

    /// Sends a request the way that clients do: HTTPS goes through CONNECT and TLS.
    fn send(&self, method: &str, url: &str, headers: &str, body: &str) -> Wire {
        let site = url.split('/').nth(2).unwrap();
        let mut wire = self.wire();
        if url.starts_with("https:") {
            wire = wire.tunnel(site).tls(site.rsplit_once(':').unwrap().0, &self.ca);
        }
        wire.request(method, url, headers, body);
        wire
    }

    fn get(&self, url: &str) -> Reply {
        self.send("GET", url, "", "").reply()
    }

    fn post(&self, url: &str, body: &str) -> Wire {
        self.send("POST", url, "Content-Type: application/x-www-form-urlencoded\r\n", body)
    }

    fn curl(&self, project: &Project, arguments: &[&str]) -> Running {
        let mut curl = project.command("curl");
        curl.args(["-q", "-sS", "--proxy", &self.address.to_string(), "--cacert"]).arg(&self.ca);
        Running::start(curl.args(arguments))
    }
}

fn serve(project: &Project, flags: &[&str]) -> Command {
    let mut command = project.command(binary("hb-proxy"));
    command.args(["serve", "--listen", "127.0.0.1:0"]).args(Project::FLAGS).args(flags);
    command
}

/// A project under `policy`, its proxy, and a client of its control socket.
fn attended(policy: &str) -> (Project, Proxy, hb_tests::Control) {
    let project = Project::new(policy);
    let proxy = Proxy::start(&project, &CONTROL);
    let control = project.control();
    (project, proxy, control)
}

/// A project under `policy`, and its proxy, with nobody to ask.
fn unattended(policy: &str) -> (Project, Proxy) {
    let project = Project::new(policy);
    let proxy = Proxy::start(&project, &[]);
    (project, proxy)
}
