//! The commands that work on a policy, as a user runs them.
#![cfg(test)]

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

const POLICY: &str = "writable = ['staging.example.com']\nread_only = ['*.example.org']\nblocked = ['example.com']\n";

/// The status, stdout and stderr of `hb-proxy check --policy p.toml ARGUMENTS`.
fn check(policy: &str, arguments: &[&str], input: &[u8]) -> (i32, String, String) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("p.toml"), policy).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_hb-proxy"));
    command.current_dir(&folder).args(["check", "--policy", "p.toml"]).args(arguments);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let done = child.wait_with_output().unwrap();
    (
        done.status.code().unwrap(),
        String::from_utf8(done.stdout).unwrap(),
        String::from_utf8(done.stderr).unwrap(),
    )
}

#[test]
fn status_is_0_only_for_allow() {
    for (arguments, status, first_line) in [
        (&["POST", "https://staging.example.com/"][..], 0, "allow"),
        (&["POST", "https://a.example.org/"], 1, "hold"),
        (&["-H", "X-HTTP-Method: PUT", "GET", "https://a.example.org/"], 1, "hold"),
        (&["GET", "https://other.test/"], 1, "ask"),
        (&["--read-only", "other.test", "GET", "https://other.test/"], 0, "allow"),
        (&["--address", "10.0.0.1", "GET", "https://a.example.org/"], 1, "deny (private-address)"),
        (&["GET", "file:///etc/passwd"], 1, "deny (scheme)"),
    ] {
        let (got, stdout, _) = check(POLICY, arguments, b"");
        assert_eq!((got, stdout.lines().next().unwrap()), (status, first_line), "{arguments:?}");
    }
}

#[test]
fn decision_names_its_entry_and_line() {
    let request = ["GET", "https://WWW.example.com./"];
    assert!(check(POLICY, &request, b"").1.contains(r#"blocked = "example.com", from p.toml:3"#));
    let json: Value =
        serde_json::from_str(&check(POLICY, &["--json", request[0], request[1]], b"").1).unwrap();
    let fields = ["verdict", "reason", "host", "rule", "line"].map(|name| json[name].clone());
    assert_eq!(
        json!(fields),
        json!(["deny", "blocked-site", "www.example.com", "blocked = \"example.com\"", 3])
    );
}

#[test]
fn smallest_edit_is_named() {
    let stdout = check(POLICY, &["POST", "https://a.example.org/search"], b"").1;
    assert!(
        stdout.contains("makes it `allow`:\n    p.toml: add at the end:\n      [[rule]]\n"),
        "{stdout}"
    );
    assert!(
        check(POLICY, &["GET", "https://paypal.com/"], b"")
            .1
            .contains("No small edit to the policy changes this.")
    );
}

#[test]
fn init_writes_a_policy_that_lints_clean_and_never_overwrites() {
    let folder = tempfile::tempdir().unwrap();
    let run = |arguments: &[&str]| {
        let done = Command::new(env!("CARGO_BIN_EXE_hb-proxy"))
            .current_dir(&folder)
            .args(arguments)
            .output()
            .unwrap();
        (done.status.code().unwrap(), String::from_utf8(done.stdout).unwrap())
    };
    assert_eq!((run(&["lint"]).0, run(&["init"]).0), (2, 0));
    assert_eq!(run(&["lint"]), (0, "Findings: 0. Tests passed: 1 of 1.\n".into()));
    let mine = "blocked = ['a.test']\nwritable = ['a.test']\n[[test]]\nurl = 'https://a.test/'\nverdict = 'allow'";
    std::fs::write(folder.path().join("hb-policy.toml"), mine).unwrap();
    assert_eq!(run(&["init"]).0, 2);
    let (status, stdout) = run(&["lint"]);
    assert!(
        status == 1
            && stdout.contains("hb-policy.toml:2: shadowed")
            && stdout.contains(":3: test-failed"),
        "{stdout}"
    );
    let json: Value =
        serde_json::from_str(&run(&["lint", "--json", "--policy", "hb-policy.toml"]).1).unwrap();
    assert_eq!((&json["findings"][0]["kind"], &json["tests"]), (&json!("shadowed"), &json!(1)));
    assert_eq!(serde_json::from_str::<Value>(&run(&["schema"]).1).unwrap()["title"], "hb policy");
}

#[test]
fn bad_policy_or_usage_is_status_2() {
    let (status, stdout, stderr) = check("default = 'blokced'", &["GET", "https://a.test/"], b"");
    assert_eq!((status, stdout.as_str()), (2, ""));
    assert!(
        stderr.contains("p.toml:1:11") && stderr.contains("did you mean `blocked`?"),
        "{stderr}"
    );
    assert_eq!(check(POLICY, &["GET"], b"").0, 2);
}

#[test]
fn batch_gives_one_decision_for_each_line_even_a_bad_one() {
    let lines = [
        "\u{feff}{\"method\":\"GET\",\"url\":\"about:blank\"}",
        r#"{"method":"GET","url":"https://a.example.org/","headers":{"Content-Length":"1"},"note":1}"#,
        "",
        "not JSON",
        &"x".repeat(3 << 20),
        r#"{"method":"GET","url":"https://a.test/","addresses":["10.0.0.1"]}"#,
    ];
    let (status, stdout, stderr) = check(POLICY, &["--batch"], lines.join("\r\n").as_bytes());
    let unreadable =
        json!({ "verdict": "deny", "reason": "malformed", "host": null, "rule": null });
    assert_eq!(
        stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect::<Value>(),
        json!([
            { "verdict": "allow", "reason": null, "host": null, "rule": null },
            { "verdict": "hold", "reason": null, "host": "a.example.org", "rule": "read_only = \"*.example.org\"" },
            unreadable,
            unreadable,
            { "verdict": "deny", "reason": "private-address", "host": "a.test", "rule": null },
        ])
    );
    assert!(status == 0 && stderr.contains("line 4") && stderr.contains("line 5"), "{stderr}");
}
