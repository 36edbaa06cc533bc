//! Finding adapters, and writing one.

use hb_tests::Agent;
use serde_json::{Value, json};

use crate::{assert_has, text};

pub(super) fn names(rows: &Value) -> Vec<&str> {
    rows.as_array().unwrap().iter().map(|row| text(&row["name"])).collect()
}

#[test]
fn broken_file_is_named_and_hides_no_other() {
    let agent = Agent::new(Agent::POLICY);
    assert_has(&agent.run(&["site", "list"]).stdout, &["No adapters", "hb site new"]);
    agent.add_examples();
    agent.write_adapter("named", json!({ "name": "shop/order", "description": "\u{1b}[2J" }), "");
    agent.project.write("home/sites/shop/bad.js", "/* @meta {\n,} */");
    agent.project.write("home/sites/notes.md", "No adapter");
    std::os::unix::fs::symlink("..", agent.project.path("home/sites/shop/up")).unwrap();
    let list = agent.site("ok", &["list"]);
    assert_eq!(names(&list["adapters"]), ["shop/order", "shop/orders", "shop/search"]);
    assert_eq!(names(&list["broken"]), ["shop/bad", "shop/order"]);
    let shown = agent.run(&["site", "list"]).stdout;
    assert_has(
        &shown,
        &[
            "<page-data-",
            r"\u{1b}[2J",
            "shop/bad.js: its @meta is invalid",
            "named.js has the same name",
        ],
    );
    assert_has(text(&agent.site("adapter", &["run", "shop/bad"])["error"]), &["bad.js", "line 2"]);
    assert_has(
        text(&agent.site("usage", &["info", "shop/serach"])["error"]),
        &["Did you mean shop/search?"],
    );
    assert_eq!(
        names(&agent.site("ok", &["search", "DEMO", "member"])["adapters"]),
        ["shop/orders"]
    );
    assert_eq!(names(&agent.site("ok", &["search", &agent.url("order")])["adapters"]).len(), 3);
    assert_has(
        &agent.run(&["site", "run", "shop/search", "--help"]).stdout,
        &["--text (required)"],
    );
}

#[test]
fn starter_runs_as_it_is_and_is_recommended_for_a_site_in_the_records() {
    let agent = Agent::trusted(Agent::POLICY);
    let domain = format!("shop.test:{}", agent.project.shop.tls_port);
    agent.site("ok", &["new", "mine/links", "--domain", &domain]);
    agent.site("ok", &["new", "other"]);
    for words in [&["new", "mine/links.js"][..], &["new", "../x"], &["new", "x", "--domain", "*/"]]
    {
        agent.site("usage", words);
    }
    assert_eq!(agent.site("ok", &["recommend"])["adapters"], json!([]));
    agent.ok(&["open", &agent.url("order")]);
    agent.fails("refused", &["open", &agent.url("order").replace("shop", "intranet")]);
    let reply = agent.site("ok", &["recommend"]);
    assert_eq!(names(&reply["adapters"]), ["mine/links"]);
    assert_eq!(
        reply["lacking"],
        json!([{ "site": domain.replace("shop", "intranet"), "runs": 1 }])
    );
    agent.at_terminal(&["site", "approve", "mine/links"], &["y"]);
    assert_eq!(
        agent.site("ok", &["run", "mine/links"])["data"],
        json!({ "title": "Demo shop", "links": [] })
    );
    agent.ok(&["tabs"]);
}
