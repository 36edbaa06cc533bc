//! Recognises the head of a reply that every reader of HTTP/1.1 takes to mean the same. Nearly all heads are such.

/// A final head that needs no mending.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct StrictHead {
    /// Whether the body's end is certain, and the connection is to stay open after it.
    pub(super) keeps_connection: bool,
}

/// `None` unless `bytes` start with the whole of such a head.
pub(super) fn read(bytes: &[u8]) -> Option<StrictHead> {
    let mut start = 0;
    let mut lines = memchr::memchr_iter(b'\n', bytes)
        .map(|end| bytes.get(std::mem::replace(&mut start, end + 1)..end)?.strip_suffix(b"\r"));
    let (status, reason) = lines.next()??.strip_prefix(b"HTTP/1.1 ")?.split_first_chunk::<3>()?;
    let is_final = matches!(status, [b'2'..=b'5', b'0'..=b'9', b'0'..=b'9']);
    if !is_final || !matches!(reason, [] | [b' ', ..]) || reason.iter().any(u8::is_ascii_control) {
        return None;
    }
    let (mut states_body, mut closes) = (None, false);
    loop {
        let line = lines.next()??;
        if line.is_empty() {
            break;
        }
        let (name, value) = line.split_at(line.iter().position(|byte| !is_in_name(*byte))?);
        let value = value.strip_prefix(b":").filter(|_| !name.is_empty())?.trim_ascii();
        let is_named = |known: &str| name.eq_ignore_ascii_case(known.as_bytes());
        let (is_length, is_coding) = (is_named("content-length"), is_named("transfer-encoding"));
        if is_length || is_coding {
            let is_number = !value.is_empty() && value.iter().all(u8::is_ascii_digit);
            let is_plain =
                if is_length { is_number } else { value.eq_ignore_ascii_case(b"chunked") };
            if !is_plain || states_body.replace(value != b"0").is_some() {
                return None;
            }
        }
        closes |= is_named("connection") && !value.eq_ignore_ascii_case(b"keep-alive");
    }
    // Some servers send the body that they state, even where the status allows none.
    let has_certain_end = match status {
        b"204" | b"304" => states_body != Some(true),
        _ => states_body.is_some(),
    };
    Some(StrictHead { keeps_connection: has_certain_end && !closes })
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.')
}
