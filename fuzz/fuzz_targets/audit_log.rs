//! Any bytes as an audit log: only the seed's own lines verify, and the drafted policy always loads.
#![no_main]

const GENUINE: &str = include_str!("../seeds/audit_log/genuine.jsonl");

libfuzzer_sys::fuzz_target!(|log: &[u8]| {
    let text = String::from_utf8_lossy(log);
    if let Some(links) = hb_proxy::fuzzing::verify(log) {
        let mut rest = text.as_ref();
        for line in GENUINE.lines().take(usize::try_from(links).unwrap()) {
            rest = rest.split_once(line).expect("a changed log verifies").1;
        }
    }
    let draft = hb_proxy::fuzzing::suggest(log);
    assert!(draft.split('\n').all(|line| hb_policy::inert(line) == line), "{draft:?}");
    let policy = hb_policy::Policy::parse(draft.as_bytes())
        .unwrap_or_else(|error| panic!("{error}\n{draft}"));
    assert!(policy.secrets().is_empty() && policy.parent().is_none());
});
