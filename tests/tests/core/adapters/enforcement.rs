//! What an adapter can reach.

use hb_tests::Agent;
use serde_json::json;

use super::{NONE, POST, WRITABLE};
use crate::{assert_has, text};

fn hosts_seen(agent: &Agent) -> Vec<String> {
    let requests = agent.project.shop.requests().into_iter();
    let hosts = requests
        .map(|request| request.headers["host"].to_str().unwrap().split('.').next().unwrap().into());
    Vec::from_iter(hosts.collect::<std::collections::BTreeSet<_>>())
}

#[test]
fn read_only_adapter_that_posts_is_held_on_a_writable_site() {
    let agent = Agent::trusted(WRITABLE);
    agent.approved_adapter("a", json!({}), POST);
    for (answer, status, writes) in [("n", 403, 0), ("y", 200, 1), ("n", 403, 1)] {
        let hold = &agent.site("held", &["run", "a"])["hold"];
        assert_eq!(
            [&hold["kind"], &hold["preview"], &hold["once_only"]],
            [&json!("write"), &json!("item=1"), &json!(true)]
        );
        assert_has(
            &agent.at_terminal(&["op", "holds"], &[answer]),
            &["hb site grant a POST shop.test:"],
        );
        assert_eq!(agent.site("ok", &["wait"])["data"], status);
        assert_eq!(agent.writes().len(), writes);
    }
}

#[test]
fn no_way_of_writing_gets_past_or_is_dropped_unseen() {
    let agent = Agent::trusted(WRITABLE);
    for body in [
        "fetch('/order', { method: 'PUT' }); return 1",
        "navigator.sendBeacon('/order', 'x'); return 1",
        "document.forms[0].submit(); return 1",
        "await fetch('/order?_method=DELETE')",
        "new Worker(URL.createObjectURL(new Blob([`fetch('${origin}/order', { method: 'POST' })`])));
        await new Promise(() => {})",
        "const socket = new WebSocket('/socket'); await new Promise((go) => socket.onopen = go); socket.send('x')",
    ] {
        agent.approved_adapter("a", json!({}), body);
        agent.site("held", &["run", "a"]);
        agent.json(&["op", "stop"]);
        agent.site("no-run", &["wait"]);
    }
    assert_eq!(agent.writes(), NONE);
    assert!(agent.project.shop.messages().is_empty());
    assert!(!agent.project.shop.log().concat().contains("_method"));
}

#[test]
fn grant_is_for_one_method_and_path_of_one_adapter() {
    let body = "return (await fetch(args.path, { method: args.method })).status";
    let meta = json!({ "args": { "method": "", "path": "" } });
    for policy in [WRITABLE, Agent::POLICY] {
        let agent = Agent::trusted(policy);
        agent.approved_adapter("a", meta.clone(), body);
        agent.approved_adapter("b", meta.clone(), body);
        agent.site("held", &["run", "a", "POST", "/order"]);
        assert_has(
            &agent.at_terminal(&["site", "grant", "a", "post", "/order"], &["y"]),
            &["any query and body"],
        );
        assert_eq!(agent.site("ok", &["wait"])["data"], 200);
        assert_eq!(agent.site("ok", &["run", "a", "POST", "/order?2"])["data"], 200);
        for words in [
            ["a", "PUT", "/order"],
            ["a", "POST", "/items"],
            ["a", "POST", "/order?_method=PUT"],
            ["b", "POST", "/order"],
        ] {
            agent.site("held", &[&["run"], &words[..]].concat());
            agent.json(&["op", "stop"]);
        }
        agent.site("ok", &["revoke", "a", "POST", "/order"]);
        agent.site("held", &["run", "a", "POST", "/order"]);
        assert_eq!(agent.writes(), ["POST /order", "POST /order?2"]);
    }
}

#[test]
fn other_host_waits_until_it_is_granted_and_a_grant_opens_no_address() {
    let body = "const get = (host) => fetch(`https://${host}.test:TLS/items`, { mode: 'no-cors' });
        await Promise.allSettled(args.hosts.split(' ').map(get))";
    let unlisted = WRITABLE.split_once('\n').unwrap().1;
    for policy in [WRITABLE, unlisted] {
        let agent = Agent::trusted(policy);
        let grant = |host: &str| {
            let host = format!("{host}.test:{}", agent.project.shop.tls_port);
            agent.at_terminal(&["site", "grant", "a", "host", &host], &["y"])
        };
        agent.approved_adapter("a", json!({ "args": { "hosts": "" } }), body);
        let hold = &agent.site("held", &["run", "a", "api.shop cdn.shop"])["hold"];
        assert_eq!([&hold["kind"], &hold["grant"]["kind"]], ["first-visit", "host"]);
        assert_eq!(hosts_seen(&agent), ["shop"]);
        grant("api.shop");
        assert_has(
            text(&agent.site("held", &["wait", "--timeout", "1"])["hold"]["url"]),
            &["cdn.shop"],
        );
        agent.json(&["op", "stop"]);
        grant("intranet");
        let reply = agent.json(&["site", "run", "a", "api.shop intranet"]);
        assert_eq!(reply["refusals"][0]["reason"], "private-address", "{reply}");
        agent.site("held", &["run", "a", "api.shop cdn.shop"]);
        assert_eq!(hosts_seen(&agent), ["api", "shop"]);
    }
}

#[test]
fn pages_own_scripts_load_and_its_writes_ask_nobody_until_the_adapter_needs_one() {
    let agent = Agent::trusted(WRITABLE);
    let meta = json!({ "domain": "https://shop.test:TLS/store/tracked" });
    let pause = "await new Promise((go) => setTimeout(go, 700));";
    agent.approved_adapter(
        "a",
        meta.clone(),
        &format!("{pause} return (await fetch('/items')).text()"),
    );
    let reply = agent.site("ok", &["run", "a"]);
    assert_has(text(&reply["withheld"][0]["url"]), &["/track"]);
    assert_eq!(hosts_seen(&agent), ["cdn", "shop"]);

    let clicking = format!("postMessage(1); while (document.title != 'done') {{ {pause} }}");
    for body in [format!("{pause} {POST}"), clicking] {
        agent.approved_adapter("a", meta.clone(), &body);
        assert_has(text(&agent.site("held", &["run", "a"])["hold"]["url"]), &["/order"]);
        agent.json(&["op", "stop"]);
    }
    assert_eq!(agent.writes(), NONE);
}

#[test]
fn code_does_not_run_on_a_site_that_its_domain_leads_to() {
    let agent = Agent::trusted(WRITABLE);
    let domain = "https://api.shop.test:TLS/redirect?https://cdn.shop.test:TLS/";
    agent.approved_adapter("a", json!({ "domain": domain }), "await fetch('/ran')");
    assert_has(text(&agent.site("wrong-target", &["run", "a"])["error"]), &["cdn.shop.test"]);
    agent.approved_adapter("a", json!({ "domain": "intranet.test:TLS" }), "await fetch('/ran')");
    assert_eq!(agent.site("refused", &["run", "a"])["reason"], "private-address");
    assert!(!agent.project.shop.log().contains(&"GET /ran".into()));
}

#[test]
fn adapter_that_may_write_still_meets_the_policy_and_its_clock_stops_meanwhile() {
    let agent = Agent::trusted(Agent::POLICY);
    agent.add_examples();
    agent.at_terminal(&["site", "approve", "shop/order"], &["y"]);
    agent.site("held", &["run", "shop/order", "7", "--timeout", "2"]);
    agent.site("held", &["wait", "--timeout", "3"]);
    agent.site("usage", &["grant", "shop/order", "POST", "/order"]);
    assert_eq!(agent.writes(), NONE);
    agent.at_terminal(&["op", "holds"], &["y"]);
    assert_eq!(agent.site("ok", &["wait"])["state"], "done");
    assert_eq!(agent.writes(), ["POST /order item=7&count=1"]);
}

#[test]
fn grant_covers_no_mutation_and_no_other_method_in_a_body() {
    let body = "const headers = { 'content-type': args.body.includes('{') ? 'application/json' : 'application/x-www-form-urlencoded' };
        return (await fetch('/order', { method: 'POST', headers, body: args.body })).status";
    let query = r#"{"query":"query Teas { teas { name } }"}"#;
    let mutation = r#"{"query":"mutation Drop { dropTea(id: 1) }"}"#;
    for policy in [WRITABLE, Agent::POLICY] {
        let agent = Agent::trusted(policy);
        agent.approved_adapter("a", json!({ "args": { "body": "" } }), body);
        agent.at_terminal(&["site", "grant", "a", "POST", "/order"], &["y"]);
        let covered = [query, "word=tea", r#"{"query":"green tea"}"#];
        for covered in covered {
            assert_eq!(agent.site("ok", &["run", "a", covered])["data"], 200);
        }
        for more in [mutation, &format!("[{query},{mutation}]"), "word=tea&_method=DELETE"] {
            let hold = &agent.site("held", &["run", "a", more])["hold"];
            assert!(hold["grant"].is_null(), "no grant is offered that would not cover it: {hold}");
            agent.json(&["op", "stop"]);
        }
        // A lenient server could read more in this than hb can.
        agent.site("held", &["run", "a", r#"{"a": NaN, "_method": "DELETE"}"#]);
        assert_eq!(agent.writes(), covered.map(|body| format!("POST /order {body}")));
    }
}

#[test]
fn recorded_result_has_no_token_of_a_request_that_was_withheld_or_refused() {
    let agent = Agent::trusted(Agent::POLICY);
    let token = "Zk3v9QxT7bLm2WpA8cYd";
    let port = agent.project.shop.tls_port;
    agent.project.shop.set_page(&format!(
        "<script>fetch('/hook/{token}', {{ method: 'POST' }}); fetch('/track?id={token}', {{ method: 'POST' }})</script>
        <img src='https://intranet.test:{port}/reset/{token}?t={token}'>"
    ));
    let body = "throw new Error('no ' + document.images[0].src)";
    agent.approved_adapter("a", json!({ "domain": "https://shop.test:TLS/page" }), body);
    let reply = agent.site("script", &["run", "a"]);
    assert_has(&reply["withheld"].to_string(), &["/hook/[masked]", "/track?id=[masked]"]);
    assert_has(text(&reply["error"]), &["/reset/[masked]"]);
    assert_has(text(&reply["refusals"][0]["url"]), &["/reset/[masked]"]);
    assert!(!reply.to_string().contains("sha256"), "{reply}");
    let folder = agent.op("ok", &["status"])["folder"].clone();
    let results = std::path::Path::new(text(&folder)).join("results");
    assert!(crate::card::files_with(&results, token).is_empty(), "{reply}");
}

#[test]
fn adapter_runs_at_a_page_of_its_domain_and_at_no_other() {
    let agent = Agent::trusted(WRITABLE);
    agent.approved_adapter("a", json!({}), "return location.pathname + location.hash");
    let page = agent.project.shop.https("/items");
    for url in [
        page.replace("shop.test", "othershop.test"),
        page.replace("shop.test", "anybody.shop.test"),
        page.replace("https://", "//other.test/"),
        page.replace("https:", "http:"),
        "https://shop.test/items".into(),
        "/\\other.test/".into(),
        "javascript:fetch('/order')".into(),
    ] {
        agent.site("usage", &["run", "a", "--at", &url]);
    }
    assert_eq!(agent.project.shop.connections(), 0);
    assert_eq!(agent.site("ok", &["run", "--at", &page, "a"])["data"], "/items");
    assert_eq!(agent.site("ok", &["run", "a", "--at", "/order#top"])["data"], "/order#top");
}
