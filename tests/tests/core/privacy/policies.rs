//! An accepted policy that is changed or deleted.

use hb_tests::{Agent, Model};
use serde_json::Value;

use super::{give_back, take_over};
use crate::endings::make_schedule_due;
use crate::routines::{FORM, with_routine};
use crate::{assert_has, text};

const TRUST: [&str; 2] = ["policy", "trust"];

fn json_in(agent: &Agent, folder: &str, words: &[&str]) -> Value {
    let mut command = agent.command(&[&["--json"], words].concat());
    let output = command.current_dir(agent.project.path(folder)).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn no_run_of_any_sort_starts_once_the_accepted_policy_is_deleted() {
    let agent = with_routine(FORM);
    agent.approved_adapter("a", serde_json::json!({}), "return 1");
    let (url, connections) = (agent.url("order"), agent.project.shop.connections());
    agent.ok(&["--run", "earlier", "open", "about:blank"]);
    let model = Model::start(&agent, serde_json::json!([]));
    let policy = agent.project.path("hb-policy.toml");
    let content = std::fs::read(&policy).unwrap();
    std::fs::remove_file(&policy).unwrap();
    std::fs::create_dir(agent.project.path("below")).unwrap();
    let commands: [&[&str]; 6] = [
        &["browser", "open", &url],
        &["site", "run", "a"],
        &["op", "routine", "run", "tea"],
        &["op", "browse", "Order tea"],
        &["op", "desktop", "Write"],
        &["op", "test", "run"],
    ];
    for (folder, words) in
        ["", "below"].into_iter().flat_map(|folder| commands.map(|words| (folder, words)))
    {
        let reply = json_in(&agent, folder, words);
        assert_eq!(reply["code"], "untrusted-policy", "{words:?} gave {reply}");
        assert_has(text(&reply["error"]), &["has been deleted"]);
    }
    agent.op("untrusted-policy", &["schedule", "add", "tea", "--every", "1s"]);
    assert_eq!(agent.ok(&["--run", "earlier", "close"])["name"], "earlier");

    std::fs::write(&policy, content).unwrap();
    agent.at_terminal(&["op", "schedule", "add", "tea", "--every", "1h"], &["y"]);
    std::fs::remove_file(&policy).unwrap();
    make_schedule_due(&agent);
    let paused = hb_tests::eventually("the pause", || {
        agent.op("ok", &["schedule", "list"])["schedules"][0]["paused"].as_str().map(String::from)
    });
    assert_has(&paused, &["hb-policy.toml is gone"]);
    assert_eq!((agent.project.shop.connections(), model.requests().len()), (connections, 0));

    assert_eq!(agent.json(&TRUST)["reason"], "no-approver");
    assert_has(
        &agent.at_terminal(&TRUST, &["n"]),
        &["has been deleted", "writable", "with no policy"],
    );
    agent.fails("untrusted-policy", &["open", "about:blank"]);
    agent.at_terminal(&TRUST, &["y"]);
    agent.ok(&["open", "about:blank"]);
}

#[test]
fn policy_of_a_parent_folder_does_not_take_the_place_of_a_deleted_one() {
    let agent = Agent::trusted(Agent::POLICY);
    let trust_inner = || {
        let mut command = agent.command(&TRUST);
        let mut terminal = hb_tests::Pty::start(command.current_dir(agent.project.path("inner")));
        terminal.answer(1, "y");
        terminal.finish().1
    };
    std::fs::create_dir(agent.project.path("inner")).unwrap();
    agent.project.write("inner/hb-policy.toml", "default = 'blocked'");
    trust_inner();
    let open = ["browser", "open", &agent.url("order")];
    agent.ok(&["open", "about:blank"]);
    std::fs::remove_file(agent.project.path("inner/hb-policy.toml")).unwrap();
    // The run of the same name that is open under the parent's policy is not reused either.
    assert_eq!(json_in(&agent, "inner", &open)["code"], "untrusted-policy");
    assert_eq!(agent.project.shop.connections(), 0);
    let outer = agent.project.path("hb-policy.toml");
    assert_has(&trust_inner(), &[&format!("would start under {}", outer.display())]);
    assert_eq!(json_in(&agent, "inner", &open)["title"], "Teapots");
}

#[test]
fn takeover_and_changed_policy_are_both_reported_in_one_reply() {
    let agent = Agent::at("order", "");
    give_back(&agent, &take_over(&agent));
    agent.project.set_policy("");
    let reply = agent.ok(&["open", &agent.url("order")]);
    assert_has(text(&reply["note"]), &["has given the page back", "The policy has changed"]);
}
