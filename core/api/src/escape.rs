//! Makes text from elsewhere safe to print, and bounds its length.

use hb_policy::inert;

/// The most characters of a page that one result holds.
pub const MAX_CHARS: usize = 50_000;

/// `text` made inert, and cut after `most` characters.
pub fn clip(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => inert(text.get(..end).unwrap_or_default()) + "…",
        None => inert(text),
    }
}

/// `text`, or its first `most` characters and a line that says how many more there were.
pub fn abridge(text: &str, most: usize) -> String {
    match text.char_indices().nth(most).and_then(|(end, _)| text.split_at_checked(end)) {
        Some((start, rest)) => {
            format!("{start}…\n[Cut: {} more characters.]", rest.chars().count())
        }
        None => text.into(),
    }
}

/// JSON in which nothing acts on a terminal. It reads back the same.
pub fn inert_json(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for character in json.chars() {
        let mut buffer = [0; 4];
        let own = &*character.encode_utf8(&mut buffer);
        if matches!(character, ' '..='~') || inert(own) == own {
            safe.push(character);
        } else {
            safe.extend(own.encode_utf16().map(|unit| format!("\\u{unit:04x}")));
        }
    }
    safe
}

/// `text` made inert, but for its tabs and line ends.
pub fn inert_lines(text: &str) -> String {
    let line = |line: &str| line.split('\t').map(inert).collect::<Vec<_>>().join("\t");
    text.replace("\r\n", "\n").split('\n').map(line).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn json_is_safe_for_a_terminal_and_reads_back_the_same() {
        let value = serde_json::json!({ "a": "注\u{1b}[2J\u{9b}\u{202e}\u{e0041}\u{7f}" });
        let safe = inert_json(&value.to_string());
        assert_eq!(inert(&safe), safe);
        assert_eq!(serde_json::from_str::<Value>(&safe).unwrap(), value);
    }
}
