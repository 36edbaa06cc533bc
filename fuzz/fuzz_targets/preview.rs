//! Any body under any type and coding: the preview is short, inert, and whole unless it says otherwise.
//! And nothing before a `_method` in a form hides it from the engine.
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
    assert!(shown.chars().count() <= 40_000 && shown.lines().count() <= 200);
    assert!(shown.split('\n').all(|line| hb_policy::inert(line) == line), "{shown:?}");
    let overrides = |body: &[u8]| {
        let target = hb_policy::Target::parse("https://a.test/").unwrap();
        let headers = [("content-type", kind.as_bytes())];
        let mut request = hb_policy::Request::new("POST", target, headers, true).unwrap();
        request.show_body(body);
        drop((request.shape(), request.operations()));
        request.overrides().to_vec()
    };
    let claimed = overrides(&[body, b"&_method=delete"].concat());
    assert!(
        !kind.ends_with("urlencoded") || claimed.len() > 4 || claimed.contains(&"DELETE".into())
    );
    overrides(body);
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
