//! Programs work with no set-up, whether or not they know of proxies.

use std::io::{Write, copy};
use std::net::TcpStream;

use hb_tests::{Dns, Project, Scripted};
use rustix::process::Signal;

use crate::backend::{Backend, fake_bwrap, shell};

crate::cases![
    client_that_ignores_the_proxy_meets_the_same_policy_on_ports_80_and_443,
    curl_git_python_and_node_trust_the_runs_ca,
    low_localhost_port_reaches_the_host_if_listed_and_is_the_sandboxs_own_if_not,
    cut_reply_is_an_error_even_with_no_framing,
    uninspected_site_is_verified_against_the_hosts_roots,
    other_signals_are_passed_on_and_orphans_are_reaped,
    sandbox_that_is_denied_its_set_up_stays_closed_and_says_so where Backend::is_plain_bubblewrap,
];

/// A project whose shop seems to be on ports 80 and 443. No test may take those, so a parent proxy leads there.
pub fn on_usual_ports(entries: &str) -> (Project, Scripted) {
    let project = Project::new("");
    let (tls, plain) = (project.shop.tls_port, project.shop.plain_port);
    let parent = Scripted::start(move |head, mut client| {
        let port = if head.starts_with("CONNECT 127.0.0.1:443 ") { tls } else { plain };
        #[expect(clippy::disallowed_methods, reason = "this is the test's own shop")]
        let mut shop = TcpStream::connect(("127.0.0.1", port)).unwrap();
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        let (mut from, mut to) = (client.try_clone().unwrap(), shop.try_clone().unwrap());
        std::thread::spawn(move || copy(&mut from, &mut to));
        let _ = copy(&mut shop, &mut client);
    });
    let opened = ["shop.test", "github.com", "api.anthropic.com"]
        .map(|site| format!("{{ site = '{site}', addresses = ['127.0.0.1'] }}"));
    project.set_policy(&format!(
        "{entries}\nprivate = [{}]\nparent.url = '{}'",
        opened.join(", "),
        parent.url("").replace("shop.test", "127.0.0.1"),
    ));
    (project, parent)
}

fn client_that_ignores_the_proxy_meets_the_same_policy_on_ports_80_and_443(backend: Backend) {
    let (project, parent) =
        on_usual_ports("default = 'blocked'\nread_only = ['shop.test', 'intranet.test']");
    let dns = Dns::start(|_, _| None);
    let script = "unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY
        getent ahosts anything.test | cut -d' ' -f1 | uniq
        try() { curl -sS -o /dev/null -w '%{http_code} %header{hb-reason}\n' \"$@\"; }
        for scheme in http https; do
          try $scheme://shop.test/items; try -d item=42 $scheme://shop.test/order
          try $scheme://intranet.test/; try $scheme://other.test/
        done
        node -e 'fetch(`https://shop.test/items`).then(reply => console.log(reply.status))'";
    let done = backend.run(&project, &["--dns", &dns.address.to_string()], script);
    let verdicts = "200 \n403 no-approver\n403 private-address\n403 unlisted-site\n".repeat(2);
    assert_eq!(done.stdout, format!("127.0.0.80\n{verdicts}200\n"), "{done:?}");
    assert_eq!(project.shop.log(), ["GET /items"; 3]);
    assert!(dns.asked().is_empty() && !parent.heads().is_empty());
}

fn curl_git_python_and_node_trust_the_runs_ca(backend: Backend) {
    let (project, _parent) = on_usual_ports("writable = ['shop.test']");
    let served = project.shop.git_folder().display();
    shell(
        &project,
        &format!(
            "git init -q {served}/app; git -C {served}/app -c user.name=t -c user.email=t@shop.test commit -q --allow-empty -m first"
        ),
    );
    let script = "curl -sS https://shop.test/order
        git clone -q https://shop.test/git/app /tmp/app && git -C /tmp/app log --format=%s
        python3 -c 'import urllib.request as r; print(r.urlopen(\"https://shop.test/items\").status)'
        node -e 'require(`https`).get(`https://shop.test/items`, reply => console.log(reply.resume().statusCode))'";
    let done = backend.run(&project, &[], script);
    assert_eq!(done.stdout, "order placed\nfirst\n200\n200\n", "{done:?}");
}

fn low_localhost_port_reaches_the_host_if_listed_and_is_the_sandboxs_own_if_not(backend: Backend) {
    // The write is refused, so nothing on the host is dialled.
    let project = Project::new("read_only = ['localhost:80']");
    let script = r#"curl -s -o /dev/null -w '%header{hb-reason}\n' -d a http://localhost/
        python3 -c 'import socket; own = socket.create_server(("127.0.0.1", 443)); socket.create_connection((socket.gethostname(), 443)); print("own")'"#;
    assert_eq!(backend.run(&project, &[], script).stdout, "no-approver\nown\n");
}

fn cut_reply_is_an_error_even_with_no_framing(backend: Backend) {
    let project = Project::new(Project::READ_ONLY);
    let script = format!("curl -sN --http1.0 {}; echo $?", project.shop.http("/cut"));
    let mut run = backend.start(&project, &[], &script);
    run.stdout.wait_for("first\n");
    project.shop.release();
    assert_eq!(run.finish().stdout, "first\n56\n");
}

fn uninspected_site_is_verified_against_the_hosts_roots(backend: Backend) {
    let project =
        Project::new("writable = [{ site = 'shop.test:TLS', inspect = false }]\nOPEN_SHOP");
    let mut command =
        backend.command(&project, &[], &["curl", "-sS", &project.shop.https("/order")]);
    let done = hb_tests::Running::start(command.env("SSL_CERT_FILE", project.path("shop-ca.pem")))
        .finish();
    assert_eq!(done.stdout, "order placed\n", "{done:?}");
}

fn other_signals_are_passed_on_and_orphans_are_reaped(backend: Backend) {
    let project = Project::new("");
    let script =
        "orphan=$(sh -c 'true & echo $!'); while test -e /proc/$orphan; do sleep 0.01; done
        sleep 600 & until grep -q '(sleep) S' /proc/$!/stat; do sleep 0.01; done
        trap 'echo heard' USR1; echo reaped; until read -r line; do :; done
        grep -q sleeping /proc/$!/status && echo $line";
    let mut run = backend.start(&project, &[], script);
    run.stdout.wait_for("reaped\n");
    run.signal(Signal::USR1);
    run.stdout.wait_for("heard\n");
    run.write("still here\n");
    assert_eq!(run.finish().stdout, "reaped\nheard\nstill here\n");
}

/// A security module may let bubblewrap make a sandbox, and deny capabilities to all in it.
pub const NO_CAPABILITIES: &str = r#"#!/bin/sh
for word; do shift; case $word in --cap-add) word=--cap-drop;; esac; set -- "$@" "$word"; done
exec /usr/bin/bwrap "$@""#;

fn sandbox_that_is_denied_its_set_up_stays_closed_and_says_so(backend: Backend) {
    let project = Project::new(Project::READ_ONLY);
    let path = fake_bwrap(&project, NO_CAPABILITIES);
    let run = |flags: &[&str], script: &str| {
        let mut command = backend.wrapped(&project, &["env", &path], flags, &["sh", "-c", script]);
        hb_tests::Running::start(&mut command).finish()
    };
    let script =
        format!("grep Seccomp: /proc/self/status; curl -s {}", project.shop.https("/order"));
    let done = run(&[], &script);
    assert_eq!((done.stdout.as_str(), done.stderr.as_str()), ("Seccomp:\t2\norder placed\n", ""));
    run(&[], "curl -s --noproxy '*' http://shop.test/")
        .assert_says(6, &["ignores the proxy", "doctor"]);
    run(&["--out", "out"], "true").assert_says(125, &["--out needs /downloads", "doctor"]);
}
