//! Real Chromium, with its own sandbox on, driven over the run's stdio.

use hb_tests::{Project, Running};
use serde_json::{Value, json};

use crate::backend::{Backend, CONTROL};

crate::cases![form_is_held_and_only_the_approved_one_arrives, closed_address_shows_its_reason];

const CHROMIUM: &str =
    "exec chromium-headless-shell --ignore-certificate-errors-spki-list=$HB_CA_SPKI";

/// A tab, through the DevTools protocol on stdio.
struct Tab {
    run: Running,
    session: Value,
    calls: usize,
    loads: usize,
}

impl Tab {
    fn open(backend: Backend, project: &Project) -> Self {
        let script = format!("{CHROMIUM} --remote-debugging-pipe 3<&0 4>&1 </dev/null >/dev/null");
        let run = backend.start(project, &CONTROL, &script);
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

    /// The text of the next page from the shop, once it has loaded.
    fn next_page(&mut self) -> String {
        self.loads += 1;
        self.run.stdout.wait_for_nth(r#""securityOrigin":"https://shop.test"#, self.loads);
        let expression = "new Promise(done => document.readyState == 'complete' ? done() : onload = done)\
                          .then(() => document.body.innerText)";
        let text = self
            .call("Runtime.evaluate", json!({ "expression": expression, "awaitPromise": true }));
        text["result"]["value"].as_str().unwrap_or_else(|| panic!("{text}")).into()
    }
}

fn form_is_held_and_only_the_approved_one_arrives(backend: Backend) {
    let project = Project::new(Project::READ_ONLY);
    let mut tab = Tab::open(backend, &project);
    let mut control = project.control();
    for (allow, outcome, page, orders) in
        [(false, "denied", "The person denied the POST", 0), (true, "sent", "order placed", 1)]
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

fn closed_address_shows_its_reason(backend: Backend) {
    let project = Project::new(Project::READ_ONLY);
    let url = project.shop.https("/").replace("shop", "intranet");
    let done = backend.run(&project, &[], &format!("{CHROMIUM} --dump-dom {url}"));
    assert!(done.stdout.contains("<code>private-address</code>"), "{done:?}");
    assert_eq!(project.shop.connections(), 0);
}
