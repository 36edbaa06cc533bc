//! Logins and policies are read again when their files change, and a mistake in one never widens anything.

use std::fs;
use std::os::unix::fs::symlink;

use hb_tests::{Project, Running, eventually};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{FLAGS, PASSWORD, project, replace, set_logins, set_own_policy, start};
use crate::{CONTROL, Proxy, WRITABLE, serve};

#[track_caller]
fn await_status(proxy: &Proxy, client: &str, url: &str, status: u16) {
    eventually("the reload", || (proxy.get_as(client, url).status == status).then_some(()));
}

#[test]
fn broken_or_vanished_file_closes_that_client_alone_and_a_restart_does_not_open_it() {
    let project = project(WRITABLE);
    set_own_policy(&project, "ci", Project::READ_ONLY);
    let mut proxy = start(&project, &CONTROL);
    let (url, file) = (project.shop.http("/items"), project.path("policies/ci.toml"));
    let mut control = project.control();
    let breakages: [&dyn Fn(); 5] = [
        &|| fs::write(&file, "read_only = [").unwrap(),
        &|| fs::write(&file, "").unwrap(),
        &|| fs::remove_file(&file).unwrap(),
        &|| fs::rename(&file, file.with_extension("toml.txt")).unwrap(),
        &|| fs::remove_dir_all(project.path("policies")).unwrap(),
    ];
    for breakage in breakages {
        set_own_policy(&project, "ci", Project::READ_ONLY);
        assert_eq!(control.call("reload", Value::Null), Ok(json!({ "unusable": [] })));
        let mut held = proxy.send_as("ci", "POST", &url, "");
        proxy.holds(1);
        breakage();
        held.reply().assert_refused(403, "client-policy");
        proxy.send_as("ci", "POST", &url, "").reply().assert_refused(403, "client-policy");
        assert_eq!(proxy.metric(r#"hb_client_policy_unusable{client="ci"}"#), 1);
        assert_eq!(proxy.get_as("docs", &url).status, 200);
    }
    proxy.process.signal(Signal::TERM);
    proxy.process.finish().assert_says(0, &["the client ci is refused", "ci.toml:1", "is empty"]);

    fs::create_dir(project.path("policies")).unwrap();
    let proxy = start(&project, &[]);
    proxy.send_as("ci", "POST", &url, "").reply().assert_refused(403, "client-policy");
    assert!(project.shop.log().iter().all(|line| line.starts_with("GET")));
    proxy.process.stderr.wait_for("own-policies/ci");
    fs::remove_file(project.path("state/own-policies/ci")).unwrap();
    await_status(&proxy, "ci", &url, 200);
}

#[test]
fn file_that_comes_and_goes_while_the_state_cannot_be_written_leaves_its_client_closed() {
    let project = project(WRITABLE);
    let proxy = start(&project, &CONTROL);
    let (url, marks) = (project.shop.http("/items"), project.path("state/own-policies"));
    let assert_closed = || {
        project.control().call("reload", Value::Null).unwrap();
        proxy.get_as("ci", &url).assert_refused(403, "client-policy");
    };
    fs::remove_dir(&marks).unwrap();
    set_own_policy(&project, "ci", "default = 'blocked'");
    assert_closed();
    fs::remove_file(project.path("policies/ci.toml")).unwrap();
    assert_closed();
    fs::create_dir(&marks).unwrap();
    assert_closed();
    assert_eq!(project.shop.connections(), 0);
    fs::remove_file(marks.join("ci")).unwrap();
    await_status(&proxy, "ci", &url, 200);
}

/// Updates a folder as the kubelet does a mounted ConfigMap or Secret: by swapping the link `..data`.
fn publish(project: &Project, folder: &str, version: u32, files: &[(&str, String)]) {
    let folder = project.path(folder);
    let stamp = format!("..2027_01_01_{version}");
    for (name, text) in files {
        let file = folder.join(&stamp).join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }
    symlink(&stamp, folder.join("..data_tmp")).unwrap();
    fs::rename(folder.join("..data_tmp"), folder.join("..data")).unwrap();
    for top in files.iter().map(|(name, _)| name.split('/').next().unwrap()) {
        let _ = symlink(format!("..data/{top}"), folder.join(top));
    }
    let _ = fs::remove_dir_all(folder.join(format!("..2027_01_01_{}", version - 1)));
}

#[test]
fn mounted_config_map_and_secret_are_followed_with_no_signal() {
    let project = project("default = 'blocked'\nOPEN_SHOP");
    let policy =
        format!("{WRITABLE}[[secret]]\nsite = 'shop.test:TLS'\nheader = 'X-Key'\nfile = 'key'");
    publish(&project, "policies", 1, &[("ci.toml", project.expand(&policy))]);
    publish(&project, "secrets", 1, &[("ci/key", "the-first-key".into())]);
    let proxy = start(&project, &["--client-secrets=secrets"]);
    let url = project.shop.https("/items");
    let key = || {
        proxy.get_as("ci", &url);
        project.shop.requests().pop().unwrap().headers["x-key"].clone()
    };
    assert_eq!(key(), "the-first-key");
    publish(&project, "secrets", 2, &[("ci/key", "the-other-key".into())]);
    eventually("the new key", || (key() == "the-other-key").then_some(()));

    let files =
        [("ci.toml", "default = 'blocked'".into()), ("docs.toml", project.expand(WRITABLE))];
    publish(&project, "policies", 2, &files);
    await_status(&proxy, "docs", &url, 200);
    proxy.get_as("ci", &url).assert_refused(403, "unlisted-site");

    let log = fs::read_to_string(project.path("state/audit.jsonl")).unwrap();
    let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let events = lines.filter(|line| line["policy_sha256"].is_string());
    let events: Vec<_> = events.map(|line| json!([line["event"], line["client"]])).collect();
    assert_eq!(
        json!(events),
        json!([["start", null], ["start", "ci"], ["reload", "ci"], ["reload", "docs"]])
    );
}

#[test]
fn narrower_within_applies_to_clients_with_files_of_their_own() {
    let project = project(WRITABLE);
    set_own_policy(&project, "ci", WRITABLE);
    project.write("within.toml", &project.expand(WRITABLE));
    let proxy = start(&project, &["--within=within.toml"]);
    let url = project.shop.http("/items");
    assert_eq!(proxy.get_as("ci", &url).status, 200);
    // A fault in another file must not hold it up.
    project.set_policy("read_only = [");
    replace(&project, "within.toml", "default = 'blocked'");
    await_status(&proxy, "ci", &url, 403);
    assert_eq!(proxy.get_as("docs", &url).status, 403);
    project.set_policy(WRITABLE);
    replace(&project, "within.toml", &project.expand(WRITABLE));
    await_status(&proxy, "ci", &url, 200);
}

#[test]
fn emptied_policy_or_within_widens_nothing() {
    for file in ["hb-policy.toml", "within.toml"] {
        let project = project("# Nothing is listed.");
        project.write("within.toml", "# Nothing is listed.");
        project.write(file, "default = 'blocked'");
        let proxy = start(&project, &["--within=within.toml"]);
        project.write(file, "");
        proxy.process.stderr.wait_for(&format!("{file} is empty"));
        assert_eq!(proxy.get_as("ci", &project.shop.http("/items")).status, 403);
    }
}

#[test]
fn client_whose_file_cannot_be_found_by_its_name_does_not_get_the_shared_policy() {
    let project = project(WRITABLE);
    let names = ["CI", "team/bot", ".bot"];
    set_logins(&project, &names);
    set_own_policy(&project, "ci", "default = 'blocked'");
    let proxy = start(&project, &[]);
    for name in names {
        proxy.get_as(name, &project.shop.http("/items")).assert_refused(403, "client-policy");
    }
    assert_eq!(project.shop.connections(), 0);
    let mark = project.path("state/own-policies/ci");
    fs::remove_file(&mark).unwrap();
    eventually("the mark to be made again", || mark.exists().then_some(()));
}

#[test]
fn removed_client_loses_its_connections_and_holds_even_while_the_policy_is_broken() {
    let project = project(Project::READ_ONLY);
    let proxy = start(&project, &[]);
    let url = project.shop.https("/order");
    let [mut idle, mut others] = ["ci", "docs"].map(|client| proxy.tunnel_as(client, &url));
    let mut held = proxy.send_as("ci", "POST", &url, "item=1");
    proxy.holds(1);
    project.set_policy("read_only = [");
    set_logins(&project, &["docs", "new"]);
    idle.assert_broken();
    held.assert_broken();
    proxy.holds(0);
    proxy.get_as("ci", &project.shop.http("/items")).assert_refused(407, "client-login");
    assert_eq!(project.shop.connections(), 0);
    assert_eq!(others.request("GET", &url, "", "").reply().status, 200);
    assert_eq!(proxy.get_as("new", &url).status, 200);

    // A file that cannot be read changes nothing. A new password ends what the old one has opened.
    replace(&project, "logins", "docs");
    proxy.process.stderr.wait_for("logins:1 has no colon");
    assert_eq!(others.request("GET", &url, "", "").reply().status, 200);
    replace(&project, "logins", &format!("docs:new-{PASSWORD}"));
    others.assert_broken();
}

#[test]
fn mistakes_at_the_start_name_their_cause() {
    let project = project("");
    project.write("unquoted", "[[approver]]\nname = 'a'\nclients = 'hunter2hunter2hunter2'");
    project.write("short", "[[approver]]\nname = 'a'\ntoken = 'hunter2'");
    project.write(
        "typo",
        "[[approver]]\nname = 'a'\ntoken = 'hunter2hunter2hunter2'\nclient = ['ci']",
    );
    project.write("key", "hunter2");
    for (flags, said) in [
        ("--policies=policies", "--client-auth"),
        ("--client-auth=logins --policies=missing", "check --policies"),
        ("--client-ca=logins", "no certificate"),
        ("--approvals=127.0.0.1:0", "--approvers"),
        ("--approvals=127.0.0.1:0 --approvers=unquoted", "unquoted:3"),
        ("--approvals=127.0.0.1:0 --approvers=short", "16 or more"),
        (
            "--approvals=127.0.0.1:0 --approvers=typo",
            "typo:4: unknown field, expected one of `name`",
        ),
        ("--approvals=0.0.0.0:0 --approvers=approvers.toml", "--approvals-url"),
        ("--webhook=http://127.0.0.1:1/hunter2", "--webhook-key"),
        ("--webhook=127.0.0.1/hunter2 --webhook-key=key", "write it in full"),
        ("--webhook=http://127.0.0.1:1/ --webhook-key=key", "whsec_"),
    ] {
        let done = Running::start(&mut serve(&project, &Vec::from_iter(flags.split(' ')))).finish();
        done.assert_says(2, &[said]);
        assert!(!done.stderr.contains("hunter2"), "{}", done.stderr);
    }
    project.write("policies/CI.toml", "# Nobody has this name.");
    project.write("policies/docs.yaml", "");
    let proxy = Proxy::start(&project, &FLAGS);
    proxy.process.stderr.wait_for("CI.toml is the policy of nobody");
    proxy.process.stderr.wait_for("docs.yaml is no client's policy");
}
