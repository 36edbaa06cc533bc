//! Finds secrets in text, by the name in front of them or by their own shape.

/// A name that holds one of these is secret.
const FRAGMENTS: &[&str] = &[
    "accesskey",
    "apikey",
    "authorization",
    "cardnumber",
    "cookie",
    "credential",
    "csrf",
    "passcode",
    "passphrase",
    "passwd",
    "password",
    "privatekey",
    "secret",
    "sessid",
    "sessionid",
    "signature",
    "token",
    "xsrf",
];

/// These are secret only as a whole word, so that `passenger` and `author` stay readable.
const WORDS: &[&str] = &[
    "auth", "cvc", "cvv", "jwt", "otp", "pass", "pin", "pw", "pwd", "session", "sid", "sig", "totp",
];

/// How well-known kinds of token begin.
const TOKEN_PREFIXES: &[&str] = &[
    "AIza",
    "AKIA",
    "ASIA",
    "eyJ",
    "gho_",
    "ghp_",
    "ghs_",
    "github_pat_",
    "glpat-",
    "sk-",
    "sk_live_",
    "xoxb-",
    "xoxp-",
];

pub(super) fn is_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let joined: String = name.chars().filter(char::is_ascii_alphanumeric).collect();
    (FRAGMENTS.iter().any(|fragment| joined.contains(fragment)) && joined != "maxtokens")
        || name.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| WORDS.contains(&word))
}

/// In a URL, `key` and `code` are mostly API keys and OAuth codes.
pub(super) fn is_secret_parameter(name: &str) -> bool {
    matches!(name, "key" | "code") || is_secret(name)
}

/// What stands in for `value`. A long one gives its size, since any data could hide behind the name.
pub(super) fn marker(value: &str) -> String {
    match value.len() {
        0 => String::new(),
        1..=64 => "[masked]".into(),
        bytes => format!("[masked, {bytes} bytes]"),
    }
}

/// Masks well-known tokens.
pub(super) fn tokens(text: &str) -> String {
    scan(text, false)
}

/// Masks well-known tokens, and the value in `name=value`, `"name": "value"` and `<name>value`.
pub(super) fn text(text: &str) -> String {
    scan(text, true)
}

/// Masks the secret fields of a multipart body.
pub(super) fn parts(body: &str, boundary: &str) -> String {
    let delimiter = format!("--{boundary}");
    let part = |part: &str| {
        let name = part.split_once(" name=\"").and_then(|(_, rest)| rest.split('"').next());
        match part.split_once("\r\n\r\n") {
            Some((head, value)) if name.is_some_and(is_secret) => {
                format!("{head}\n\n{}\n", marker(value.trim_end()))
            }
            _ => text(part),
        }
    };
    body.split(&delimiter).map(part).collect::<Vec<_>>().join(&delimiter)
}

fn scan(mut rest: &str, by_name: bool) -> String {
    let in_word = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.');
    let mut shown = String::with_capacity(rest.len());
    while !rest.is_empty() {
        shown.push_str(take(&mut rest, |c| !in_word(c)));
        let word = take(&mut rest, in_word);
        if word.len() >= 20 && TOKEN_PREFIXES.iter().any(|prefix| word.starts_with(prefix)) {
            shown.push_str(&marker(word));
            continue;
        }
        let closing_tag = shown.ends_with("</");
        shown.push_str(word);
        if by_name
            && !closing_tag
            && let Some((lead, value, after)) = value_after(word, rest)
        {
            shown.extend([lead, &marker(value)]);
            rest = after;
        }
    }
    shown
}

/// If `name` is secret and `text` gives it a value: what leads up to it, the value, and the rest.
fn value_after<'a>(name: &str, text: &'a str) -> Option<(&'a str, &'a str, &'a str)> {
    let mut rest = text;
    let quoted_name = !take(&mut rest, |c| matches!(c, '"' | '\'' | '\\')).is_empty();
    take(&mut rest, |c| matches!(c, ' ' | ']'));
    let separator = rest.chars().next().filter(|c| matches!(c, '=' | ':' | '>'))?;
    if !is_secret(name) {
        return None;
    }
    rest = rest.get(1..)?;
    take(&mut rest, |c| c == ' ' || quoted_name && c.is_ascii_whitespace());
    let quote = ["\\\"", "\"", "'"].into_iter().find(|quote| rest.starts_with(quote));
    rest = rest.get(quote.map_or(0, str::len)..)?;
    let lead = text.get(..text.len() - rest.len())?;
    let length = match quote {
        Some(quote) => unescaped(rest, quote),
        // The fields of an object are judged by their own names.
        None if rest.starts_with('{') => return None,
        None if rest.starts_with('[') => rest.find(']').map(|end| end + 1),
        None if separator == '>' => rest.find('<'),
        None if separator == '=' => rest.find(['&', '\n', '"']),
        None if quoted_name => rest.find([',', '}', '\n']),
        None => rest.find(['\r', '\n', '"']),
    };
    let (value, after) = rest.split_at(length.unwrap_or(rest.len()));
    Some((lead, value, after))
}

/// Where `quote` first stands with no backslash to escape it.
fn unescaped(text: &str, quote: &str) -> Option<usize> {
    let escaped = |at: usize| {
        text.get(..at)
            .is_some_and(|before| before.bytes().rev().take_while(|b| *b == b'\\').count() % 2 == 1)
    };
    text.match_indices(quote).map(|(at, _)| at).find(|at| !escaped(*at))
}

/// Splits off the characters at the start of `text` that fit.
fn take<'a>(text: &mut &'a str, fits: impl Fn(char) -> bool) -> &'a str {
    let (taken, rest) = text.split_at(text.find(|c| !fits(c)).unwrap_or(text.len()));
    *text = rest;
    taken
}
