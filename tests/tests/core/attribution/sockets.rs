//! The same for WebSocket messages.

use hb_tests::{Agent, eventually};
use serde_json::Value;

use super::{answer, holds, on_page, only_hold, withheld};
use crate::text;

const CHAT: &str = "<button onclick=\"socket.send('buy')\">Buy</button>
    <button onclick=\"socket.send(new TextEncoder().encode('sell'))\">Sell</button><script>
    const socket = new WebSocket(`wss://${location.host}/socket`), heard = new Set();
    socket.onmessage = ({ data }) => say('Heard ' + [...heard.add(data)].join(' '));
    socket.onopen = () => { socket.send('join'); setInterval(() => socket.send('beat'), 100) }</script>";

fn received(agent: &Agent) -> Vec<String> {
    let messages = agent.project.shop.messages().into_iter();
    messages.map(|message| message.into_text().unwrap().to_string()).collect()
}

#[test]
fn pages_messages_wait_while_it_reads_on_and_a_clicks_message_goes_alone() {
    let agent = on_page(CHAT);
    agent.sees("Heard hello");
    assert_eq!(withheld(&agent, Value::Null, "/socket")["kind"], "websocket");
    agent.ok(&["wait"]);
    assert_eq!(holds(&agent).len(), 0);

    for (button, message) in [("Buy", "buy"), ("Sell", "sell")] {
        agent.click(button);
        let hold = only_hold(&agent);
        assert_eq!([&hold["preview"], &hold["action"]["target"]], [message, button]);
        answer(&hold, true, None);
        agent.ok(&["wait"]);
    }
    agent.sees("Heard hello buy");
    eventually("both", || (received(&agent) == ["buy", "sell"]).then_some(()));
}

#[test]
fn yes_for_the_socket_covers_the_pages_messages_and_not_a_clicks() {
    let agent = on_page(CHAT);
    agent.ok(&["ask", text(&withheld(&agent, Value::Null, "/socket")["id"])]);
    let first = only_hold(&agent);
    assert_eq!(first["preview"], "join");
    answer(&first, true, Some("socket"));
    agent.sees("Heard hello join beat");

    agent.click("Buy");
    assert_eq!(only_hold(&agent)["preview"], "buy");
    assert!(!received(&agent).contains(&"buy".into()));
}
