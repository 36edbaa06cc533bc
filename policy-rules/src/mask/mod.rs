//! Takes secrets out of a URL before it is stored.

mod names;
mod random;
mod text;

use percent_encoding::percent_decode_str;

pub use self::names::{is_secret, is_secret_parameter, is_token};
pub use self::random::looks_random;
pub use self::text::mask_text;
use crate::inert::inert;

/// The replacement for a masked part.
pub const MASK: &str = "[masked]";

/// A longer URL is cut, and ends in `…`.
const MAX_URL_BYTES: usize = 2000;

/// A longer segment, name or value is masked without being inspected.
const MAX_PIECE_BYTES: usize = 300;

/// Parameters that carry a credential on some sites. They are masked in stored URLs, but not in
/// prompts, where the user needs them to judge a request.
const LOGIN_PARAMETERS: [&str; 9] =
    ["assertion", "hash", "hmac", "invite", "magic", "nonce", "reset", "saml", "ticket"];

/// How much of a URL is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    /// The scheme, the host and the port.
    Origin,
    /// Also the path, and the names of the query's parameters.
    Names,
    /// Also the values that do not look like secrets.
    PlainValues,
}

/// `url`, which may be relative, as it may be stored: with no login, fragment or token, and safe to print.
///
/// ```
/// use hb_policy::{Keep, mask_url};
///
/// let url = "https://shop.example/reset/Zk3v9QxT7bLm2WpA8cYd?lang=en#top";
/// assert_eq!(mask_url(url, Keep::Names), "https://shop.example/reset/[masked]?lang=[masked]");
/// ```
pub fn mask_url(url: &str, keep: Keep) -> String {
    let url = url.trim().split('#').next().unwrap_or_default();
    let (place, query) = url.split_at(url.find('?').unwrap_or(url.len()));
    let (mut masked, path) = match place.split_once(':') {
        Some((scheme, rest)) if rest.starts_with("//") && is_scheme(scheme) => origin(scheme, rest),
        Some((scheme, _)) if has_content_in_url(scheme) => return format!("{scheme}:{MASK}"),
        _ if place.starts_with("//") => origin("", place),
        _ if place == "about:blank" => return place.into(),
        _ => (String::new(), place),
    };
    if keep == Keep::Origin {
        return cut(masked + "/");
    }
    let mut previous = "";
    let path = pieces(path, &['/']).map(|(segment, slash)| {
        mask_segment(segment, std::mem::replace(&mut previous, segment), keep) + slash
    });
    let (mark, query) = query.split_at(query.len().min(1));
    // A `;` is part of a value to most servers, so the rest of that value is no name.
    let query = pieces(query, &['&']).map(|(pair, and)| mask_parameter(pair, keep) + and);
    for piece in path.chain([mark.into()]).chain(query) {
        masked += &piece;
        if masked.len() > MAX_URL_BYTES {
            break;
        }
    }
    cut(masked)
}

fn is_scheme(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
}

fn has_content_in_url(scheme: &str) -> bool {
    ["blob", "data", "javascript", "mailto"].iter().any(|known| scheme.eq_ignore_ascii_case(known))
}

/// The origin without its login, and the path. `rest` starts with the slashes before the host.
fn origin<'a>(scheme: &str, rest: &'a str) -> (String, &'a str) {
    let rest = rest.strip_prefix("//").unwrap_or(rest);
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let host = authority.rsplit('@').next().unwrap_or_default();
    let colon = if scheme.is_empty() { "" } else { ":" };
    ([scheme, colon, "//", host].concat(), path)
}

/// Each piece of `text`, and the separator after it.
fn pieces<'a>(text: &'a str, separators: &'a [char]) -> impl Iterator<Item = (&'a str, &'a str)> {
    text.split_inclusive(separators)
        .map(move |piece| piece.split_at(piece.trim_end_matches(separators).len()))
}

pub(crate) fn mask_segment(segment: &str, previous: &str, keep: Keep) -> String {
    let (name, parameters) = segment.split_at(segment.find(';').unwrap_or(segment.len()));
    // In `/token/4f9a2c71`, only the previous segment shows that this one is a secret.
    let is_announced = name.len() >= 8
        && name.contains(|character: char| character.is_ascii_digit())
        && names_secret(previous);
    let mut masked = if is_announced || holds_secret(name) { MASK } else { name }.to_owned();
    for (pair, semicolon) in pieces(parameters, &[';']) {
        masked.extend([&mask_parameter(pair, keep), semicolon]);
    }
    masked
}

fn mask_parameter(pair: &str, keep: Keep) -> String {
    let is_kept = |value: &str| keep == Keep::PlainValues && !holds_secret(value);
    match pair.split_once('=') {
        // With no `=`, only a word is taken for a name.
        None if is_kept(pair) || is_word(pair) && !holds_secret(pair) => pair.into(),
        None => MASK.into(),
        Some((name, _)) if holds_secret(name) => MASK.into(),
        Some((name, value)) if value.is_empty() || is_kept(value) && !names_secret(name) => {
            pair.into()
        }
        Some((name, _)) => format!("{name}={MASK}"),
    }
}

fn is_word(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_lowercase() || b"_-".contains(&byte))
}

fn names_secret(name: &str) -> bool {
    let name = percent_decode_str(name).decode_utf8_lossy();
    let lower = name.to_ascii_lowercase();
    is_secret_parameter(&name) || LOGIN_PARAMETERS.iter().any(|word| lower.contains(word))
}

/// Whether `piece` has a token in it, or a secret's name and value, as a URL inside a URL may.
pub(crate) fn holds_secret(piece: &str) -> bool {
    if piece.len() > MAX_PIECE_BYTES && !piece.contains('%') || piece.len() > 6 * MAX_PIECE_BYTES {
        return true;
    }
    let text = percent_decode_str(piece).decode_utf8_lossy();
    let mut pairs = text.split(['?', '&', ';', '#', '/']).filter_map(|pair| pair.split_once('='));
    text.contains("[masked")
        || looks_random(&text)
        || pairs.any(|(name, value)| !value.is_empty() && names_secret(name))
}

fn cut(url: String) -> String {
    let mut url = inert(&url);
    if url.len() > MAX_URL_BYTES {
        url.truncate(url.floor_char_boundary(MAX_URL_BYTES - '…'.len_utf8()));
        url.push('…');
    }
    url
}
