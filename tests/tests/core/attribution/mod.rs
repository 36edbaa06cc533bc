//! An action's writes are asked about, and the page's own are withheld.

mod questions;
mod sockets;
mod workflows;
mod writes;

use hb_tests::{Agent, Control, eventually};
use serde_json::{Value, json};

use crate::text;

/// Defines `post(path, body)`, which resolves to the status, and `say(text)`.
const HELPERS: &str = "<title>Notes</title><p id=said></p><script>
    const post = (path, body) => fetch('/hooks/' + path, { method: 'POST', body }).then((reply) => reply.status);
    const say = (text) => (said.textContent = text)</script>";

fn set_page(agent: &Agent, html: &str) {
    agent.project.shop.set_page(&format!("{HELPERS}{html}"));
}

/// An agent that has opened `html` on the read-only shop.
fn on_page(html: &str) -> Agent {
    let agent = Agent::trusted(Agent::POLICY);
    set_page(&agent, html);
    agent.ok(&["open", &agent.project.shop.https("/page")]);
    agent
}

/// What the user is being asked.
fn holds(agent: &Agent) -> Vec<Value> {
    agent.op("ok", &["holds"])["holds"].as_array().unwrap().clone()
}

fn only_hold(agent: &Agent) -> Value {
    let [hold] = eventually("one hold", || <[Value; 1]>::try_from(holds(agent)).ok());
    hold
}

/// The last segment of each one's path.
fn names(requests: &[Value]) -> Vec<&str> {
    let mut names: Vec<_> =
        requests.iter().map(|request| text(&request["url"]).rsplit('/').next().unwrap()).collect();
    names.sort_unstable();
    names
}

/// Answers a hold that `holds` has listed.
fn answer(hold: &Value, allow: bool, scope: Option<&str>) {
    let socket = format!("{}/control.sock", text(&hold["folder"]));
    let params = json!({ "id": hold["id"], "allow": allow, "scope": scope });
    Control::connect(socket.as_ref()).call("answer", params).unwrap();
}

/// The entry for `name` in the `withheld` of `reply`, or else of a later result.
fn withheld(agent: &Agent, reply: Value, name: &str) -> Value {
    let mut first = Some(reply);
    eventually("the withheld write", || {
        let reply = first.take().unwrap_or_else(|| agent.ok(&["get", "title"]));
        reply["withheld"]
            .as_array()?
            .iter()
            .find(|write| text(&write["url"]).contains(name))
            .cloned()
    })
}
