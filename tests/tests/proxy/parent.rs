//! A parent proxy: it is given judged addresses and only those, unless the policy says that it judges names.

use std::io::Write;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use hb_tests::{Dns, Project, Running, Scripted, binary, eventually};
use serde_json::{Value, json};

use crate::{CONTROL, Proxy, attended};

/// `ann:hunter2`.
const LOGIN: &str = "Proxy-Authorization: Basic YW5uOmh1bnRlcjI=\r\n";

#[expect(clippy::disallowed_methods, reason = "it dials only loopback, where the test's shop is")]
fn parent() -> Scripted {
    Scripted::start(|head, mut client| {
        let address: SocketAddr = head.split(' ').nth(1).unwrap().parse().unwrap();
        assert!(head.starts_with("CONNECT ") && address.ip().is_loopback());
        if !head.contains(LOGIN) {
            return client.write_all(b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n").unwrap();
        }
        let mut origin = std::net::TcpStream::connect(address).unwrap();
        client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").unwrap();
        let (mut from_origin, mut to_client) =
            (origin.try_clone().unwrap(), client.try_clone().unwrap());
        std::thread::spawn(move || std::io::copy(&mut from_origin, &mut to_client));
        let _ = std::io::copy(&mut client, &mut origin);
    })
}

fn behind(port: u16, password: &str, more: &str) -> (Project, Proxy) {
    let project = Project::new(&format!(
        "writable = [SHOP, INTRANET]\nOPEN_SHOP[parent]\nurl = 'http://localhost:{port}/'\nuser = 'ann'\npassword_file = 'password'\n{more}"
    ));
    project.write("password", password);
    let proxy = Proxy::start(&project, &[]);
    (project, proxy)
}

#[test]
fn parent_is_asked_for_the_judged_address_and_never_for_a_closed_one() {
    let parent = parent();
    let (project, proxy) = behind(parent.port, "hunter2\n", "");
    let shop = &project.shop;
    proxy.get(&shop.https("/").replace("shop", "intranet")).assert_refused(403, "private-address");
    assert_eq!(parent.heads().len(), 0);
    assert_eq!(
        (
            proxy.get(&shop.https("/items")).status,
            proxy.post(&shop.http("/order"), "item=42").reply().status
        ),
        (200, 200)
    );
    let expected = [shop.tls_port, shop.plain_port].map(|port| {
        format!("CONNECT 127.0.0.1:{port} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n{LOGIN}\r\n")
    });
    assert_eq!(parent.heads(), expected);
    assert!(shop.requests().iter().all(|got| !got.headers.contains_key("proxy-authorization")));
}

#[test]
fn parent_that_refuses_or_is_down_is_not_bypassed() {
    let (parent, forbidding, down) =
        (parent(), Scripted::replying("HTTP/1.1 403 No\r\n\r\n"), Scripted::replying(""));
    for (port, said) in [
        (parent.port, "check `user`"),
        (forbidding.port, "must allow CONNECT"),
        (down.port, "no usable reply"),
    ] {
        let (project, proxy) = behind(port, "wrong", "");
        let reply = proxy.get(&project.shop.https("/items"));
        reply.assert_refused(502, "upstream-failed");
        assert!(reply.body.contains(said) && !reply.body.contains("127.0.0.1"), "{reply:?}");
        proxy
            .post(&project.shop.https("/order"), "item=42")
            .reply()
            .assert_refused(502, "not-sent");
        assert_eq!(project.shop.connections(), 0);
    }
}

#[test]
fn direct_site_skips_the_parent() {
    let parent = parent();
    let (project, proxy) = behind(parent.port, "hunter2", "direct = ['test']");
    assert_eq!((proxy.get(&project.shop.https("/items")).status, parent.heads().len()), (200, 0));
}

/// A proxy that asks the parent at `port` for names, and knows no address but those from `dns`.
fn asking_for_names(policy: &str, port: u16, dns: &Dns, flags: &[&str]) -> (Project, Proxy) {
    let project =
        Project::new(&format!("{policy}\n[parent]\nurl = 'localhost:{port}'\nconnect = 'name'\n"));
    let mut command = project.command(binary("hb-proxy"));
    command
        .args("serve --policy hb-policy.toml --state state --listen 127.0.0.1:0 --dns".split(' '));
    let proxy = Running::start(command.arg(dns.address.to_string()).args(flags)).into();
    (project, proxy)
}

#[test]
fn hb_works_behind_another_hb_without_dns_and_each_applies_its_policy() {
    let (gateway_project, gateway, mut control) = attended(Project::READ_ONLY);
    let shop = &gateway_project.shop;
    let [tls, plain] = [shop.tls_port, shop.plain_port];
    let policy =
        format!("writable = ['shop.test:{tls}', 'shop.test:{plain}', 'intranet.test:{tls}']");
    let trust = ["--upstream-ca", gateway.ca.to_str().unwrap()];
    for dns in [Dns::start(|_, _| None), Dns::with_silence(|_, _| None)] {
        let (_project, proxy) = asking_for_names(&policy, gateway.address.port(), &dns, &trust);
        assert_eq!(
            [shop.https("/items"), shop.http("/items")].map(|url| proxy.get(&url).status),
            [200, 200]
        );
        let before = shop.requests().len();

        let refused = proxy.get(&shop.https("/items").replace("shop", "intranet"));
        assert!(refused.status == 403 && refused.body.contains("closed address"), "{refused:?}");
        let mut write = proxy.post(&shop.https("/order"), "item=42");
        let hold = control.next("hold");
        assert_eq!((&hold["url"], shop.requests().len()), (&json!(shop.https("/order")), before));
        control.answer(&hold, true).unwrap();
        control.expect_settled(&hold, "sent");
        assert_eq!((write.reply().status, shop.requests().len()), (200, before + 1));
    }
}

#[test]
fn parent_is_asked_for_no_name_that_is_known_to_be_closed() {
    let parent = Scripted::replying("HTTP/1.1 403 No\r\n\r\n");
    let dns = Dns::start(|name, v6| (name.starts_with("closed") && !v6).then(|| vec!["127.0.0.2"]));
    let policy = "read_only = ['closed.test', 'unknown.test', 'direct.test']";
    let (project, proxy) = asking_for_names(policy, parent.port, &dns, &CONTROL);
    for host in ["closed.test", "127.0.0.2", "localhost"] {
        proxy.get(&format!("http://{host}/")).assert_refused(403, "private-address");
    }
    assert_eq!(parent.heads().len(), 0);
    assert!(proxy.get("http://unknown.test/").body.contains("Ask the parent's owner"));
    assert_eq!(
        parent.heads(),
        ["CONNECT unknown.test:80 HTTP/1.1\r\nHost: unknown.test:80\r\n\r\n"]
    );

    // A name with no address goes nowhere once the parent no longer takes it.
    let mut control = project.control();
    let mut write = proxy.post("http://direct.test/", "item=42");
    let hold = control.next("hold");
    let policy = std::fs::read_to_string(project.path("hb-policy.toml")).unwrap();
    project.set_policy(&format!("{policy}direct = ['direct.test']"));
    control.call("reload", Value::Null).unwrap();
    control.answer(&hold, true).unwrap();
    assert!(write.reply().body.contains("cannot be resolved"));
    proxy.get("http://direct.test/").assert_refused(502, "dns-failed");
    assert_eq!(parent.heads().len(), 1);
}

#[test]
fn name_is_checked_again_as_soon_as_dns_answers_for_it() {
    let parent = Scripted::replying("HTTP/1.1 403 No\r\n\r\n");
    let answers = Arc::new(AtomicBool::new(false));
    let dns = Dns::with_silence({
        let answers = answers.clone();
        move |_, v6| answers.load(SeqCst).then(|| if v6 { vec![] } else { vec!["127.0.0.2"] })
    });
    let (_project, proxy) = asking_for_names("read_only = ['slow.test']", parent.port, &dns, &[]);
    proxy.get("http://slow.test/").assert_refused(502, "upstream-failed");
    answers.store(true, SeqCst);
    eventually("a refusal", || (proxy.get("http://slow.test/").status == 403).then_some(()));
}
