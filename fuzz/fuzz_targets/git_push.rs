//! Any body of a push or of an LFS batch. What hb reads from it is what a lenient server would, and a
//! `refs` rule allows no other ref, no deletion and no push option.
#![no_main]

use std::sync::LazyLock;
use std::time::UNIX_EPOCH;

use hb_policy::git::GitBody;
use hb_policy::{Policy, Request, Ruling, Target};

static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    let text = "read_only = ['a.test']
        rule = [{ site = 'a.test', refs = ['refs/heads/agent/*'], action = 'allow' }]";
    Policy::parse(text.as_bytes()).unwrap()
});

fn post(path: &str, content_type: &str, body: &[u8]) -> Request {
    let target = Target::parse(&format!("https://a.test/app.git/{path}")).unwrap();
    let headers = [("content-type", content_type.as_bytes())];
    let mut request = Request::new("POST", target, headers, true).unwrap();
    request.show_body(body);
    request
}

/// Every line that can be framed, past any `0000`, up to its capabilities or its line break.
fn lines(mut body: &[u8]) -> Vec<String> {
    let mut lines = Vec::new();
    while let Some(digits) = body.get(..4)
        && let Ok(length) = usize::from_str_radix(&String::from_utf8_lossy(digits), 16)
        && let Some((line, rest)) = body.split_at_checked(length.max(4))
    {
        let line = String::from_utf8_lossy(&line[4..]);
        lines.extend((length > 4).then(|| line.split(['\0', '\n']).next().unwrap().to_owned()));
        body = rest;
    }
    lines
}

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let batch = post("info/lfs/objects/batch", "application/vnd.git-lfs+json", body);
    if let Some(GitBody::LfsDownload) = batch.git_body() {
        let parsed: serde_json::Value = serde_json::from_slice(body).unwrap();
        assert_eq!(parsed["operation"], "download");
    }

    let request = post("git-receive-pack", "application/x-git-receive-pack-request", body);
    let is_allowed = matches!(POLICY.judge(&request, UNIX_EPOCH), Ruling::Proceed(cleared) if !cleared.must_hold());
    let Some(GitBody::Push(push)) = request.git_body() else {
        return assert!(!is_allowed);
    };
    let mut commands = lines(body);
    commands.truncate(commands.len() - push.options.len());
    commands.retain(|line| !line.starts_with("shallow "));
    let read =
        push.updates.iter().map(|update| format!("{} {} {}", update.old, update.new, update.name));
    assert_eq!(commands, read.collect::<Vec<_>>());
    if is_allowed {
        assert!(push.options.is_empty());
        for update in &push.updates {
            assert!(update.name.starts_with("refs/heads/agent/") && !update.name.contains(".."));
            assert!(update.new.contains(|digit| digit != '0'));
        }
    }
});
