//! Clients that are known by their certificates, with OpenSSL's CA and curl.

use hb_tests::{Project, Running};

use super::{PASSWORD, project, set_own_policy, start};
use crate::{Proxy, WRITABLE};

const MAKE: &str = r#"set -e
new() { name=$1; shift; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout $name.key -out $name.pem "$@"; }
leaf() { name=$1 issuer=$2; shift 2; new $name -CA $issuer.pem -CAkey $issuer.key -addext basicConstraints=CA:FALSE "$@"; }
new team -subj /CN=team; new other -subj /CN=team; cp team.pem trusted.pem
leaf ci team -subj /O=corp/CN=ci
leaf pod team -subj /O=corp -addext subjectAltName=DNS:pod.test
leaf nameless team -subj /O=corp
leaf server team -subj /CN=ci -addext extendedKeyUsage=serverAuth
leaf forged other -subj /CN=ci"#;

const REVOKE: &str = r#"set -e
touch index; echo 01 >number
printf '[ca]\ndefault_ca=a\n[a]\ndatabase=index\ncrlnumber=number\ndefault_md=sha256\ndefault_crl_days=1\n' >ca.conf
ca() { openssl ca -config ca.conf -cert team.pem -keyfile team.key "$@"; }
ca -revoke ci.pem; ca -gencrl | cat team.pem - >draft; mv draft trusted.pem"#;

fn shell(project: &Project, script: &str) {
    Running::start(project.command("sh").args(["-c", script])).finish().assert_says(0, &[]);
}

fn curl(project: &Project, proxy: &Proxy, words: &str) -> String {
    let port = proxy.address.port();
    let common = format!(
        "--proxy https://gateway.test:{port} --resolve gateway.test:{port}:127.0.0.1 --proxy-cacert state/ca.pem {}",
        project.shop.https("/items")
    );
    let words: Vec<_> = common.split(' ').chain(words.split_whitespace()).collect();
    let done = proxy.curl(project, &words).finish();
    done.stdout + &done.stderr
}

fn with(name: &str) -> String {
    format!("--proxy-cert {name}.pem --proxy-key {name}.key")
}

#[test]
fn client_with_a_certificate_gets_no_session_to_resume() {
    let project = project("default = 'blocked'");
    shell(&project, MAKE);
    let proxy = start(&project, &["--client-ca=trusted.pem"]);
    let words = format!("s_client -ign_eof -connect {} -cert ci.pem -key ci.key", proxy.address);
    let mut client = Running::start(project.command("openssl").args(words.split(' ')));
    client.write("GET http://a.test/ HTTP/1.1\r\nHost: a.test\r\nConnection: close\r\n\r\n");
    let said = client.finish().stdout;
    assert!(said.contains("unlisted-site") && !said.contains("Session Ticket"), "{said}");
}

#[test]
fn certificate_names_its_client_until_it_is_revoked() {
    let project = project("default = 'blocked'\nOPEN_SHOP");
    shell(&project, MAKE);
    set_own_policy(&project, "ci", WRITABLE);
    set_own_policy(&project, "pod.test", WRITABLE);
    let proxy = start(&project, &["--client-ca=trusted.pem", "--tls-name=gateway.test"]);
    for (words, said) in [
        (with("forged"), "alert"),
        (with("server"), "alert"),
        (with("nameless"), "407"),
        (String::new(), "407"),
        (format!("--proxy-user docs:{PASSWORD}"), "unlisted-site"),
    ] {
        let output = curl(&project, &proxy, &words);
        assert!(
            output.contains(said) || said == "alert" && output.contains("curl: ("),
            "{words}: {output}"
        );
    }
    assert_eq!(project.shop.connections(), 0);
    for name in ["ci", "pod"] {
        // With a certificate, a login does not count.
        let output =
            curl(&project, &proxy, &format!("{} --proxy-user docs:{PASSWORD}", with(name)));
        assert!(output.contains("teapot"), "{output}");
    }
    let clients: Vec<_> =
        project.audit("state/audit.jsonl").iter().map(|line| line["client"].clone()).collect();
    assert_eq!(clients, ["docs", "ci", "pod.test"]);

    let site = format!("shop.test:{}", project.shop.tls_port);
    let [mut revoked, mut kept] = ["ci", "pod"].map(|name| {
        let words =
            format!("s_client -quiet -connect {} -cert {name}.pem -key {name}.key", proxy.address);
        let mut client = Running::start(project.command("openssl").args(words.split(' ')));
        client.write(format!("GET http://{site}/ HTTP/1.1\r\nHost: other.test\r\n\r\n"));
        client.stdout.wait_for("host-mismatch");
        client
    });
    shell(&project, REVOKE);
    revoked.finish();
    assert!(!curl(&project, &proxy, &with("ci")).contains("teapot"));
    let url = project.shop.http("/items");
    kept.write(format!(
        "GET {url} HTTP/1.1\r\nHost: shop.test:{}\r\n\r\n",
        project.shop.plain_port
    ));
    kept.stdout.wait_for("teapot");
}

#[test]
fn approvals_port_speaks_tls_with_the_certificate_that_its_files_now_have() {
    let project = project("");
    let issue = |issuer| {
        let names = "-subj /CN=hb -addext subjectAltName=IP:127.0.0.1";
        shell(&project, &format!("{MAKE}\nleaf port {issuer} {names}"));
    };
    issue("team");
    project.write("token", &format!("ann-{PASSWORD}\r\n"));
    let proxy = start(&project, &["--approvals-cert=port.pem", "--approvals-key=port.key"]);
    let list = |ca| {
        let url = proxy.approvals_url().replace("http", "https");
        crate::run(&project, &format!("holds --url {url} --token-file token --ca {ca}.pem"))
    };
    list("team").assert_prints("Nothing is waiting");
    issue("other");
    list("team").assert_says(1, &["--ca"]);
    list("other").assert_prints("Nothing is waiting");
}
