//! What the proxy does for speed changes nothing that a client sees.

use std::thread::sleep;
use std::time::Duration;

use hb_tests::{Project, Running};

use crate::unattended;

/// A quiet connection frees its buffers in less time than this. No event shows that it has.
const QUIET: Duration = Duration::from_millis(600);

#[test]
fn connection_goes_on_where_it_was_after_a_pause_at_any_point() {
    let (project, proxy) = unattended(Project::READ_ONLY);
    let site = format!("shop.test:{}", project.shop.tls_port);
    let request = format!("GET /items HTTP/1.1\r\nHost: {site}\r\n\r\n");
    let (front, back) = request.split_at(20);
    let mut wire = proxy.wire().tunnel(&site).tls("shop.test", &proxy.ca);
    for part in [&request, &format!("{request}{front}"), &format!("{back}{front}"), back] {
        assert_eq!(wire.send(part).reply().status, 200);
        sleep(QUIET);
    }
    assert_eq!(project.shop.log(), ["GET /items"; 4]);
}

#[test]
fn rest_of_a_refused_body_is_never_taken_for_a_request_after_a_pause() {
    let (project, proxy) =
        unattended(&format!("blocked = ['blocked.test']\n{}", Project::READ_ONLY));
    let (url, site) =
        (project.shop.http("/items"), format!("shop.test:{}", project.shop.plain_port));
    let body = format!("GET {url} HTTP/1.1\r\nHost: {site}\r\n\r\n");
    let mut wire = proxy.wire();
    wire.send(format!(
        "POST http://blocked.test/ HTTP/1.1\r\nHost: blocked.test\r\nContent-Length: {}\r\n\r\n",
        body.len()
    ));
    wire.reply().assert_refused(403, "blocked-site");
    sleep(QUIET);
    assert_eq!((wire.send(body).rest().as_str(), project.shop.connections()), ("", 0));
}

#[test]
fn handshake_takes_the_clients_first_key_and_works_with_any_curve() {
    let (_project, proxy) = unattended(Project::READ_ONLY);
    for (flags, key) in [
        ("-groups X25519:P-384", "X25519"),
        ("-groups P-256", "prime256v1"),
        ("-groups P-384", "secp384r1"),
        ("-tls1_2 -groups X25519:P-256", "X25519"),
        ("-tls1_2 -groups P-256", "prime256v1"),
    ] {
        let mut openssl = std::process::Command::new("openssl");
        openssl.args([
            "s_client",
            "-connect",
            "shop.test:443",
            "-proxy",
            &proxy.address.to_string(),
        ]);
        let done = Running::start(openssl.args(flags.split(' '))).finish();
        let agreed = done.stdout.lines().find(|line| line.contains("Temp Key"));
        assert!(
            done.status == 0 && agreed.is_some_and(|line| line.contains(key)),
            "{flags}: {done:?}"
        );
    }
}
