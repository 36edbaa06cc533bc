//! Removes the values of secret fields from a page's source, where a server may have filled them in.

use std::collections::HashMap;
use std::ops::Range;

use encoding_rs::Encoding;
use html5gum::{DefaultEmitter, StartTag, Token, Tokenizer};

use super::HIDDEN;
use super::detect::kind_of_field;
use crate::cdp::types::NodeDescription;

/// Without a limit, an unclosed `<label>` would be scanned in full for each field after it.
const MAX_LABEL_CHARS: usize = 1000;

/// An `<input>` that has a value.
struct Field {
    node: NodeDescription,
    tag: StartTag<usize>,
    /// The index of the `<label>` around it.
    enclosing_label: Option<usize>,
}

struct Label {
    /// Its `for` attribute.
    target: String,
    text: String,
}

/// `html` with the secret values hidden and all other bytes unchanged. `None` if it has no such value.
pub(crate) fn redact_source(html: &[u8], encoding: &'static Encoding) -> Option<Vec<u8>> {
    if encoding != encoding.output_encoding() {
        // The tokenizer cannot read UTF-16. The byte-order mark tells readers of the new encoding.
        let text = format!("\u{feff}{}", encoding.decode(html).0);
        return redact_source(text.as_bytes(), encoding_rs::UTF_8);
    }
    let mut redacted = Vec::new();
    let mut copied_to = 0;
    for (span, tag) in replacements(html, encoding) {
        redacted.extend(html.get(copied_to..span.start).unwrap_or_default());
        redacted.extend(tag);
        copied_to = span.end;
    }
    (copied_to > 0).then(|| [&redacted, html.get(copied_to..).unwrap_or_default()].concat())
}

/// The position of each secret field's tag, with the tag to put in its place.
fn replacements(html: &[u8], encoding: &'static Encoding) -> Vec<(Range<usize>, Vec<u8>)> {
    let decode = |bytes: &[u8]| encoding.decode_without_bom_handling(bytes).0.into_owned();
    let mut fields = Vec::new();
    let mut labels = Vec::<Label>::new();
    let mut open_label = None;
    // The text of a script is tokenized as markup too, so that a field in a template is found.
    let tokens = Tokenizer::new_with_emitter(html, DefaultEmitter::<usize>::new_with_span());
    for token in tokens.flatten() {
        match token {
            Token::StartTag(tag) if *tag.name == b"label" => {
                let target = tag.attributes.get(&b"for"[..]).map(|id| decode(id));
                open_label = Some(labels.len());
                labels.push(Label { target: target.unwrap_or_default(), text: String::new() });
            }
            Token::EndTag(tag) if *tag.name == b"label" => open_label = None,
            Token::String(text) => {
                if let Some(label) = open_label.and_then(|index| labels.get_mut(index)) {
                    label.text += &decode(&text);
                }
            }
            Token::StartTag(tag) if *tag.name == b"input" => {
                let attributes =
                    tag.attributes.iter().flat_map(|(name, value)| [decode(name), decode(value)]);
                let node = NodeDescription::input(attributes.collect());
                if !node.attribute("value").is_empty() {
                    fields.push(Field { node, tag, enclosing_label: open_label });
                }
            }
            _ => {}
        }
    }
    let mut text_by_target = HashMap::<&str, String>::new();
    for label in labels.iter().filter(|label| !label.target.is_empty()) {
        text_by_target.entry(&label.target).or_default().extend([&label.text, " "]);
    }
    let is_secret = |field: &&Field| {
        let enclosing = field.enclosing_label.and_then(|index| Some(&labels.get(index)?.text));
        let linked = text_by_target.get(field.node.attribute("id"));
        let [enclosing, linked] = [enclosing, linked].map(|text| {
            text.map_or(String::new(), |text| text.chars().take(MAX_LABEL_CHARS).collect())
        });
        kind_of_field(&field.node, &format!("{enclosing} {linked}")).is_some()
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
