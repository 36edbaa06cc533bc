//! Origins that a browser opens though they break the rules. `clients/odd_origins.py` has them.

use std::collections::{BTreeMap, BTreeSet};

use hb_tests::{Project, Running};

use crate::Proxy;

/// The origins that hb does not load, each with words of its refusal.
const REFUSED: [(&str, &str); 13] = [
    ("another-name", "not for this name"),
    ("another-self-signed", "is self-signed"),
    ("client-certificate", "asked for a client certificate"),
    ("client-certificate-in-1.2", "asked for a client certificate"),
    ("fetchable-root", "leads to no CA that this machine trusts"),
    ("intermediate-moved", "replied with 302"),
    ("no-head", "cannot read as HTTP"),
    ("no-intermediates", "lacks more than the one certificate"),
    ("old-ciphers", "accepts none of hb's ciphers"),
    ("optional-and-no-head", "cannot read as HTTP"),
    ("signed-by-a-server", "leads to no CA that this machine trusts"),
    ("two-lengths-one-odd", "cannot read as HTTP"),
    ("two-lengths", "cannot read as HTTP"),
];

struct Origins {
    project: Project,
    process: Running,
    urls: BTreeMap<String, String>,
}

impl Origins {
    fn start() -> Self {
        let project = Project::new("");
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/clients/odd_origins.py");
        let process = Running::start(project.command("python3").arg(script));
        let urls = serde_json::from_str(&process.stdout.wait_for("\n")).unwrap();
        let trusted =
            ["ca.pem", "own.pem"].map(|name| std::fs::read_to_string(project.path(name)).unwrap());
        project.write("shop-ca.pem", &trusted.concat());
        Self { project, process, urls }
    }

    fn site(&self, name: &str) -> &str {
        self.urls[name].split('/').nth(2).unwrap()
    }

    /// A proxy for which all but `index` are writable. `INDEX` in `more` stands for that site.
    fn proxy(&self, more: &str) -> Proxy {
        let sites: Vec<_> =
            self.urls.keys().filter(|name| *name != "index").map(|name| self.site(name)).collect();
        let more = more.replace("INDEX", &format!("'{}'", self.site("index")));
        self.project.set_policy(&format!("writable = {sites:?}\n{more}"));
        Proxy::start(&self.project, &[])
    }

    /// What `name` has been asked, up to now.
    fn requests(&self, name: &str) -> Vec<String> {
        // Each origin logs before it replies, so this line comes after theirs.
        let count = self.process.stdout.text().matches("GET /last ").count();
        let address = self.site("index").replace("localhost", "127.0.0.1").parse().unwrap();
        hb_tests::Wire::connect(address).send("GET /last HTTP/1.1\r\n\r\n").reply();
        let log = self.process.stdout.wait_for_nth("GET /last ", count + 1);
        let lines = log.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        lines.filter(|line| !line.starts_with("GET /last ")).map(String::from).collect()
    }

    /// The origins whose page Chromium has run.
    fn open_in_chromium(&self, flags: &str) -> BTreeSet<String> {
        let before = self.requests("index").len();
        let script = format!(
            "export HOME=$(mktemp -d -p .); HOME=$PWD/$HOME; db=$HOME/.pki/nssdb; mkdir -p $db; certutil -d $db -N --empty-password
             for file in ca.pem state/ca.pem; do certutil -d $db -A -t C,, -n $file -i $file; done
             certutil -d $db -A -t P,, -n own -i own.pem
             exec bwrap --die-with-parent --unshare-pid --dev-bind / / --proc /proc chromium-headless-shell --no-sandbox \
               --user-data-dir=$HOME/profile --disable-site-isolation-trials \
               --host-resolver-rules='MAP localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' {flags} --dump-dom {}",
            self.urls["index"]
        );
        Running::start(self.project.command("sh").args(["-ec", &script]))
            .finish()
            .assert_says(0, &[]);
        let seen = self.requests("index").split_off(before);
        seen.iter()
            .filter_map(|line| Some(line.strip_prefix("GET /seen/")?.split(' ').next()?.into()))
            .collect()
    }
}

#[test]
fn what_chromium_loads_directly_loads_through_hb_or_is_refused_with_its_true_cause() {
    let origins = Origins::start();
    let proxy = origins.proxy("read_only = [INDEX]");
    let direct = origins.open_in_chromium("--no-proxy-server");
    let through_hb = origins.open_in_chromium(&format!(
        "--proxy-server={} --proxy-bypass-list='<-loopback>'",
        proxy.address
    ));
    let is_refused =
        |name: &str| name == "index" || REFUSED.iter().any(|(refused, _)| *refused == name);
    let expected: BTreeSet<_> =
        origins.urls.keys().filter(|name| !is_refused(name)).cloned().collect();
    assert_eq!(through_hb, expected);
    // Each origin is expected or has a cause below. This shows that they are ones that a browser does open.
    assert_eq!(Vec::from_iter(expected.difference(&direct)), [""; 0]);
    for (name, cause) in REFUSED {
        let reply = proxy.get(&origins.urls[name]);
        assert!(reply.status == 502 && reply.body.contains(cause), "{name}: {}", reply.body);
    }
}

#[test]
fn read_is_repeated_over_http1_a_write_never_is_and_the_site_is_remembered() {
    let origins = Origins::start();
    let versions = |name| -> Vec<_> {
        origins
            .requests(name)
            .iter()
            .map(|line| line.split(' ').next().unwrap().to_owned())
            .collect()
    };
    for name in ["http1-required", "http1-required-of-all", "connection-in-http2"] {
        let url = &origins.urls[name];
        let proxy = origins.proxy("");
        assert_eq!([proxy.get(url).status, proxy.get(url).status], [200; 2], "{name}");
        assert_eq!(versions(name), ["HTTP/2", "GET", "GET"], "{name}");
        drop(proxy);
        let proxy = origins.proxy("");
        proxy.post(url, "a=1").reply().assert_refused(502, "outcome-unknown");
        assert_eq!(versions(name)[3..], ["HTTP/2"], "{name}");
        assert_eq!(proxy.post(url, "a=1").reply().status, 200);
        assert_eq!(versions(name)[3..], ["HTTP/2", "POST"], "{name}");
    }
}

#[test]
fn missing_intermediate_is_fetched_once_with_nothing_of_the_client_and_is_logged() {
    let origins = Origins::start();
    // The issuer's site is opened but not listed, and nobody is there to ask.
    let proxy = origins.proxy("private = [{ site = INDEX, addresses = ['127.0.0.1', '::1'] }]");
    let url = &origins.urls["no-intermediate"];
    for _ in 0..2 {
        assert_eq!(proxy.send("POST", url, "Cookie: a=b\r\n", "a=1").reply().status, 200);
    }
    assert_eq!(origins.requests("no-intermediate").len(), 2);
    assert_eq!(
        origins.requests("index"),
        [format!("GET /middle.der HTTP/1.1 Host: {}", origins.site("index"))]
    );
    let log = origins.project.audit("state/audit.jsonl");
    assert!(
        log.iter().any(|line| line["url"].as_str().is_some_and(|url| url.ends_with("/middle.der")))
    );
}

#[test]
fn issuer_is_not_fetched_from_a_closed_address_or_past_a_block_or_a_rule() {
    let origins = Origins::start();
    for (policy, cause) in [
        ("", "loopback"),
        ("blocked = [INDEX]", "blocked"),
        ("read_only = [INDEX]\nrule = [{ site = INDEX, action = 'hold' }]", "A rule holds"),
    ] {
        let reply = origins.proxy(policy).get(&origins.urls["no-intermediate"]);
        reply.assert_refused(502, "upstream-tls");
        assert!(reply.body.contains(cause), "{}", reply.body);
    }
    assert_eq!(
        [origins.requests("index").len(), origins.requests("no-intermediate").len()],
        [0, 0]
    );
}

#[test]
fn failed_fetch_of_an_issuer_is_not_repeated_for_each_request() {
    let origins = Origins::start();
    let proxy = origins.proxy("read_only = [INDEX]");
    let url = &origins.urls["intermediate-moved"];
    for mut wire in [(); 3].map(|()| proxy.send("GET", url, "", "")) {
        assert!(wire.reply().body.contains("replied with 302"));
    }
    assert_eq!(origins.requests("index").len(), 1);
}

#[test]
fn given_certificate_counts_only_for_its_own_name() {
    let origins = Origins::start();
    let site = origins.site("own").replace("localhost", "shop.test");
    let proxy = origins.proxy(&format!(
        "read_only = ['{site}']\nprivate = [{{ site = '{site}', addresses = ['127.0.0.1'] }}]"
    ));
    assert!(proxy.get(&format!("https://{site}/")).body.contains("not for this name"));
    assert!(origins.requests("own").is_empty());
}
