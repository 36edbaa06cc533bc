//! Real Chromium, with its own sandbox on, driven over the run's stdio.

use std::io::read_to_string;

use hb_tests::{Agent, Project, Running};
use serde_json::{Value, json};

use crate::backend::{Backend, CONTROL, IMAGE, run_folder};

crate::cases![
    form_is_held_and_only_the_approved_one_arrives,
    closed_address_shows_its_reason,
    download_arrives_in_the_out_folder,
    launcher_gives_a_sandboxed_browser_with_cjk_fonts_and_no_background_requests,
    hb_uses_the_browser_image_if_there_is_one where Backend::is_docker,
    full_chromium_makes_no_background_requests where Backend::is_plain_bubblewrap,
];

/// A tab, through the DevTools protocol on stdio.
struct Tab {
    run: Running,
    session: Value,
    calls: usize,
    loads: usize,
}

impl Tab {
    fn open(backend: Backend, project: &Project) -> Self {
        Self::with_flags(backend, project, &[])
    }

    fn with_flags(backend: Backend, project: &Project, flags: &[&str]) -> Self {
        let mut command = backend.supervisor(project, &[]);
        command.env("HB_BROWSER_IMAGE", IMAGE).args(Project::FLAGS).args(CONTROL).args(flags);
        command.args(backend.flags()).args(if backend.has_image() {
            ["--image", "browser"]
        } else {
            ["--", "hb-browser"]
        });
        let run = Running::start(&mut command);
        let mut tab = Self { run, session: json!(""), calls: 0, loads: 0 };
        let target = tab.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attach = json!({ "targetId": target["targetId"], "flatten": true });
        tab.session = tab.call("Target.attachToTarget", attach)["sessionId"].clone();
        tab.call("Page.enable", json!({}));
        tab
    }

    fn send(&mut self, method: &str, params: Value) {
        self.calls += 1;
        let message = json!({ "id": self.calls, "sessionId": self.session, "method": method, "params": params });
        self.run.write(format!("{message}\0"));
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        hb_tests::eventually(method, || {
            let text = self.run.stdout.text();
            let mut messages =
                text.split('\0').filter_map(|message| serde_json::from_str::<Value>(message).ok());
            Some(messages.find(|message| message["id"] == self.calls)?["result"].clone())
        })
    }

    fn evaluate(&mut self, expression: &str) -> Value {
        let params = json!({ "expression": expression, "awaitPromise": true });
        self.call("Runtime.evaluate", params)["result"]["value"].clone()
    }

    /// The text of the next page from the shop, once it has loaded.
    fn next_page(&mut self) -> String {
        self.loads += 1;
        self.run.stdout.wait_for_nth(r#""securityOrigin":"https://shop.test"#, self.loads);
        let expression = "new Promise(done => document.readyState == 'complete' ? done() : onload = done)\
                          .then(() => document.body.innerText)";
        self.evaluate(expression).as_str().unwrap().into()
    }
}

fn form_is_held_and_only_the_approved_one_arrives(backend: Backend) {
    let project = Project::new(Project::READ_ONLY);
    let mut tab = Tab::open(backend, &project);
    let mut control = project.control();
    for (allow, outcome, page, orders) in
        [(false, "denied", "The user denied the POST", 0), (true, "sent", "order placed", 1)]
    {
        tab.send("Page.navigate", json!({ "url": project.shop.https("/") }));
        assert!(tab.next_page().contains("Order the teapot"));
        tab.send(
            "Runtime.evaluate",
            json!({ "expression": "document.querySelector('button').click()" }),
        );
        assert_eq!(control.settle_next(json!({ "allow": allow }), outcome)["preview"], "item=42");
        let shown = tab.next_page();
        assert!(shown.contains(page), "{shown}");
        assert_eq!(
            project.shop.log().iter().filter(|line| *line == "POST /order item=42").count(),
            orders
        );
    }
}

/// Chromium is started plainly here, and still trusts the run's CA.
fn closed_address_shows_its_reason(backend: Backend) {
    let project = Project::new(Project::READ_ONLY);
    let url = project.shop.https("/").replace("shop", "intranet");
    let done = backend.run(&project, &[], &format!("chromium-headless-shell --dump-dom {url}"));
    assert!(done.stdout.contains("<code>private-address</code>"), "{done:?}");
    assert_eq!(project.shop.connections(), 0);
}

/// Loads the shop and waits there, and asserts that nothing else has come to the proxy.
fn assert_quiet(project: &Project, tab: &mut Tab) {
    tab.send("Page.navigate", json!({ "url": project.shop.https("/") }));
    assert!(tab.next_page().contains("Order the teapot"));
    // No event marks the absence of a call. A browser makes its first ones within this time.
    tab.evaluate("new Promise(done => setTimeout(done, 6000))");
    assert_eq!(project.control().call("holds", Value::Null).unwrap(), json!({ "holds": [] }));
    let lines = project.audit(run_folder(project).join("audit.jsonl"));
    assert!(
        lines
            .iter()
            .all(|line| line["url"].as_str().unwrap().starts_with(&project.shop.https("/"))),
        "{lines:#?}"
    );
}

fn launcher_gives_a_sandboxed_browser_with_cjk_fonts_and_no_background_requests(backend: Backend) {
    let project = Project::new(Project::READ_ONLY);
    let mut tab = Tab::open(backend, &project);
    assert_quiet(&project, &mut tab);
    // With no font, each of these would be the same box.
    let pictures = "new Set([...'あ漢한\u{10fffd}'].map(character => {
        const canvas = document.createElement('canvas');
        canvas.getContext('2d').fillText(character, 10, 20);
        return canvas.toDataURL();
    })).size";
    assert_eq!(tab.evaluate(pictures), 4);
    let script = r#"for process in /proc/[0-9]*; do
          case $(tr '\0' ' ' <$process/cmdline) in
            *--type=rendere[r]*) echo renderer $(grep NSpid $process/status | wc -w);;
            *--no-sandbo[x]* | *--ignore-certificat[e]*) echo loosened;;
            *--disable-qui[c]*--type*) ;;
            *--disable-qui[c]*--user-data-dir=/run/hb/home/profile*) echo browser;;
          esac
        done 2>/dev/null | sort -u"#;
    let seen = project.control().into_stream("exec", json!({ "argv": ["sh", "-c", script] }));
    // Beside the label, a renderer has one id in hb's sandbox, and one in each of its own namespaces.
    assert_eq!(read_to_string(seen).unwrap(), "browser\nrenderer 4\n");
    assert_eq!(tab.run.finish().status, 0);
}

fn full_chromium_makes_no_background_requests(backend: Backend) {
    let project = Project::new(Project::READ_ONLY);
    let flags = ["--env", "HB_CHROMIUM=/usr/lib/chromium/chromium"];
    assert_quiet(&project, &mut Tab::with_flags(backend, &project, &flags));
}

fn download_arrives_in_the_out_folder(backend: Backend) {
    let project = Project::new(Project::READ_ONLY);
    let mut tab = Tab::with_flags(backend, &project, &["--out", "out"]);
    let allow = json!({ "behavior": "allow", "downloadPath": "/downloads", "eventsEnabled": true });
    tab.call("Browser.setDownloadBehavior", allow);
    tab.send("Page.navigate", json!({ "url": project.shop.https("/") }));
    tab.next_page();
    tab.evaluate("Object.assign(document.createElement('a'), { href: '/items', download: 'stock.txt' }).click()");
    tab.run.stdout.wait_for(r#""state":"completed""#);
    assert_eq!(tab.run.finish().status, 0);
    assert_eq!(
        std::fs::read_to_string(project.path("out/stock.txt")).unwrap(),
        "42: a teapot, in stock\n"
    );
}

fn hb_uses_the_browser_image_if_there_is_one(_: Backend) {
    let agent = Agent::trusted(&format!("{}\n{}", Agent::POLICY, Agent::ALL_TOOLS));
    agent.set("");
    agent.project.write("note.txt", "hello");
    for (image, sandbox) in [(IMAGE, IMAGE), ("hb-test:none", "bubblewrap")] {
        let mut open = agent.command(&["browser", "open", &agent.url("tricky")]);
        Running::start(open.env("HB_BROWSER_IMAGE", image)).finish().assert_says(0, &[]);
        agent.held(&["upload", &agent.at_line("Attachment"), "note.txt"]);
        agent.at_terminal(&["op", "holds"], &["y"]);
        agent.sees("Got note.txt: hello");
        agent.click("Invoice");
        assert_eq!(agent.ok(&["downloads"])["downloads"][0]["state"], "saved");
        assert_eq!(agent.ok(&["close"])["state"], "done");
        assert_eq!(agent.json(&["op", "status", "--details"])["versions"]["sandbox"], sandbox);
    }
}
