//! Nothing of one client's applies to another: no policy, answer, secret or connection.

use std::os::unix::fs::symlink;

use hb_tests::{Http2, Project, Running, Scripted};
use serde_json::{Value, json};

use super::{FLAGS, login, no, project, set_logins, set_own_policy, start, yes};
use crate::{CONTROL, Proxy, UNLISTED, WRITABLE, run, serve};

fn with_secret(source: &str) -> String {
    format!("{WRITABLE}[[secret]]\nsite = 'shop.test:TLS'\nheader = 'X-Key'\n{source}")
}

fn keys(project: &Project) -> Vec<String> {
    let key =
        |got: hb_tests::Received| got.headers.get("x-key").map(|key| key.to_str().unwrap().into());
    project.shop.requests().into_iter().map(|got| key(got).unwrap_or_default()).collect()
}

#[test]
fn yes_to_one_client_covers_no_other_under_the_same_policy() {
    let project = project(UNLISTED);
    let mut proxy = start(&project, &CONTROL);
    let order = project.shop.https("/order");
    let mut first = proxy.send_as("ci", "POST", &order, "item=1");
    assert_eq!(proxy.answer_only(yes())["kind"], "first-visit");
    assert_eq!(proxy.answer_only(json!({ "allow": true, "scope": "run" }))["client"], "ci");
    assert_eq!(first.reply().status, 200);
    assert_eq!(proxy.send_as("ci", "POST", &order, "item=2").reply().status, 200);

    let mut other = proxy.send_as("docs", "POST", &order, "item=3");
    let visit = proxy.answer_only(json!({ "allow": true, "scope": "run" }));
    assert_eq!([&visit["kind"], &visit["client"]], ["first-visit", "docs"]);
    assert_eq!(proxy.answer_only(no())["kind"], "write");
    other.reply().assert_refused(403, "denied");
    assert_eq!(project.shop.log(), ["POST /order item=1", "POST /order item=2"]);

    let logged =
        |client| crate::chain::shown(&project, &format!("--state state --client {client}"));
    assert_eq!([logged("ci").len(), logged("docs").len()], [2, 1]);
    assert_eq!(
        logged("ci")[0]["write"]["by"],
        json!({ "via": "token", "name": "ann", "uid": null, "pid": null })
    );
    let refused =
        r#"hb_requests_total{verdict="hold",action="refused",reason="denied",client="docs"}"#;
    assert_eq!(proxy.metric(refused), 1);
    let listed = project.control().call("answers", Value::Null).unwrap();
    let owners: Vec<_> =
        listed["answers"].as_array().unwrap().iter().map(|answer| &answer["client"]).collect();
    assert_eq!(owners, ["ci", "ci", "docs"]);

    // Only what was answered for good outlasts a restart, and it is still that client's.
    proxy.process.signal(rustix::process::Signal::TERM);
    proxy.process.finish();
    let proxy = start(&project, &CONTROL);
    run(&project, "answers --control control.sock").assert_prints("ci: shop.test");
    assert_eq!(proxy.get_as("ci", &order).status, 200);
    let _asked = proxy.send_as("docs", "GET", &order, "");
    proxy.answer_only(yes());
    run(&project, "answers --state state --client ci revoke --all").assert_prints("ci: shop.test");
    assert_eq!(proxy.get_as("docs", &order).status, 200);
    let _asked = proxy.send_as("ci", "GET", &order, "");
    assert_eq!(proxy.holds(1)[0]["client"], "ci");
}

#[test]
fn answers_from_before_clients_had_names_still_apply_to_all() {
    let project = project(UNLISTED);
    std::fs::create_dir(project.path("state")).unwrap();
    let line = |port, allow| json!({ "version": 1, "time": "2026-01-01T00:00:00Z", "site": format!("shop.test:{port}"), "allow": allow });
    let shop = &project.shop;
    project.write(
        "state/answers.jsonl",
        &format!("{}\n{}\n", line(shop.tls_port, true), line(shop.plain_port, false)),
    );
    let proxy = start(&project, &[]);
    for client in ["ci", "docs"] {
        assert_eq!(proxy.get_as(client, &shop.https("/items")).status, 200);
        proxy.get_as(client, &shop.http("/items")).assert_refused(403, "denied");
    }
}

#[test]
fn each_client_has_its_own_policy_secrets_and_connections_within_the_organisations() {
    let project = project(&with_secret("file = 'shared-key'"));
    set_logins(&project, &["ci", "docs", "plain", "CORP\\ann \"b\""]);
    project.write("shared-key", "key-of-the-default");
    std::fs::create_dir(project.path("policies/ci")).unwrap();
    project.write("policies/ci/TOKEN", "key-of-ci-alone\n");
    set_own_policy(&project, "ci", &with_secret("env = 'TOKEN'"));
    set_own_policy(&project, "docs", Project::READ_ONLY);
    let rule =
        "[[rule]]\nsite = 'shop.test:TLS'\nmethods = ['DELETE']\npath = '/**'\naction = 'deny'";
    project.write("within.toml", &project.expand(&format!("{WRITABLE}{rule}")));
    let proxy = start(&project, &["--within=within.toml", "--blocked=intranet.test"]);
    let url = project.shop.https("/items");

    for client in ["ci", "docs", "plain", "ci", "docs", "plain"] {
        assert_eq!(proxy.get_as(client, &url).status, 200);
        proxy.send_as(client, "DELETE", &url, "").reply().assert_refused(403, "rule");
    }
    assert_eq!(keys(&project), ["key-of-ci-alone", "", "key-of-the-default"].repeat(2));
    assert_eq!(project.shop.connections(), 3);
    proxy.get_as("docs", &url.replace("shop", "intranet")).assert_refused(403, "blocked-site");
    assert_eq!(proxy.send_as("ci", "POST", &url, "").reply().status, 200);
    let _held = proxy.send_as("docs", "POST", &url, "");
    proxy.holds(1);
    assert_eq!(proxy.metric(r#"hb_client_pending_holds{client="docs"}"#), 1);
    proxy.get_as("CORP\\ann \"b\"", &url);
    assert_eq!(proxy.metric(r#"hb_client_held_bytes{client="CORP\\ann \"b\""}"#), 0);
}

#[test]
fn clients_file_reaches_no_secret_but_its_own_and_sets_no_parent() {
    let project = project(WRITABLE);
    let parent = Scripted::replying("");
    for folder in ["policies/ci/docs", "policies/docs", "policies/linked"] {
        std::fs::create_dir_all(project.path(folder)).unwrap();
    }
    let key = project.path("policies/ci/key");
    for name in ["policies/ci/key", "policies/ci/docs/key", "outside"] {
        project.write(name, "key-of-ci-alone");
    }
    symlink("../ci/key", project.path("policies/docs/link")).unwrap();
    symlink("../ci/docs", project.path("policies/docs/folder")).unwrap();
    assert!(project.command("mkfifo").arg("policies/docs/pipe").status().unwrap().success());
    let mut command = serve(&project, &[&FLAGS[..], &CONTROL].concat());
    let proxy = Proxy::from(Running::start(command.env("KEY", "key-of-the-gateway")));
    let mut control = project.control();
    let files = ["../ci/key", key.to_str().unwrap(), "../../outside", "link", "folder/key", "pipe"];
    let mut policies = files.map(|file| with_secret(&format!("file = '{file}'"))).to_vec();
    policies.push(with_secret("env = 'KEY'"));
    policies.push(format!("{WRITABLE}[parent]\nurl = 'http://127.0.0.1:{}'", parent.port));
    for policy in policies {
        set_own_policy(&project, "docs", &policy);
        assert_eq!(
            control.call("reload", Value::Null),
            Ok(json!({ "unusable": ["docs"] })),
            "{policy}"
        );
        let refused = proxy.get_as("docs", &project.shop.https("/items"));
        refused.assert_refused(403, "client-policy");
        assert!(!refused.body.contains("policies/"));
    }
    assert_eq!((project.shop.connections(), parent.heads().len()), (0, 0));
    assert_eq!(proxy.get_as("ci", &project.shop.https("/items")).status, 200);
    assert!(!proxy.process.stderr.text().contains("key-of"));
}

#[test]
fn client_with_its_own_policy_goes_through_the_gateways_parent() {
    let parent = Scripted::replying("HTTP/1.1 403 No\r\nContent-Length: 0\r\n\r\n");
    let table = format!(
        "[parent]\nurl = 'http://127.0.0.1:{}'\nuser = 'hb'\npassword_file = 'password'",
        parent.port
    );
    let project = project(&format!("OPEN_SHOP{table}"));
    project.write("password", "open-sesame");
    set_own_policy(&project, "ci", WRITABLE);
    let proxy = start(&project, &[]);
    assert_eq!(proxy.get_as("ci", &project.shop.https("/items")).status, 502);
    assert!(parent.heads().concat().contains("Basic aGI6b3Blbi1zZXNhbWU="));
    assert_eq!(project.shop.connections(), 0);
}

#[test]
fn clients_file_opens_a_private_address_only_where_the_gateway_does() {
    let project = project("default = 'blocked'");
    set_own_policy(&project, "ci", WRITABLE);
    set_own_policy(&project, "docs", "writable = ['localhost:PORT']");
    let (named, local) =
        (project.shop.https("/items"), project.expand("http://localhost:PORT/items"));
    let proxy = start(&project, &[]);
    for refused in [proxy.get_as("ci", &named), proxy.get_as("docs", &local)] {
        refused.assert_refused(403, "private-address");
        assert!(refused.body.contains("the gateway's --policy"), "{}", refused.body);
    }
    assert_eq!(project.shop.connections(), 0);
    drop(proxy);

    let opening = project.expand("writable = [SHOP, 'localhost:PORT']\nOPEN_SHOP");
    for (file, flags) in [("within.toml", &["--within=within.toml"][..]), ("hb-policy.toml", &[])] {
        project.write(file, &opening);
        let proxy = start(&project, flags);
        assert_eq!(proxy.get_as("ci", &named).status, 200, "{file}");
        assert_eq!(proxy.get_as("docs", &local).status, 200, "{file}");
    }
}

#[test]
fn each_request_on_a_connection_is_that_of_its_own_login() {
    let project = project("default = 'blocked'\nOPEN_SHOP");
    set_own_policy(&project, "ci", WRITABLE);
    let proxy = start(&project, &[]);
    let url = project.shop.http("/items");
    let (mut http1, http2) = (proxy.wire(), Http2::to_proxy(proxy.address, &proxy.ca));
    for (client, status) in [("ci", 200), ("docs", 403), ("nobody", 407), ("ci", 200)] {
        let header = login(client);
        assert_eq!(http1.request("GET", &url, &header, "").reply().status, status);
        let (name, value) = header.trim().split_once(": ").unwrap();
        assert_eq!(http2.send("GET", &url, &[(name, value)], "").reply().status, status);
    }
    assert_eq!(http1.request("GET", &url, "", "").reply().status, 407);

    // A tunnel stays with the client that opened it, whatever was sent before it or is sent inside.
    let site = url.split('/').nth(2).unwrap();
    http1.send(format!("CONNECT {site} HTTP/1.1\r\n{}\r\n", login("docs"))).reply();
    http1.request("GET", &url, &login("ci"), "").reply().assert_refused(403, "unlisted-site");
    assert_eq!(project.shop.log().len(), 4);
}
