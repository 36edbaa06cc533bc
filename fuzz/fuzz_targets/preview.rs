//! Any body under any type and coding: the preview is short, inert, and whole unless it says otherwise.
#![no_main]

const TYPES: [&str; 4] = [
    "text/plain",
    "application/json",
    "application/x-www-form-urlencoded",
    "multipart/form-data; boundary=b",
];
const CODINGS: [&str; 8] = ["", "", "", "", "gzip", "deflate", "br", "zstd"];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [choice, body @ ..] = input else { return };
    let (kind, coding) = (TYPES[usize::from(choice % 4)], CODINGS[usize::from(choice / 4 % 8)]);
    let headers = [("content-type", kind), ("content-encoding", coding)];
    let headers = headers.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
    let (shown, partial) = hb_proxy::fuzzing::preview(&headers.into_iter().collect(), body);
    assert!(shown.chars().count() <= 2000 && shown.lines().count() <= 20);
    assert!(shown.split('\n').all(|line| hb_policy::inert(line) == line), "{shown:?}");
    let is_literal = body.iter().all(|byte| (b' '..=b'~').contains(byte) && !b"%\\".contains(byte));
    if is_literal
        && coding.is_empty()
        && !partial
        && !shown.contains("[masked")
        && !kind.starts_with("multipart")
    {
        let letters = |text: &[u8]| {
            text.iter().copied().filter(u8::is_ascii_alphanumeric).collect::<Vec<_>>()
        };
        assert_eq!(letters(shown.as_bytes()), letters(body));
    }
});
