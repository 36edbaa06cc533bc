//! Rules, fixed blocks and `--within` on live requests, and the manual's recipes.

use hb_tests::{Dns, Project, Running};
use serde_json::json;

use crate::{CONTROL, Proxy, UNLISTED, WRITABLE, unattended};

/// A project whose policy is the manual's recipe under `heading`, with the shop as its site.
fn from_recipe(heading: &str, site: &str) -> (Project, Proxy) {
    let section =
        include_str!("../../../docs/guides/policy-recipes.md").split_once(heading).unwrap().1;
    let recipe = section.split("```").nth(1).unwrap().strip_prefix("toml").unwrap();
    let project = Project::new("");
    project.set_policy(
        &(recipe.replace(site, &format!("shop.test:{}", project.shop.tls_port)) + "OPEN_SHOP"),
    );
    let proxy = Proxy::start(&project, &[]);
    (project, proxy)
}

#[test]
fn git_recipe_lets_a_clone_pass_and_no_push() {
    let (project, proxy) = from_recipe("## git clone", "git.example.org");
    let git = |script: &str| {
        let mut shell = project.command("sh");
        shell.env("https_proxy", proxy.address.to_string()).env("GIT_SSL_CAINFO", &proxy.ca);
        shell.env("GIT_CONFIG_GLOBAL", "/dev/null").env("SERVED", project.shop.git_folder());
        let commit = "commit() { git -c user.name=t -c user.email=t@shop.test commit -q --allow-empty -m \"$1\"; }";
        Running::start(shell.args(["-ec", &format!("{commit}; {script}")])).finish()
    };
    git("git init -q $SERVED/team/app; cd $SERVED/team/app; commit first").assert_says(0, &[]);
    let cloned = git(&format!(
        "git clone -q {} app; git -C app log --format=%s",
        project.shop.https("/git/team/app")
    ));
    assert_eq!(cloned.stdout, "first\n", "{cloned:?}");
    git("cd app; commit second; git push origin HEAD:refs/heads/new").assert_says(1, &["403"]);
    let posts: Vec<_> =
        project.shop.requests().into_iter().filter(|got| got.method == "POST").collect();
    assert!(!posts.is_empty() && posts.iter().all(|got| got.target.ends_with("/git-upload-pack")));
}

#[test]
fn search_recipe_lets_the_search_pass_and_no_path_that_only_looks_like_it() {
    let (project, proxy) = from_recipe("## A search box", "docs.example.org");
    assert_eq!(
        proxy.post(&project.shop.https("/search"), "q=teapot").reply().header("hb-reason"),
        None
    );
    for path in ["/order", "/search/../order", "/order/../search", "/search;/order", "//search"] {
        proxy.post(&project.shop.https(path), "item=42").reply().assert_refused(403, "no-approver");
    }
    assert_eq!(project.shop.log(), ["POST /search q=teapot"]);
}

#[test]
fn graphql_recipe_lets_queries_pass_and_no_mutation() {
    let (project, proxy) = from_recipe("## GraphQL", "api.example.org");
    let url = project.shop.https("/graphql");
    let post = |body| proxy.send("POST", &url, "Content-Type: application/json\r\n", body).reply();
    assert_eq!(post(r#"{"query":"{ me }"}"#).header("hb-reason"), None);
    post(r#"{"query":"mutation { buy }"}"#).assert_refused(403, "no-approver");
    post(r#"[{"query":"{ me }"}]"#).assert_refused(403, "no-approver");
    proxy.get(&format!("{url}?query=mutation%7Bbuy%7D")).assert_refused(403, "no-approver");
    assert_eq!(project.shop.log(), [r#"POST /graphql {"query":"{ me }"}"#]);
}

#[test]
fn denied_path_is_never_reached_however_it_is_spelt() {
    let (project, proxy) = unattended(&format!(
        "{WRITABLE}[[rule]]\nsite = 'shop.test'\npath = '/admin/**'\naction = 'deny'"
    ));
    for path in [
        "/admin",
        "/x/../admin/a",
        "/x/%2e%2e/admin",
        "//admin",
        "/admin;a/b",
        "/admin%2fa",
        "/%41DMIN",
    ] {
        proxy.get(&project.shop.https(path)).assert_refused(403, "rule");
    }
    assert_eq!(project.shop.connections(), 0);
}

#[test]
fn read_that_a_rule_holds_is_sent_only_once() {
    let (project, proxy, mut control) = crate::attended(&format!(
        "{WRITABLE}[[rule]]\nsite = 'shop.test'\npath = '/die'\naction = 'hold'"
    ));
    assert_eq!(proxy.get(&project.shop.https("/items")).status, 200);
    let mut wire = proxy.send("GET", &project.shop.https("/die"), "", "");
    control.settle_next(json!({ "allow": true }), "unknown");
    wire.reply().assert_refused(502, "outcome-unknown");
    assert_eq!(project.shop.log(), ["GET /items", "GET /die"]);
}

#[test]
fn fixed_block_is_neither_looked_up_nor_dialled_whatever_the_flags_say() {
    let project = Project::new(&format!("fixed = ['shop.test']\n{WRITABLE}"));
    let dns = Dns::start(|_, _| Some(vec![]));
    let proxy = Proxy::start(
        &project,
        &["--writable", "www.paypal.com", "--dns", &dns.address.to_string()],
    );
    proxy.get(&project.shop.https("/")).assert_refused(403, "fixed-block");
    proxy.get("http://www.paypal.com/").assert_refused(403, "fixed-block");
    assert_eq!((project.shop.connections(), dns.asked().len()), (0, 0));
}

#[test]
fn no_earlier_approval_applies_to_a_within_policy() {
    let project = Project::new(UNLISTED);
    std::fs::copy(project.path("hb-policy.toml"), project.path("within.toml")).unwrap();
    let url = project.shop.https("/order");
    let earlier = Proxy::start(&project, &CONTROL);
    let _visit = earlier.send("GET", &url, "", "");
    project.control().settle_next(json!({ "allow": true, "scope": "always" }), "allowed");
    drop(earlier);

    project.set_policy(WRITABLE);
    let proxy = Proxy::start(&project, &[&CONTROL[..], &["--within", "within.toml"]].concat());
    let mut control = project.control();
    for (allow, outcome, status) in [(true, "sent", 200), (false, "denied", 403)] {
        let mut wire = proxy.post(&url, "item=42");
        assert_eq!(control.settle_next(json!({ "allow": true }), "allowed")["once_only"], true);
        control.settle_next(json!({ "allow": allow, "scope": "run" }), outcome);
        assert_eq!(wire.reply().status, status);
    }
    assert_eq!(project.shop.log().iter().filter(|line| line.starts_with("POST")).count(), 1);
}
