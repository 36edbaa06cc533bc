//! Black-box tests of `hb-proxy serve`. A server that must not be reached counts its connections.

mod access;
mod addresses;
mod answers;
mod attributed_sockets;
mod attribution;
mod audit;
mod chain;
mod clients;
mod company_ca;
mod control;
mod fail_closed;
mod faults;
mod first_visits;
mod forwarding;
mod framing;
mod gateway;
mod git_lfs;
mod git_pushes;
mod hold_groups;
mod holds;
mod http2;
mod http_versions;
mod lasting_answers;
mod limits;
mod malformed;
mod memory;
mod odd_origins;
mod optimisations;
mod origins;
mod parent;
mod presets;
mod reload;
mod reused_connections;
mod rules;
mod secret_masking;
mod secrets;
mod service;
mod shapes;
mod startup;
mod stored;
mod tcp;
mod terminal;
mod terminal_causes;
mod tls_entrance;
mod uninspected;
mod unnamed_policy;
mod websocket;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use hb_tests::{Finished, Http2, Project, Reply, Running, Shop, Wire, binary};
use serde_json::Value;

const CONTROL: [&str; 2] = ["--control", "control.sock"];
/// A content type whose bodies the policy engine does not parse, which is slow in a debug build.
const OPAQUE: &str = "application/octet-stream";
const WRITABLE: &str = "writable = [SHOP]\nOPEN_SHOP";
const UNLISTED: &str = "OPEN_SHOP";

struct Proxy {
    process: Running,
    address: SocketAddr,
    ca: PathBuf,
    metrics: Option<SocketAddr>,
    approvals: Option<SocketAddr>,
}

impl From<Running> for Proxy {
    fn from(process: Running) -> Self {
        let ready: Value = serde_json::from_str(&process.stdout.wait_for("\n")).unwrap();
        let address = |key: &str| ready[key].as_str().map(|address| address.parse().unwrap());
        Self {
            process,
            address: address("listen").unwrap(),
            metrics: address("metrics"),
            approvals: address("approvals"),
            ca: ready["ca"].as_str().unwrap().into(),
        }
    }
}

impl Proxy {
    fn start(project: &Project, flags: &[&str]) -> Self {
        Running::start(&mut serve(project, flags)).into()
    }

    fn http2(&self, shop: &Shop) -> Http2 {
        Http2::connect(self.address, &format!("shop.test:{}", shop.tls_port), &self.ca)
    }

    fn monitor(&self, path: &str) -> Reply {
        Wire::connect(self.metrics.unwrap())
            .send(format!("GET {path} HTTP/1.1\r\nHost: hb\r\n\r\n"))
            .reply()
    }

    #[track_caller]
    fn metric(&self, sample: &str) -> u64 {
        let page = self.monitor("/metrics").body;
        let value = page.lines().find_map(|line| line.strip_prefix(sample)?.trim().parse().ok());
        value.unwrap_or_else(|| panic!("no {sample} in:\n{page}"))
    }

    /// The most bytes that it has had in memory.
    fn peak_memory(&self) -> usize {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.process.pid())).unwrap();
        let kib = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
        kib.parse::<usize>().unwrap() << 10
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
    command.arg("serve").args(Project::FLAGS).args(flags);
    if !flags.iter().any(|flag| flag.starts_with("--listen")) {
        command.args(["--listen", "127.0.0.1:0"]);
    }
    command
}

/// Runs `hb-proxy` with these words to its end.
fn run(project: &Project, words: &str) -> Finished {
    Running::start(project.command(binary("hb-proxy")).args(words.split_whitespace())).finish()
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
