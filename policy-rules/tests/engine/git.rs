//! Rules that understand git: `refs`, and `only = "git-reads"`.

use super::{Case, assert_refused, case, policy, post};

const PUSH_URL: &str = "https://a.test/app.git/git-receive-pack";
const PUSH: &str = "application/x-git-receive-pack-request";
const LFS: &str = "application/vnd.git-lfs+json; charset=utf-8";

fn line(text: &str) -> String {
    format!("{:04x}{text}", text.len() + 4)
}

/// `old` and `new` are each the one digit of an object id.
fn command(old: &str, new: &str, rest: &str) -> String {
    line(&format!("{} {} {rest}", old.repeat(40), new.repeat(40)))
}

#[test]
fn refs_rule_allows_a_push_only_if_all_of_its_refs_fit_and_nothing_is_deleted_or_optional() {
    let policy = policy(
        "read_only = ['a.test']\nrule = [{ site = 'a.test', refs = ['refs/heads/agent/*'], action = 'allow' }]",
    );
    let first = command("1", "2", "refs/heads/agent/a\0 report-status side-band-64k");
    let with_options = command("1", "2", "refs/heads/agent/a\0 report-status push-options");
    for (body, expected) in [
        (format!("{first}0000PACK"), "allow"),
        (format!("{first}{}0000PACK", command("0", "2", "refs/heads/agent/b/c\n")), "allow"),
        (format!("{}{first}0000PACK", line(&format!("shallow {}", "3".repeat(40)))), "allow"),
        (format!("{first}{}0000PACK", command("1", "2", "refs/heads/main")), "hold"),
        (format!("{first}{}0000PACK", command("1", "0", "refs/heads/agent/b")), "hold"),
        (
            format!(
                "{with_options}0000{}0000PACK",
                line("merge_request.merge_when_pipeline_succeeds")
            ),
            "hold",
        ),
        (format!("{first}0000{}0000PACK", line("an option with no capability")), "hold"),
        (format!("{first}0000{}0000", command("1", "2", "refs/heads/main")), "hold"),
        (format!("{}0000PACK", command("1", "2", "refs/heads/agent/../main")), "hold"),
        (format!("{}0000PACK", command("1", "2", "refs/heads/agent/a%submit")), "hold"),
        (format!("{}0000PACK", command("1", "2", "refs/heads/agent/a\nb")), "hold"),
        (format!("{}0000PACK", command("1", "2", "refs/heads/agents")), "hold"),
        (format!("{}{first}0000PACK", line("push-cert\0")), "hold"),
        (format!("{first}0001PACK"), "hold"),
        (first.clone(), "hold"),
        ("0000".into(), "hold"),
    ] {
        assert_eq!(post(&policy, PUSH_URL, PUSH, &body), expected, "{body:?}");
    }
    let body = format!("{first}0000PACK");
    assert_eq!(post(&policy, PUSH_URL, "application/x-www-form-urlencoded", &body), "hold");
    assert_eq!(post(&policy, &format!("https://a.test/delete?{PUSH_URL}"), PUSH, &body), "hold");
    assert_eq!(post(&policy, "https://a.test/app.git/issues", PUSH, &body), "hold");
}

#[test]
fn refs_restriction_applies_to_any_push_that_might_touch_its_refs() {
    let policy = policy(
        "writable = ['a.test']\nrule = [{ site = 'a.test', refs = ['refs/heads/main'], action = 'deny' }]",
    );
    let push = |name: &str| format!("{}0000PACK", command("1", "2", name));
    assert_eq!(post(&policy, PUSH_URL, PUSH, &push("refs/heads/topic")), "allow");
    assert_eq!(post(&policy, PUSH_URL, PUSH, "0000"), "allow");
    assert_eq!(post(&policy, "https://a.test/issues", "text/plain", "main"), "allow");
    assert_eq!(post(&policy, PUSH_URL, PUSH, &push("refs/heads/main")), "rule");
    assert_eq!(post(&policy, PUSH_URL, PUSH, &push("refs/heads/Main")), "rule");
    assert_eq!(post(&policy, PUSH_URL, "text/plain", &push("refs/heads/main")), "rule");
    assert_eq!(post(&policy, &format!("{PUSH_URL}?a"), PUSH, &push("refs/heads/main")), "rule");
}

#[test]
fn git_reads_are_only_what_git_sends_in_order_to_read() {
    let policy = policy("use = [{ preset = 'git', site = 'a.test' }]");
    let fetch = "application/x-git-upload-pack-request";
    let batch = "https://a.test/app.git/info/lfs/objects/batch";
    for (url, content_type, body, expected) in [
        ("https://a.test/app.git/git-upload-pack", fetch, "0000", "allow"),
        (
            "https://a.test/app/_new/main/git-upload-pack",
            "application/x-www-form-urlencoded",
            "content=x",
            "hold",
        ),
        ("https://a.test/app/_new/main/git-upload-pack?content=x", fetch, "0000", "hold"),
        (batch, LFS, r#"{"operation":"download","objects":[],"ref":{"name":"a"}}"#, "allow"),
        (
            "https://a.test/api/v3/repos/me/app/git/refs/heads/git-upload-pack",
            fetch,
            r#"{"force":true}"#,
            "hold",
        ),
        ("https://a.test/code/api/v1/repos/me/app/contents/locks/verify", LFS, "{}", "hold"),
        ("https://a.test/team/api/git-upload-pack", fetch, "0000", "allow"),
        (batch, LFS, r#"{"operation":"upload","objects":[]}"#, "hold"),
        (batch, LFS, r#"{"operation":"download","Operation":"upload","objects":[]}"#, "hold"),
        (batch, LFS, r#"{"operation":"upload","operation":"download","objects":[]}"#, "hold"),
        ("https://a.test/app.git/info/lfs/locks/verify", LFS, r#"{"ref":{"name":"a"}}"#, "allow"),
        ("https://a.test/app.git/info/lfs/locks", LFS, r#"{"path":"a"}"#, "hold"),
        (PUSH_URL, PUSH, "0000", "hold"),
    ] {
        assert_eq!(post(&policy, url, content_type, body), expected, "{url} {body}");
    }
    let headers = [("content-type", fetch), ("x-http-method-override", "DELETE")];
    let overridden = Case {
        headers: &headers,
        body: Some("0000"),
        ..case("POST https://a.test/git-upload-pack")
    };
    assert_eq!(overridden.outcome(&policy), "hold");
}

#[test]
fn mistakes_in_refs_are_explained() {
    assert_refused(&[
        ("rule = [{ site = 'a.test', refs = ['main'], action = 'allow' }]", "\"refs/heads/main\""),
        (
            "rule = [{ site = 'a.test', refs = ['refs/*/a/*'], action = 'allow' }]",
            "more than one *",
        ),
        ("rule = [{ site = 'a.test', refs = [], action = 'allow' }]", "is empty"),
        (
            "rule = [{ site = 'a.test', refs = ['refs/a'], fields = { a = 'b' }, action = 'allow' }]",
            "its own [[rule]]",
        ),
        ("rule = [{ site = 'a.test', only = 'inference', action = 'deny' }]", "\"allow\""),
    ]);
}
