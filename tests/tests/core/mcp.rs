//! `hb mcp`, with the official Python client.

use hb_tests::{Agent, Model, Running, binary, python_with};
use serde_json::json;

#[test]
fn client_places_an_order_that_only_the_person_can_release() {
    let agent = Agent::at("order", "");
    agent.ok(&["close"]);
    agent.op("ok", &["routine", "save", "default", "tea"]);
    agent.add_examples();
    agent.at_terminal(&["site", "approve", "shop/search"], &["y"]);
    let mut command = agent.project.command(python_with("mcp-2.4.1"));
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/clients/mcp_agent.py"));
    let mut client = Running::start(command.arg(binary("hb")).arg(agent.url("order")));
    client.stdout.wait_for("held\n");
    assert_eq!(agent.writes(), [""; 0]);
    agent.at_terminal(&["op", "holds"], &["y"]);
    client.finish().assert_says(0, &[]);
    assert_eq!(agent.writes(), ["POST /order name=Ada&count=1&day=&colour=b"]);
    let runs = agent.json(&["op", "runs"]);
    assert_eq!(runs["runs"][0]["state"], "stopped", "and so does an adapter that is held");
    let record = agent.json(&["op", "status", "--details", crate::text(&runs["runs"][2]["run"])]);
    assert_eq!(record["state"], "done", "a client's run ends with it");
    crate::assert_has(crate::text(&record["asked_by"]), &["the MCP client"]);
}

#[test]
fn task_outlasts_the_clients_time_out() {
    let agent = Agent::trusted(Agent::POLICY);
    let model = Model::start(&agent, json!([{ "says": ["Thought."], "delay": 55 }]));
    let hb = agent.command(&[]);
    let mut command = agent.project.command(python_with("mcp-2.4.1"));
    command.envs(hb.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/clients/mcp_long_task.py"));
    let mut client = Running::start(command.arg(binary("hb")));
    client.stdout.wait_for("progress\n");
    client.stdout.wait_for("returned\n");
    client.finish().assert_says(0, &[]);
    assert_eq!(model.requests().len(), 1);
}
