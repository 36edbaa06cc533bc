//! Compares text with a secret, any byte of which may be escaped for a URL, JSON or HTML.

use std::sync::LazyLock;

/// The length of the longest escape of one byte.
pub(super) const MAX_ESCAPE_BYTES: usize = 6;

/// The escapes of each byte. Their letters may be in either case.
static ESCAPES: LazyLock<Vec<Vec<String>>> = LazyLock::new(|| (0..=u8::MAX).map(escapes).collect());

/// From the worst to the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Match {
    No,
    /// The text ends before the secret does.
    Partial,
    /// The secret takes this many bytes of the text.
    Whole(usize),
}

/// Whether `text` starts with `secret`.
pub(super) fn match_start(secret: &[u8], text: &[u8]) -> Match {
    let mut best = Match::No;
    let mut at = 0;
    for (index, &wanted) in secret.iter().enumerate() {
        let rest = text.get(at..).unwrap_or_default();
        let Some(&byte) = rest.first() else { return best.max(Match::Partial) };
        let mut length = (byte == wanted).then_some(1);
        if matches!(byte, b'%' | b'\\' | b'&' | b'+') {
            for escape in ESCAPES.get(usize::from(wanted)).into_iter().flatten() {
                if !escape
                    .bytes()
                    .zip(rest)
                    .all(|(wanted, found)| wanted.eq_ignore_ascii_case(found))
                {
                    continue;
                }
                if rest.len() < escape.len() {
                    best = best.max(Match::Partial);
                } else if let Some(other) = length.replace(escape.len()) {
                    // Both readings fit, as `%` and `%25` do.
                    let secret = secret.get(index + 1..);
                    let text = rest.get(other..);
                    best = best.max(
                        match match_start(secret.unwrap_or_default(), text.unwrap_or_default()) {
                            Match::Whole(tail) => Match::Whole(at + other + tail),
                            less => less,
                        },
                    );
                }
            }
        }
        let Some(length) = length else { return best };
        at += length;
    }
    // A text that ends in `%` may yet go on with `25`, and the secret is hidden either way.
    best.max(Match::Whole(at))
}

fn escapes(byte: u8) -> Vec<String> {
    let own = match byte {
        b' ' => "+",
        b'&' => "&amp;",
        b'<' => "&lt;",
        b'>' => "&gt;",
        b'"' => "&quot;",
        b'\'' => "&apos;",
        _ => "",
    };
    let backslash = b"/\\\"'".contains(&byte).then(|| format!("\\{}", char::from(byte)));
    let numbered = [
        format!("%{byte:02x}"),
        // A URL inside a URL is encoded twice.
        format!("%25{byte:02x}"),
        format!("\\u00{byte:02x}"),
        format!("\\x{byte:02x}"),
        format!("&#{byte};"),
        format!("&#{byte:03};"),
        format!("&#x{byte:02x};"),
    ];
    let mut all: Vec<_> = numbered.into_iter().chain(backslash).chain([own.into()]).collect();
    all.retain(|escape| !escape.is_empty());
    all.dedup();
    all
}
