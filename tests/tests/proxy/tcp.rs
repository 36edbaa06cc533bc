//! `[[tcp]]`, for a client that sends `CONNECT` itself.

use hb_tests::{Control, Project, TcpServer, Wire};
use serde_json::json;

use crate::{CONTROL, Proxy};

const RESOLVE: &str = "--resolve=db.test=127.0.0.1";

fn start(policy: &str) -> (Project, Proxy, Control) {
    let project = Project::new(policy);
    let proxy = Proxy::start(&project, &[CONTROL[0], CONTROL[1], RESOLVE]);
    let control = project.control();
    (project, proxy, control)
}

fn connect(proxy: &Proxy, server: &TcpServer) -> Wire {
    proxy.wire().tunnel(&format!("db.test:{}", server.port))
}

#[test]
fn each_connection_is_held_before_it_is_dialled_and_has_a_line_in_the_log() {
    let server = TcpServer::echo();
    let (project, proxy, mut control) = start(&server.entry("hold"));
    let url = format!("tcp://db.test:{}", server.port);
    let mut denied = connect(&proxy, &server);
    let hold = control.settle_next(json!({ "allow": false }), "denied");
    assert_eq!((&hold["kind"], &hold["url"]), (&json!("tcp"), &json!(url)));
    denied.assert_broken();
    assert_eq!(server.connections(), 0);

    let mut approved = connect(&proxy, &server);
    approved.send("early");
    control.settle_next(json!({ "allow": true }), "sent");
    approved.expect("hello\nearly");
    let lines = project.audit("state/audit.jsonl");
    let line = lines.iter().find(|line| line["action"] == "forwarded").unwrap();
    assert_eq!((&line["url"], &line["write"]["allow"]), (&json!(url), &json!(true)));

    let mut third = connect(&proxy, &server);
    control.settle_next(json!({ "allow": true, "scope": "run" }), "sent");
    third.expect("hello\n");
    connect(&proxy, &server).expect("hello\n");
    assert_eq!(server.connections(), 3);
}

#[test]
fn client_that_leaves_withdraws_its_question() {
    let server = TcpServer::echo();
    let (_project, proxy, mut control) = start(&server.entry("hold"));
    let mut client = connect(&proxy, &server);
    client.send("FLUSHALL\r\n");
    let hold = control.next("hold");
    drop(client);
    control.expect_settled(&hold, "withdrawn");
    assert!(control.answer(&hold, true).is_err());
    assert_eq!(server.connections(), 0);
}

#[test]
fn allowed_connection_is_cut_when_a_reload_no_longer_allows_it() {
    let server = TcpServer::echo();
    let (project, proxy, mut control) = start(&server.entry("allow"));
    let mut client = connect(&proxy, &server);
    client.expect("hello\n");
    project.set_policy(&server.entry("hold"));
    control.call("reload", json!({})).unwrap();
    client.assert_broken();
}

#[test]
fn closed_address_a_narrowing_policy_or_a_browser_gets_no_connection() {
    let server = TcpServer::echo();
    let unopened = format!("tcp = [{{ site = 'db.test:{}', action = 'allow' }}]", server.port);
    for (policy, flag, notice) in [
        (unopened, RESOLVE, "private-address"),
        (server.entry("allow"), "--within=within.toml", "unlisted-site"),
        (server.entry("allow"), "--for-browser", "[[tcp]] site = \"db.test:"),
    ] {
        let project = Project::new(&policy);
        project.write("within.toml", "default = 'blocked'");
        let proxy = Proxy::start(&project, &[RESOLVE, flag]);
        // In one piece, since the refusal may reset the connection right after its CONNECT.
        let mut wire = proxy.wire();
        wire.send(format!("CONNECT db.test:{} HTTP/1.1\r\n\r\nSSH-2.0-client\r\n", server.port));
        proxy.process.stderr.wait_for(notice);
    }
    assert_eq!(server.connections(), 0);
}
