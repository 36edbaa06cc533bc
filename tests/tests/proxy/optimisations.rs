//! What the proxy does for speed changes nothing that a client sees.

use std::thread::sleep;
use std::time::Duration;

use hb_tests::{Project, Running};

use crate::unattended;

/// A quiet connection frees its buffers in less time than this. No event shows that it has.
const QUIET: Duration = Duration::from_millis(600);

#[test]
fn tls_connection_serves_the_next_request_after_it_has_freed_its_buffers() {
    let (project, proxy) = unattended(Project::READ_ONLY);
    let site = format!("shop.test:{}", project.shop.tls_port);
    let request = format!("GET /items HTTP/1.1\r\nHost: {site}\r\n\r\n");
    let mut wire = proxy.wire().tunnel(&site).tls("shop.test", &proxy.ca);
    assert_eq!(wire.send(&request).reply().status, 200);
    sleep(QUIET);
    assert_eq!(wire.send(&request).reply().status, 200);
    assert_eq!(project.shop.log(), ["GET /items"; 2]);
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
