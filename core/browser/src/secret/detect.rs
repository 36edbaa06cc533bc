//! Recognises secret fields and CAPTCHAs by their markup.

use hb_api::browser::Need;

use crate::cdp::types::NodeDescription;

/// Many sites mark these fields in no standard way, so their names and labels count too.
const FIELD_NAMES: [(Need, &[&str]); 3] = [
    (
        Need::OneTimeCode,
        &[
            "otp",
            "totp",
            "2fa",
            "mfa",
            "one time code",
            "one time pass",
            "one time password",
            "one time passcode",
            "verification code",
            "ワンタイム",
            "認証コード",
        ],
    ),
    (
        Need::Payment,
        &[
            "cc number",
            "cc csc",
            "card number",
            "cardnumber",
            "cvc",
            "cvv",
            "カード番号",
            "セキュリティコード",
        ],
    ),
    (Need::Login, &["password", "passwd", "pwd", "passcode", "passphrase", "パスワード"]),
];

/// Ordinary fields whose names have the words above.
#[rustfmt::skip]
const LOOKALIKES: [&str; 12] = [
    "library card number", "loyalty card number", "membership card number", "member card number", "student card number",
    "rewards card number", "id card number", "password hint", "password reset link", "password reset email",
    "reset your password", "forgot your password",
];

/// A label that starts with one of these, before a remark in brackets, is that of an ordinary field.
const ORDINARY_NAMES: [&str; 6] =
    ["email", "e mail", "email address", "username", "user name", "メールアドレス"];

const CAPTCHA_NAMES: [&str; 6] =
    ["captcha", "recaptcha", "hcaptcha", "not a robot", "you are human", "ロボットではありません"];
const CAPTCHA_URLS: [&str; 3] = ["captcha", "//challenges.cloudflare.com/", ".arkoselabs.com/"];

/// The kind of secret that a field asks for, if it asks for one.
pub(crate) fn kind_of_field(node: &NodeDescription, label: &str) -> Option<Need> {
    let input_type = node.attribute("type").trim().to_lowercase();
    let never_secret = ["checkbox", "radio", "submit", "button", "reset", "image", "email", "file"];
    if node.local_name != "input" || never_secret.contains(&&*input_type) {
        return None;
    }
    let attributes = ["type", "autocomplete", "name", "id", "aria-label", "placeholder"];
    let mut texts = attributes.map(|name| node.attribute(name)).to_vec();
    texts.push(label);
    let texts: Vec<_> = texts.into_iter().map(without_lookalikes).collect();
    let is_mentioned = |names| texts.iter().any(|text| contains_any(text, names));
    FIELD_NAMES.iter().find(|(_, names)| is_mentioned(names)).map(|(kind, _)| *kind)
}

fn without_lookalikes(text: &str) -> String {
    let start = text.split(['(', '（']).next().unwrap_or_default();
    if ORDINARY_NAMES.contains(&split_words(start).trim()) {
        return String::new();
    }
    let words = format!(" {} ", split_words(text));
    match LOOKALIKES.iter().find(|name| words.contains(&format!(" {name} "))) {
        Some(name) => words.replace(name, ""),
        None => text.into(),
    }
}

/// `label` is an element's role and name. `iframe_url` is empty for an element of a main frame.
pub(crate) fn is_captcha(iframe_url: &str, label: &str) -> bool {
    let address = iframe_url.split(['?', '#']).next().unwrap_or_default();
    let is_field = ["checkbox", "textbox"].iter().any(|role| label.starts_with(role));
    CAPTCHA_URLS.iter().any(|part| address.contains(part))
        || is_field && contains_any(label, &CAPTCHA_NAMES)
}

/// An ASCII name must match whole words. Japanese has no spaces, so its names match anywhere.
fn contains_any(text: &str, names: &[&str]) -> bool {
    let text = format!(" {} | {} ", split_words(text), split_words(&text.to_lowercase()));
    names.iter().any(|name| match name.is_ascii() {
        true => text.contains(&format!(" {name} ")),
        false => text.contains(name),
    })
}

/// `text` in lower case, with spaces between its words: `cardCvv2` becomes `card cvv 2`.
fn split_words(text: &str) -> String {
    let mut words = String::new();
    let mut previous = ' ';
    for character in text.chars() {
        if previous.is_lowercase() && (character.is_uppercase() || character.is_numeric()) {
            words.push(' ');
        }
        words.extend(if character.is_alphanumeric() { character } else { ' ' }.to_lowercase());
        previous = character;
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_secret(attributes: &[&str]) -> bool {
        let node = NodeDescription::input(attributes.iter().copied().map(String::from).collect());
        kind_of_field(&node, "").is_some()
    }

    #[test]
    fn secret_field_is_recognised_by_its_type_hint_or_name() {
        for secret in [
            ["type", "PassWord"],
            ["autocomplete", "section-a one-time-code"],
            ["autocomplete", "current-password"],
            ["name", "user[otp]"],
            ["id", "newPassword2"],
            ["name", "code-2fa"],
            ["autocomplete", "billing cc-number"],
            ["id", "cardCvv2"],
            ["placeholder", "新しいパスワード"],
            ["aria-label", "Security code (CVV)"],
            ["aria-label", "Email password"],
            ["aria-label", "Library card number and password"],
            ["aria-label", "Prepaid card number"],
        ] {
            assert!(is_secret(&secret), "{secret:?}");
        }
        for plain in [
            ["name", "footprint"],
            ["name", "coupon_code"],
            ["id", "passport"],
            ["name", "libraryCardNumber"],
            ["aria-label", "Library card number"],
            ["aria-label", "Email (we send a password reset link)"],
            ["aria-label", "Username (not your password)"],
        ] {
            assert!(!is_secret(&plain), "{plain:?}");
        }
        assert!(!is_secret(&["type", "checkbox", "id", "show-password"]));
    }
}
