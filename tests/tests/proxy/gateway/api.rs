//! The HTTP API: who may see and answer what, and who cannot reach it at all.

use std::net::TcpListener;

use hb_tests::{Project, Pty, Running, Wire, binary, eventually, tool};
use serde_json::json;

use super::{
    APPROVERS, PASSWORD, api_request, bearer, no, path_of, project, replace, set_own_policy, start,
    yes,
};
use crate::run;

const JSON: &str = "Content-Type: application/json\r\n";

#[test]
fn only_an_approver_of_that_client_sees_or_answers_a_hold() {
    let project = project(Project::READ_ONLY);
    let proxy = start(&project, &[]);
    let url = project.shop.http("/order");
    let mut write = proxy.send_as("docs", "POST", &url, "item=42&password=hunter2hunter2");
    let hold = proxy.holds(1).remove(0);
    let answer = format!("/api/holds{}", path_of(&hold, "/answer"));
    assert!(!hold.to_string().contains("hunter2"));

    assert_eq!(proxy.call("bob", "", None).1, json!({ "approver": "bob", "holds": [] }));
    for (rest, body) in [("", None), ("/detail", None), ("/answer", Some(yes()))] {
        assert_eq!(proxy.call("bob", &path_of(&hold, rest), body.clone()).0, 404);
        assert_eq!(proxy.call("eve", &path_of(&hold, rest), body).0, 401);
    }
    // A client's own login is none, and neither is a header that only the login proxy may set.
    let own = super::login("docs").replace("Proxy-", "");
    for headers in [String::new(), own, "X-Forwarded-User: ann\r\n".into()] {
        assert_eq!(proxy.ask("POST", &answer, &(headers + JSON), r#"{"allow":true}"#).status, 401);
    }
    // These are what another site can have a browser send.
    let ann = bearer("ann");
    assert_eq!(proxy.ask("GET", &format!("{answer}?allow=true"), &ann, "").status, 405);
    assert_eq!(
        proxy
            .ask(
                "POST",
                &answer,
                &format!("{ann}Content-Type: text/plain\r\n"),
                r#"{"allow":true}"#
            )
            .status,
        415
    );
    let preflight = proxy.ask("OPTIONS", &answer, "Origin: https://a.test\r\n", "");
    assert_eq!(preflight.header("access-control-allow-origin"), None);
    for body in
        [json!({ "allow": "yes" }), json!([true, null]), json!({ "allow": true, "scop": "run" })]
    {
        assert_eq!(proxy.call("ann", &path_of(&hold, "/answer"), Some(body)).0, 400);
    }
    let page = proxy.ask("GET", &format!("/holds{}", path_of(&hold, "")), &ann, "");
    assert!(page.status == 200 && !page.body.contains("item=42"));
    assert_eq!(project.shop.connections(), 0);

    let detail = proxy.call("ann", &path_of(&hold, "/detail"), None).1;
    assert_eq!(detail["body"], "item=42&password=hunter2hunter2");
    assert!(!detail.to_string().contains("proxy-authorization"));
    proxy.answer_only(no());
    write.reply().assert_refused(403, "denied");
    assert_eq!(proxy.call("ann", &path_of(&hold, "/answer"), Some(yes())).0, 409);
    let status = proxy.call("ann", &path_of(&hold, ""), None).1;
    assert_eq!(
        [&status["outcome"], &status["by"], &status["hold"]["preview"]],
        ["denied", "ann", ""]
    );
    assert_eq!(project.shop.connections(), 0);
}

#[test]
fn approver_who_is_removed_is_out_at_once_and_a_broken_file_lets_nobody_in() {
    let project = project("");
    let proxy = start(&project, &[]);
    let statuses = || ["ann", "bob"].map(|name| proxy.call(name, "", None).0);
    assert_eq!(statuses(), [200, 200]);
    replace(
        &project,
        "approvers.toml",
        &format!("\u{feff}{}", APPROVERS.replace("bob-", "new-").replace('\n', "\r\n")),
    );
    assert_eq!(statuses(), [200, 401]);
    replace(&project, "approvers.toml", "[[approver]");
    assert_eq!(statuses(), [503, 503]);
}

#[test]
fn no_client_reaches_the_port_through_the_proxy_or_from_its_range() {
    let project = project("");
    // This stands for whatever is in front of the port, under the name in the links.
    let public = format!("--approvals-url={}", project.shop.https("/hb"));
    let proxy = start(&project, &[&public, "--clients=127.0.1.0/24", "--control=control.sock"]);
    let port = proxy.approvals.unwrap().port();
    let policy = format!("writable = [SHOP, 'localhost:{port}', '127.0.0.1:{port}']\nOPEN_SHOP");
    set_own_policy(&project, "ci", &policy);
    project.control().call("reload", json!({})).unwrap();
    let from_range = |to| Wire::connect_from([127, 0, 1, 7], to);
    let headers = super::login("ci") + &bearer("ann");
    for (url, reason) in [
        (format!("http://localhost:{port}/api/holds"), "private-address"),
        (format!("http://127.0.0.1:{port}/api/holds"), "private-address"),
        (format!("http://shop.test:{}/hb/api/holds", project.shop.tls_port), "blocked-site"),
    ] {
        from_range(proxy.address)
            .request("GET", &url, &headers, "")
            .reply()
            .assert_refused(403, reason);
    }
    assert_eq!(project.shop.connections(), 0);
    let request = api_request("GET", "/hb/api/holds", &bearer("ann"), "");
    assert_eq!(from_range(proxy.approvals.unwrap()).send(&request).reply().status, 403);
    assert_eq!(Wire::connect(proxy.approvals.unwrap()).send(&request).reply().status, 200);
}

#[test]
fn oauth2_proxy_names_the_approver_and_the_receipt_has_that_name() {
    let project = project(Project::READ_ONLY);
    let entries = format!(
        "[[approver]]\nname = 'cy'\nclients = ['ci']\n[login_proxy]\ntoken = 'proxy-{PASSWORD}'"
    );
    replace(&project, "approvers.toml", &format!("{APPROVERS}{entries}"));
    let proxy = start(&project, &[]);
    // Each password is "tea".
    project.write(
        "users",
        &["cy", "eve"].map(|name| format!("{name}:{{SHA}}dUkPMsBqUAUYBDOUU9P+LwzVVks=\n")).concat(),
    );
    let front = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let words = format!(
        "--http-address={front} --upstream={} --htpasswd-file=users --basic-auth-password=proxy-{PASSWORD} \
         --provider=github --client-id=unused --client-secret=unused --cookie-secret={PASSWORD} --email-domain=*",
        proxy.approvals_url()
    );
    let _login_proxy = Running::start(
        project.command(tool("oauth2-proxy-7.15.1", "bin/oauth2-proxy")).args(words.split(' ')),
    );
    eventually("oauth2-proxy", || Wire::try_connect(front));

    let mut write = proxy.send_as("ci", "POST", &project.shop.http("/order"), "item=42");
    let url = format!("http://{front}/api/holds{}", path_of(&proxy.holds(1)[0], "/answer"));
    let answer_as = |login: &str| {
        let mut curl = project.command("curl");
        curl.args(["-qs", "-w%{http_code}", "-o/dev/null", "-u", login, "-HX-Forwarded-User: ann"]);
        Running::start(curl.args(["--json", r#"{"allow":true}"#, &url])).finish().stdout
    };
    assert_eq!([answer_as("cy:wrong"), answer_as("eve:tea")], ["401", "403"]);
    assert_eq!(project.shop.connections(), 0);
    assert_eq!(answer_as("cy:tea"), "200");
    assert_eq!(write.reply().status, 200);
    let by = &project.audit("state/audit.jsonl")[0]["write"]["by"];
    assert_eq!([&by["via"], &by["name"]], ["login-proxy", "cy"]);

    let twice = bearer("proxy") + "X-Forwarded-User: ann\r\nX-Forwarded-User: eve\r\n";
    assert_eq!(proxy.ask("GET", "/api/holds", &twice, "").status, 403);
}

#[test]
fn holds_command_asks_at_a_terminal_about_the_holds_of_two_replicas() {
    let project = project(Project::READ_ONLY);
    let replicas = ["--audit=a.jsonl", "--audit=b.jsonl"].map(|log| start(&project, &[log]));
    let url = project.shop.http("/order");
    let mut writes = [("ci", &replicas[0]), ("docs", &replicas[1])].map(|(client, replica)| {
        (replica.send_as(client, "POST", &url, client), replica.holds(1)).0
    });
    let [first, second] = replicas.each_ref().map(|replica| replica.approvals_url());
    let words = format!("holds --url {first} --url {second}/ --token-file token");
    project.write("token", "an-unknown-token-of-mine");
    run(&project, &words).assert_says(1, &["no token that this proxy knows"]);
    project.write("token", &format!("ann-{PASSWORD}\n"));
    run(&project, &format!("{words} --json")).assert_prints("\"client\":\"docs\"");

    let mut pty = Pty::start(project.command(binary("hb-proxy")).args(words.split(' ')));
    assert!(pty.answer(1, "d").contains("From the client ci."));
    assert!(pty.answer(2, "y").contains("content-type: application/x-www-form-urlencoded"));
    assert!(pty.answer(3, "n").contains("From the client docs."));
    let (status, screen) = pty.finish();
    assert!(status == 0 && screen.contains("it was sent."), "{screen}");
    assert_eq!(writes.each_mut().map(|write| write.reply().status), [200, 403]);
    assert_eq!(project.shop.log(), ["POST /order ci"]);

    let [left, stopped] = replicas;
    drop(stopped);
    let _write = (left.send_as("ci", "POST", &url, "more"), left.holds(1));
    let listed = run(&project, &format!("{words} --json"));
    listed.assert_prints("\"client\":\"ci\"");
    listed.assert_says(0, &["without this replica", &second]);
}

#[test]
fn approvals_url_leads_to_the_list_with_or_without_its_last_slash() {
    let project = project("");
    let proxy = start(&project, &["--approvals-url=http://127.0.0.1:1/r1"]);
    for path in ["/r1", "/r1/", "/r1/holds"] {
        assert_eq!(proxy.ask("GET", path, "", "").status, 307, "{path}");
    }
}

#[test]
fn schemathesis_finds_nothing() {
    let project = project(Project::READ_ONLY);
    let proxy = start(&project, &[]);
    let url = project.shop.http("/order");
    let _writes: Vec<_> =
        (0..30).map(|n| proxy.send_as("ci", "POST", &format!("{url}/{n}"), "a=1")).collect();
    let ids: Vec<_> = proxy.holds(30).iter().map(|hold| hold["id"].clone()).collect();
    let settings = format!(
        "[dictionaries.holds]\nvalues = {}\n[parameters]\n\"path.id\" = {{ dictionary = \"holds\", probability = 0.8 }}",
        json!(ids)
    );
    project.write("schemathesis.toml", &settings);
    let mut command = project.command(tool("schemathesis-4.32.5", "bin/schemathesis"));
    command.args([
        "run",
        &format!("{}/openapi.json", proxy.approvals_url()),
        "--url",
        &proxy.approvals_url(),
    ]);
    command.args(["--checks=all", "--max-examples=30", "-H", bearer("ann").trim()]);
    let done = command.output().unwrap();
    assert!(
        done.status.success(),
        "{}",
        String::from_utf8_lossy(&[done.stdout, done.stderr].concat())
    );
    let answered = project
        .audit("state/audit.jsonl")
        .into_iter()
        .filter(|line| line["write"]["by"]["name"] == "ann");
    assert!(answered.count() > 0);
}
