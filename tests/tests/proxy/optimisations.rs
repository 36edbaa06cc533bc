//! What the proxy does for speed changes nothing that a client sees.

use std::io::Write;
use std::thread::sleep;
use std::time::Duration;

use hb_tests::{Project, Running, Scripted};

use crate::{Proxy, unattended};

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

#[test]
fn second_connection_to_an_origin_resumes_the_session() {
    let project = Project::new("");
    let origin = Scripted::with_tls_of(&project.shop, |_, mut tls| {
        let kind = format!("{:?}", tls.conn.handshake_kind().unwrap());
        let length = kind.len();
        write!(
            tls,
            "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{kind}"
        )
        .unwrap();
    });
    let site = format!("shop.test:{}", origin.port);
    project.set_policy(&format!(
        "read_only = ['{site}']\n[[private]]\nsite = '{site}'\naddresses = ['127.0.0.1']"
    ));
    let proxy = Proxy::start(&project, &[]);
    let kinds = [(); 2].map(|()| proxy.get(&format!("https://{site}/")).body);
    assert!(kinds[0].starts_with("Full") && kinds[1] == "Resumed", "{kinds:?}");
}

#[test]
fn client_resumes_a_session_once_without_early_data_and_is_judged_as_ever() {
    let (project, proxy) = unattended(Project::READ_ONLY);
    let site = format!("shop.test:{}", project.shop.tls_port);
    for (method, flag, expected) in [
        ("GET", "-sess_out", ["New, TLSv1.3", "200 OK"]),
        ("POST", "-sess_in", ["Reused, TLSv1.3", "403 Forbidden"]),
        ("GET", "-sess_in", ["New, TLSv1.3", "200 OK"]),
    ] {
        let words =
            format!("s_client -ign_eof -connect {site} -proxy {} {flag} session", proxy.address);
        let mut client = Running::start(project.command("openssl").args(words.split(' ')));
        client.write(format!(
            "{method} /items HTTP/1.1\r\nHost: {site}\r\nConnection: close\r\n\r\n"
        ));
        let done = client.finish();
        expected.iter().for_each(|words| done.assert_prints(words));
        done.assert_prints("Max Early Data: 0");
    }
    assert_eq!(project.shop.log(), ["GET /items"; 2]);
}
