//! Removes secrets from text before it is stored. Each URL in the text goes through `hb_policy::mask_url`.

use hb_policy::mask::{is_secret, is_token, looks_random};
use hb_policy::{Keep, MASK, mask_url};
use serde_json::{Map, Value};

/// Punctuation that belongs to the sentence when it ends a URL.
const CLOSING_PUNCTUATION: [char; 8] = ['.', ',', ':', ';', '!', '?', ')', '\''];

/// Masks each URL in `text`, and each token of a well-known format.
pub fn mask_text(text: &str, keep: Keep) -> String {
    mask_words(text, keep, is_token)
}

/// Masks text that was typed or passed as an argument. Here any random-looking word counts as a secret too.
pub fn mask_typed(text: &str, keep: Keep) -> String {
    // A long natural word, such as "internationalization", can look random.
    fn is_natural_word(word: &str) -> bool {
        word.bytes().skip(1).all(|byte| byte.is_ascii_lowercase() || b"-.".contains(&byte))
    }
    mask_words(text, keep, |word| is_token(word) || looks_random(word) && !is_natural_word(word))
}

/// Applies `mask` to each string in `value`.
pub fn mask_strings(value: &mut Value, mask: &impl Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = mask(text),
        Value::Array(items) => items.iter_mut().for_each(|item| mask_strings(item, mask)),
        Value::Object(fields) => fields.values_mut().for_each(|field| mask_strings(field, mask)),
        _ => {}
    }
}

/// Masks the arguments of a step or an adapter. An argument with a name like `password` loses its whole value.
pub fn mask_arguments(mut arguments: Map<String, Value>) -> Map<String, Value> {
    for (name, value) in &mut arguments {
        // Typed text is stored anyway, so the query values of a URL in it are masked only if they look secret.
        let keep = if name == "text" { Keep::PlainValues } else { Keep::Names };
        if is_secret(name) {
            *value = MASK.into();
        } else {
            mask_strings(value, &|text| mask_typed(text, keep));
        }
    }
    arguments
}

/// Like `mask_url`, but masks the fragment instead of dropping it, since it may hold a single-page app's route.
pub fn mask_link(url: &str, keep: Keep) -> String {
    match url.split_once('#') {
        Some((_, fragment)) => format!("{}#{}", mask_url(url, keep), mask_part(fragment, keep)),
        None => mask_url(url, keep),
    }
}

/// Masks any piece of a URL, even one that starts in the middle of the query.
pub fn mask_part(part: &str, keep: Keep) -> String {
    if part.contains(['/', '?']) || !part.contains('=') {
        return mask_link(part, keep);
    }
    let as_query = mask_link(&format!("?{part}"), keep);
    as_query.strip_prefix('?').unwrap_or(&as_query).into()
}

fn mask_words(text: &str, keep: Keep, is_secret_word: fn(&str) -> bool) -> String {
    let ends_word =
        |character: char| character.is_whitespace() || "\"<>`「」（）、。".contains(character);
    let mut masked = String::with_capacity(text.len());
    for (word, separator) in split_keeping_separators(text, ends_word) {
        let (before, rest) = word.split_at(url_start(word).unwrap_or(word.len()));
        let (url, after) = rest.split_at(rest.trim_end_matches(CLOSING_PUNCTUATION).len());
        let ends_token =
            |character: char| !character.is_ascii_alphanumeric() && !"_-.+".contains(character);
        for (token, delimiter) in split_keeping_separators(before, ends_token) {
            let (token, dots) = token.split_at(token.trim_end_matches('.').len());
            masked.extend([if is_secret_word(token) { MASK } else { token }, dots, delimiter]);
        }
        masked += &match keep {
            _ if url.is_empty() => String::new(),
            Keep::PlainValues => mask_link(url, keep),
            Keep::Names | Keep::Origin => mask_url(url, keep),
        };
        masked.extend([after, separator]);
    }
    masked
}

/// Where a URL starts in `word`. Without a scheme, only a parameter distinguishes a URL from a file path.
fn url_start(word: &str) -> Option<usize> {
    let is_scheme_end = |before: &str| {
        before.ends_with(|last: char| last.is_ascii_alphanumeric()) && !before.contains('?')
    };
    if let Some((before, _)) = word.split_once("://").filter(|(before, _)| is_scheme_end(before)) {
        return Some(before.trim_end_matches(|letter: char| letter.is_ascii_alphanumeric()).len());
    }
    let (path, parameters) = word.split_once(['?', ';'])?;
    let is_path = path.contains('/') || path.is_empty() && word.starts_with('?');
    (is_path && parameters.contains('=')).then_some(0)
}

/// Each piece of `text`, and the separator after it.
fn split_keeping_separators(
    text: &str,
    is_separator: impl Fn(char) -> bool + Copy,
) -> impl Iterator<Item = (&str, &str)> {
    text.split_inclusive(is_separator)
        .map(move |piece| piece.split_at(piece.trim_end_matches(is_separator).len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_and_tokens_in_a_sentence_are_masked_and_the_rest_stays() {
        for (text, masked) in [
            (
                "https://u:p@a.test/x?id=5#k did not load (see https://a.test/y;jsessionid=7).",
                "https://a.test/x?id=[masked] did not load (see https://a.test/y;jsessionid=[masked]).",
            ),
            ("link \"/in?ticket=7\"", "link \"/in?ticket=[masked]\""),
            ("「https://a.test/?q=茶」を開く", "「https://a.test/?q=[masked]」を開く"),
            ("Use ghp_0123456789abcdefghijklmn.", "Use [masked]."),
            ("a.test/r?next=https://b.test/", "a.test/r?next=[masked]"),
        ] {
            assert_eq!(mask_text(text, Keep::Names), masked);
            assert_eq!(mask_text(masked, Keep::Names), masked);
        }
        for plain in ["Is a=b? Yes;c=d.\n\t/tmp/Zk3v9QxT7bLm2WpA8cYd/file", "://", "?", ""] {
            assert_eq!(mask_text(plain, Keep::Names), plain);
        }
    }

    #[test]
    fn typed_text_keeps_plain_values_and_routes_but_nothing_random() {
        let plain =
            "See https://a.test/x?id=5#/cart and https://a.test/#gid=0, on internationalization!";
        assert_eq!(mask_typed(plain, Keep::PlainValues), plain);
        assert_eq!(
            mask_typed("鍵はZk3v9QxT7bLm2WpA8cYdです https://a.test/#token=7", Keep::PlainValues),
            "鍵は[masked]です https://a.test/#token=[masked]"
        );
    }
}
