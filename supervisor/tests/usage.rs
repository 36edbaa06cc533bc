//! Wrong usage of `hb-supervisor`. No sandbox is needed for these.
#![cfg(test)]

use std::process::Command;

#[test]
fn wrong_usage_of_run_is_125_so_that_it_is_not_taken_for_the_workloads_status() {
    for (arguments, status, words) in [
        ("run", 125, "-- COMMAND"),
        ("run --no-such-flag -- true", 125, "--no-such-flag"),
        ("run --env NAME -- true", 125, "NAME=value"),
        ("run --timeout 5m -- true", 125, "no unit"),
        ("run --memory 512 -- true", 125, "with its unit"),
        ("run --cpus 0 -- true", 125, "at least 0.01"),
        ("run --pids 1.5 -- true", 125, "whole number"),
        ("run --scratch none -- true", 125, "with its unit"),
        ("image build browser --with ./a.deb", 2, "names of Debian packages"),
        ("run --backend docker -- true", 125, "--image"),
        ("run --backend bubblewrap --image x -- true", 125, "cannot use an image"),
        ("run --backend kubernetes -- true", 125, "--image"),
        ("run --namespace a --image x -- true", 125, "--backend kubernetes"),
        (
            "run --backend kubernetes --namespace a/b --image x -- true",
            125,
            "kubectl get namespaces",
        ),
        ("run --runtime runsc -- true", 125, "--image"),
        ("image build guest", 2, "--tag"),
        ("walk", 2, "walk"),
    ] {
        let done = Command::new(env!("CARGO_BIN_EXE_hb-supervisor"))
            .args(arguments.split(' '))
            .output()
            .unwrap();
        let stderr = String::from_utf8_lossy(&done.stderr);
        assert_eq!(done.status.code(), Some(status), "{arguments}: {stderr}");
        assert!(stderr.contains(words) && done.stdout.is_empty(), "{arguments}: {stderr}");
    }
}

#[test]
fn guest_starts_nothing_outside_a_sandbox() {
    let mut guest = Command::new(env!("CARGO_BIN_EXE_hb-guest"));
    let done = guest.args(["serve", &hb_guest::guest::version(), "container"]).output().unwrap();
    assert_eq!(done.status.code(), Some(125));
    assert!(String::from_utf8_lossy(&done.stderr).contains("only as a sandbox's first process"));
}
