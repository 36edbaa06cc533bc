//! Starting, starting again, and failing to start.

use hb_tests::{Project, Running, binary};

use crate::{CONTROL, Proxy, serve};

#[test]
fn bad_option_is_refused_with_its_cause_and_the_next_step() {
    let project = Project::new("");
    project.write("bad.toml", "writeable = []");
    for (flags, status, words) in [
        ("--policy bad.toml", 2, ["bad.toml:1:1: unknown key", "did you mean `writable`?"]),
        ("--policy none.toml", 2, ["cannot read the policy none.toml", "help:"]),
        ("--policy hb-policy.toml --policy-sha256 00", 2, ["is not the one", "help:"]),
        ("--writable *.com", 2, ["--writable: ", "public suffix"]),
        ("--upstream-ca bad.toml", 2, ["holds no certificate", "help:"]),
        ("--resolve shop.test:443:127.0.0.1", 2, ["--resolve", "shop.test=127.0.0.1"]),
        ("--listen 127.0.0.1:0 --audit no/such/log", 1, ["audit log no/such/log", "--audit"]),
        ("--listen 127.0.0.1:0 --control bad.toml", 1, ["is not a socket", "help:"]),
    ] {
        let mut command = project.command(binary("hb-proxy"));
        command.arg("serve").args(flags.split(' '));
        if !flags.contains("--listen") {
            command.args(["--listen", "127.0.0.1:0"]);
        }
        let done = Running::start(&mut command).finish();
        done.assert_says(status, &words);
        assert_eq!(done.stdout, "");
    }
    assert!(project.path("bad.toml").is_file());
}

#[test]
fn log_and_socket_have_one_owner_at_a_time() {
    let project = Project::new("");
    let _first = Proxy::start(&project, &CONTROL);
    Running::start(&mut serve(&project, &[]))
        .finish()
        .assert_says(1, &["another process is writing"]);
    let same_socket = [&CONTROL[..], &["--audit", "other.jsonl"]].concat();
    Running::start(&mut serve(&project, &same_socket)).finish().assert_says(1, &["is in use"]);
    project.control();
}

#[test]
fn start_after_a_kill_keeps_the_ca_and_replaces_the_socket() {
    let project = Project::new(Project::READ_ONLY);
    let first = Proxy::start(&project, &CONTROL);
    let trusted = project.path("trusted.pem");
    std::fs::copy(&first.ca, &trusted).unwrap();
    drop(first);
    let second = Proxy { ca: trusted, ..Proxy::start(&project, &CONTROL) };
    assert_eq!(second.get(&project.shop.https("/")).status, 200);
    project.control();
}
