//! Git repositories of adapters, with real git over HTTP.

use hb_tests::{Agent, Running};
use serde_json::json;

use super::catalog::names;
use crate::{assert_has, text};

#[test]
fn source_changes_only_when_told_and_private_adapters_override_it() {
    let agent = Agent::new(Agent::POLICY);
    let repository = agent.project.shop.git_folder().join("theirs.git");
    let git = |words: &[&str]| {
        let mut git = agent.project.command("git");
        git.args(["-c", "user.name=a", "-c", "user.email=a@a.test", "-C"]).arg(&repository);
        Running::start(git.args(words)).finish().assert_says(0, &[]);
    };
    let commit = |files: &[(&str, &str)], more: &[&str]| {
        for (name, about) in files {
            let text = format!(
                "/* @meta {} */ async function(args) {{}}",
                json!({ "description": about })
            );
            std::fs::write(repository.join(name), text).unwrap();
        }
        git(&["add", "--all"]);
        git(&[&["commit", "--quiet", "--message=x"], more].concat());
    };
    let about = |name: &str| agent.site("ok", &["info", name])["description"].clone();
    std::fs::create_dir(&repository).unwrap();
    git(&["init", "--quiet"]);
    agent.write_adapter("b", json!({ "description": "mine" }), "");
    std::os::unix::fs::symlink(agent.project.path("home/sites/b.js"), repository.join("link.js"))
        .unwrap();
    commit(&[("a.js", "first"), ("b.js", "theirs"), ("gone.js", "")], &[]);

    let url =
        format!("http://me:hunter2@127.0.0.1:{}/git/theirs.git", agent.project.shop.plain_port);
    assert_eq!(agent.site("refused", &["source", "add", &url])["reason"], "no-approver");
    assert_eq!(agent.project.shop.connections(), 0);
    assert_has(
        &agent.at_terminal(&["site", "source", "add", &url.replace("/git/", "/none/")], &["y"]),
        &["Cannot clone"],
    );
    let screen = agent.at_terminal(&["site", "source", "add", &url], &["y"]);
    assert_has(&screen, &["Adapters: 3. Broken files: 1."]);
    let sources = agent.site("ok", &["source", "list"]);
    assert_eq!(names(&sources["sources"]), ["theirs"]);
    assert!(!format!("{screen}{sources}").contains("hunter2"));
    assert_eq!([about("a"), about("b")], ["first", "mine"]);
    agent.project.write("home/sites/b.js", "half an edit");
    agent.site("adapter", &["run", "b"]);

    std::fs::remove_file(repository.join("gone.js")).unwrap();
    commit(&[("a.js", "second"), ("c.js", "")], &[]);
    agent.at_terminal(&["site", "approve", "a"], &["y"]);
    assert_eq!(about("a"), "first");
    let update = &agent.site("ok", &["update"])["updates"][0];
    assert_eq!(
        json!([update["added"], update["changed"], update["removed"]]),
        json!([["c"], ["a"], ["gone"]])
    );
    assert_eq!(agent.site("ok", &["info", "a"])["approval"], "changed");

    commit(&[("a.js", "rewritten")], &["--amend"]);
    assert_has(
        text(&agent.site("load-failed", &["update", "theirs"])["updates"][0]["error"]),
        &["fast-forward"],
    );
    assert_eq!(about("a"), "second");
    agent.at_terminal(&["site", "source", "remove", "theirs"], &["y"]);
    assert_eq!(agent.site("ok", &["list"])["adapters"], json!([]));
}
