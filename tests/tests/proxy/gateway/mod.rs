//! One proxy for a team: clients that log in, and approvers who answer over HTTP.

mod api;
mod certificates;
mod clients;
mod faults;
mod files;
mod page;
mod replicas;
mod shares;
mod webhook;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_tests::{Project, Reply, Wire, eventually};
use serde_json::{Value, json};

use crate::Proxy;

const PASSWORD: &str = "0123456789abcdef";
const FORM: &str = "Content-Type: application/x-www-form-urlencoded\r\n";
const FLAGS: [&str; 6] = [
    "--client-auth=logins",
    "--policies=policies",
    "--approvals=127.0.0.1:0",
    "--approvers=approvers.toml",
    "--metrics=127.0.0.1:0",
    "--drain-seconds=0",
];

/// Ann may answer for every client, and Bob for those whose name begins with `ci`.
const APPROVERS: &str = "[[approver]]\nname = 'ann'\ntoken = 'ann-0123456789abcdef'\n\
    [[approver]]\nname = 'bob'\ntoken = 'bob-0123456789abcdef'\nclients = ['ci*']\n";

/// A project whose `--policy` is `policy`, with logins for `ci` and `docs`.
fn project(policy: &str) -> Project {
    let project = Project::new(policy);
    std::fs::create_dir(project.path("policies")).unwrap();
    set_logins(&project, &["ci", "docs"]);
    project.write("approvers.toml", APPROVERS);
    project
}

fn start(project: &Project, more: &[&str]) -> Proxy {
    Proxy::start(project, &[&FLAGS, more].concat())
}

/// Replaces a file in one step, as a careful tool does.
fn replace(project: &Project, name: &str, text: &str) {
    project.write(".draft", text);
    std::fs::rename(project.path(".draft"), project.path(name)).unwrap();
}

fn set_logins(project: &Project, names: &[impl AsRef<str>]) {
    let lines = names.iter().map(|name| format!("{}:{PASSWORD}\n", name.as_ref()));
    replace(project, "logins", &lines.collect::<String>());
}

fn set_own_policy(project: &Project, client: &str, policy: &str) {
    replace(project, &format!("policies/{client}.toml"), &project.expand(policy));
}

fn login(client: &str) -> String {
    format!(
        "Proxy-Authorization: Basic {}\r\n",
        BASE64_STANDARD.encode(format!("{client}:{PASSWORD}"))
    )
}

fn bearer(approver: &str) -> String {
    format!("Authorization: Bearer {approver}-{PASSWORD}\r\n")
}

impl Proxy {
    /// A connection on which `client` can send requests for `url`.
    fn tunnel_as(&self, client: &str, url: &str) -> Wire {
        let (mut wire, site) = (self.wire(), url.split('/').nth(2).unwrap());
        wire.send(format!("CONNECT {site} HTTP/1.1\r\nHost: {site}\r\n{}\r\n", login(client)));
        assert_eq!(wire.reply().status, 200);
        if url.starts_with("https:") {
            wire.tls(site.rsplit_once(':').unwrap().0, &self.ca)
        } else {
            wire
        }
    }

    fn send_as(&self, client: &str, method: &str, url: &str, body: &str) -> Wire {
        let (mut wire, headers) = match url.starts_with("https:") {
            true => (self.tunnel_as(client, url), FORM.into()),
            false => (self.wire(), login(client) + FORM),
        };
        wire.request(method, url, &headers, body);
        wire
    }

    fn get_as(&self, client: &str, url: &str) -> Reply {
        self.send_as(client, "GET", url, "").reply()
    }

    fn approvals_url(&self) -> String {
        format!("http://{}", self.approvals.unwrap())
    }

    /// A request to the approvals port.
    fn ask(&self, method: &str, path: &str, headers: &str, body: &str) -> Reply {
        Wire::connect(self.approvals.unwrap())
            .send(api_request(method, path, headers, body))
            .reply()
    }

    /// The status and the JSON of a call below `/api/holds`, which is a POST if it has a `body`.
    fn call(&self, approver: &str, path: &str, body: Option<Value>) -> (u16, Value) {
        let headers = bearer(approver) + "Content-Type: application/json\r\n";
        let (method, body) = body.map_or(("GET", String::new()), |body| ("POST", body.to_string()));
        let reply = self.ask(method, &format!("/api/holds{path}"), &headers, &body);
        (reply.status, serde_json::from_str(&reply.body).unwrap())
    }

    /// Waits until this many holds wait.
    #[track_caller]
    fn holds(&self, count: usize) -> Vec<Value> {
        eventually("the holds", || {
            self.call("ann", "", None).1["holds"]
                .as_array()
                .filter(|all| all.len() == count)
                .cloned()
        })
    }

    /// Has Ann answer the one hold that waits, and returns it.
    #[track_caller]
    fn answer_only(&self, answer: Value) -> Value {
        let hold = self.holds(1).remove(0);
        assert_eq!(self.call("ann", &path_of(&hold, "/answer"), Some(answer)).0, 200);
        hold
    }
}

fn api_request(method: &str, path: &str, headers: &str, body: &str) -> String {
    format!(
        "{method} {path} HTTP/1.1\r\nHost: hb\r\n{headers}Content-Length: {}\r\n\r\n{body}",
        body.len()
    )
}

fn path_of(hold: &Value, rest: &str) -> String {
    format!("/{}{rest}", hold["id"].as_str().unwrap())
}

fn yes() -> Value {
    json!({ "allow": true })
}

fn no() -> Value {
    json!({ "allow": false })
}
