//! Real clients, to an origin that speaks HTTP/2. curl is in `http_versions`, and git in `rules`.

use std::collections::{BTreeMap, HashSet};

use hb_tests::{Dns, Project, Running, Shop, eventually};
use serde_json::json;

use crate::{CONTROL, Proxy};

/// Runs a script of `clients/`, approves its first write and denies its second.
fn run_script(program: &str, script: &str) -> (Project, Proxy, hb_tests::Control, Running) {
    let project = Project::with_shop(Project::READ_ONLY, Shop::with_http2());
    let proxy = Proxy::start(&project, &CONTROL);
    let mut command = project.command(program);
    command
        .env("https_proxy", format!("http://{}", proxy.address))
        .env("NODE_EXTRA_CA_CERTS", &proxy.ca);
    command.arg(format!("{}/clients/{script}", env!("CARGO_MANIFEST_DIR")));
    let client =
        Running::start(command.arg(format!("shop.test:{}", project.shop.tls_port)).arg(&proxy.ca));
    let mut control = project.control();
    control.settle_next(json!({ "allow": true }), "sent");
    control.settle_next(json!({ "allow": false }), "denied");
    assert_eq!(project.shop.log()[..2], ["GET /items", "POST /order item=1"]);
    (project, proxy, control, client)
}

#[test]
fn python_verifies_strictly_and_uses_a_websocket() {
    let (project, _proxy, mut control, mut python) = run_script("/usr/bin/python3", "client.py");
    assert_eq!(control.settle_next(json!({ "allow": true }), "sent")["preview"], "from Python");
    assert_eq!(python.finish().stdout, "200\n200\ndenied\nhello\nfrom Python\n");
    assert_eq!(project.shop.log()[2..], ["GET /socket"]);
}

#[test]
fn node_reads_and_writes_over_http2() {
    let (project, _proxy, _control, mut node) = run_script("node", "client.js");
    assert_eq!(
        (node.finish().stdout.as_str(), project.shop.requests().len()),
        ("200\n200\ndenied\n", 2)
    );
}

#[test]
fn chromium_on_a_busy_page_makes_three_questions_and_is_never_stalled() {
    let (project, dns) =
        (Project::with_shop(Project::READ_ONLY, Shop::with_http2()), Dns::start(|_, _| None));
    let proxy =
        Proxy::start(&project, &[CONTROL[0], CONTROL[1], "--dns", &dns.address.to_string()]);
    let script = format!(
        "spki=$(openssl x509 -in {} -pubkey -noout | openssl pkey -pubin -outform der | openssl sha256 -binary | base64)
         exec bwrap --die-with-parent --unshare-pid --dev-bind / / --proc /proc chromium-headless-shell --no-sandbox \
           --user-data-dir=profile --proxy-server={} --ignore-certificate-errors-spki-list=$spki \
           --remote-debugging-pipe {} 3<&0 4>&1",
        proxy.ca.display(),
        proxy.address,
        project.shop.https("/busy"),
    );
    let _chromium = Running::start(project.command("sh").args(["-c", &script]));
    let mut control = project.control();
    let (mut groups, mut message) = (BTreeMap::<_, Vec<_>>::new(), json!(null));
    // Chromium keeps some first visits back until others end, so not all thirty need wait at once.
    while message.is_null()
        || groups.get("write").is_none_or(|all| all.len() < 200)
        || groups.get("first-visit").is_none_or(|all| all.len() < 10)
    {
        let hold = control.next("hold");
        match hold["kind"].as_str().unwrap() {
            "websocket" => message = hold,
            "write" => {
                groups.entry("write").or_default().push(hold["group"].as_str().unwrap().to_owned())
            }
            _ => groups
                .entry("first-visit")
                .or_default()
                .push(hold["group"].as_str().unwrap().to_owned()),
        }
    }
    assert!(groups.values().all(|ids| ids.iter().collect::<HashSet<_>>().len() == 1));
    let heard = |text: &str| {
        eventually(text, || {
            project.shop.log().contains(&format!("GET /items?heard={text}")).then_some(())
        })
    };
    heard("hello");
    control.answer(&message, true).unwrap();
    heard("from%20the%20page");
    proxy.process.stderr.wait_for("ping or report");
    assert!(
        project.shop.requests().iter().all(|got| got.method == "GET") && dns.asked().is_empty()
    );
}
