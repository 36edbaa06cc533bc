//! `--ca-cert` and `--ca-key`, with CAs that OpenSSL has made.

use hb_tests::{Finished, Project, Running};

use crate::{Proxy, serve};

const GIVEN: [&str; 2] = ["--ca-cert=given.pem", "--ca-key=ca.key"];

/// `issue NAME ISSUER EXTENSIONS [DAYS]` makes `NAME.pem`, and `NAME.key` unless that exists.
const ISSUE: &str = r#"set -e
CA='basicConstraints=critical,CA:TRUE\nkeyUsage=critical,keyCertSign,cRLSign'
issue() {
  [ -f $1.key ] || openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out $1.key
  if [ $1 = $2 ]; then signer="-key $1.key"; else signer="-CA $2.pem -CAkey $2.key"; fi
  printf "$3\n" >extensions
  openssl req -new -key $1.key -utf8 -subj "/DC=test/DC=corp/OU=IT+OU=Sécurité/CN=$1" |
    openssl x509 -req $signer -days ${4:-365} -extfile extensions -out $1.pem
}
issue root root "$CA"
"#;

fn with_files(script: &str) -> Project {
    let project = Project::new(Project::READ_ONLY);
    let done =
        Running::start(project.command("sh").args(["-c", &format!("{ISSUE}{script}")])).finish();
    assert_eq!(done.status, 0, "{done:?}");
    project
}

/// Reads the shop with rustls, and with OpenSSL at its strictest. Each trusts the root alone.
fn assert_accepted(project: &Project, mut proxy: Proxy) {
    let published = std::fs::read_to_string(&proxy.ca).unwrap();
    assert_eq!(published, std::fs::read_to_string(project.path("root.pem")).unwrap());
    proxy.ca = project.path("root.pem");
    assert_eq!(proxy.get(&project.shop.https("/items")).status, 200);
    let words = format!(
        "s_client -proxy {} -connect shop.test:{} -CAfile root.pem -no-CApath -no-CAstore -x509_strict -verify_hostname shop.test -verify_return_error",
        proxy.address, project.shop.tls_port
    );
    let done = Running::start(project.command("openssl").args(words.split(' '))).finish();
    assert!(done.status == 0 && done.stdout.contains("Verification: OK"), "{done:?}");
}

fn start(project: &Project, flags: &[&str]) -> Finished {
    Running::start(&mut serve(project, flags)).finish()
}

#[test]
fn clients_that_trust_the_companys_root_accept_the_proxy() {
    for script in [
        "cp root.pem given.pem; cp root.key ca.key",
        "openssl x509 -in root.pem -outform der -out given.pem; openssl ec -in root.key -out ca.key",
        "openssl genrsa -traditional -out ca.key 2048; issue ca root \"$CA\"; cat ca.pem root.pem >given.pem",
        "openssl ecparam -genkey -name secp384r1 -out ca.key; issue middle root \"$CA\"; issue ca middle \"$CA\"
         { printf '\\357\\273\\277'; cat root.pem ca.pem root.pem middle.pem; } | sed 's/$/\\r/' >given.pem",
        "issue ca root \"$CA\\nnameConstraints=permitted;DNS:shop.test\"; cat ca.pem root.pem >given.pem",
    ] {
        let project = with_files(script);
        assert_accepted(&project, Proxy::start(&project, &GIVEN));
        assert!(!project.path("state/ca-key.pem").exists());
    }
}

#[test]
fn ca_that_no_client_would_accept_is_refused_at_the_start() {
    for (script, said) in [
        ("issue ca root \"$CA\"; rm ca.pem; touch ca.pem", "does not belong"),
        ("issue ca root basicConstraints=CA:FALSE", "may not sign certificates"),
        ("issue ca root 'basicConstraints=CA:TRUE\\nkeyUsage=digitalSignature'", "keyCertSign"),
        ("issue ca root \"$CA\\nextendedKeyUsage=clientAuth\"", "serverAuth"),
        ("issue ca root \"$CA\" -1", "is valid only from"),
        (
            "issue root root basicConstraints=CA:TRUE,pathlen:0; issue ca root \"$CA\"",
            "so many CAs",
        ),
        ("issue middle root \"$CA\"; issue ca middle \"$CA\"", "one between them is missing"),
        ("issue ca root \"$CA\"; rm root.key; issue root root \"$CA\"", "a client would refuse"),
        (
            "issue ca root \"$CA\"; openssl pkey -in ca.key -aes128 -passout pass:sesame -out locked; mv locked ca.key",
            "encrypted",
        ),
        ("issue ca root \"$CA\"; rm ca.key", "ca.key: No such file"),
    ] {
        let project = with_files(&format!("{script}; cat ca.pem root.pem >given.pem"));
        start(&project, &GIVEN).assert_says(2, &["given.pem", said, "help:"]);
    }
    start(&Project::new(""), &GIVEN[..1]).assert_says(2, &["--ca-key"]);
}

#[test]
fn another_ca_in_the_state_folder_works_or_is_refused() {
    let project = with_files("mkdir -m 700 state; cat root.key root.pem >state/ca-key.pem");
    assert_accepted(&project, Proxy::start(&project, &[]));
    let project = with_files(
        "issue ca root \"$CA\"; mkdir -m 700 state; cat ca.key root.pem >state/ca-key.pem",
    );
    start(&project, &[]).assert_says(1, &["does not belong"]);
}

#[test]
fn ca_that_only_some_clients_will_accept_starts_with_a_warning() {
    for (script, said) in [
        ("issue ca root \"$CA\" 7", "CN=ca\" expires on"),
        ("issue ca root \"$CA\"; : >root.pem", "lacks the root"),
        ("issue ca root \"$CA\\nnameConstraints=excluded;DNS:bank.test\"", "only for some names"),
        (
            "issue ca root \"$CA\\ncertificatePolicies=critical,2.5.29.32.0\"",
            "some clients will refuse",
        ),
        (
            "openssl genpkey -algorithm ed25519 -out ca.key; issue ca root \"$CA\"",
            "browsers will refuse",
        ),
    ] {
        let project = with_files(&format!("{script}; cat ca.pem root.pem >given.pem"));
        Proxy::start(&project, &GIVEN).process.stderr.wait_for(said);
    }
}

#[test]
fn given_files_are_never_overwritten() {
    let project = with_files(
        "issue ca root \"$CA\"; cat ca.pem root.pem >given.pem; mkdir -m 700 state; cp given.pem state/ca.pem",
    );
    let read = || ["state/ca.pem", "ca.key"].map(|file| std::fs::read(project.path(file)).unwrap());
    let before = read();
    start(&project, &["--ca-cert=state/ca.pem", GIVEN[1]]).assert_says(2, &["somewhere else"]);
    start(&project, &[GIVEN[0], GIVEN[1], "--publish-ca=./ca.key"])
        .assert_says(2, &["somewhere else"]);
    assert_eq!(read(), before);
}
