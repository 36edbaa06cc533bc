//! Takes the values of secret fields out of a page's source, where a server may have filled them in.

use std::collections::HashMap;
use std::ops::Range;

use encoding_rs::Encoding;
use html5gum::{DefaultEmitter, StartTag, Token, Tokenizer};
use serde_json::{Value, json};

use crate::secret::{HIDDEN, asks_for, attribute};

/// A label that is never closed would otherwise be read again for each field after it.
const MAX_LABEL_CHARS: usize = 1000;

/// An `<input>` that has a value.
struct Field {
    /// As the DevTools protocol would describe it.
    node: Value,
    tag: StartTag<usize>,
    /// The number of the `<label>` around it.
    label: Option<usize>,
}

/// `html` with those values hidden and all other bytes as they were. `None` if it has no such value.
pub(crate) fn without_secrets(html: &[u8], encoding: &'static Encoding) -> Option<Vec<u8>> {
    if encoding != encoding.output_encoding() {
        // The tokenizer needs ASCII's bytes, which UTF-16 lacks. The mark tells a reader of the change.
        let text = format!("\u{feff}{}", encoding.decode(html).0);
        return without_secrets(text.as_bytes(), encoding_rs::UTF_8);
    }
    let (mut shown, mut copied) = (Vec::new(), 0);
    for (span, tag) in secret_tags(html, encoding) {
        shown.extend(html.get(copied..span.start).unwrap_or_default());
        shown.extend(tag);
        copied = span.end;
    }
    (copied > 0).then(|| [&shown, html.get(copied..).unwrap_or_default()].concat())
}

/// Where each such tag is, and what to put there.
fn secret_tags(html: &[u8], encoding: &'static Encoding) -> Vec<(Range<usize>, Vec<u8>)> {
    let decode = |bytes: &[u8]| encoding.decode_without_bom_handling(bytes).0.into_owned();
    let mut fields = Vec::new();
    // Each label's `for` and text.
    let mut labels = Vec::<(String, String)>::new();
    let mut open_label = None;
    // The text of a script is read as markup too, so that a field in its template counts.
    for token in
        Tokenizer::new_with_emitter(html, DefaultEmitter::<usize>::new_with_span()).flatten()
    {
        match token {
            Token::StartTag(tag) if *tag.name == b"label" => {
                let target = tag.attributes.get(&b"for"[..]).map(|id| decode(id));
                open_label = Some(labels.len());
                labels.push((target.unwrap_or_default(), String::new()));
            }
            Token::EndTag(tag) if *tag.name == b"label" => open_label = None,
            Token::String(text) => {
                if let Some((_, words)) = open_label.and_then(|at| labels.get_mut(at)) {
                    *words += &decode(&text);
                }
            }
            Token::StartTag(tag) if *tag.name == b"input" => {
                let pairs =
                    tag.attributes.iter().flat_map(|(name, value)| [decode(name), decode(value)]);
                let node = json!({ "localName": "input", "attributes": pairs.collect::<Vec<_>>() });
                if !attribute(&node, "value").is_empty() {
                    fields.push(Field { node, tag, label: open_label });
                }
            }
            _ => {}
        }
    }
    let mut by_target = HashMap::<&str, String>::new();
    for (target, words) in labels.iter().filter(|(target, _)| !target.is_empty()) {
        by_target.entry(target).or_default().extend([words, " "]);
    }
    let is_secret = |field: &&Field| {
        let around = field.label.and_then(|at| labels.get(at)).map(|(_, words)| words);
        let beside = by_target.get(attribute(&field.node, "id"));
        let label = |words: Option<&String>| {
            words.map_or(String::new(), |words| words.chars().take(MAX_LABEL_CHARS).collect())
        };
        asks_for(&field.node, &format!("{} {}", label(around), label(beside))).is_some()
    };
    let rewrite =
        |Field { tag, .. }: &Field| (tag.span.start..tag.span.end, with_hidden_value(tag));
    fields.iter().filter(is_secret).map(rewrite).collect()
}

fn with_hidden_value(tag: &StartTag<usize>) -> Vec<u8> {
    let mut attributes: Vec<_> = tag.attributes.iter().collect();
    attributes.sort_by_key(|(_, value)| value.span.start);
    let mut written = b"<input".to_vec();
    for (name, value) in attributes {
        let value: &[u8] = if **name == b"value" { HIDDEN.as_bytes() } else { value };
        written.extend([b" ", name.as_slice(), b"=\""].concat());
        for byte in value {
            match byte {
                b'"' => written.extend(b"&quot;"),
                b'&' => written.extend(b"&amp;"),
                _ => written.push(*byte),
            }
        }
        written.push(b'"');
    }
    written.extend(if tag.self_closing { &b"/>"[..] } else { b">" });
    written
}
