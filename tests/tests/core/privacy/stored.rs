//! Each test passes marker strings through a run, and then searches every file of hb's home for them.

use hb_tests::{Agent, Model, Running, Tab};
use serde_json::{Value, json};

use super::{HOLDS, await_request, give_back, take_over};
use crate::card::{PASSWORD, log_in};
use crate::routines::{FORM, WRITABLE};
use crate::{assert_has, text};

const TOKEN: &str = "ghp_Zk3v9QxT7bLm2WpA8cYd4RfH6sJn1EuG0oVi";
const RANDOM: &str = "u7Hq2LxW9bRt4NzK6pYc";

/// The files of hb's home that contain any of `secrets`, as text or as a hash.
fn search_home(agent: &Agent, secrets: &[&str]) -> String {
    let mut search = agent.project.command("python3");
    search.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/clients/canaries.py")).arg("home");
    let done = Running::start(search.args(secrets)).finish();
    assert_eq!(done.status, 0, "{done:?}");
    done.stdout
}

fn build_share(tab: &Tab) {
    tab.click("Share");
    tab.click("Build the archive");
    tab.sees("The archive is ready");
}

fn sql(agent: &Agent, statement: &str, values: &[&str]) {
    let script = "import sqlite3, sys\nwith sqlite3.connect('home/records.db') as db: db.execute(sys.argv[1], sys.argv[2:])";
    let mut python = agent.project.command("python3");
    Running::start(python.args(["-c", script, statement]).args(values))
        .finish()
        .assert_says(0, &[]);
}

fn log_of(agent: &Agent, record: &Value) -> Vec<Value> {
    agent.project.audit(format!("{}/audit.jsonl", text(&record["folder"])))
}

#[test]
fn no_url_body_or_token_of_an_agent_is_stored_whole_or_hashed() {
    let agent = Agent::trusted(&format!("{}\n{}", Agent::POLICY, Agent::ALL_TOOLS));
    let shop = &agent.project.shop;
    let link = shop.https("/items?ticket=canary-link");
    shop.set_page(&format!(
        "<input aria-label=Note><a href=/page?next=canary-next>{link}</a><p>Your key is {TOKEN}"
    ));
    agent
        .ok(&["open", &shop.https("/page?ticket=canary-ticket&q=canary-query#state=canary-state")]);
    agent.ok(&["open", &shop.https(&format!("/reset/{TOKEN}"))]);
    agent.ok(&["open", &shop.https("/items;jsessionid=canary-session")]);
    agent.ok(&["open", &shop.https("/page")]);
    agent.ok(&["fill", &agent.at_line("Note"), &format!("use {RANDOM}")]);
    agent.click("ticket=");
    agent.ok(&["wait", "--url", "next=canary-next"]);
    agent.held(&["fetch", &format!("/hooks/{RANDOM}?sig=canary-sig"), "-d", "pin=canary-body"]);
    agent.at_terminal(&HOLDS, &["y"]);
    agent.ok(&["wait"]);
    agent.held(&["eval", &format!("'{TOKEN}'.length")]);
    agent.at_terminal(&HOLDS, &["y"]);
    assert_eq!(agent.ok(&["wait"])["value"], TOKEN.len());
    agent.ok(&["close"]);
    build_share(&Tab::open(&agent));

    assert_eq!(search_home(&agent, &["canary-", "pin=canary-body", TOKEN, RANDOM]), "");
    // This shows that the search covers each kind of file.
    let masked = search_home(&agent, &["/reset/[masked]", "Your key is [masked]"]);
    assert_has(
        &masked,
        &["records.db", "audit.jsonl", "trace.network", ".zip:trace.txt", "page.txt"],
    );
}

#[test]
fn handover_leaves_only_methods_and_hosts() {
    let agent = Agent::at("member", "");
    let tab = take_over(&agent);
    log_in(&agent, &tab);
    for path in ["/magic/canary-link?canary-name=1", "/store/invoice", "/store/member"] {
        tab.click("Go to…");
        tab.fill("Address", &agent.project.shop.https(path));
        tab.click("Open");
        await_request(&agent, &format!("GET {path}"));
        tab.ask("expect(page.locator('dialog[open]')).to_have_count(0)");
    }
    give_back(&agent, &tab);
    agent.ok(&["open", &agent.project.shop.https("/items")]);
    agent.ok(&["close"]);
    let record = agent.awaits("done");
    build_share(&tab);

    let body = "user=ada&password=Tr0ub4dor%263";
    let secrets = ["canary-", PASSWORD, body, "store/session", "welcome", "invoice"];
    assert_eq!(search_home(&agent, &secrets), "");
    let origin = agent.project.shop.https("/");
    assert_eq!([&record["holds"][0]["method"], &record["holds"][0]["url"]], ["POST", &origin]);
    assert_has(&record["files"].to_string(), &["downloads/by-hand"]);
    let log = log_of(&agent, &record);
    assert!(log.iter().any(|line| line["method"] == "POST" && line["url"] == origin), "{log:?}");
    assert!(log.iter().any(|line| line["url"] == format!("{origin}items")), "{log:?}");
}

#[test]
fn page_is_not_handed_over_unless_the_proxy_confirms_it() {
    let agent = Agent::at("member", "");
    let socket = format!("{}/control.sock", text(&agent.op("ok", &["status"])["folder"]));
    let tab = Tab::open(&agent);
    std::fs::remove_file(socket).unwrap();
    tab.click("Operate by hand");
    tab.sees("did not confirm the change of control");
    let record = agent.op("ok", &["status", "--details"]);
    assert_eq!((&record["state"], &record["handovers"]), (&json!("running"), &json!([])));
}

#[test]
fn run_that_the_user_starts_by_hand_logs_no_path_of_its_first_page() {
    let agent = Agent::trusted(Agent::POLICY);
    let tab = Tab::open(&agent);
    tab.click("New run");
    tab.fill("Address", &agent.project.shop.https("/magic/canary-link"));
    tab.click("Start");
    await_request(&agent, "GET /magic/canary-link");
    agent.op("ok", &["stop"]);
    assert_eq!(search_home(&agent, &["canary-"]), "");
}

#[test]
fn routine_keeps_plain_values_and_asks_for_each_secret() {
    let agent = Agent::trusted(WRITABLE);
    let shop = &agent.project.shop;
    shop.set_page(FORM);
    let [plain, secret] = ["/items?size=extra-large#/cart", "/page?ticket=canary-ticket"]
        .map(|path| shop.https(path));
    agent.ok(&["open", &plain]);
    agent.ok(&["wait", "--url", "size=extra-large"]);
    agent.ok(&["open", &secret]);
    agent.ok(&["fill", &agent.at_line("Who"), TOKEN]);
    agent.click("\"Order\"");
    agent.ok(&["close"]);
    assert_eq!(search_home(&agent, &["extra-large"]), "");

    let saved = agent.op("ok", &["routine", "save", "default", "tea"]);
    assert_eq!(saved["lines"][0], format!("1. Open {plain}."));
    assert_eq!(saved["lines"][1], "2. Wait until the URL has \"size=extra-large\".");
    let inputs = json!([{ "name": "url", "default": null }, { "name": "who", "default": null }]);
    assert_eq!(saved["inputs"], inputs);
    assert_has(text(&saved["note"]), &["must be given", "url, who"]);
    let [url, who] = [format!("url={secret}"), format!("who={RANDOM}")];
    assert_has(
        text(&agent.op("usage", &["routine", "run", "tea", "-i", &url])["error"]),
        &["\"who\""],
    );
    agent.op("ok", &["routine", "run", "tea", "-i", &url, "-i", &who]);
    assert_eq!(agent.writes(), [TOKEN, RANDOM].map(|who| format!("POST /order who={who}")));
    // The summary of a failure quotes its step.
    shop.set_page("<h1>Closed</h1>");
    let failed = agent.op("unfinished", &["routine", "run", "tea", "-i", &url, "-i", &who]);
    assert_has(text(&failed["summary"]), &["step 4", "with \"[masked]\""]);
    assert_eq!(search_home(&agent, &["canary-", TOKEN, RANDOM]), "");

    agent.json(&["daemon", "stop"]);
    let later = agent.op("ok", &["routine", "save", "default", "tea"]);
    assert_eq!(later["lines"][0], format!("1. Open {}?… (input url).", shop.https("/items")));
    assert_has(text(&later["note"]), &["url, url_2, who"]);
}

#[test]
fn daemon_stays_up_for_a_query_that_a_routine_would_need() {
    let agent = Agent::trusted(WRITABLE);
    agent.json(&["daemon", "stop"]);
    agent.set("backend = 'bubblewrap'\ndaemon_idle_seconds = 1");
    let url = agent.project.shop.https("/items?size=2");
    agent.ok(&["open", &url]);
    agent.ok(&["close"]);
    // Another home's daemon starts later and has a longer idle time. Once it has exited, this one would have too.
    let other = Agent::new(WRITABLE);
    other.set("daemon_idle_seconds = 2");
    other.op("ok", &["runs"]);
    let process = format!("/proc/{}/cwd", other.json(&["daemon", "status"])["pid"]);
    hb_tests::eventually("its end", || std::fs::read_link(&process).err());
    let saved = agent.op("ok", &["routine", "save", "default", "tea"]);
    assert_eq!(saved["lines"], json!([format!("1. Open {url}.")]));
}

#[test]
fn run_of_the_released_version_is_saved_with_the_query_from_its_log() {
    let agent = Agent::trusted(WRITABLE);
    let shop = &agent.project.shop;
    agent.ok(&["open", &shop.https("/items?size=2")]);
    agent.ok(&["open", &shop.https("/items")]);
    let record = agent.ok(&["close"]);
    agent.json(&["daemon", "stop"]);
    let log = format!("{}/audit.jsonl", text(&record["folder"]));
    let lines = std::fs::read_to_string(&log).unwrap();
    std::fs::write(&log, lines.replace("size=[masked]", "size=2")).unwrap();
    let old_notes =
        [("/items", json!("a940"), "#/cart"), (&format!("/reset/{TOKEN}"), json!(null), "")];
    for (number, (path, query, route)) in ["1", "2"].into_iter().zip(old_notes) {
        let action = json!({ "do": "open", "url": shop.https(path), "is_cut": false, "new_tab": false, "account": null });
        let note =
            json!({ "repeat": { "step": { "action": action }, "query": query, "route": route } });
        sql(&agent, "UPDATE steps SET replay = ? WHERE step = ?", &[&note.to_string(), number]);
    }
    let lines = [
        format!("1. Open {}.", shop.https("/items?size=2#/cart")),
        format!("2. Open {} (input url).", shop.https("/reset/[masked]")),
    ];
    assert_eq!(agent.op("ok", &["routine", "save", "default", "old"])["lines"], json!(lines));
    assert_has(&agent.op("ok", &["status", "--details"]).to_string(), &[TOKEN]);
}

#[test]
fn write_with_a_masked_path_is_checked_on_replay_and_no_schedule_approves_it() {
    let agent = Agent::trusted(WRITABLE);
    let show = |path: &str| {
        let button =
            format!("<button onclick=\"fetch('{path}', {{ method: 'POST' }})\">Ring</button>");
        agent.project.shop.set_page(&button)
    };
    let path = format!("/hooks/{RANDOM}");
    show(&path);
    agent.ok(&["open", &agent.project.shop.https("/page")]);
    agent.click("Ring");
    agent.ok(&["close"]);
    let saved = agent.op("ok", &["routine", "save", "default", "bell"]);
    assert_has(text(&saved["lines"][1]), &["Sends: POST", "/hooks/[masked]"]);
    agent.op("ok", &["routine", "run", "bell"]);
    show("/hooks/all");
    let failed = agent.op("unfinished", &["routine", "run", "bell"]);
    assert_has(text(&failed["summary"]), &["did not send POST"]);

    show(&path);
    let card = agent.at_terminal(&["op", "schedule", "add", "bell", "--every", "1s"], &["y"]);
    assert_has(&card, &["will wait for you each time", "has not stored a part of their path"]);
    assert_eq!(agent.awaits("waiting")["holds"][0]["kind"], "write");
    agent.op("ok", &["stop"]);
    assert_eq!(agent.writes(), [&path, &path, "/hooks/all"].map(|path| format!("POST {path}")));
    assert_eq!(search_home(&agent, &[RANDOM]), "");
}

#[test]
fn task_returns_its_answer_whole_and_stores_it_masked() {
    let agent = Agent::trusted(Agent::POLICY);
    let answer = format!("It is at https://docs.example/d/{RANDOM}?tab=2");
    let said = "Plan: open https://shop.test/in?id=canary-plan\nOpen https://shop.test/in?id=canary-reason";
    let opening = crate::tasks::open("items?id=canary-open");
    let _model = Model::start(&agent, json!([{ "says": [said, opening] }, { "says": [answer] }]));
    let task = format!("Start at https://shop.test/?token=canary-task with {TOKEN}");
    assert_eq!(agent.op("ok", &["browse", &task])["summary"], answer);
    assert_eq!(agent.op("ok", &["status"])["summary"], answer.replace(RANDOM, "[masked]"));
    assert_eq!(search_home(&agent, &["canary-", TOKEN, RANDOM]), "");
}

#[test]
fn adapter_gets_its_secret_arguments_and_its_record_has_none() {
    let rule = "[[rule]]\nsite = 'shop.test:TLS'\npath = '/refused'\naction = 'deny'";
    let agent = Agent::trusted(&format!("{}\n{rule}", Agent::POLICY));
    let args = json!({ "args": { "password": {}, "link": {} } });
    let body = "await fetch('https://shop.test:TLS/refused?q=' + args.password).catch(() => {}); return args.link.length";
    agent.approved_adapter("a", args, body);
    let link = "https://shop.test/in?ticket=canary-link";
    let reply = agent.site("ok", &["run", "a", "--password", "canary-word", "--link", link]);
    assert_eq!(reply["data"], link.len());
    assert_eq!(reply["refusals"][0]["reason"], "rule");
    assert_eq!(search_home(&agent, &["canary-"]), "");
}
