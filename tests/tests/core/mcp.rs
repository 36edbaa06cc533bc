//! `hb mcp`, with the official Python client.

use hb_tests::{Agent, Running, binary, python_with};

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
