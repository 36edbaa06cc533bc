//! The texts that reveal a secret: itself, its parts, and their Base64.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};

use super::MIN_SECRET_BYTES;

/// A shorter part of a list, such as the `en` of `lang=en; session=…`, is assumed to be a setting.
const MIN_PART_BYTES: usize = 10;

/// A user's name of this length, with no `@`, is assumed to be a token.
const MIN_TOKEN_BYTES: usize = 16;

/// Default passwords, and placeholders that accompany a token. They occur in ordinary text too, so they are not masked.
const PUBLIC_PASSWORDS: [&str; 6] =
    ["admin", "api_token", "password", "root", "test", "x-oauth-basic"];

/// The forms of a header that is `prefix` followed by `value`.
pub(super) fn of(prefix: &str, value: &str) -> Vec<Vec<u8>> {
    let header = format!("{prefix}{value}");
    let is_scheme = |word: &str| word.bytes().all(|byte| byte.is_ascii_alphabetic());
    let (scheme, credentials) =
        header.split_once(' ').filter(|(word, _)| is_scheme(word)).unwrap_or(("", value));
    let mut plain: Vec<Vec<u8>> = vec![value.into(), credentials.into()];
    for part in credentials.split([';', ',']) {
        let part = part.split_once('=').map_or(part, |(_, value)| value).trim().trim_matches('"');
        plain.extend((part.len() >= MIN_PART_BYTES).then(|| part.into()));
    }
    if scheme.eq_ignore_ascii_case("basic")
        && let Ok(login) = BASE64_STANDARD.decode(credentials)
    {
        let mut halves = login.splitn(2, |byte| *byte == b':');
        let user = halves.next();
        let password = halves.next();
        let is_known = |password: &[u8]| {
            user == Some(password)
                || PUBLIC_PASSWORDS.iter().any(|known| known.as_bytes() == password)
        };
        let token = user.filter(|user| user.len() >= MIN_TOKEN_BYTES && !user.contains(&b'@'));
        plain.extend(
            token.into_iter().chain(password.filter(|password| !is_known(password))).map(Vec::from),
        );
        plain.push(login);
    }
    // If `value` starts with its scheme, masking `credentials` is enough, and leaves the scheme readable.
    plain.retain(|text| {
        text.len() >= MIN_SECRET_BYTES && (scheme.is_empty() || *text != header.as_bytes())
    });
    let encoded: Vec<_> = plain.iter().flat_map(|text| in_base64(text)).collect();
    [plain, encoded].concat()
}

/// The Base64 characters that depend only on `text`, when it is encoded inside something longer such as
/// `user:text`. There is one result for each alphabet and each of the three alignments.
fn in_base64(text: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let cases = (0..3_usize)
        .flat_map(|before| [(before, BASE64_STANDARD_NO_PAD), (before, BASE64_URL_SAFE_NO_PAD)]);
    cases.filter_map(move |(before, alphabet)| {
        let encoded = alphabet.encode([&vec![0; before], text].concat());
        let own = encoded.get((8 * before).div_ceil(6)..8 * (before + text.len()) / 6)?;
        (own.len() >= 8).then(|| own.into())
    })
}
