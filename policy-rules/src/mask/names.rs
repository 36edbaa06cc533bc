//! Recognises the names of secrets, and well-known token formats.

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
    "hf_",
    "npm_",
    "sk-",
    "sk_live_",
    "xoxb-",
    "xoxp-",
];

/// Whether a field, header or key of this name holds a secret.
pub fn is_secret(name: &str) -> bool {
    let joined: String =
        name.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_ascii_lowercase();
    // A capital after a small letter starts a word too.
    let mut spaced = String::new();
    for (before, character) in std::iter::once(' ').chain(name.chars()).zip(name.chars()) {
        spaced
            .extend((before.is_ascii_lowercase() && character.is_ascii_uppercase()).then_some(' '));
        spaced.push(character.to_ascii_lowercase());
    }
    (FRAGMENTS.iter().any(|fragment| joined.contains(fragment)) && joined != "maxtokens")
        || spaced.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| WORDS.contains(&word))
}

/// In a URL, `key` and `code` are mostly API keys and OAuth codes.
pub fn is_secret_parameter(name: &str) -> bool {
    name.eq_ignore_ascii_case("key") || name.eq_ignore_ascii_case("code") || is_secret(name)
}

/// Whether `word` begins as a well-known kind of token does.
pub fn is_token(word: &str) -> bool {
    word.len() >= 20 && TOKEN_PREFIXES.iter().any(|prefix| word.starts_with(prefix))
}
