//! An `hb-policy.toml` that is not given with `--policy` can block, but opens nothing.

use hb_tests::{Project, Running, binary};

use crate::Proxy;

#[test]
fn policy_in_the_current_folder_blocks_and_opens_nothing() {
    let project = Project::new(
        "writable = ['localhost:TLS']\nfixed = ['shop.test']\n\
         [[rule]]\nsite = 'localhost'\nmethods = ['DELETE']\naction = 'deny'",
    );
    let site = format!("localhost:{}", project.shop.plain_port);
    let mut serve = project.command(binary("hb-proxy"));
    serve.args([
        "serve",
        "--listen=127.0.0.1:0",
        "--resolve=shop.test=127.0.0.1",
        "--writable",
        &site,
    ]);
    let proxy = Proxy::from(Running::start(&mut serve));
    proxy.process.stderr.wait_for("hb-policy.toml can only block");
    proxy.get(&project.shop.http("/items")).assert_refused(403, "fixed-block");
    proxy
        .get(&format!("http://localhost:{}/", project.shop.tls_port))
        .assert_refused(403, "private-address");
    let url = format!("http://{site}/order");
    proxy.post(&url, "_method=DELETE").reply().assert_refused(403, "rule");
    assert_eq!(project.shop.connections(), 0);
    let checked = crate::run(&project, "check GET https://shop.test/").stdout;
    assert!(
        checked.starts_with("deny (fixed-block)") && checked.contains("line 2 of hb-policy.toml"),
        "{checked}"
    );
    assert_eq!(proxy.post(&url, "item=42").reply().status, 200);
}
