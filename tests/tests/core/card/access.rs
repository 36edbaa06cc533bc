//! Access control of the page: keys, links, origins and users.

use hb_tests::{Agent, Running, Tab};

use super::{ORDER, await_writes};
use crate::{assert_has, text};

fn origin_and_token(agent: &Agent) -> (String, String) {
    let link = agent.link();
    let (origin, token) = link.split_once("/#token=").unwrap();
    (origin.into(), token.into())
}

/// The response, with its headers.
fn curl(agent: &Agent, words: &[&str]) -> String {
    let mut command = agent.project.command("curl");
    Running::start(command.args(["-si", "--noproxy", "*", "-m", "20"]).args(words)).finish().stdout
}

#[test]
fn call_needs_the_key_the_host_and_the_origin() {
    let agent = Agent::at("order", "");
    let id = agent.click("Place the order")["hold"]["id"].clone();
    let run = agent.json(&["op", "status"])["run"].clone();
    let (origin, token) = origin_and_token(&agent);
    let own = format!("origin: {origin}");
    let redeem = || curl(&agent, &["-H", &own, "-d", &token, &format!("{origin}/key")]);
    let key = format!("authorization: Bearer {}", redeem().lines().last().unwrap());
    assert_has(&redeem(), &["HTTP/1.1 401"]);

    let approval = format!(r#"{{"call":"answer-holds","run":{run},"ids":[{id}],"allow":true}}"#);
    let call = |headers: &[&str]| {
        let headers = headers.iter().flat_map(|header| ["-H", header]);
        curl(
            &agent,
            &headers.chain(["-d", &approval, &format!("{origin}/call")]).collect::<Vec<_>>(),
        )
    };
    let by_name = origin.replace("http://127.0.0.1", "host: localhost");
    assert_has(&call(&[&own]), &["HTTP/1.1 401"]);
    assert_has(&call(&[&own, &format!("authorization: Bearer {token}")]), &["HTTP/1.1 401"]);
    for wrong in [
        &[&*key][..],
        &[&key, "origin: null"],
        &[&key, "origin: http://127.0.0.1:1"],
        &[&key, &own, &by_name],
    ] {
        assert_has(&call(wrong), &["HTTP/1.1 403"]);
    }
    let file = |headers: &str, path: &str| {
        curl(
            &agent,
            &["-H", headers, "--path-as-is", &format!("{origin}/files/{}/{path}", text(&run))],
        )
    };
    assert_has(&file(&own, "audit.jsonl"), &["HTTP/1.1 401"]);
    assert_has(&file(&key, "../../records.db"), &["HTTP/1.1 404"]);
    assert_eq!(agent.writes(), [""; 0]);
    assert_has(&call(&[&key, &own]), &["HTTP/1.1 200", "\"ok\""]);
    await_writes(&agent, &[ORDER]);

    let headers = ["default-src 'none'", "frame-ancestors 'none'", "x-frame-options: DENY"];
    assert_has(&curl(&agent, &[&origin]), &headers);
    // Only root can try as someone else.
    if rustix::process::geteuid().is_root() {
        let mut other = agent.project.command("setpriv");
        other.args(["--reuid=65534", "curl", "-si", "--noproxy", "*", &origin]);
        assert_has(&Running::start(&mut other).finish().stdout, &["403", "user who runs hb"]);
    } else {
        eprintln!("skipped: a visit by another user needs root");
    }
}

#[test]
fn link_goes_only_to_a_terminal_or_a_browser_and_forget_locks_an_open_page() {
    let agent = Agent::at("order", "");
    for words in [&["ui"][..], &["--json", "ui"]] {
        let done = agent.run(words);
        assert!(done.status == 0 && !format!("{done:?}").contains("token"), "{done:?}");
    }
    Running::start(agent.command(&["ui"]).env("BROWSER", "ln -s %s link"))
        .finish()
        .assert_says(0, &[]);
    let link = agent.project.path("link").read_link().unwrap().display().to_string();
    let tab = Tab::blank("en");
    tab.go(link.split('#').next().unwrap());
    tab.sees("is not authorized");
    assert!(!text(&tab.ask("page.content()")).contains("shop.test"));
    tab.go(&link);
    tab.sees("shop.test");
    assert!(!text(&tab.ask("page.url")).contains("token"));
    agent.json(&["ui", "--forget"]);
    tab.sees("is not authorized");
    tab.lacks("shop.test");
}

#[test]
fn run_cannot_reach_the_page_whatever_the_policy_says() {
    let agent = Agent::trusted("");
    let (origin, _) = origin_and_token(&agent);
    let port = origin.rsplit(':').next().unwrap();
    let sites = ["127.0.0.1", "localhost", "shop.test"].map(|host| format!("{host}:{port}"));
    let opened = format!("[[private]]\nsite = '{}'\naddresses = ['127.0.0.1']", sites[2]);
    agent.project.set_policy(&format!("writable = {sites:?}\n{opened}"));
    agent.at_terminal(&["policy", "trust"], &["y"]);
    for site in sites {
        let reply = agent.fails("refused", &["open", &format!("http://{site}/")]);
        assert_has(text(&reply["error"]), &["a port of hb's own"]);
    }
}
